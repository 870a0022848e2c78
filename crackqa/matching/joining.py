"""Join the images of one set into pictures and places, by their keypoints.

An image joins the first earlier one that it overlaps and that has joined none. So the frames of a
long drive make many places, not one chain.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain

import numpy as np

from crackqa.matching.alignment import LEAST_OVERLAP, Overlap
from crackqa.matching.images import Image, KeptLevels, LevelReader
from crackqa.matching.library import Guess, Library
from crackqa.matching.workers import Workers
from crackqa.scoring.progress import progress
from crackqa.scoring.stream import prefetch_map

_ALWAYS_TRIED = 4
# A copy has the very same grain over most of one picture, or a noisy grain over nearly all of both.
_CLEAN_COPY, _SHARE_OF_EITHER, _SHARE_OF_BOTH = 0.8, 0.55, 0.85


class _Leaders:
    """For each image, the first with its picture, and the first with its place."""

    def __init__(self, count: int) -> None:
        self.picture, self.place = list(range(count)), list(range(count))
        self._onto_place = np.tile(np.eye(3), (count, 1, 1))

    def join(self, image: int, other: int, overlap: Overlap) -> None:
        """By way of `other`, since among many alike the first may never be guessed itself."""
        onward = overlap._replace(transform=self._onto_place[other] @ overlap.transform)
        is_copy, is_free = _is_copy(overlap), self.place[image] == image
        if (is_copy or is_free) and max(onward.share, onward.reversed().share) >= LEAST_OVERLAP:
            self.place[image], self._onto_place[image] = self.place[other], onward.transform
            self.picture[image] = self.picture[other] if is_copy else image


def _is_copy(overlap: Overlap) -> bool:
    least, most = sorted([overlap.share, overlap.reversed().share])
    is_clean = overlap.similarity >= _CLEAN_COPY
    return least >= _SHARE_OF_BOTH or (is_clean and most >= _SHARE_OF_EITHER)


def join(
    images: Sequence[Image],
    reader: LevelReader,
    kept: KeptLevels,
    terminal: str | None,
) -> list[list[int]]:
    """Two rows: for each image, the first with its picture, and the first with its place."""
    leaders, workers = _Leaders(len(images)), Workers()
    shards = list(reader.shards(images))
    work = sum(len(shard) + len(images) - shard.start for shard in shards)

    def join_to(shard: range, advance: Callable[[int], None]) -> None:
        later = images[shard.start :]
        library = Library(kept.read(reader, later[: len(shard)], workers, advance), reader.effort)

        def guess(batch: range) -> list[list[Guess]]:
            # The others are copies of an image in an earlier shard.
            free = [n for n in batch if leaders.picture[shard.start + n] == shard.start + n]
            levels = {n: library.images[n][::2] for n in free if n < len(shard)}
            unread = [number for number in free if number not in levels]
            read = reader.levels([later[number] for number in unread], workers)
            levels |= zip(unread, read, strict=True)
            return library.guesses([levels.get(number, []) for number in batch], before=batch)

        found = chain.from_iterable(prefetch_map(guess, reader.batches(later)))
        for image, guesses in enumerate(found, shard.start):
            _join_one(image, guesses, library, shard, leaders)
            advance(1)

    with closing(workers), progress(terminal, "finding places", work) as advance:
        for shard in shards:
            join_to(shard, advance)
    return [leaders.picture, leaders.place]


def _join_one(
    image: int, guesses: list[Guess], library: Library, shard: range, leaders: _Leaders
) -> None:
    likeliest, place = [guess.image for guess in guesses[:_ALWAYS_TRIED]], leaders.place

    def is_wanted(found: int) -> bool:
        return found in likeliest or (place[image] == image and place[shard[found]] == shard[found])

    for found, overlap in library.overlaps(guesses, is_wanted):
        leaders.join(image, shard[found], overlap)
        if leaders.picture[image] != image:
            return
