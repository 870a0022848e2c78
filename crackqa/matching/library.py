"""Images that others can be looked up in, as many as fit in a fixed amount of memory."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crackqa.matching.alignment import STRONG_SUPPORT, Overlap, align
from crackqa.matching.images import Effort
from crackqa.matching.index import Candidate, KeypointIndex
from crackqa.matching.levels import SIDE, Level

_MOST_FAILURES = 12


class Guess(NamedTuple):
    """That a level overlaps the library's `image`."""

    image: int
    level: Level
    candidate: Candidate


class Library:
    """Its images, each a list of levels, are numbered in the order given."""

    def __init__(self, images: Sequence[Sequence[Level]], effort: Effort) -> None:
        self.images, self._effort = images, effort
        self._levels = [level for levels in images for level in levels]
        self._numbers = [number for number, levels in enumerate(images) for _ in levels]
        self._index = KeypointIndex(self._levels, effort.breadth) if self._levels else None

    def guesses(
        self, images: Sequence[Sequence[Level]], before: Sequence[int] | None = None
    ) -> list[list[Guess]]:
        """For each, the likeliest first, among the library's images `before` its number."""
        asked = [(number, level) for number, levels in enumerate(images) for level in levels]
        found: list[list[Guess]] = [[] for _ in images]
        if self._index is None or not asked:
            return found
        limits = [len(self.images) if before is None else before[number] for number, _ in asked]
        ends = np.array([bisect_left(self._numbers, limit) for limit in limits])
        for candidate in self._index.candidates([level for _, level in asked], ends):
            number, level = asked[candidate.asked]
            if not (level.is_enlarged and self._levels[candidate.level].is_enlarged):
                found[number].append(Guess(self._numbers[candidate.level], level, candidate))
        return found

    def overlaps(
        self, guesses: Sequence[Guess], is_wanted: Callable[[int], bool]
    ) -> Iterator[tuple[int, Overlap]]:
        """Once for an image. `is_wanted` is asked just before each is tried."""
        found, failures = set(), Counter[int]()
        for image, level, candidate in guesses:
            is_strong = candidate.support >= STRONG_SUPPORT
            allowed = _MOST_FAILURES if is_strong else self._effort.weak_failures
            if failures[candidate.asked] >= allowed * level.detail.size / SIDE**2:
                continue
            if image in found or not is_wanted(image):
                continue
            if (overlap := align(level, self._levels[candidate.level], candidate)) is None:
                failures[candidate.asked] += 1
            else:
                found.add(image)
                yield image, overlap
