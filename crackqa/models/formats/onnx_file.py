"""An ONNX model, on ONNX Runtime."""

import mmap
import re
from functools import partial
from pathlib import Path

import numpy as np

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime, choose, open_shape, refuse_unused
from crackqa.models.metadata import names_in
from crackqa.models.probe import scores_runtime
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph
from crackqa.text import toml_value

_DTYPES = {"float": "float32", "double": "float64"}


def _dtype(declared: str) -> str:
    name = declared.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    refuse_unused(settings, "signature")
    import onnxruntime as runtime

    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # Decoding needs the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = runtime.InferenceSession(files.path, options, providers=["CPUExecutionProvider"])
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    images = [name for name, tensor in inputs.items() if len(tensor.shape) >= 2]
    source = inputs.pop(choose("input", settings.input, list(inputs), images))
    if unfed := [name for name in inputs if name not in settings.feeds]:
        raise CrackQAError(
            f"It also takes {unfed[0]}. Give its value at inference, for example:\n\n"
            f"[graph.feeds]\n{toml_value(unfed[0])} = 1.0"
        )
    for name in settings.feeds:
        choose("feeds", name, list(inputs), [])
    feeds = {}
    for name, tensor in inputs.items():
        sides = [size or 1 for size in open_shape(tensor.shape)]
        feeds[name] = np.full(sides, settings.feeds[name], _dtype(tensor.type))
    shapes = {
        tensor.name: open_shape(tensor.shape) or None
        for tensor in session.get_outputs()
        if _dtype(tensor.type).startswith(("float", "uint8", "int8"))
    }
    shape = open_shape(source.shape) or None
    # Dynamic quantisation takes its range from the whole batch, so images would affect each other.
    if shape and shape[0] is None and b"DynamicQuantize" in Path(files.path).read_bytes():
        shape = (1, *shape[1:])

    names = names_in(session.get_modelmeta().custom_metadata_map)

    def build(output: str) -> Runtime:
        fed = {name: settings.feeds[name] for name in feeds}
        info = ModelInfo(shape, _dtype(source.type), source.name, output, fed, classes=names)
        run = partial(session.run, [output])
        return Runtime(info, lambda batch: run({source.name: batch, **feeds})[0], lambda: True)

    return scores_runtime(settings.output, shapes, classes, build)


def _external_weights(file: Path) -> dict[str, str]:
    """The files that an ONNX model names in its `location` entries."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = set()
        for entry in re.finditer(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])", data):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            names.add(data[entry.end() : entry.end() + length].decode(errors="replace"))
            del entry
    return {name: str(file.parent / name) for name in names}


FORMAT = Format(
    "ONNX",
    load,
    ("onnxruntime", "onnxruntime-gpu"),
    suffixes=(".onnx",),
    # ir_version, then a later field; a SavedModel's graph begins alike, and has a tag.
    begins=re.compile(rb"\x08[\x03-\x20][\x12\x1a\x28\x3a](?!.*serve)", re.S).match,
    companions=_external_weights,
    extra=("onnxruntime", "onnx"),
)
