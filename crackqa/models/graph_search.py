"""Find the scores in a TensorFlow graph, then what they need to be fed."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from crackqa.errors import CrackQAError
from crackqa.models.base import CONVENTION, choose, fits_scores, open_shape
from crackqa.models.tensorflow_core import core
from crackqa.record import Shape
from crackqa.text import listing, suggestion, toml_value

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_STORED = ("Const", "Variable", "VariableV2", "ReadVariableOp")
_PASS_THROUGH = ("Identity", "Reshape", "Squeeze", "StopGradient", "Cast")
_READS_LOGITS = ("InTopK", "InTopKV2", "SoftmaxCrossEntropyWithLogits")
_FIRST_LAYERS = ("Conv2D", "Depthwise", "AvgPool", "MaxPool", "Mean")
_READS_DATA = ("Iterator", "Queue")
_TRAINING_ONLY = re.compile(
    r"(^|/)(gradients|save|Initializer|Adam|Momentum|RMSProp)(_\d+)?/|cross_?entropy|logistic_loss",
    re.I,
)
_KEEP = re.compile(r"keep", re.I)
_DROP_RATE = re.compile(r"drop\w*?_?(rate|ratio)|(^|/)rate(_\d+)?$", re.I)
_TRAINING_FLAG = re.compile(r"train|learning_phase|(^|[/_])phase", re.I)
_TESTING_FLAG = re.compile(r"(^|[/_])(test|eval|infer)", re.I)

Feeds = dict[str, bool | int | float]


def shape_of(tensor: Any) -> Shape | None:
    return None if tensor.shape.rank is None else open_shape(tensor.shape.as_list())


def named_tensor(graph: Any, name: str, key: str) -> Any:
    try:
        return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
    except KeyError, ValueError:
        names = [tensor.name for op in graph.get_operations() for tensor in op.outputs]
        raise CrackQAError(
            f'[graph] {key}: the graph has no tensor "{name}".{suggestion(name, names)} '
            "Remove the setting to have it found, or the candidates listed."
        ) from None


def find_scores(graph: Any, classes: int) -> Any:
    """The conventional name; else a Softmax, or what an ArgMax or a loss reads; else an end."""
    every = graph.get_operations()
    ops = [op for op in every if not _TRAINING_ONLY.search(op.name)]
    if conventional := [op for op in ops if f"{op.name}:0" == CONVENTION[1]]:
        return conventional[0].outputs[0]
    tiers = [
        # If the graph's own ArgMax reads other scores than the Softmax, that is a real choice.
        [op.outputs[0] for op in ops if op.type == "Softmax"]
        + [op.inputs[0] for op in ops if op.type == "ArgMax"],
        [op.outputs[0] for op in ops if op.type == "Sigmoid" and classes == 2],
        [_origin(op.inputs[0]) for op in every if op.type.endswith(_READS_LOGITS)],
        [op.outputs[0] for op in ops if len(op.outputs) == 1 and not _consumers(op.outputs[0])],
    ]
    tiers = [[tensor for tensor in tier if _is_computed_from_images(tensor)] for tier in tiers]
    fitting = [[t for t in tier if fits_scores(shape_of(t), classes)] for tier in tiers]
    # With nothing that fits the classes, go on with what is there: scoring names the mismatch.
    distinct: dict[str, str] = {}
    for tensor in next(filter(None, fitting + tiers), []):
        distinct.setdefault(_same_answers(tensor).name, tensor.name)
    return graph.get_tensor_by_name(choose("output", None, list(distinct.values()), []))


def find_image(scores: Any) -> Any:
    ops = list(upstream([scores]))
    images = [op.outputs[0] for op in ops if op.type in _PLACEHOLDERS and _may_be_images(op)]
    if not images:
        read = [op.inputs[0] for op in ops if op.type.startswith(_FIRST_LAYERS)]
        read += [tensor for op in ops if op.type.startswith(_READS_DATA) for tensor in op.outputs]
        pictures = [t.name for t in read if t.shape.rank == 4 and t.shape[3] in (1, 3, None)]
        raise CrackQAError(
            f"{scores.name} depends on no placeholder that takes pixels. Set `input` under [graph] "
            "to the tensor that holds the resized images. Candidates: "
            f"{listing(dict.fromkeys(pictures)) or 'none found'}."
        )
    names = [tensor.name for tensor in images]
    of_rank_4 = [t.name for t in images if t.shape.rank == 4]
    likely = of_rank_4 or [t.name for t in images if t.shape.rank]
    return scores.graph.get_tensor_by_name(choose("input", None, names, likely))


def find_feeds(image: Any, scores: Any, given: Feeds) -> Feeds:
    """Values that put dropout and batch norm in inference mode; `given` ones win."""
    graph = scores.graph
    fed = {
        read.name: value
        for name, value in given.items()
        for read in _reads(named_tensor(graph, name, "feeds"))
    }
    feeds: Feeds = {}
    for op in upstream([scores], stop={image.name, *fed}):
        tensor = op.outputs[0] if op.outputs else None
        if tensor is None or op.type not in (*_PLACEHOLDERS, *_STORED):
            continue
        value = _inference_value(tensor)
        if value is not None:
            feeds[tensor.name] = value
        elif op.type in ("Placeholder", "PlaceholderV2"):
            raise CrackQAError(
                f"The scores also depend on {tensor.name} ({tensor.dtype.name}), and its name does "
                "not say what it should be at inference. Give its value, for example:\n\n"
                f"[graph.feeds]\n{toml_value(tensor.name)} = "
                f"{'false' if tensor.dtype.is_bool else 1.0}"
            )
    return feeds | fed


def upstream(tensors: Iterable[Any], stop: Iterable[str] = ()) -> Iterator[Any]:
    """The operations that `tensors` depend on, short of the tensors named in `stop`."""
    fed = set(stop)
    waiting, seen = [tensor.op for tensor in tensors if tensor.name not in fed], set()
    while waiting:
        op = waiting.pop()
        if op.name not in seen:
            seen.add(op.name)
            yield op
            waiting += [tensor.op for tensor in op.inputs if tensor.name not in fed]
            waiting += op.control_inputs


def _reads(tensor: Any) -> list[Any]:
    """A resource variable is fed where it is read."""
    if tensor.dtype.name != "resource":
        return [tensor]
    return [op.outputs[0] for op in tensor.consumers() if op.type == "ReadVariableOp"]


def _consumers(tensor: Any) -> list[Any]:
    ops = tensor.consumers()
    return [op for op in ops if not _TRAINING_ONLY.search(op.name) and op.type != "Shape"]


def _origin(tensor: Any) -> Any:
    while tensor.op.type in _PASS_THROUGH:
        tensor = tensor.op.inputs[0]
    return tensor


def _same_answers(tensor: Any) -> Any:
    """What is left once every step that keeps the highest score the highest is taken off."""
    op = _origin(tensor).op
    if op.type == "Mul":
        factor = core().get_static_value(op.inputs[1])
        if factor is not None and factor.size == 1 and factor > 0:
            return _same_answers(op.inputs[0])
    if op.type in ("Softmax", "LogSoftmax", "Sigmoid", "Log"):
        return _same_answers(op.inputs[0])
    return _origin(tensor)


def _is_computed_from_images(tensor: Any) -> bool:
    """Not the labels, which an accuracy's ArgMax reads too, nor a weight or a loss."""
    numeric = tensor.dtype.is_floating or tensor.dtype.name in ("uint8", "int8")
    if (
        not numeric
        or tensor.shape.rank == 0
        or _origin(tensor).op.type in (*_PLACEHOLDERS, "OneHot")
    ):
        return False
    if tensor.op.type.startswith(("Assign", "Apply")):
        return False
    kinds = {op.type for op in upstream([tensor])}
    fed = any(kind in _PLACEHOLDERS or kind.startswith(_READS_DATA) for kind in kinds)
    is_read_as_it_is = _origin(tensor).op.type.startswith(_READS_DATA)
    return fed and "ArgMax" not in kinds and not is_read_as_it_is


