"""Score samples with one model, under any views. No label is needed."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice

import msgspec
import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.devices import CUDA_LIBRARIES, gpu
from crackqa.models.model import Model, stated_names
from crackqa.models.tensorflow_core import ENVIRONMENT, expect_lone_images
from crackqa.pixels.decode import Decoding
from crackqa.pixels.loader import Source
from crackqa.pixels.perturbations import Perturbation
from crackqa.record import ModelInfo
from crackqa.samples.class_names import refuse_other_names_in_model
from crackqa.samples.classes import DEFAULT_NAMES, Classes
from crackqa.samples.dataset import Sample
from crackqa.scoring.cache import Cache, cache_key
from crackqa.scoring.cluster import Job, on_cluster
from crackqa.scoring.head_start import HeadStart
from crackqa.scoring.image_cache import ImageCache
from crackqa.scoring.input_spec import InputSpec, resolve_input
from crackqa.scoring.progress import progress
from crackqa.scoring.reader import Reader
from crackqa.scoring.stream import RawScores, gather, refuse_unreadable, stream
from crackqa.scoring.versions import library_versions
from crackqa.scoring.view import View
from crackqa.settings.schema import Preprocess, Settings
from crackqa.text import counted, listing, toml_value

_BATCH = 64
_PIXELS_A_BATCH = 320_000
_BATCH_AT_OPEN_SIZE = 4
_VIEWS_AT_ONCE = 4  # their inputs wait in memory together


@dataclass
class ScoringContext:
    """What all scoring in one run shares."""

    settings: Settings
    cache: Cache
    terminal: str | None = None
    shared_views: Sequence[View] = ()
    """Those of all the models that are compared, whose pictures are made in one decoding."""
    reuse: Counter[str] = field(default_factory=Counter)

    def survey(self, samples: Sequence[Sample], decoding: Decoding) -> Iterator[RawScores]:
        """Hashes and image statistics alone, in batches."""
        return stream(samples, Reader([], decoding, ImageCache(self.cache)), None, _BATCH)


class Scorer:
    """A model with its preprocessing."""

    def __init__(
        self, model: Model, preprocess: Preprocess, classes: Classes, scoring: ScoringContext
    ) -> None:
        self.model, self.preprocess, self.scoring = model, preprocess, scoring
        self.classes = classes
        if scoring.settings.batch_size == 1:
            expect_lone_images()
        self.cache = ImageCache(scoring.cache, _model_key(model, preprocess))
        self._unsaved: list[tuple[View, list[str], Array]] = []

    @cached_property
    def info(self) -> ModelInfo:
        """From the cache if it can be, so that a run with nothing new restores no model."""
        if self._cached_info is not None:
            names = stated_names(self.model.path, trusted=False)  # a labels.txt may have changed
            return replace(msgspec.json.decode(self._cached_info, type=ModelInfo), classes=names)
        if self.cache.model_key:
            encoded = {"": msgspec.json.encode(self.model.info)}
            self.scoring.cache.results.put(self.cache.model_key, encoded)
        return self.model.info

    @cached_property
    def _cached_info(self) -> bytes | None:
        key = self.cache.model_key
        return self.scoring.cache.results.get(key, [""]).get("") if key else None

    @cached_property
    def input_spec(self) -> InputSpec:
        settings = self.scoring.settings
        refuse_other_names_in_model(self.model.path, self.info.classes, self.classes, settings)
        is_callable = self.model.function is not None
        return resolve_input(self.preprocess, self.info, size_may_stay_open=is_callable)

    @property
    def plain(self) -> View:
        return View(self.input_spec.pipeline)

    @property
    def batch_size(self) -> int:
        pipeline = self.input_spec.pipeline
        if pipeline.size is not None:
            fitting = max(_BATCH_AT_OPEN_SIZE, _PIXELS_A_BATCH // int(np.prod(pipeline.size)))
            fitting = 2 ** (fitting.bit_length() - 1)
        else:
            fitting = _BATCH // 4 if pipeline.function else _BATCH_AT_OPEN_SIZE
        fixed = self.info.shape[0] if self.info.shape else None
        size = self.scoring.settings.batch_size or min(_BATCH, fitting)
        return size if fixed is None else max(1, size // fixed) * fixed

    def views(self, perturbations: Sequence[Perturbation]) -> list[View]:
        """The plain one, then one for each perturbation."""
        return [View(self.input_spec.pipeline, one) for one in (None, *perturbations)]

    def score_all(
        self, samples: Sequence[Sample], perturbations: Sequence[Perturbation]
    ) -> RawScores:
        """The main pass: with each image's statistics, and on the cluster if there is one."""
        settings = self.scoring.settings
        with HeadStart(samples) as head_start:
            if self._cached_info is None and settings.cluster is None:
                head_start.begin(self.model, self.preprocess, cache=settings.cache)
            views = self.views(perturbations)
            if settings.cluster is not None:
                job = Job(self.model, self.input_spec, views, self.batch_size)
                parts = on_cluster(settings.cluster, job, samples)
            else:
                parts = self._stream(head_start.sources(), views, self.batch_size, with_stats=True)
            return self._gather(parts, samples, views, "scoring")

    def score_sample(
        self, samples: Sequence[Sample], views: Sequence[View], batch_size: int = 0
    ) -> list[Array]:
        scores, size = [], batch_size or self.batch_size
        for _, alike in groupby(views, key=lambda view: view.pipeline.decoding):
            while some := list(islice(alike, _VIEWS_AT_ONCE)):
                parts = self._stream(samples, some, size, with_stats=False)
                scores += self._gather(parts, samples, some, "checking").scores
        return scores

    def lone_batches(self, samples: Sequence[Sample]) -> list[Array]:
        """For each, a batch of it alone, as the model takes it."""
        batches = []

        def keep(inputs: Sequence[Array]) -> Array:
            batches.append(np.array(self.input_spec.batch_of(inputs), order="C"))
            return np.zeros((1, 1))

        reader = Reader([self.plain], self.plain.pipeline.decoding, ImageCache(Cache()), False)
        refuse_unreadable(
            gather(stream(samples, reader, keep, 1), samples, lambda _: None).problems, samples
        )
        return batches

    def save(self) -> None:
        """Cache the new scores. Call it only once the model has proved repeatable."""
        while self._unsaved:
            self.cache.put_scores(*self._unsaved.pop())

    def _stream(
        self, sources: Iterable[Source], views: Sequence[View], batch_size: int, *, with_stats: bool
    ) -> Iterator[RawScores]:
        reader = Reader(views, views[0].pipeline.decoding, self.cache, with_stats)
        if with_stats:
            reader = dataclasses.replace(reader, shared_views=self.scoring.shared_views)
        return stream(sources, reader, self._predict, batch_size, self.model.is_thread_safe)

    def _predict(self, inputs: Sequence[Array]) -> Array:
        scores = self.model.predict(
            self.input_spec.batch_of(inputs), may_repeat=self.batch_size > 1
        )
        self._check_outputs(scores.shape[1])
        return scores

    def _gather(
        self, parts: Iterator[RawScores], samples: Sequence[Sample], views: list[View], what: str
    ) -> RawScores:
        with progress(self.scoring.terminal, what, len(samples)) as advance:
            raw = gather(parts, samples, advance)
        refuse_unreadable(raw.problems, samples)
        reuse = self.scoring.reuse
        reuse["pictures_reused"] += raw.pictures_reused
        for view, scores, fresh in zip(views, raw.scores, raw.fresh, strict=True):
            self._check_outputs(scores.shape[1])
            reuse["scores_computed"] += int(fresh.sum())
            reuse["scores_reused"] += int((~fresh).sum())
            hashes = [raw.hashes[index] for index in np.flatnonzero(fresh)]
            self._unsaved.append((view, hashes, scores[fresh]))
        return raw

    def _check_outputs(self, outputs: int) -> None:
        if max(outputs, 2) == (expected := self.classes.outputs):
            return
        remedy = "Remove the folders or labels that it was not trained on"
        if outputs > expected:
            remedy = (
                "Add the missing classes' images, or list every class in `classes` and the "
                "missing ones in `untested`, or merge classes under [labels]"
            )
        lines, (*kinds, sound) = "", DEFAULT_NAMES["en"]
        if outputs == len(kinds) + 1 and set(self.classes.names) == {"crack", sound}:
            lines = f" For the five default classes:\n\n[labels]\ncrack = {toml_value(kinds)}"
        raise CrackQAError(
            f"The data has {expected} classes, but the model {self.model.path} gives "
            f"{counted(outputs, 'output')} for each image. The classes are: "
            f"{listing(self.classes.output_names or self.classes.names, 20)}. {remedy}. If those "
            f"are not its class scores, name them with `output` under [graph].{lines}"
        )


def _model_key(model: Model, preprocess: Preprocess) -> str | None:
    """None for a user's code or an unknown runtime, which can change unseen."""
    versions = library_versions(*model.libraries)
    has_code = model.trusted or callable(model.files.architecture)
    if model.sha256 is None or has_code or versions.keys().isdisjoint(model.libraries):
        return None
    return cache_key(
        "model",
        file=(model.sha256, model.format),
        settings=(model.graph, model.classes, preprocess.layout, model.files.architecture),
        versions=versions,
        device=gpu() and (gpu(), library_versions(*CUDA_LIBRARIES)),
        switches={name: os.environ.get(name, value) for name, value in ENVIRONMENT.items()},
    )
