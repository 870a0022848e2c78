"""The training images that show the pavement of a validation image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crackqa.matching.alignment import Overlap
from crackqa.matching.groups import members_by_key
from crackqa.matching.images import THOROUGH, Image, LevelReader
from crackqa.matching.levels import SHORTEST_SIDE
from crackqa.matching.lookup import Lookup, Readers
from crackqa.matching.places import Places
from crackqa.matching.twin_search import find_twins
from crackqa.matching.twins import transform_of
from crackqa.matching.workers import Workers
from crackqa.pixels.decode import Decoding
from crackqa.samples.dataset import Sample
from crackqa.scoring.progress import progress
from crackqa.scoring.scorer import ScoringContext

_A_ROUND = 2048
_RETRIED_AT_ONCE = 32
_TWINS_A_PLACE = 6

Leaks = dict[tuple[int, int], Overlap]
"""By the indices of a validation image and a training image."""


class Found(NamedTuple):
    """The leaks, and how many images of either set were too small for keypoints."""

    leaks: Leaks
    too_small: int


def find_leaks(
    places: Places, files: Sequence[Sample], decoding: Decoding, scoring: ScoringContext
) -> Found:
    """Whole copies by fingerprint, and then any overlap by keypoints."""
    training, twins = find_twins(places, files, decoding, scoring)
    leaks = {(m.validation, m.training): Overlap(m.similarity, transform_of(m.turn)) for m in twins}
    ours, theirs = (
        min((side for one in images if (side := min(one.size)) >= SHORTEST_SIDE), default=0)
        for images in (places.images, training)
    )
    if ours and theirs:
        readers = LevelReader(decoding, THOROUGH, theirs), LevelReader(decoding, THOROUGH, ours)
        with closing(Workers()) as workers:
            search = _KeypointSearch(places, training, scoring, workers, leaks)
            search.everywhere(readers)
            search.around_leaks(readers)
    return Found(leaks, sum(min(one.size) < SHORTEST_SIDE for one in (*places.images, *training)))


@dataclass(frozen=True)
class _KeypointSearch:
    """Adds to `leaks`."""

    places: Places
    training: Sequence[Image]
    scoring: ScoringContext
    workers: Workers
    leaks: Leaks

    def everywhere(self, readers: Readers) -> None:
        area = readers[0].area(self.places.images) + readers[1].area(self.training)
        readers = readers[0].for_area(area), readers[1].for_area(area)
        order = np.argsort(self.places.rank).tolist()
        shards = list(readers[0].shards([self.places.images[index] for index in order]))
        work, everyone = len(order) + len(shards) * len(self.training), range(len(self.training))
        with progress(self.scoring.terminal, "looking for leaks", work) as advance:
            for shard in shards:
                self._search(readers, order[shard.start : shard.stop], everyone, advance)

    def around_leaks(self, readers: Readers) -> None:
        """The other views of a leaked place get a closer look, away from the crowd."""
        mates = list(self._mates())
        with progress(self.scoring.terminal, "looking around the leaks", len(mates)) as advance:
            for start in range(0, len(mates), _RETRIED_AT_ONCE):
                ours, likely = zip(*mates[start : start + _RETRIED_AT_ONCE], strict=True)
                self._search(readers, ours, sorted(set().union(*likely)), lambda _: None)
                advance(len(ours))

    def _mates(self) -> Iterator[tuple[int, list[int]]]:
        """Each that is not known to be leaked, with some twins of the others of its place."""
        twin_of = dict(sorted(self.leaks, key=lambda pair: self.leaks[pair].similarity))
        for members in members_by_key(self.places.by_keypoints().place).values():
            if likely := sorted({twin_of[one] for one in members if one in twin_of}):
                rest = (one for one in members.tolist() if one not in twin_of)
                yield from ((one, likely[:_TWINS_A_PLACE]) for one in rest)

    def _search(
        self,
        readers: Readers,
        ours: Sequence[int],
        theirs: Sequence[int],
        advance: Callable[[int], None],
    ) -> None:
        images, store = [self.places.images[index] for index in ours], self.scoring.cache.results
        lookup = Lookup(images, readers, self.places.kept, self.workers, store, advance)
        known = {own for own, _ in self.leaks}
        leaked = {number for number, index in enumerate(ours) if index in known}
        # What is known changes only between rounds, so that timing plays no part.
        for start in range(0, len(theirs), _A_ROUND):
            some = theirs[start : start + _A_ROUND]
            results = lookup.results([self.training[index] for index in some], leaked)
            for other, result in zip(some, results, strict=True):
                for own, similarity, transform in result.overlaps:
                    leaked.add(own)
                    self.leaks[ours[own], other] = Overlap(similarity, np.array(transform))
