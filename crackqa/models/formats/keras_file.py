"""A .keras or .h5 file, loaded by the Keras that wrote it and never compiled."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime, open_shape, refuse_unused
from crackqa.models.graph import TENSORFLOW
from crackqa.models.graph_state import stateful_nodes
from crackqa.models.keras_scale import KERAS_PACKAGES, settled_scale
from crackqa.models.probe import scores_runtime
from crackqa.models.tensorflow_core import without_keras_extras
from crackqa.record import ModelInfo, Shape
from crackqa.settings.schema import Graph
from crackqa.text import listing

_CODE_LAYERS = {"Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer"}
_HARMLESS = {*KERAS_PACKAGES, "builtins"}
_PARTS = ("metadata.json", "config.json", "model.weights.h5")


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    version, config = _read(files.path)
    if not trusted and (code := sorted(set(_python_code(config)))):
        raise CrackQAError(
            f"It carries Python code ({listing(code)}), which loading would run. If you trust "
            "where the file came from, set trust_model_code = true in the settings."
        )
    with nullcontext() if trusted else without_keras_extras():
        keras = _keras_3() if int(version.partition(".")[0]) >= 3 else import_module("tf_keras")
    with tempfile.TemporaryDirectory() as folder:
        # Keras goes by the file's name.
        path, suffix = files.path, ".keras" if _is_zip(files.path) else ".h5"
        if not (path.endswith(suffix) or os.path.isdir(path)):
            path = shutil.copyfile(path, os.path.join(folder, f"model{suffix}"))
        model = keras.models.load_model(path, compile=False, safe_mode=not trusted)
    return keras_runtime(model, settings, classes)


def _keras_3() -> Any:
    """On TensorFlow, which is always there, unless the process has already chosen otherwise."""
    chosen = os.environ.get("KERAS_BACKEND")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    try:
        return import_module("keras")
    finally:
        del os.environ["KERAS_BACKEND"]
        os.environ.update({"KERAS_BACKEND": chosen} if chosen else {})


def keras_runtime(model: Any, settings: Graph, classes: int) -> Runtime:
    import tensorflow as tf

    refuse_unused(settings, "signature", "feeds")
    if not getattr(model, "inputs", None):  # a subclassed model does not know its input
        refuse_unused(settings, "output")
        return Runtime(ModelInfo(), lambda batch: model(batch, training=False))
    if len(model.inputs) != 1:
        raise CrackQAError(
            f"It takes {len(model.inputs)} inputs. Export a model that takes only the image, or "
            "pass a predictions.csv."
        )
    names = list(getattr(model, "output_names", None) or [model.layers[-1].name])
    if len(model.outputs) > 1 and isinstance(model.output, dict):
        names = sorted(model.output)
    if len(set(names)) != len(model.outputs):
        names = [f"output_{index}" for index in range(len(model.outputs))]
    source = model.inputs[0]
    shape, dtype = open_shape(source.shape), getattr(source.dtype, "name", source.dtype)
    outputs = tf.function(
        lambda batch: tf.nest.flatten(model(batch, training=False)),
        input_signature=[tf.TensorSpec(shape, dtype)],
        autograph=False,
    )

    @cache
    def is_stateless() -> bool:
        return not stateful_nodes(outputs.get_concrete_function().graph.as_graph_def())

    def build(name: str) -> Runtime:
        info = ModelInfo(shape, dtype, output=name, scale=settled_scale(model))
        return Runtime(info, lambda batch: outputs(batch)[names.index(name)].numpy(), is_stateless)

    shapes = {name: open_shape(t.shape) for name, t in zip(names, model.outputs, strict=True)}
    return scores_runtime(settings.output, dict(shapes), classes, build)


def stated_shapes(files: ModelFiles) -> list[Shape]:
    """The input shapes that the file's config names."""
    layers = [layer["config"] for layer in _read(files.path)[1]["config"].get("layers", [])]
    keys = ("batch_shape", "batch_input_shape")
    return [open_shape(layer[key]) for layer in layers for key in keys if layer.get(key)]


def _read(path: str) -> tuple[str, Any]:
    """The version of Keras, and the model's config."""
    if os.path.isdir(path):
        return _read_parts(Path(path))
    if not _is_zip(path):
        return _read_h5(path)
    with zipfile.ZipFile(path) as archive:
        return _read_parts(zipfile.Path(archive))


def _is_zip(path: str) -> bool:
    if os.path.isdir(path):
        return False
    with open(path, "rb") as stream:
        return stream.read(2) == b"PK"


def _read_parts(folder: Path | zipfile.Path) -> tuple[str, Any]:
    metadata, config = (json.loads((folder / name).read_bytes()) for name in _PARTS[:2])
    return metadata["keras_version"], config


def find(path: Path) -> ModelFiles | None:
    """A folder as `save(zipped=False)` writes it."""
    if not all((path / name).is_file() for name in _PARTS):
        return None
    files = [*(path / name for name in _PARTS), *path.glob("assets/**/*")]
    return ModelFiles(
        str(path), {f.relative_to(path).as_posix(): str(f) for f in files if f.is_file()}
    )


def _read_h5(path: str) -> tuple[str, Any]:
    import h5py

    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise CrackQAError(
                "It holds only weights. Save the whole model with model.save(), not save_weights()."
            )
        version = np.array(file.attrs.get("keras_version", "2")).astype(str).item()
        return version, json.loads(file.attrs["model_config"])


def _python_code(config: Any) -> Iterator[str]:
    """What in the config would run code from the file, or import a module that it names."""
    if isinstance(config, dict):
        kind, module = config.get("class_name"), config.get("module")
        if isinstance(kind, str) and kind in _CODE_LAYERS:
            yield f"a {kind.strip('_').capitalize()} layer"
        elif isinstance(module, str) and module.partition(".")[0] not in _HARMLESS:
            yield f"an import of {module}"
        # What training needs is never loaded.
        config = [value for key, value in config.items() if key != "compile_config"]
    if isinstance(config, list):
        for item in config:
            yield from _python_code(item)


FORMAT = Format(
    "Keras",
    load,
    (*TENSORFLOW, "keras", "tf-keras", "h5py"),
    suffixes=(".keras", ".h5", ".hdf5"),
    begins=lambda head: head[:4] == b"\x89HDF" or (head[:2] == b"PK" and b"metadata.json" in head),
    find=find,
    stated_shapes=stated_shapes,
)
