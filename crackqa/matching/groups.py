"""Join images into groups, pair by pair."""

from collections.abc import Sequence

import numpy as np

from crackqa.arrays import Array


def components(count: int, pairs: Sequence[Array]) -> Array:
    """A number for each image, shared by those that the (2, n) arrays of `pairs` connect."""
    left, right = np.hstack(pairs)
    lowest = np.arange(count)
    # SciPy has this too, but importing its graphs would take a seventh of a cached run.
    while (apart := lowest[left] != lowest[right]).any():
        ends = lowest[left[apart]], lowest[right[apart]]
        np.minimum.at(lowest, np.maximum(*ends), np.minimum(*ends))
        while (lowest != lowest[lowest]).any():
            lowest = lowest[lowest]
    return lowest


def equal_pairs(keys: Array) -> Array:
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(keys)), first[kind]])


def members_by_key(keys: Array) -> dict[object, Array]:
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
