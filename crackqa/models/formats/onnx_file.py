"""An ONNX model, on ONNX Runtime."""

import mmap
import re
from pathlib import Path

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime, choose, open_shape, refuse_unused
from crackqa.models.devices import CPU, gpu
from crackqa.models.metadata import names_in, ultralytics_preprocess
from crackqa.models.probe import scores_runtime, with_true_batch
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph
from crackqa.text import toml_value

_DTYPES = {"float": "float32", "double": "float64"}
# Each is a field's tag and length, then a key, and the tag of its value.
_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\x0a\x08(location)\x12")
_NAMES = re.compile(
    rb"\x72[\x80-\xff]{0,3}[\x00-\x7f]\x0a.(names|class\w{0,6}|\w{0,3}labels?)\x12", re.S
)
_CUDA = "CUDAExecutionProvider"
_ZIPPED = b"\x0a\x13classlabels_strings"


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
    options.add_session_config_entry("session.load_model_format", "ONNX")  # whatever its suffix
    has_cuda = _CUDA in runtime.get_available_providers() and gpu()
    providers = [*([(_CUDA, {"use_tf32": "0"})] if has_cuda else []), "CPUExecutionProvider"]
    session = runtime.InferenceSession(files.path, options, providers=providers)
    device = (gpu() if _CUDA in session.get_providers() else None) or CPU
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
    maps = [tensor.name for tensor in session.get_outputs() if tensor.type.startswith("seq(map(")]
    shapes, keys = shapes or dict.fromkeys(maps), maps and _zipped_names(Path(files.path))
    shape, metadata = open_shape(source.shape) or None, session.get_modelmeta().custom_metadata_map
    # Dynamic quantisation takes its range from the whole batch, so images would affect each other.
    if shape and shape[0] is None and b"DynamicQuantize" in Path(files.path).read_bytes():
        shape = (1, *shape[1:])

    def build(output: str) -> Runtime:
        def run(batch: Array) -> object:
            [scores] = session.run([output], {source.name: batch, **feeds})
            if output in maps:
                return [[row[key] for key in keys or sorted(row)] for row in scores]
            return scores

        fed, steps = (
            {name: settings.feeds[name] for name in feeds},
            ultralytics_preprocess(metadata),
        )
        info = ModelInfo(
            shape, _dtype(source.type), source.name, output, fed, preprocess=steps, device=device
        )
        return with_true_batch(Runtime(info, run, lambda: True))

    return scores_runtime(settings.output, shapes, classes, build)


def class_names(files: ModelFiles, trusted: bool) -> tuple[str, ...]:
    metadata = dict(_entries(Path(files.path), _NAMES))
    return names_in(metadata) or _zipped_names(Path(files.path))


def _external_weights(file: Path) -> dict[str, str]:
    """The files that its tensors name in their `external_data`."""
    return {name: str(file.parent / name) for _, name in _entries(file, _LOCATION)}


def _entries(file: Path, start: re.Pattern[bytes]) -> list[tuple[str, str]]:
    """Keys and values, read straight from the protobuf, since the `onnx` package may be absent."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        places = [(found[1].decode(), found.end()) for found in start.finditer(data)]
        return [(key, _string_at(data, place)[0]) for key, place in places]


def _zipped_names(file: Path) -> tuple[str, ...]:
    """A ZipMap's keys, in the order of the scores."""
    names = []
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        place = data.find(_ZIPPED)
        place = len(data) if place < 0 else place + len(_ZIPPED)
        while data[place : place + 1] == b"\x4a":
            name, place = _string_at(data, place + 1)
            names.append(name)
    return tuple(names)


def _string_at(data: mmap.mmap, place: int) -> tuple[str, int]:
    """The one whose length is written there, and where it ends."""
    length = 0
    for shift, byte in enumerate(data[place : place + 5]):
        length, place = length | (byte & 0x7F) << 7 * shift, place + 1
        if byte < 0x80:
            break
    return data[place : place + length].decode(errors="replace"), place + length


FORMAT = Format(
    "ONNX",
    load,
    ("onnxruntime", "onnxruntime-gpu"),
    suffixes=(".onnx",),
    # ir_version, then a later field; a SavedModel's graph begins alike, and has a tag.
    begins=re.compile(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42](?!.*\x05serve)", re.S).match,
    companions=_external_weights,
    extra=("onnxruntime", "onnx"),
    class_names=class_names,
)
