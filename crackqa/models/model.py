"""The model under judgement, whatever its format. It is restored when first needed."""

import dataclasses
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.errors import CrackQAError, brief, explained, import_extra
from crackqa.models.base import Format, ModelFiles, Runtime, refuse_unused
from crackqa.models.devices import CPU, gpu
from crackqa.models.formats import FORMATS
from crackqa.models.graph import TENSORFLOW
from crackqa.models.locate import locate, model_sha256, other_models
from crackqa.models.metadata import teachable_machine_names
from crackqa.models.probe import is_unbounded
from crackqa.models.pytorch.runtime import module_runtime
from crackqa.models.tensorflow_core import has_started, starting_runtime, tensorflow_has_gpu
from crackqa.record import ModelInfo, Shape
from crackqa.settings.functions import name_of
from crackqa.settings.schema import Graph

_LOADING = threading.RLock()


class Model:
    """A model file or a callable, with what the settings say of it."""

    def __init__(
        self, source: object, graph: Graph, classes: int, *, trusted: bool, architecture: Any = None
    ) -> None:
        self.graph, self.classes, self.trusted = graph, classes, trusted
        self.function: Callable[[Array], Any] | None = None
        self.sha256: str | None = None
        self.others: dict[str, str] = {}
        self.format, self.libraries = "Python callable", tuple[str, ...]()
        if source is None:
            raise CrackQAError(
                "No model was given. Name it with `crackqa run MODEL DATA`, "
                '--crackqa-model=MODEL, or model = "model/" in crackqa.toml.'
            )
        if isinstance(source, str | os.PathLike):
            self.path = os.path.abspath(source)
            kind, self.files = locate(self.path)
            self.files = dataclasses.replace(self.files, architecture=architecture)
            self.format, self.libraries = kind.name, kind.libraries
            self.sha256 = model_sha256(self.files)
            self.others = other_models(self.path, self.files)
        elif callable(source):
            self.function, self.path = source, name_of(source)
            self.files = ModelFiles(self.path)
        else:
            raise CrackQAError(f"The model must be a path or a callable, not {name_of(source)}.")
        if architecture is not None and not (self.sha256 and kind.takes_architecture):
            raise CrackQAError(f"`architecture` would have no effect on {self.path}. Remove it.")

    def __repr__(self) -> str:
        return f"<Model: {self.format} {self.path}>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "runtime"}

    def is_thread_safe(self) -> bool:
        """A user's code is never taken to be."""
        has_code = self.function or self.trusted or callable(self.files.architecture)
        return not has_code and self.runtime.is_thread_safe()

    @property
    def is_tensorflow(self) -> bool:
        return TENSORFLOW[0] in self.libraries

    def likely_shape(self) -> Shape | None:
        """Of the first input that looks like pictures. Only restoring the model settles it."""
        with suppress(Exception):  # which will also say what is wrong
            if stated := FORMATS[self.format].stated_shapes:
                return next(one for one in stated(self.files) if len(one) == 4)
        return None

    def _gains_by_onednn(self) -> bool:
        return self.is_tensorflow and not has_started() and (self.likely_shape() or [None])[0] != 1

    @property
    def info(self) -> ModelInfo:
        return self.runtime.info

    @cached_property
    def runtime(self) -> Runtime:
        if self.function is not None:
            if hasattr(self.function, "layers") and hasattr(self.function, "compile"):
                from crackqa.models.formats.keras_file import keras_runtime

                return keras_runtime(self.function, self.graph, self.classes)
            if hasattr(self.function, "named_modules") and hasattr(self.function, "eval"):
                return module_runtime(self.function, self.graph, is_borrowed=True)
            refuse_unused(self.graph, "output", "signature", "feeds")
            return Runtime(ModelInfo(), self.function)
        try:
            with _LOADING, starting_runtime(with_onednn=self._gains_by_onednn()):
                if (kind := FORMATS[self.format]).extra:
                    import_extra(*kind.extra, f"The format {kind.name}")
                runtime = kind.load(self.files, self.graph, self.classes, self.trusted)
                runtime = _with_device(_with_names(runtime, kind, self.files, self.trusted), kind)
        except CrackQAError as error:
            raise CrackQAError(f"Cannot use the model {self.path}. {error}") from error
        except Exception as error:
            raise CrackQAError(
                f"Cannot load the model {self.path} as {self.format} ({brief(error)}). If it is "
                "damaged, copy or export it again; if it has custom layers or is an .h5 with "
                "arithmetic between layers, export a SavedModel or ONNX."
            ) from error
        if model_sha256(self.files) != self.sha256:
            raise CrackQAError(
                f"{self.path} changed while it was being loaded. Judge a copy that "
                "nothing writes to."
            )
        runtime = _batched(runtime)
        if self.classes == 2 and is_unbounded(runtime):
            return dataclasses.replace(runtime, info=replace(runtime.info, scores="logits"))
        return runtime

    def predict(self, batch: Array, *, may_repeat: bool = False) -> Array:
        """float32 scores, a row for each input. `batch` is preprocessed, in the model's layout.

        With `may_repeat`, TensorFlow gets a lone image twice, since oneDNN is slow on one.
        """
        info = self.info
        dtype = np.dtype(info.dtype)
        if dtype.kind in "iu":
            batch = np.rint(batch).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        batch = np.ascontiguousarray(batch, dtype)
        fixed = info.shape[0] if info.shape else None
        if fixed is None and len(batch) == 1 and self.is_tensorflow and may_repeat:
            fixed = 2
        if fixed is None:
            return self._run(batch)
        # A fixed batch is filled up by repeating images.
        chunks = (batch[start : start + fixed] for start in range(0, len(batch), fixed))
        return np.vstack([self._run(np.resize(c, (fixed, *c.shape[1:])))[: len(c)] for c in chunks])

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


def stated_names(source: object, *, trusted: bool) -> tuple[str, ...]:
    """The class names that a model's files carry. Any fault in them shows when it is loaded."""
    if isinstance(source, str):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            kind, files = locate(source)
            return kind.class_names(files, trusted) or teachable_machine_names(files)
    return ()


def _with_names(runtime: Runtime, kind: Format, files: ModelFiles, trusted: bool) -> Runtime:
    info = replace(runtime.info, classes=kind.class_names(files, trusted))
    if not info.classes and (names := teachable_machine_names(files)):
        is_its_own = info.shape is not None and info.shape[1:] == (224, 224, 3)
        info = replace(
            info, classes=names, likely_scale=info.likely_scale or ("-1..1" if is_its_own else None)
        )
    return dataclasses.replace(runtime, info=info)


def _with_device(runtime: Runtime, kind: Format) -> Runtime:
    """TensorFlow takes a GPU by itself; the other runtimes have said if they did."""
    name = gpu() if "tensorflow" in kind.libraries else None
    device = runtime.info.device or (name if name and tensorflow_has_gpu() else CPU)
    return dataclasses.replace(runtime, info=replace(runtime.info, device=device))


def _batched(runtime: Runtime) -> Runtime:
    """A model that takes one (height, width, 3) picture has, in effect, a batch of one."""
    shape = runtime.info.shape
    if shape is None or len(shape) != 3 or shape[2] != 3:
        return runtime
    info = replace(runtime.info, shape=(1, *shape))
    return Runtime(info, lambda batch: runtime.run(batch[0]), runtime.is_thread_safe)
