"""Join the images of one set into pictures and places, by their keypoints.

An image joins the first earlier one that it overlaps and that has joined none. So the frames of a
long drive make many places, not one chain.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from crackqa.matching.alignment import LEAST_OVERLAP, Overlap
from crackqa.matching.images import Image, KeptLevels, LevelReader
from crackqa.matching.keypoints import Level
from crackqa.matching.library import Guess, Library
from crackqa.scoring.progress import progress
from crackqa.scoring.stream import prefetch_map

_COPY_SIMILARITY, _COPY_SHARE = 0.8, 0.6
_ALWAYS_TRIED = 4


class _Leaders:
    """For each image, the first of its kind, and how it lies on that one."""

    def __init__(self, count: int, is_enough: Callable[[float, float], bool]) -> None:
        self.of, self._is_enough = list(range(count)), is_enough
        self._transforms = np.tile(np.eye(3), (count, 1, 1))

    def leads(self, image: int) -> bool:
        return self.of[image] == image

    def accept(self, other: int, overlap: Overlap) -> bool:
        """By way of `other`, since among many alike the first may never be guessed itself."""
        onward = overlap._replace(transform=self._transforms[other] @ overlap.transform)
        return self._is_enough(onward.share, onward.reversed().share)

    def join(self, image: int, other: int, overlap: Overlap) -> None:
        self.of[image] = self.of[other]
        self._transforms[image] = self._transforms[other] @ overlap.transform


def join(
    images: Sequence[Image],
    reader: LevelReader,
    kept: KeptLevels,
    terminal: str | None,
) -> list[list[int]]:
    """Two rows: for each image, the first with its picture, and the first with its place."""
    pictures = _Leaders(len(images), lambda *shares: min(shares) >= _COPY_SHARE)
    places = _Leaders(len(images), lambda *shares: max(shares) >= LEAST_OVERLAP)
    shards = list(reader.shards(images))
    work = sum(len(shard) + len(images) - shard.start for shard in shards)

    def join_to(shard: range, advance: Callable[[int], None]) -> None:
        later = images[shard.start :]
        library = Library(kept.read(reader, later[: len(shard)], advance), reader.effort)

        def levels(number: int) -> Sequence[Level]:
            if not pictures.leads(shard.start + number):  # a copy, by an earlier shard
                return []
            is_indexed = number < len(shard)
            return library.images[number][::2] if is_indexed else reader.levels(later[number])

        def guess(batch: range) -> list[list[Guess]]:
            return library.guesses([levels(number) for number in batch], before=batch)

        found = chain.from_iterable(prefetch_map(guess, reader.batches(later)))
        for image, guesses in enumerate(found, shard.start):
            _join_one(image, guesses, library, shard, pictures, places)
            advance(1)

    with progress(terminal, "finding places", work) as advance:
        for shard in shards:
            join_to(shard, advance)
    return [pictures.of, places.of]


def _join_one(
    image: int,
    guesses: list[Guess],
    library: Library,
    shard: range,
    pictures: _Leaders,
    places: _Leaders,
) -> None:
    likeliest = [guess.image for guess in guesses[:_ALWAYS_TRIED]]

    def is_wanted(found: int) -> bool:
        return found in likeliest or (places.leads(image) and places.leads(shard[found]))

    for found, overlap in library.overlaps(guesses, is_wanted):
        other = shard[found]
        if overlap.similarity >= _COPY_SIMILARITY and pictures.accept(other, overlap):
            pictures.join(image, other, overlap)
            places.join(image, other, overlap)
            return
        if places.leads(image) and places.accept(other, overlap):
            places.join(image, other, overlap)
