"""Prepare a few samples for the model: load them, ask the cache, and decode what it lacks."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoding
from crackqa.pixels.loader import SampleImage, Source, load
from crackqa.samples.image_files import UnreadableImage
from crackqa.scoring.image_cache import ImageCache
from crackqa.scoring.view import View

Cached = tuple[list[dict[str, Array]], dict[str, dict[str, Array]]]


@dataclass
class Reading:
    """One sample. Each view, by its number, has known `scores` or else `inputs` for the model."""

    sha256: str = ""
    image_stats: bytes = b""
    scores: dict[int, Array] = field(default_factory=dict)
    inputs: dict[int, Array | Callable[[], Array]] = field(default_factory=dict)
    """Those too large to wait in memory are made when their turn comes."""
    problem: str | None = None
    picture_reused: bool = False


@dataclass(frozen=True)
class Reader:
    """Any number of threads may read at once."""

    views: Sequence[View]
    decoding: Decoding
    cache: ImageCache
    with_stats: bool = True
    bytes_an_image: int = 4_000_000
    """How much of its inputs may wait in memory."""
    shared_views: Sequence[View] = ()
    """A picture that has to be decoded is also cached for each of these."""

    def read(self, sources: Sequence[Source]) -> list[Reading]:
        loaded = list(load(sources, self.decoding))
        readings = [
            Reading(one.sha256) if isinstance(one, SampleImage) else Reading(problem=str(one))
            for one in loaded
        ]
        both = zip(readings, loaded, strict=True)
        pairs = [(reading, image) for reading, image in both if isinstance(image, SampleImage)]
        hashes = [image.sha256 for _, image in pairs]
        stats = self.cache.stats(self.decoding, hashes) if self.with_stats else {}
        cached, thumbnails = self._cached(hashes), {}
        for file, of_file in groupby(pairs, key=lambda pair: pair[1].file):
            try:
                for reading, image in of_file:
                    try:
                        if self.with_stats and image.sha256 not in stats:
                            thumbnails[image.sha256] = image.thumbnail()
                        self._add_views(reading, image, cached)
                        self._share(image)
                    except UnreadableImage as problem:
                        reading.problem = str(problem)
            finally:
                file.release()
        self.cache.put_pictures(image for _, image in pairs)
        if thumbnails:
            records = fingerprint.image_stats(list(thumbnails.values()))
            new_stats = {key: row.tobytes() for key, row in zip(thumbnails, records, strict=True)}
            self.cache.put_stats(self.decoding, new_stats)
            stats |= new_stats
        for reading in readings:
            reading.image_stats = stats.get(reading.sha256, b"")
        return readings

    def _share(self, image: SampleImage) -> None:
        for view in self.shared_views if image.file.is_decoded else ():
            if view.pipeline.decoding == self.decoding:
                picture = image.picture(view.picture_key, view.resized)
                image.worth_caching[view.picture_key] = np.array(picture, np.float32)

    def _cached(self, hashes: list[str]) -> Cached:
        """Each view's scores and, by their key, the pictures that the rest will need."""
        scores = [self.cache.scores(view, hashes) for view in self.views]
        unscored = [key for key in hashes if not all(key in known for known in scores)]
        views = {view.picture_key: view for view in self.views}
        return scores, {key: self.cache.pictures(view, unscored) for key, view in views.items()}

    def _add_views(self, reading: Reading, image: SampleImage, cached: Cached) -> None:
        (scores, pictures), room = cached, self.bytes_an_image
        for number, view in enumerate(self.views):
            if (known := scores[number].get(image.sha256)) is not None:
                reading.scores[number] = known
                continue
            picture = pictures[view.picture_key].get(image.sha256)
            reading.picture_reused |= picture is not None
            if room >= 0:
                reading.inputs[number] = made = view.input_of(image, picture)
                room -= made.nbytes
            if room < 0:
                reading.inputs[number] = partial(_late_input, view, image)


def _late_input(view: View, image: SampleImage) -> Array:
    own = copy(image)
    own.file = deepcopy(image.file)  # another thread may be at another region of it
    try:
        return view.input_of(own, None)
    except UnreadableImage as problem:
        raise CrackQAError(f"{image.sample} {problem}.") from None
    finally:
        own.file.release()
