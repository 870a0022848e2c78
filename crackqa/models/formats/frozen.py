"""A frozen graph: one .pb file with the weights as constants."""

import re
from typing import Any

from crackqa.errors import CrackQAError
from crackqa.models import graph
from crackqa.models.base import Format, ModelFiles, Runtime, refuse_unused
from crackqa.models.tensorflow_core import core, saved_model_message
from crackqa.record import Shape
from crackqa.settings.schema import Graph

_WITHOUT_VARIABLE = {"RefSwitch": "Switch", "AssignSub": "Sub", "AssignAdd": "Add"}


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    refuse_unused(settings, "signature")
    graph_def = graph.parsed(core().GraphDef(), files.path)
    if not graph_def.node:
        raise CrackQAError(
            "The file holds no graph. If it is a SavedModel's, call it saved_model.pb and put "
            "variables/ beside it."
        )
    if any(node.op in graph.VARIABLES for node in graph_def.node):
        raise CrackQAError(
            "The graph is not frozen: its weights are not in the file. Name the checkpoint or the "
            "SavedModel instead, or freeze it with convert_variables_to_constants."
        )
    for node in graph_def.node:
        _detach_from_variables(node)
    session = graph.start_session(graph_def)
    return graph.session_runtime(session, settings, classes, settings.input, settings.output)


def _detach_from_variables(node: Any) -> None:
    """Freezing leaves batch norm's updates pointing at what are now constants, and unloadable."""
    if node.op in _WITHOUT_VARIABLE:
        node.op = _WITHOUT_VARIABLE[node.op]
        if "use_locking" in node.attr:
            del node.attr["use_locking"]


def stated_shapes(files: ModelFiles) -> list[Shape]:
    graph_def = saved_model_message().meta_graphs.add().graph_def
    return graph.placeholder_shapes(graph.parsed(graph_def, files.path))


FORMAT = Format(
    "frozen graph",
    load,
    graph.TENSORFLOW,
    suffixes=(".pb",),
    begins=re.compile(rb"\x0a.{1,5}\x0a", re.S).match,  # a node, then its name
    stated_shapes=stated_shapes,
)
