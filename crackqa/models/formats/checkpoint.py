"""A TF1 checkpoint: a .meta graph and its weights."""

from crackqa.models.base import ModelFiles, Runtime, refuse_unused
from crackqa.models.graph import parsed, restore, session_runtime, start_session
from crackqa.models.tensorflow_core import core
from crackqa.settings import Graph


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    refuse_unused(settings, "signature")
    meta = parsed(core().meta_graph.MetaGraphDef(), files.parts["meta"])
    session = start_session(meta.graph_def)
    restore(session, meta.saver_def, files.path)
    return session_runtime(session, settings, classes, settings.input, settings.output)
