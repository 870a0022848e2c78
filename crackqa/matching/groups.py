"""Join images into groups, pair by pair."""

from collections.abc import Sequence

import numpy as np

from crackqa.arrays import Array


def components(count: int, pairs: Sequence[Array]) -> Array:
    """A number for each image, shared by those that the (2, n) arrays of `pairs` connect."""
    left, right = np.hstack(pairs)
    lowest = np.arange(count)
    np.minimum.at(lowest, np.maximum(left, right), np.minimum(left, right))
    if (lowest[left] == lowest[right]).all():  # plain copies, for which the import is not worth it
        return lowest
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(left), bool), (left, right)), (count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def equal_pairs(keys: Array) -> Array:
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(keys)), first[kind]])


def members_by_key(keys: Array) -> dict[object, Array]:
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
