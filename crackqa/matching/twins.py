"""Whole pictures that are the same, however flipped or turned, by their fingerprints.

This also serves where keypoints cannot: tiny pictures, featureless ones, and aliased resizes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.matching.groups import components, equal_pairs
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoded
from crackqa.pixels.fingerprint import SIDE, unit_vectors
from crackqa.pixels.resize import RESIZES, Size

SAME_PICTURE = 0.7
WORTH_A_SECOND_LOOK = 0.25
_ROUGHLY_ALIKE = 0.5
_COPY = 0.9
_ROWS_AT_ONCE = 512
_AT_ONCE = 128
_SORTS = 32
_SIGNS_APART = 40
_TURNS = range(8)


class Match(NamedTuple):
    """Two images, by their indices."""

    validation: int
    training: int
    similarity: float
    turn: int
    """That `turned` takes to lay the validation image on the training image."""


def turned(picture: Array, turn: int) -> Array:
    """One of the eight ways to flip and turn it."""
    flipped = picture[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return flipped.swapaxes(0, 1) if turn & 4 else flipped


def is_sideways(turns: Array) -> Array:
    return turns >= 4


def transform_of(turn: int) -> Array:
    """What `turned` does to the unit square, as a 3x3 matrix."""
    down, across = turn & 1, turn >> 1 & 1
    flip = np.array([[1 - 2 * across, 0, across], [0, 1 - 2 * down, down], [0, 0, 1.0]])
    return flip[[1, 0, 2]] if turn & 4 else flip


def best_turns(one: Array, other: Array) -> tuple[Array, Array]:
    """For each pair of fingerprints, the highest similarity and the turn that gives it."""
    one, other = (unit_vectors(side).transpose(1, 2, 0).copy() for side in (one, other))
    each = np.array([np.einsum("ijn,ijn->n", turned(one, turn), other) for turn in _TURNS])
    return each.max(axis=0), each.argmax(axis=0)


def copies(image_stats: Array, labels: Array) -> Array:
    """A number for each image, shared by copies of a picture and by all blank frames.

    Under one label, less likeness will do: noise takes much from the faint grain of a smooth road.

    Not every pair is compared. Summed over its turns, a fingerprint is the same for each of them,
    and sorting by some signs of that sum brings near-copies side by side.
    """
    prints, count = image_stats["fingerprint"], len(image_stats)
    pairs = [equal_pairs(np.where(image_stats["is_blank"], 0, image_stats["pixels"]))]
    group = components(count, pairs)
    signs = np.vstack([_signs(prints[i : i + _AT_ONCE]) for i in range(0, count, _AT_ONCE)])
    words, random = signs.view(np.uint64), np.random.RandomState(0)
    tried = set[int]()
    for _ in range(_SORTS):
        keys = np.ascontiguousarray(signs[:, random.permutation(16)[:4]]).view(">u4")[:, 0]
        order = np.argsort(keys, stable=True)
        left, right = order[:-1], order[1:]
        close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= _SIGNS_APART
        codes = np.minimum(left, right) * count + np.maximum(left, right)
        new = codes[close & (group[left] != group[right])]
        new = np.array(sorted(set(new.tolist()) - tried), np.int64)
        tried.update(new.tolist())
        for start in range(0, len(new), _AT_ONCE):
            some = np.stack(np.divmod(new[start : start + _AT_ONCE], count))
            enough = np.where(np.equal(*labels[some]), SAME_PICTURE, _COPY)
            pairs.append(some[:, best_turns(*prints[some])[0] >= enough])
        group = components(count, pairs)
    return group


def _signs(fingerprints: Array) -> Array:
    return np.ascontiguousarray(np.packbits(_over_turns(fingerprints) > 0, axis=1))


def _over_turns(fingerprints: Array) -> Array:
    """128 cells of each one's sum over its turns, which no turn changes; as unit vectors."""
    quarter = _parts(fingerprints.astype(np.int16))[0]
    rows, columns = (axis[-128:] for axis in np.triu_indices(SIDE // 2))
    return unit_vectors((quarter[:, rows, columns] + quarter[:, columns, rows])[:, None])[:, 0]


def _parts(pictures: Array) -> list[Array]:
    """The quarters that flips only keep or negate, so that one product of each covers all flips."""
    half = SIDE // 2
    top, bottom = pictures[:, :half], pictures[:, : half - 1 : -1]
    sides = [(one[..., :half], one[..., : half - 1 : -1]) for one in (top + bottom, top - bottom)]
    return [part for left, right in sides for part in (left + right, left - right)]


def closest(validation: Array, training: Array) -> list[Match]:
    """Each image's closest on the other side, if it is close at all. The inputs are `IMAGE_STATS`.

    That names every image involved, and stays short even if all of them look alike.
    """
    prints = training["fingerprint"]
    sizes = [np.sort([side["height"], side["width"]], axis=0) for side in (validation, training)]
    if np.ptp(np.hstack(sizes), axis=1).any():
        least, compare = WORTH_A_SECOND_LOOK, _comparison(prints)
    else:  # with nothing resized, a copy is so alike that a fifteenth of the work shows it
        least, compare = _ROUGHLY_ALIKE, _rough_comparison(prints)
    pairs, best = [], np.full((2, len(training)), SAME_PICTURE - 1e-6)
    for start in range(0, len(validation), _ROWS_AT_ONCE):
        some = validation[start : start + _ROWS_AT_ONCE]
        similarity = compare(some["fingerprint"])
        for row in np.flatnonzero(np.isin(some["pixels"], training["pixels"])):
            similarity[row, training["pixels"] == some["pixels"][row]] = 2  # even a blank frame
        rows = np.flatnonzero(similarity.max(axis=1) >= least)
        pairs.append(np.stack([start + rows, similarity.argmax(axis=1)[rows]]))
        columns = np.flatnonzero(similarity.max(axis=0) > best[0])
        best[:, columns] = (
            similarity[:, columns].max(axis=0),
            start + similarity[:, columns].argmax(axis=0),
        )
    columns = np.flatnonzero(best[0] >= SAME_PICTURE)
    rows, columns = np.hstack([*pairs, np.stack([best[1, columns].astype(int), columns])])
    similarity, turn = best_turns(validation["fingerprint"][rows], prints[columns])
    similarity[validation["pixels"][rows] == training["pixels"][columns]] = 1
    return sorted(
        {*map(Match, *(one.tolist() for one in (rows, columns, similarity, turn)), strict=True)}
    )


def _comparison(theirs: Array) -> Callable[[Array], Array]:
    ways = [_flat_parts(theirs), _flat_parts(theirs.swapaxes(1, 2))]
    return lambda own: np.maximum(*(_under_best_flip(_flat_parts(own), way) for way in ways))


def _rough_comparison(theirs: Array) -> Callable[[Array], Array]:
    summed = _over_turns(theirs).T
    return lambda own: _over_turns(own) @ summed


def _flat_parts(fingerprints: Array) -> list[Array]:
    return [part.reshape(len(part), -1) for part in _parts(unit_vectors(fingerprints) / 2)]


def _under_best_flip(own: list[Array], theirs: list[Array]) -> Array:
    kept, across, down, both = (one @ other.T for one, other in zip(own, theirs, strict=True))
    return np.asarray(kept + np.maximum(np.abs(across + down) + both, np.abs(across - down) - both))


def similarity_if_aliased(one: Array, other: Array, turn: int) -> float:
    """A resize without smoothing scrambles the grain, so shrink the larger in each such way too."""
    # It may have been turned before or after it was shrunk.
    undone = turn if turn not in (5, 6) else 11 - turn
    pairs = [(turned(one, turn), other), (one, turned(other, undone))][: 1 + bool(turn)]
    best = -1.0
    for pair in pairs:
        small, large = sorted(pair, key=lambda pixels: pixels.size)
        shrinks = (RESIZES["pillow-nearest"], RESIZES["tf-bilinear"], _top_left_nearest)
        tries = [shrink(large, (small.shape[0], small.shape[1])) for shrink in shrinks]
        thumbnails = [fingerprint.thumbnail(Decoded(pixels)) for pixels in (small, *tries)]
        first, *rest = unit_vectors(fingerprint.image_stats(thumbnails)["fingerprint"])
        best = max(best, *(float((first * vector).sum()) for vector in rest))
    return best


def _top_left_nearest(pixels: Array, size: Size) -> Array:
    """As OpenCV and TensorFlow 1 pick their nearest pixel."""
    rows, columns = (np.arange(size[axis]) * pixels.shape[axis] // size[axis] for axis in (0, 1))
    return np.asarray(pixels[rows[:, None], columns])
