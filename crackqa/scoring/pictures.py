"""The one place from which a report gets pictures. It holds no model, so it can be pickled."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels.decode import MAX_PIXELS, Decoding, pixels_of
from crackqa.pixels.perturbations import Perturbation
from crackqa.samples.dataset import Sample
from crackqa.scoring.cache import Cache, Store
from crackqa.scoring.scored_model import Scored, ScoredModel
from crackqa.scoring.view import View

_PIXELS_KEPT = 3_000_000


class PictureService:
    """Each image as it is, and as the model was given it."""

    def __init__(
        self,
        scored: Scored,
        decoding: Decoding,
        perturbations: Sequence[Perturbation],
        cache: Cache,
    ) -> None:
        self.predictions, self.decoding = scored.predictions, decoding
        self.store = cache.pixels if isinstance(cache.pixels, Store) else Store(None)
        self.views: dict[str | None, View] = {}
        self._resized: dict[str, Array] = {}
        if isinstance(scored, ScoredModel):
            names = [None, *(one.name for one in perturbations)]
            self.views = dict(zip(names, scored.scorer.views(perturbations), strict=True))
            most = _PIXELS_KEPT // math.prod(scored.pipeline.size or [1])
            first = self.predictions.mistakes[:most]
            hashes = [self.predictions.hashes[index] for index in first]
            self._resized = scored.scorer.cache.pictures(self.views[None], hashes)

    def original(self, sample: Sample, longest: int = MAX_PIXELS) -> AbstractContextManager[Array]:
        """It may come shrunk, to no less than `longest` pixels."""
        return pixels_of(sample, self.decoding, preview=longest)

    @contextmanager
    def as_given(self, index: int, perturbation: str | None = None) -> Iterator[Array | None]:
        """The picture just before scaling, or a user's function's result stretched to 0..255."""
        view, sha256 = self.views[perturbation], self.predictions.hashes[index]
        if perturbation is None and sha256 in self._resized:
            yield self._resized[sha256]
            return
        with pixels_of(self.predictions.data.samples([index])[0], self.decoding) as pixels:
            picture = view.perturbed(view.resized(pixels), sha256)
            yield _stretched(view.pipeline.numbers(picture)) if view.pipeline.function else picture


def _stretched(numbers: Array) -> Array | None:
    picture = np.atleast_3d(numbers)
    if picture.ndim == 3 and len(picture) in (1, 3):
        picture = picture.transpose(1, 2, 0)
    if picture.ndim != 3 or picture.shape[2] not in (1, 3):
        return None
    return np.asarray((picture - picture.min()) * (255 / (np.ptp(picture) or 1)))
