"""The scale of pixels that a Keras model's first steps show it to expect."""

from collections.abc import Iterator
from typing import Any

import numpy as np

KERAS_PACKAGES = {"keras", "tf_keras", "tensorflow"}
# At inference these only move pixels about, or do nothing.
_KEEPING = ("InputLayer", "Rand", "AugMix", "CutMix", "MixUp", "Resizing", "CenterCrop")
_MOVING = ("GetItem", "Stack", "Cast", "SlicingOpLambda", "cast", "stack")


def settled_scale(model: Any) -> str | None:
    """From a leading Rescaling or Normalization, or the arithmetic of `preprocess_input`."""
    steps = (step for step in _steps(model) if not _keeps_values(step))
    first: Any = next(steps, None)
    kind = _kind(first)
    if kind == "Rescaling" and type(next(steps, None)) is not type(first):
        if np.all(np.equal(first.scale, 2) & np.equal(first.offset, -1)):
            return "0..1"
        return "0..255" if _within(first.scale, 1 / 257, 1 / 50) else None
    if kind == "Normalization":
        mean, variance = np.asarray(first.mean), np.asarray(first.variance)
        if _within(mean, 5, 255):
            return "0..255"
        return "0..1" if _within(mean, 0.05, 1) and _within(variance, 0, 0.25) else None
    if kind in ("TrueDivide", "Divide", "truediv", "divide"):
        return "0..255" if _within(_constant(first), 50, 257) else None
    if kind in ("Multiply", "multiply"):
        return "0..255" if _within(_constant(first), 1 / 257, 1 / 50) else None
    if kind in ("Add", "Subtract", "add", "subtract", "bias_add"):
        return "0..255" if _within(np.abs(_constant(first)), 50, 255) else None
    return None


def _within(values: Any, least: float, most: float) -> bool:
    return bool(np.all((np.asarray(values) >= least) & (np.asarray(values) <= most)))


def _kind(step: Any) -> str:
    """Keras 2 wraps each bare operation in one class, and keeps its name."""
    name = type(step).__name__
    return str(step.symbol).rpartition(".")[2] if name == "TFOpLambda" else name


def _constant(step: Any) -> Any:
    """What a bare operation takes beside the pixels; 0 if that is no plain number."""
    node = step._inbound_nodes[0]
    if hasattr(node, "arguments"):
        given = [*node.arguments.args, *node.arguments.kwargs.values()]
    else:
        given = [*node.call_args, *node.call_kwargs.values()]
    try:
        return np.asarray(given[1], float)
    except IndexError, TypeError, ValueError:
        return 0


def _steps(model: Any) -> Iterator[Any]:
    """In the order that they run. A subclass is one step, since its `call` may do anything."""
    match type(model).__name__:
        case "Sequential":
            inside = model.layers
        case "Functional":  # Keras 3 leaves bare arithmetic out of `layers`
            inside = getattr(model, "operations", model.layers)
        case _:
            yield model
            return
    for step in inside:
        yield from _steps(step)


def _keeps_values(step: Any) -> bool:
    is_built_in = type(step).__module__.partition(".")[0] in KERAS_PACKAGES
    return is_built_in and (_kind(step).startswith(_KEEPING) or _kind(step) in _MOVING)