def _may_be_images(op: Any) -> bool:
    tensor = op.outputs[0]
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        return False
    if tensor.shape.rank is None:
        return _inference_value(tensor) is None
    # A flat one with a default is a cached bottleneck, as in TensorFlow's retraining script.
    return bool(tensor.shape.rank >= 2 + (op.type == "PlaceholderWithDefault"))


def _inference_value(tensor: Any) -> bool | float | None:
    kind, source = tensor.op.type, tensor.op
    while kind == "ReadVariableOp" and source.inputs:  # it has its variable's name
        source = source.inputs[0].op
    name = source.name
    if tensor.shape.rank not in (None, 0) and shape_of(tensor) != (1,):
        return None
    if kind not in _PLACEHOLDERS:
        name = name.rpartition("/")[2]  # a scope's name says nothing about its constants
    if tensor.dtype.is_bool:
        if _TRAINING_FLAG.search(name):
            return False
        return True if kind in _PLACEHOLDERS and _TESTING_FLAG.search(name) else None
    if not tensor.dtype.is_floating:
        return None
    if _KEEP.search(name):
        return 1.0
    if kind not in _PLACEHOLDERS:
        return None
    return 0.0 if _DROP_RATE.search(name) else _value_that_stops_dropout(tensor)


def _value_that_stops_dropout(placeholder: Any) -> float | None:
    """Tell a keep probability from a drop rate by how the dropout uses it, whatever its name."""
    waiting, values = [(placeholder, False)], set()
    while waiting:
        tensor, inverted = waiting.pop()
        for op in tensor.consumers():
            random = any("random_uniform" in other.name for other in op.inputs)
            if random and op.type in ("Add", "AddV2"):  # floor(keep + uniform)
                values.add(0.0 if inverted else 1.0)
            elif random and op.type == "GreaterEqual":  # uniform >= rate
                values.add(1.0 if inverted else 0.0)
            elif op.type in ("Identity", "Cast"):
                waiting.append((op.outputs[0], inverted))
            elif op.type == "Sub" and core().get_static_value(op.inputs[0]) == 1:
                waiting.append((op.outputs[0], not inverted))
    return values.pop() if len(values) == 1 else None
