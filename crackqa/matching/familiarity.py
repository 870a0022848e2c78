"""Which new images look like none in a known set, and in what way."""

from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array

# For each of `appearance.FIGURES`, the least spread that counts: a smaller step is hard to see.
_LEAST_SPREAD = np.array([0.10, 0.25, 0.15, 0.08, 0.02, 0.03, 0.08])
_NEIGHBOURS = 3
_COVERED = 0.95
_RADII = 0.9, 2.5  # in a large set all is near, and in a small one all is far


class Likeness(NamedTuple):
    """For each new image."""

    is_unlike: Array
    nearest: Array
    offset: Array
    """In each figure's spread: how far it lies both from its nearest and from the usual."""
    position: Array


def likeness(known: Array, labels: Array, frames: Array, new: Array) -> Likeness:
    """Unlike means further from the known images than 95% of those are from each other.

    That is measured in the class of its nearest, so a new set may have any mix of classes. Images
    of one frame are no neighbours to each other.
    """
    from scipy.spatial import KDTree

    quartiles = np.quantile(known, [0.25, 0.75], axis=0)
    spread = np.maximum(np.ptp(quartiles, axis=0) / 1.35, _LEAST_SPREAD)
    tree, radii = KDTree(known / spread), np.full(labels.max() + 1, _RADII[0])
    most = min(len(known), _NEIGHBOURS + min(30, int(np.bincount(frames).max())))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        own = own[:: 1 + len(own) // 2000]
        apart, others = tree.query(tree.data[own], [*range(1, most + 1)])
        apart = np.sort(np.where(frames[others] == frames[own, None], 2 * _RADII[1], apart), axis=1)
        radii[label] = np.clip(np.quantile(apart[:, :_NEIGHBOURS].mean(axis=1), _COVERED), *_RADII)
    position = new / spread
    apart, near = tree.query(position, [*range(1, min(_NEIGHBOURS, len(known)) + 1)])
    is_unlike = apart.mean(axis=1) > radii[labels[near[:, 0]]]
    local, overall = (
        position - tree.data[near].mean(axis=1),
        position - np.median(tree.data, axis=0),
    )
    offset = np.sign(overall) * np.sqrt(np.maximum(local * overall, 0))
    return Likeness(is_unlike, near[:, 0], offset, position)


def varied(position: Array, among: Array, count: int) -> list[int]:
    """Drawn as k-means++ draws its centres: far apart, yet mostly where the images are many."""
    random, chosen = np.random.RandomState(0), list[int]()
    weight = np.full(len(among), _RADII[1] ** 2)
    while len(chosen) < count and weight.sum() > 0:
        chosen.append(int(random.choice(among, p=weight / weight.sum())))
        weight = np.minimum(weight, ((position[among] - position[chosen[-1]]) ** 2).sum(axis=1))
    return chosen
