"""Look up training images among some validation images, or in the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import msgspec

from crackqa.matching.images import Image, KeptLevels, LevelReader, sha256_of
from crackqa.matching.library import Guess, Library
from crackqa.matching.workers import Workers
from crackqa.scoring.cache import Store, cache_key
from crackqa.scoring.stream import prefetch_map

Readers = tuple[LevelReader, LevelReader]
"""For the validation set, and for the training set."""


class Result(msgspec.Struct, array_like=True):
    """Of one training image. Validation images are numbered as the lookup has them."""

    overlaps: list[tuple[int, float, list[list[float]]]]
    """Each validation image, with the fields of its `Overlap`."""
    skipped: list[int]
    """Those that were not tried, since they were known to be leaked."""


@dataclass(frozen=True)
class Lookup:
    """No keypoint is computed while the cache has the answers."""

    validation: Sequence[Image]
    readers: Readers
    kept: KeptLevels
    workers: Workers
    store: Store
    advance: Callable[[int], None]

    def results(self, training: Sequence[Image], leaked: set[int]) -> list[Result]:
        stored = self.store.get(self._topic, [image.sha256 for image in training]).items()
        decoded = ((key, msgspec.msgpack.decode(value, type=Result)) for key, value in stored)
        results = {key: result for key, result in decoded if leaked.issuperset(result.skipped)}
        new = list({one.sha256: one for one in training if one.sha256 not in results}.values())
        self.advance(len(training) - len(new))
        if new:
            batches = self.readers[1].in_batches(new)
            for found in prefetch_map(partial(self._look_up, self._library, leaked), batches):
                results |= found
                self.advance(len(found))
            encoded = {one.sha256: msgspec.msgpack.encode(results[one.sha256]) for one in new}
            self.store.put(self._topic, encoded)
        return [results[image.sha256] for image in training]

    @cached_property
    def _topic(self) -> str:
        return cache_key("leaks", readers=self.readers, validation=sha256_of(self.validation))

    @cached_property
    def _library(self) -> Library:
        reader = self.readers[0]
        levels = self.kept.read(reader, self.validation, self.workers, self.advance)
        return Library(levels, reader.effort)

    def _look_up(
        self, library: Library, leaked: set[int], batch: Sequence[Image]
    ) -> dict[str, Result]:
        guesses = library.guesses(self.readers[1].levels(batch, self.workers))
        pairs = zip(batch, guesses, strict=True)
        return {image.sha256: _verified(library, leaked, own) for image, own in pairs}


def _verified(library: Library, leaked: set[int], guesses: list[Guess]) -> Result:
    """A training image needs only one twin to be named, and so does a validation image."""
    result = Result([], [])

    def is_wanted(own: int) -> bool:
        if result.overlaps and own in leaked:
            result.skipped.append(own)
            return False
        return True

    for own, overlap in library.overlaps(guesses, is_wanted):
        result.overlaps.append((own, overlap.similarity, overlap.reversed().transform.tolist()))
    return result
