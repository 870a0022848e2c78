"""Run a TensorFlow graph in a session: what checkpoints, frozen graphs and SavedModels share."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models import graph_search
from crackqa.models.base import Runtime, open_shape
from crackqa.models.graph_state import stateful_nodes
from crackqa.models.tensorflow_core import core, op_definition
from crackqa.record import ModelInfo, Shape
from crackqa.settings.schema import Graph
from crackqa.text import listing

TENSORFLOW = ("tensorflow", "tensorflow-cpu")
VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
_SHAPED_BY_RECORD = ("PartitionedCall", "QueueDequeue", "IteratorGetNext")
_STATEFUL = "crackqa_stateful_nodes"
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def parsed(message: Any, file: str) -> Any:
    message.ParseFromString(Path(file).read_bytes())
    return message


def placeholder_shapes(graph_def: Any) -> list[Shape]:
    shapes = (node.attr["shape"].shape for node in graph_def.node if node.op == "Placeholder")
    return [open_shape(side.size for side in shape.dim) for shape in shapes]


def start_session(graph_def: Any) -> Any:
    """Import the graph alone. Its collections (TFLearn's break the import) are not needed."""
    tf = core()
    functions = graph_def.library.function
    defined = {function.signature.name for function in functions}
    _refuse_unknown_ops(graph_def, defined)
    for node in [*graph_def.node, *(node for function in functions for node in function.node_def)]:
        node.device = ""
        # Colocation can name a node that freezing removed, and a recorded shape can be stale.
        stale = ["_class"]
        if node.op not in defined and not any(part in node.op for part in _SHAPED_BY_RECORD):
            stale.append("_output_shapes")
        for hint in stale:
            if hint in node.attr:
                del node.attr[hint]
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(graph_def, name="")
    graph.get_collection_ref(_STATEFUL).extend(stateful_nodes(graph_def))
    config = tf.ConfigProto(allow_soft_placement=True, inter_op_parallelism_threads=-1)
    config.gpu_options.allow_growth = True
    return tf.Session(graph=graph, config=config)


def restore(session: Any, saver: Any, prefix: str) -> None:
    if not saver.restore_op_name:
        raise CrackQAError(f"The graph of {prefix} has no Saver. Save it with tf.train.Saver.")
    with tempfile.TemporaryDirectory() as plain:
        if re.search(r"[\[\]*?]", prefix):  # which TensorFlow would read as a pattern
            folder, name = os.path.split(prefix)
            for part in os.listdir(folder):
                if part == name or part.startswith((f"{name}.index", f"{name}.data-")):
                    copy = os.path.join(plain, "weights" + part.removeprefix(name))
                    shutil.copyfile(os.path.join(folder, part), copy)
            prefix = os.path.join(plain, "weights")
        session.run(saver.restore_op_name, {saver.filename_tensor_name: prefix})


def session_runtime(
    session: Any, settings: Graph, classes: int, image: str | None, scores: str | None
) -> Runtime:
    """`image` and `scores` name the tensors, where they are already known."""
    graph = session.graph
    if scores is None:
        output = graph_search.find_scores(graph, classes)
    else:
        output = graph_search.named_tensor(graph, scores, "output")
    if image is None:
        source = graph_search.find_image(output)
    else:
        source = graph_search.named_tensor(graph, image, "input")
    feeds = graph_search.find_feeds(source, output, settings.feeds)
    used = {op.name: op.type for op in graph_search.upstream([output], [source.name])}
    if not _PYTHON_OPS.isdisjoint(used.values()):
        raise CrackQAError(
            "The graph calls back into Python (tf.py_func), and that code is not in the file. "
            "Set `input` under [graph] to a tensor after it, or export the model without it."
        )
    fixed = {}
    for name, value in feeds.items():
        tensor = graph.get_tensor_by_name(name)
        fixed[tensor] = np.full([size or 1 for size in graph_search.shape_of(tensor) or ()], value)

    def run(batch: Array) -> object:
        return session.run(output, {source: batch, **fixed})

    shape, dtype = graph_search.shape_of(source), source.dtype.base_dtype.name
    info = ModelInfo(shape, dtype, source.name, output.name, feeds)
    return Runtime(info, run, lambda: used.keys().isdisjoint(graph.get_collection(_STATEFUL)))


def _refuse_unknown_ops(graph_def: Any, defined: set[str]) -> None:
    used = {node.op for node in graph_def.node} - defined
    unknown = sorted(op for op in used if op_definition(op) is None)
    if unknown:
        raise CrackQAError(
            f"The graph uses the operation {listing(unknown)}, which this TensorFlow lacks: it "
            "comes from tf.contrib or a custom library. Export the model without it, or score the "
            "images in its own environment and pass a predictions.csv."
        )
