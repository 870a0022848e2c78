"""Among very many levels, the few whose keypoints agree with another's.

Descriptors are hashed by runs of their bits, so that near ones share a bucket in some table.
FAISS would do this too, but its OpenMP runtime aborts beside PyTorch's on macOS and Windows.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.matching.keypoints import Keypoints
from crackqa.matching.levels import Level

_TABLES = 16
_SURE_BITS = 36
_PAIRS_AT_ONCE = 50_000
_REGION = 256
_NEIGHBOURS = 4
_LEAST_SPAN = 10
_POSE_ERROR = 0.4


class Candidate(NamedTuple):
    """A guess that `source` in a level that was asked about lies at `target` in an indexed one."""

    asked: int
    level: int
    support: int
    source: complex
    target: complex
    pose: complex


def _joined(levels: Sequence[Level]) -> tuple[Keypoints, Array]:
    """All their keypoints, and the level of each."""
    columns = zip(*(level.keypoints for level in levels), strict=True)
    counts = [len(level.keypoints.positions) for level in levels]
    numbers = np.repeat(np.arange(len(levels), dtype=np.int32), counts)
    return Keypoints(*map(np.concatenate, columns)), numbers


class KeypointIndex:
    """Any number of threads may search at once. A full bucket keeps its earliest levels."""

    def __init__(self, levels: Sequence[Level], breadth: int) -> None:
        """`breadth` is about how many entries share a bucket, and how many a keypoint may match."""
        self._keypoints, self._levels = _joined(levels)
        starts = np.searchsorted(self._levels, np.arange(len(levels) + 1))
        for level, (start, end) in zip(levels, pairwise(starts), strict=True):
            level.keypoints = Keypoints(*(one[start:end] for one in self._keypoints))  # held once
        count, self._breadth = len(self._levels), breadth
        self._most_apart = 48 + 3 * breadth
        self._bits = max(8, round(np.log2(1 + count / breadth)))
        self._entries = np.empty((_TABLES, count), np.int32)
        self._buckets = np.zeros((_TABLES, 1 + 2**self._bits), np.int32)
        for table in range(_TABLES):
            keys = self._keys(self._keypoints.descriptors, np.array([table]))[:, 0]
            self._entries[table] = np.sort(keys << 32 | np.arange(count)) & 0xFFFFFFFF
            self._buckets[table, 1:] = np.bincount(keys, minlength=2**self._bits).cumsum()
            self._buckets[table] += table * count

    def candidates(self, levels: Sequence[Level], before: Array) -> list[Candidate]:
        """For each of `levels`, among the indexed ones `before` its limit; the likeliest first."""
        (descriptors, positions, poses), asked = _joined(levels)
        own, other, apart = self._near(descriptors)
        kept = self._levels[other] < before[asked[own]]
        own, other, apart = own[kept], other[kept], apart[kept]
        # Chance brings more near descriptors the more there are, so each level's limit tightens.
        width = self._most_apart + 1
        counts = np.bincount(asked[own] * width + apart, minlength=len(levels) * width)
        allowed = 2 * self._breadth * np.bincount(asked, minlength=len(levels))[:, None]
        limits = (counts.reshape(-1, width).cumsum(axis=1) <= allowed).sum(axis=1)
        kept = apart < limits.clip(_SURE_BITS)[asked[own]]
        pairs = np.sort(own[kept] << 32 | other[kept])
        own, other = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], 2**32)
        targets, turns = self._keypoints.positions[other], self._keypoints.poses[other] / poses[own]
        return _agreeing(asked[own], self._levels[other], positions[own], targets, turns)

    def _keys(self, descriptors: Array, tables: Array) -> Array:
        halves = descriptors.view(np.uint16)
        both = halves[:, tables] | halves[:, (tables + 1) % _TABLES].astype(np.int64) << 16
        return np.asarray(both & 2**self._bits - 1)

    def _near(self, descriptors: Array) -> Array:
        """Three rows: a descriptor, an entry in one of its buckets, and the bits between them."""
        tables = np.arange(_TABLES)
        buckets = self._keys(descriptors, tables) + tables * self._buckets.shape[1]
        first = self._buckets.take(buckets)
        most = 16 + 6 * self._breadth  # a fuller bucket is one of edges, which tell little
        sizes = np.minimum(self._buckets.take(buckets + 1) - first, most)
        each, found = sizes.sum(axis=1), [np.zeros((3, 0), np.int64)]
        starts = np.flatnonzero(np.diff(each.cumsum() // _PAIRS_AT_ONCE, prepend=-1))
        for start, end in pairwise([*starts, len(each)]):
            some = sizes[start:end].ravel()
            places = np.repeat(first[start:end].ravel() - some.cumsum() + some, some)
            places += np.arange(len(places))
            other = self._entries.take(places)
            words = self._keypoints.descriptors.view(np.uint64).take(other, axis=0)
            words ^= np.repeat(descriptors[start:end].view(np.uint64), each[start:end], axis=0)
            halves = np.bitwise_count(words).view(np.uint16)
            both = halves[:, 0] + halves[:, 1]  # two sums of two bytes each
            apart = (both >> 8) + (both & 255)
            close = np.flatnonzero(apart <= self._most_apart)
            own = start + np.searchsorted(each[start:end].cumsum(), close, side="right")
            found.append(np.stack([own, other[close], apart[close]]))
        return np.hstack(found)


def _agreeing(
    asked: Array, levels: Array, sources: Array, targets: Array, poses: Array
) -> list[Candidate]:
    """Two matches agree if the line between them is zoomed and turned as both keypoints are."""
    level_pair = group = asked.astype(np.int64) << 20 | levels
    for axis in (sources.real, sources.imag, targets.real, targets.imag):
        group = group << 6 | axis.astype(np.int64) // _REGION % 64
    order = np.argsort(group << 8 | _turn(poses), stable=True)
    left = np.concatenate([order[:-step] for step in range(1, _NEIGHBOURS + 1)])
    right = np.concatenate([order[step:] for step in range(1, _NEIGHBOURS + 1)])
    span = sources[left] - sources[right]
    kept = (group[left] == group[right]) & (np.abs(span) > _LEAST_SPAN)
    left, right = left[kept], right[kept]
    pose = (targets[left] - targets[right]) / span[kept]
    agree = (
        np.maximum(np.abs(pose / poses[left] - 1), np.abs(pose / poses[right] - 1)) < _POSE_ERROR
    )
    left, pose = left[agree], pose[agree]
    # A guess comes from the best supported region of a level, and there from a typical pair.
    order = np.argsort(group[left] << 8 | _turn(pose), stable=True)
    _, first, support = np.unique(group[left[order]], return_index=True, return_counts=True)
    ranks = np.argsort(-support, stable=True)
    typical, support = order[first + support // 2][ranks], support[ranks]
    best = np.sort(np.unique(level_pair[left[typical]], return_index=True)[1])
    one = left[typical[best]]
    columns = (
        asked[one],
        levels[one],
        support[best],
        sources[one],
        targets[one],
        pose[typical[best]],
    )
    return list(map(Candidate, *(column.tolist() for column in columns), strict=True))


def _turn(poses: Array) -> Array:
    """The angle in one byte, cut where no quarter turn lies."""
    return np.asarray((np.angle(poses) * (128 / np.pi) + 288).astype(np.int64) % 256)
