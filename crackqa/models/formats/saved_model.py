"""A TF1 or TF2 SavedModel, read as TensorFlow Serving reads it: a graph, weights and a signature.

`tf.saved_model.load` rebuilds the Python objects too, which is slower and fails on some models.
"""

import os
from base64 import urlsafe_b64encode
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models import graph
from crackqa.models.base import FILES, Format, ModelFiles, Runtime, choose, open_shape
from crackqa.models.probe import scores_runtime
from crackqa.models.tensorflow_core import saved_model_message
from crackqa.record import Shape
from crackqa.settings.schema import Graph

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_INIT = "__saved_model_init_op"
_OLD_INITS = ("saved_model_main_op", "legacy_init_op")
_STRING = 7
_DECODERS = {"DecodeImage", "DecodeJpeg", "DecodePng"}
_FLOATS = {1, 2, 14, 19}  # DataType: float, double, bfloat16, half
_PIXELS = {*_FLOATS, 3, 4, 6}  # and int32, uint8, int8


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    meta = _serving_graph(files)
    has_weights = any(node.op in graph.VARIABLES for node in meta.graph_def.node)
    shards = [role for role in files.parts if role.startswith("variables/variables.data")]
    if has_weights and not (shards and "variables/variables.index" in files.parts):
        raise CrackQAError(
            "Its weights are missing: variables/ must hold variables.index and the "
            "variables.data file. Copy the whole SavedModel folder."
        )
    signature = _signature(meta, settings)
    session = graph.start_session(meta.graph_def)
    if has_weights:
        graph.restore(session, meta.saver_def, os.path.join(files.path, "variables", "variables"))
    _initialise(session, meta, files)
    if signature is None:
        return graph.session_runtime(session, settings, classes, settings.input, settings.output)
    runtime = _signature_runtime(session, signature, settings, classes)
    if runtime.info.dtype == "string":
        return _fed_files(runtime, in_base64="DecodeBase64" in _operations(meta))
    return runtime


def _initialise(session: Any, meta: Any, files: ModelFiles) -> None:
    """TensorFlow 1 kept the step, and the assets that it reads, in collections."""
    collections = meta.collection_def
    steps = [
        op for key in _OLD_INITS if key in collections for op in collections[key].node_list.value
    ]
    if _INIT in meta.signature_def:
        steps = [meta.signature_def[_INIT].outputs[_INIT].name]
    if not meta.asset_file_def and "saved_model_assets" in collections:
        for packed in collections["saved_model_assets"].any_list.value:
            meta.asset_file_def.add().ParseFromString(packed.value)
    folder = os.path.join(files.path, "assets")
    assets = {
        one.tensor_info.name: os.path.join(folder, one.filename) for one in meta.asset_file_def
    }
    if steps:
        session.run(steps[0], assets)


def _serving_graph(files: ModelFiles) -> Any:
    saved = saved_model_message()
    if "saved_model.pb" in files.parts:
        graph.parsed(saved, files.parts["saved_model.pb"])
    else:
        from google.protobuf import text_format

        text_format.Parse(Path(files.parts["saved_model.pbtxt"]).read_bytes(), saved)
    graphs = sorted(saved.meta_graphs, key=lambda meta: len(meta.meta_info_def.tags))
    return next((meta for meta in graphs if "serve" in meta.meta_info_def.tags), graphs[0])


def _shape(tensor: Any) -> Shape | None:
    shape = tensor.tensor_shape
    return None if shape.unknown_rank else open_shape(side.size for side in shape.dim)


def _pixel_inputs(signature: Any) -> list[str]:
    return sorted(
        key
        for key, tensor in signature.inputs.items()
        if tensor.dtype in _PIXELS and ((shape := _shape(tensor)) is None or len(shape) >= 2)
    )


def _file_input(signature: Any) -> list[str]:
    """Its only input, if that takes strings."""
    is_one = [tensor.dtype for tensor in signature.inputs.values()] == [_STRING]
    return list(signature.inputs) if is_one else []


def _operations(meta: Any) -> set[str]:
    bodies = (function.node_def for function in meta.graph_def.library.function)
    return {node.op for nodes in (meta.graph_def.node, *bodies) for node in nodes}


def _fed_files(runtime: Runtime, *, in_base64: bool) -> Runtime:
    """Its input may be one string, or a row or a column of them."""
    shape = runtime.info.shape

    def run(files: Array) -> object:
        strings = np.array(
            [urlsafe_b64encode(one) for one in files] if in_base64 else files, object
        )
        return runtime.run(strings if shape is None else strings.reshape([n or -1 for n in shape]))

    batch = None if shape is None else (*shape, 1)[0]
    return Runtime(replace(runtime.info, shape=(batch,), dtype=FILES), run, runtime.is_thread_safe)


def _signature(meta: Any, settings: Graph) -> Any:
    """The one that takes pixels; None where the graph must be searched."""
    signatures = {key: value for key, value in meta.signature_def.items() if key != _INIT}
    usable = {
        str(sorted(t.name for t in (*signature.inputs.values(), *signature.outputs.values()))): key
        for key, signature in sorted(signatures.items())
        if _pixel_inputs(signature)
    }
    fitting = list(usable.values())
    if "serving_default" in signatures and _pixel_inputs(signatures["serving_default"]):
        fitting = ["serving_default"]
    if not fitting and settings.input is None and _DECODERS & (ops := _operations(meta)):
        takes_files = not any(op.startswith("Parse") for op in ops)  # else it takes tf.Example
        fitting = [
            key for key, one in sorted(signatures.items()) if takes_files and _file_input(one)
        ]
        fitting = [*{"serving_default"} & {*fitting}] or fitting
    if not fitting and settings.signature is None:
        if meta.HasField("object_graph_def") and not (settings.input and settings.output):
            raise CrackQAError(
                "None of its signatures takes pixels. Export it with one that takes a batch of "
                "images, as model.export() does."
            )
        return None
    return signatures[choose("signature", settings.signature, sorted(signatures), fitting)]


def _signature_runtime(session: Any, signature: Any, settings: Graph, classes: int) -> Runtime:
    """A name with a colon is a tensor of the graph; any other is a key of the signature."""
    image, wanted = settings.input, settings.output
    if image is None or image in signature.inputs or ":" not in image:
        key = choose("input", image, sorted(signature.inputs), _pixel_inputs(signature))
        image = signature.inputs[key].name
    shapes = {
        key: _shape(tensor)
        for key, tensor in sorted(signature.outputs.items())
        if tensor.dtype in _FLOATS
    }
    if wanted not in shapes and (not shapes or ":" in (wanted or "")):
        return graph.session_runtime(session, settings, classes, image, wanted)

    def build(key: str) -> Runtime:
        return graph.session_runtime(session, settings, classes, image, signature.outputs[key].name)

    return scores_runtime(wanted, shapes, classes, build)


def find(path: Path) -> ModelFiles | None:
    folder = path.parent if path.name in _GRAPH_FILES else path
    files = [folder / name for name in _GRAPH_FILES if (folder / name).is_file()]
    if not files:
        return None
    files += [*folder.glob("variables/variables*"), *folder.glob("assets/**/*")]
    parts = {
        file.relative_to(folder).as_posix(): str(file)
        for file in files
        if file.is_file() and not file.name.startswith(".")
    }
    return ModelFiles(str(folder), parts)


FORMAT = Format(
    "SavedModel",
    load,
    graph.TENSORFLOW,
    find=find,
    may_be_in_subfolder=True,
    stated_shapes=lambda files: graph.placeholder_shapes(_serving_graph(files).graph_def),
)
