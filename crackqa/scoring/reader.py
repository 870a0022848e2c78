"""Read a few files: each is hashed, then decoded once, and only if something is missing."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoding
from crackqa.pixels.perturbations import Perturbation
from crackqa.pixels.preprocess import Pipeline, within_limit
from crackqa.samples.image_files import UnreadableImage
from crackqa.scoring.cache import Cache
from crackqa.scoring.image_file import ImageFile

Source = str | ImageFile
"""A path, or a file on which some of the work is already done."""


@dataclass(frozen=True)
class View:
    """One way of showing an image to the model."""

    pipeline: Pipeline
    perturbation: Perturbation | None = None
    again: bool = False
    """The same input, scored afresh to see whether the answer holds."""

    @property
    def cacheable(self) -> bool:
        return self.pipeline.function is None and not (
            self.perturbation and self.perturbation.function
        )

    @property
    def turns_source(self) -> bool:
        return self.perturbation is not None and self.perturbation.precedes_resize(
            self.pipeline.size
        )

    @property
    def picture_key(self) -> tuple[object, ...]:
        return (*self.pipeline.picture_key, self.turns_source)

    def resized(self, pixels: Array) -> Array:
        return self.pipeline.picture(np.rot90(pixels) if self.turns_source else pixels)

    def cached_pictures(self, cache: Cache, hashes: Sequence[str]) -> dict[str, Array]:
        if (size := self.pipeline.size) is None:
            return {}
        found = cache.pixels.get(self.picture_key, hashes)
        return {key: np.frombuffer(found[key], np.float32).reshape(*size, -1) for key in found}

    def perturbed(self, picture: Array, sha256: str) -> Array:
        if self.perturbation is None or self.turns_source:
            return picture
        floats = within_limit(picture).astype(np.float32, copy=False)
        return self.perturbation(floats, int(sha256[:16], 16))

    def input_of(self, image: ImageFile, picture: Array | None) -> Array:
        """`picture` is the resized one, if it was cached."""
        if picture is None:
            picture = image.picture(self.picture_key, self.resized)
        return self.pipeline.numbers(self.perturbed(picture, image.sha256))


@dataclass
class Reading:
    """One file. Each view, by its number, has known `scores` or else `inputs` for the model."""

    sha256: str = ""
    image_stats: bytes = b""
    scores: dict[int, Array] = field(default_factory=dict)
    inputs: dict[int, Array | Callable[[], Array]] = field(default_factory=dict)
    """Those too large to wait in memory are made when their turn comes."""
    problem: str | None = None
    picture_reused: bool = False


@dataclass(frozen=True)
class Reader:
    views: Sequence[View]
    decoding: Decoding
    cache: Cache
    known_scores: Callable[[View, Sequence[str]], dict[str, bytes]] = lambda *_: {}
    with_stats: bool = True
    bytes_an_image: int = 4_000_000
    """How much of its inputs may wait in memory."""

    def read(self, sources: Sequence[Source]) -> list[Reading]:
        readings, opened = [Reading() for _ in sources], []
        for reading, source in zip(readings, sources, strict=True):
            try:
                image = ImageFile(source, self.decoding) if isinstance(source, str) else source
            except UnreadableImage as problem:
                reading.problem = str(problem)
            else:
                reading.sha256 = image.sha256
                opened.append((reading, image))
        self._fill(opened)
        return readings

    def _fill(self, opened: list[tuple[Reading, ImageFile]]) -> None:
        """From the cache where it can."""
        hashes = [image.sha256 for _, image in opened]
        scores = [self.known_scores(view, hashes) for view in self.views]
        facts_topic = ("facts", self.decoding)
        image_stats = self.cache.results.get(facts_topic, hashes) if self.with_stats else {}
        pictures = self._known_pictures(hashes, scores)
        new_pictures: dict[object, dict[str, bytes]] = defaultdict(dict)
        thumbnails = {}
        for reading, image in opened:
            try:
                if self.with_stats and image.sha256 not in image_stats:
                    thumbnails[image.sha256] = image.thumbnail()
                self._add_views(reading, image, scores, pictures)
            except UnreadableImage as problem:
                reading.problem = str(problem)
            finally:
                image.release()
            for key, picture in image.worth_caching.items():
                new_pictures[key][image.sha256] = picture.tobytes()
        for key, entries in new_pictures.items():
            self.cache.pixels.put(key, entries)
        if thumbnails:
            records = fingerprint.image_stats(list(thumbnails.values()))
            new_stats = {key: row.tobytes() for key, row in zip(thumbnails, records, strict=True)}
            self.cache.results.put(facts_topic, new_stats)
            image_stats |= new_stats
        for reading, _ in opened:
            reading.image_stats = image_stats.get(reading.sha256, b"")

    def _add_views(
        self,
        reading: Reading,
        image: ImageFile,
        scores: list[dict[str, bytes]],
        pictures: dict[object, dict[str, Array]],
    ) -> None:
        room = self.bytes_an_image
        for number, view in enumerate(self.views):
            if (known := scores[number].get(image.sha256)) is not None:
                reading.scores[number] = np.frombuffer(known, np.float32)
                continue
            picture = pictures[view.picture_key].get(image.sha256)
            reading.picture_reused |= picture is not None
            if room >= 0:
                reading.inputs[number] = made = view.input_of(image, picture)
                room -= made.nbytes
            if room < 0:
                reading.inputs[number] = partial(_late_input, view, image)

    def _known_pictures(
        self, hashes: list[str], scores: list[dict[str, bytes]]
    ) -> dict[object, dict[str, Array]]:
        wanted: dict[object, set[str]] = defaultdict(set)
        for view, known in zip(self.views, scores, strict=True):
            wanted[view.picture_key].update(digest for digest in hashes if digest not in known)
        views = {view.picture_key: view for view in self.views if wanted[view.picture_key]}
        return {key: views[key].cached_pictures(self.cache, list(wanted[key])) for key in views}


def _late_input(view: View, image: ImageFile) -> Array:
    try:
        return view.input_of(image, None)
    except UnreadableImage as problem:
        raise CrackQAError(f"{image.path} {problem}.") from None
    finally:
        image.release()
