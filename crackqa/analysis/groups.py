"""Join images into groups, pair by pair."""

import numpy as np

from crackqa.arrays import Array


class Links:
    def __init__(self, count: int) -> None:
        self.root = np.arange(count)
        """For each image, the lowest index in its group."""

    def join(self, left: Array, right: Array) -> None:
        while (apart := self.root[left] != self.root[right]).any():
            ends = self.root[left[apart]], self.root[right[apart]]
            np.minimum.at(self.root, np.maximum(*ends), np.minimum(*ends))
            while ((above := self.root[self.root]) != self.root).any():
                self.root = above

    def join_equal(self, keys: Array) -> None:
        _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
        self.join(np.arange(len(keys)), first[kind])

    def groups(self) -> list[Array]:
        """Those of two or more."""
        linked = np.flatnonzero(np.bincount(self.root)[self.root] > 1)
        return [linked[members] for members in members_by_key(self.root[linked]).values()]


def members_by_key(keys: Array) -> dict[object, Array]:
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
