"""The model under judgement, whatever its format. It is restored when first needed."""

import os
import threading
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.errors import CrackQAError, brief, explained
from crackqa.models.base import ModelFiles, ModelInfo, Runtime, refuse_unused
from crackqa.models.locate import PREDICTIONS, locate, model_sha256, other_models
from crackqa.models.probe import is_unbounded
from crackqa.models.tensorflow_core import starting_runtime
from crackqa.settings import Graph
from crackqa.settings.functions import name_of

CALLABLE = "Python callable"
_LOADERS = {
    "TF1 checkpoint": "checkpoint",
    "frozen graph": "frozen",
    "SavedModel": "saved_model",
    "Keras": "keras_file",
    "TFLite": "tflite",
    "ONNX": "onnx_file",
}
_LOADING = threading.RLock()


class Model:
    def __init__(self, source: object, graph: Graph, classes: int, *, trusted: bool) -> None:
        self.graph, self.classes, self.trusted = graph, classes, trusted
        self.function: Callable[[Array], Any] | None = None
        self.sha256: str | None = None
        self.others: dict[str, str] = {}
        if source is None:
            raise CrackQAError(
                "No model was given. Name it with `crackqa run MODEL DATA`, "
                '--crackqa-model=MODEL, or model = "model/" in crackqa.toml.'
            )
        if isinstance(source, str | os.PathLike):
            self.path = os.path.abspath(source)
            self.files = locate(self.path)
            self.sha256 = model_sha256(self.files)
            self.others = other_models(self.path, self.files)
        elif callable(source):
            self.function, self.path = source, name_of(source)
            self.files = ModelFiles(CALLABLE, self.path)
        else:
            raise CrackQAError(f"The model must be a path or a callable, not {name_of(source)}.")

    def __repr__(self) -> str:
        return f"<Model: {self.format} {self.path}>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "runtime"}

    @property
    def format(self) -> str:
        return self.files.format

    @property
    def is_predictions(self) -> bool:
        return self.format == PREDICTIONS

    def is_thread_safe(self) -> bool:
        """A user's code is never taken to be."""
        return self.function is None and not self.trusted and self.runtime.is_thread_safe()

    @property
    def info(self) -> ModelInfo:
        return self.runtime.info

    @cached_property
    def runtime(self) -> Runtime:
        if self.is_predictions:
            raise CrackQAError(f"{self.path} holds predictions; this needs the model itself.")
        if self.function is not None:
            if hasattr(self.function, "layers") and hasattr(self.function, "compile"):
                from crackqa.models.formats.keras_file import keras_runtime

                return keras_runtime(self.function, self.graph, self.classes)
            refuse_unused(self.graph, "output", "signature", "feeds")
            return Runtime(ModelInfo(), self.function)
        try:
            with _LOADING, starting_runtime():
                loader = import_module(f"crackqa.models.formats.{_LOADERS[self.format]}")
                runtime: Runtime = loader.load(self.files, self.graph, self.classes, self.trusted)
        except CrackQAError as error:
            raise CrackQAError(f"Cannot use the model {self.path}. {error}") from None
        except Exception as error:
            raise CrackQAError(
                f"Cannot load the model {self.path} as {self.format} ({brief(error)}). If it is "
                "damaged, copy or export it again; if it has custom layers or is an .h5 with "
                "arithmetic between layers, export a SavedModel."
            ) from error
        if model_sha256(self.files) != self.sha256:
            raise CrackQAError(
                f"{self.path} changed while it was being loaded. Judge a copy that "
                "nothing writes to."
            )
        runtime = _batched(runtime)
        if self.classes == 2 and is_unbounded(runtime):
            return Runtime(
                replace(runtime.info, scores="logits"), runtime.run, runtime.is_thread_safe
            )
        return runtime

    def predict(self, batch: Array) -> Array:
        """float32 scores, a row for each input. `batch` is preprocessed, in the model's layout."""
        info = self.info
        dtype = np.dtype(info.dtype)
        if dtype.kind in "iu":
            batch = np.rint(batch).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        batch = np.ascontiguousarray(batch, dtype)
        fixed = info.shape[0] if info.shape else None
        if fixed is None:
            return self._run(batch)
        # A fixed batch is filled up by repeating images.
        chunks = (batch[start : start + fixed] for start in range(0, len(batch), fixed))
        return np.concatenate(
            [self._run(np.resize(c, (fixed, *c.shape[1:])))[: len(c)] for c in chunks]
        )

    def _run(self, batch: Array) -> Array:
        with explained(
            f"The model {self.path} failed on a batch of shape {batch.shape}",
            "Check `size`, `grey` and `layout` under [preprocess], and the names under "
            "[graph]. If it lacks an operation or a variable, export it again.",
        ):
            scores = np.array(self.runtime.run(batch), np.float32, ndmin=1)
        if len(batch) == 1 and scores.ndim == 1:
            scores = scores[None]
        if len(scores) != len(batch) or sum(size > 1 for size in scores.shape[1:]) > 1:
            raise CrackQAError(
                f"The model {self.path} gave shape {scores.shape} for {len(batch)} images, not a "
                "row of class scores for each. Name the scores with `output` under [graph]."
            )
        return scores.reshape(len(batch), -1)


def _batched(runtime: Runtime) -> Runtime:
    """A model that takes one (height, width, 3) picture has, in effect, a batch of one."""
    shape = runtime.info.shape
    if shape is None or len(shape) != 3 or shape[2] != 3:
        return runtime
    return Runtime(
        replace(runtime.info, shape=(1, *shape)),
        lambda batch: runtime.run(batch[0]),
        runtime.is_thread_safe,
    )
