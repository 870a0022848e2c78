"""Read one batch of files: each is hashed, then decoded once, and only if something is missing."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from crackqa.data import fingerprint
from crackqa.data.changes import Change
from crackqa.data.decode import UnreadableImage, decode, read_bytes
from crackqa.data.preprocess import Pipeline
from crackqa.metrics.definitions import Array
from crackqa.scoring.cache import Cache

# Below this many source pixels for each one kept, decoding again is as quick as the cache.
_WORTH_CACHING = 8
_FILE_BYTES_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class View:
    """One way of showing an image to the model."""

    pipeline: Pipeline
    change: Change | None = None
    again: bool = False
    """The same input, scored afresh to see whether the answer holds."""

    @property
    def cacheable(self) -> bool:
        return self.pipeline.function is None and not (self.change and self.change.function)

    @property
    def changes_source(self) -> bool:
        return self.change is not None and self.change.precedes_resize(self.pipeline.size)

    @property
    def picture_key(self) -> tuple[object, ...]:
        return (*self.pipeline.picture_key, self.changes_source)

    def resized(self, pixels: Array) -> Array:
        return self.pipeline.picture(np.rot90(pixels) if self.changes_source else pixels)

    def changed(self, picture: Array, sha256: str) -> Array:
        if self.change is None or self.changes_source:
            return picture
        return self.change(picture, int(sha256[:16], 16))


@dataclass
class Batch:
    """`scores` and `inputs` have an entry for each view, which maps a file's place to an array."""

    hashes: list[str]
    facts: Array
    scores: list[dict[int, Array]]
    inputs: list[dict[int, Array]]
    problems: dict[int, str] = field(default_factory=dict)
    pictures_reused: int = 0


@dataclass(frozen=True)
class Reader:
    views: Sequence[View]
    exif: bool
    cache: Cache
    known_scores: Callable[[View, Sequence[str]], dict[str, bytes]]
    with_facts: bool

    def read(self, files: Sequence[str]) -> Batch:
        facts = np.zeros(len(files) * self.with_facts, fingerprint.FACTS)
        batch = Batch([""] * len(files), facts, [{} for _ in self.views], [{} for _ in self.views])
        contents, held = {}, 0
        for place, file in enumerate(files):
            try:
                contents[place] = read_bytes(file)
            except UnreadableImage as problem:
                batch.problems[place] = str(problem)
                continue
            batch.hashes[place] = hashlib.sha256(contents[place]).hexdigest()
            held += len(contents[place])
            if held > _FILE_BYTES_AT_ONCE:
                self._fill(batch, contents)
                held = 0
        self._fill(batch, contents)
        return batch

    def _fill(self, batch: Batch, contents: dict[int, bytes]) -> None:
        """Empties `contents` into the batch, from the cache where it can."""
        hashes = [batch.hashes[place] for place in contents]
        scores = [self.known_scores(view, hashes) for view in self.views]
        facts_topic = ("facts", self.exif)
        facts = self.cache.results.get(facts_topic, hashes) if self.with_facts else {}
        pictures = self._known_pictures(hashes, scores)
        new_pictures: dict[object, dict[str, bytes]] = defaultdict(dict)
        glances = {}
        for place, digest in zip(list(contents), hashes, strict=True):
            image = _Image(contents.pop(place), digest, self.exif, pictures)
            try:
                if digest in facts:
                    batch.facts[place] = np.frombuffer(facts[digest], fingerprint.FACTS)[0]
                elif self.with_facts:
                    glances[place] = fingerprint.glance(image.pixels())
                for number, view in enumerate(self.views):
                    if (known := scores[number].get(digest)) is not None:
                        batch.scores[number][place] = np.frombuffer(known, np.float32)
                    else:
                        batch.inputs[number][place] = image.numbers(view)
            except UnreadableImage as problem:
                batch.problems[place] = str(problem)
            batch.pictures_reused += image.reused
            for key, picture in image.worth_caching.items():
                new_pictures[key][digest] = picture.tobytes()
        for key, entries in new_pictures.items():
            self.cache.pixels.put(key, entries)
        if glances:
            batch.facts[list(glances)] = fingerprint.facts(list(glances.values()))
            new_facts = {batch.hashes[place]: batch.facts[place].tobytes() for place in glances}
            self.cache.results.put(facts_topic, new_facts)

    def _known_pictures(
        self, hashes: list[str], scores: list[dict[str, bytes]]
    ) -> dict[object, dict[str, bytes]]:
        wanted: dict[object, set[str]] = defaultdict(set)
        for view, known in zip(self.views, scores, strict=True):
            if view.pipeline.size is not None:
                wanted[view.picture_key].update(digest for digest in hashes if digest not in known)
        return {key: self.cache.pixels.get(key, list(some)) for key, some in wanted.items() if some}


class _Buffer(threading.local):
    """A thread decodes one image at a time, and fresh memory for each would cost a tenth more."""

    def __init__(self) -> None:
        self.pixels = np.empty(40_000_000, np.uint8)  # only the pages that get used are real


_BUFFER = _Buffer()


class _Image:
    """One file's pixels and resized pictures, each made once."""

    def __init__(
        self, content: bytes, sha256: str, exif: bool, cached: dict[object, dict[str, bytes]]
    ) -> None:
        self._content, self._sha256, self._exif, self._cached = content, sha256, exif, cached
        self._pixels: Array | None = None
        self._pictures: dict[object, Array] = {}
        self.worth_caching: dict[object, Array] = {}
        self.reused = False

    def pixels(self) -> Array:
        if self._pixels is None:
            self._pixels = decode(self._content, exif=self._exif, into=_BUFFER.pixels)
        return self._pixels

    def numbers(self, view: View) -> Array:
        return view.pipeline.numbers(view.changed(self._picture(view), self._sha256))

    def _picture(self, view: View) -> Array:
        key, size = view.picture_key, view.pipeline.size
        if key in self._pictures:
            return self._pictures[key]
        cached = self._cached.get(key, {}).get(self._sha256)
        if cached is not None and size is not None:
            picture = np.frombuffer(cached, np.float32).reshape(*size, -1)
            self.reused = True
        else:
            picture = view.resized(self.pixels())
            if self.pixels().size >= _WORTH_CACHING * picture.size:
                self.worth_caching[key] = picture
        self._pictures[key] = picture
        return picture
