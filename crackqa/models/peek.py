"""Guess the shape of a model's input from its file, without the runtime that is slow to start."""

from importlib import import_module

from crackqa.models.base import ModelFiles, Shape, open_shape
from crackqa.models.graph import parsed
from crackqa.models.tensorflow_core import MODULES, bare_package

SLOW_TO_START = ("TF1 checkpoint", "frozen graph", "SavedModel", "Keras")


def likely_shape(files: ModelFiles) -> Shape | None:
    """Of the first input that looks like pictures. Only restoring the model settles it."""
    if files.format == "Keras":
        from crackqa.models.formats.keras_file import stated_shapes

        shapes = stated_shapes(files.path)
    else:
        shapes = _placeholder_shapes(files)
    return next((shape for shape in shapes if len(shape) == 4), None)


def _placeholder_shapes(files: ModelFiles) -> list[Shape]:
    with bare_package():
        saved = import_module(MODULES["saved_model"]).SavedModel()
    meta = saved.meta_graphs.add()
    if files.format == "TF1 checkpoint":
        parsed(meta, files.parts["meta"])
    elif files.format == "frozen graph":
        parsed(meta.graph_def, files.path)
    elif "saved_model.pb" in files.parts:
        parsed(saved, files.parts["saved_model.pb"])
    return [
        open_shape(side.size for side in node.attr["shape"].shape.dim)
        for node in saved.meta_graphs[0].graph_def.node
        if node.op == "Placeholder"
    ]
