"""One model with its preprocessing, ready to score any files under any views."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice

import msgspec
import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.base import ModelInfo
from crackqa.models.model import Model
from crackqa.pixels.decode import Decoding
from crackqa.pixels.perturbations import Perturbation
from crackqa.samples.class_names import refuse_other_names_in_model
from crackqa.samples.classes import Classes
from crackqa.scoring.cache import Cache, Store
from crackqa.scoring.cluster import Job, on_cluster
from crackqa.scoring.head_start import HeadStart
from crackqa.scoring.input_spec import InputSpec, resolve_input
from crackqa.scoring.progress import progress
from crackqa.scoring.reader import Reader, Source, View
from crackqa.scoring.stream import Scored, gather, refuse_unreadable, stream
from crackqa.settings import Preprocess, Settings
from crackqa.text import counted, listing

_BATCH = 64
_PIXELS_A_BATCH = 320_000
_BATCH_AT_OPEN_SIZE = 4
_VIEWS_AT_ONCE = 16


@dataclass
class ScoringContext:
    """What all scoring in one run shares."""

    settings: Settings
    cache: Cache
    terminal: str | None = None
    reuse: Counter[str] = field(default_factory=Counter)

    def survey(self, files: Sequence[str], decoding: Decoding) -> Iterator[Scored]:
        """Hashes and facts alone, in batches."""
        return stream(files, Reader([], decoding, self.cache), None, _BATCH)


class Scorer:
    def __init__(
        self, model: Model, preprocess: Preprocess, classes: Classes, scoring: ScoringContext
    ) -> None:
        self._classes = classes
        self.model, self.preprocess, self.scoring = model, preprocess, scoring
        # Code that the user supplies can change while the model's bytes stay the same.
        is_sealed = model.sha256 is not None and not model.trusted
        self._store = scoring.cache.results if is_sealed else Store(None)
        self._topic = (model.sha256, model.format, model.graph, model.classes, preprocess.layout)
        self._unsaved: list[tuple[View, list[str], Array]] = []

    @cached_property
    def info(self) -> ModelInfo:
        """From the cache if it can be, so that a run with nothing new restores no model."""
        if self._known_info is not None:
            return msgspec.json.decode(self._known_info, type=ModelInfo)
        encoded = msgspec.json.encode(self.model.info)
        self._store.put(("info", self._topic), {self.model.sha256 or "": encoded})
        return self.model.info

    @cached_property
    def _known_info(self) -> bytes | None:
        key = self.model.sha256 or ""
        return self._store.get(("info", self._topic), [key]).get(key)

    @cached_property
    def input_spec(self) -> InputSpec:
        settings = self.scoring.settings
        refuse_other_names_in_model(self.model.path, self.info.classes, self._classes, settings)
        return resolve_input(
            self.preprocess, self.info, size_may_stay_open=self.model.function is not None
        )

    @property
    def plain(self) -> View:
        return View(self.input_spec.pipeline)

    @property
    def batch_size(self) -> int:
        pipeline = self.input_spec.pipeline
        if pipeline.size is not None:
            fitting = max(_BATCH_AT_OPEN_SIZE, _PIXELS_A_BATCH // int(np.prod(pipeline.size)))
        else:
            fitting = _BATCH // 4 if pipeline.function else _BATCH_AT_OPEN_SIZE
        fixed = self.info.shape[0] if self.info.shape else None
        size = self.scoring.settings.batch_size or min(_BATCH, fitting)
        return size if fixed is None else max(1, size // fixed) * fixed

    def views(self, perturbations: Sequence[Perturbation]) -> list[View]:
        """The plain one, then one for each change."""
        return [
            View(self.input_spec.pipeline, perturbation) for perturbation in (None, *perturbations)
        ]

    def score_all(self, files: Sequence[str], perturbations: Sequence[Perturbation]) -> Scored:
        """The main pass: with each picture's facts, and on the cluster if there is one."""
        settings = self.scoring.settings
        with HeadStart(files) as head_start:
            if self._known_info is None and settings.cluster is None:
                head_start.begin(self.model.files, self.preprocess, cache=settings.cache)
            views = self.views(perturbations)
            if settings.cluster is not None:
                job = Job(self.model, self.input_spec, views, self.batch_size)
                parts = on_cluster(settings.cluster, job, files)
            else:
                parts = self._stream(head_start.sources(), views, self.batch_size, with_stats=True)
            return self._gather(parts, files, views, "scoring")

    def score_sample(
        self, files: Sequence[str], views: Sequence[View], batch_size: int = 0
    ) -> list[Array]:
        scores, size = [], batch_size or self.batch_size
        for _, alike in groupby(views, key=lambda view: view.pipeline.decoding):
            while some := list(islice(alike, _VIEWS_AT_ONCE)):
                parts = self._stream(files, some, size, with_stats=False)
                scores += self._gather(parts, files, some, "checking").scores
        return scores

    def save(self) -> None:
        """Cache the new scores. Call it only once the model has proved repeatable."""
        for view, hashes, scores in self._unsaved:
            rows = {digest: row.tobytes() for digest, row in zip(hashes, scores, strict=True)}
            self._store.put((self._topic, view), rows)
        self._unsaved.clear()

    def _stream(
        self, sources: Iterable[Source], views: Sequence[View], batch_size: int, *, with_stats: bool
    ) -> Iterator[Scored]:
        def known(view: View, hashes: Sequence[str]) -> dict[str, bytes]:
            return self._store.get((self._topic, view), hashes) if view.cacheable else {}

        reader = Reader(views, views[0].pipeline.decoding, self.scoring.cache, known, with_stats)
        return stream(sources, reader, self._predict, batch_size, self.model.is_thread_safe)

    def _predict(self, batch: Array) -> Array:
        scores = self.model.predict(self.input_spec.arrange(batch))
        self._check_outputs(scores.shape[1])
        return scores

    def _gather(
        self, parts: Iterator[Scored], files: Sequence[str], views: Sequence[View], what: str
    ) -> Scored:
        with progress(self.scoring.terminal, what, len(files)) as advance:
            scored = gather(parts, files, advance)
        refuse_unreadable(scored.problems, files)
        reuse = self.scoring.reuse
        reuse["pictures_reused"] += scored.pictures_reused
        for view, scores, fresh in zip(views, scored.scores, scored.fresh, strict=True):
            self._check_outputs(scores.shape[1])
            reuse["scores_computed"] += int(fresh.sum())
            reuse["scores_reused"] += int((~fresh).sum())
            if view.cacheable and self._store.enabled:
                self._unsaved.append(
                    (view, [scored.hashes[i] for i in np.flatnonzero(fresh)], scores[fresh])
                )
        return scored

    def _check_outputs(self, outputs: int) -> None:
        if max(outputs, 2) == len(self._classes):
            return
        remedy = "Remove the folders or labels that it was not trained on"
        if outputs > len(self._classes):
            remedy = (
                "Add the missing classes' images, or list every class in `classes` and the "
                "missing ones in `untested`"
            )
        raise CrackQAError(
            f"The data has {len(self._classes)} classes, but the model {self.model.path} gives "
            f"{counted(outputs, 'output')} for each image. The classes are: "
            f"{listing(self._classes.names, 20)}. {remedy}. If those are not its class "
            "scores, name them with `output` under [graph]."
        )
