"""The model formats. Each module has a `FORMAT`; the first that recognises a path has it."""

from importlib import import_module

from crackqa.models.base import Format

_MODULES = (
    "saved_model",
    "checkpoint",
    "hub_folder",
    "torch_export",
    "torchscript",
    "ultralytics_file",
    "state_dict",
    "tflite",
    "keras_file",
    "onnx_file",
    "frozen",
)
_ALL: list[Format] = [import_module(f"{__name__}.{name}").FORMAT for name in _MODULES]
FORMATS = {one.name: one for one in _ALL}
