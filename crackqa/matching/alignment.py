"""Lay one level over another, and see whether the grain agrees where they overlap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from crackqa.arrays import Array
from crackqa.matching.index import Candidate
from crackqa.matching.levels import SIDE, Level

SAME_PLACE = 0.45
LEAST_OVERLAP = 0.2
STRONG_SUPPORT = 12
_REACH = 1.5 * SIDE
_MOST_BITS_APART = 84
_FEWEST_INLIERS = 6
_INLIER_PIXELS = 2.5
_TRIALS = np.random.RandomState(0).rand(3, 300, 1)
_USUAL_PERSPECTIVE = 4e-4
_LEAST_AREA = 100
_MOST_ZOOM = 3
_BLOCK = 16
_TO_EDGES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # Pillow counts from a pixel's corner


class Overlap(NamedTuple):
    """How two pictures lie on each other."""

    similarity: float
    transform: Array
    """3x3, from the unit square of the first to that of the second."""

    def reversed(self) -> Overlap:
        return Overlap(self.similarity, np.linalg.inv(self.transform))

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.transform) * (self.transform[2] @ [0.5, 0.5, 1]) < 0)

    @property
    def share(self) -> float:
        """Of the first picture."""
        steps = (np.arange(20) + 0.5) / 20
        moved = _moved(self.transform, np.add.outer(1j * steps, steps).ravel())
        return float((np.maximum(abs(moved.real - 0.5), abs(moved.imag - 0.5)) <= 0.5).mean())


def align(source: Level, target: Level, guess: Candidate) -> Overlap | None:
    """None unless they show the same place."""
    # The grain is compared in the level whose picture the other covers more of.
    is_smaller = source.detail.size * abs(guess.pose) ** 2 <= target.detail.size
    for matches in _matches(source, target, guess):
        if (fitted := _fit(*matches)) is None:
            continue
        if is_smaller:
            similarity = _correlation(source.detail, target.detail, fitted)
        else:
            similarity = _correlation(target.detail, source.detail, np.linalg.inv(fitted))
        if similarity >= SAME_PLACE:
            return Overlap(
                similarity, target.to_picture @ fitted @ np.linalg.inv(source.to_picture)
            )
    return None


def _moved(transform: Array, points: Array) -> Array:
    x, y, w = transform @ np.stack([points.real, points.imag, np.ones(len(points))])
    return np.asarray((x + 1j * y) / w)


def _matches(source: Level, target: Level, guess: Candidate) -> Iterator[tuple[Array, Array]]:
    """The positions of the keypoints that look alike and lie roughly as guessed.

    Then, since a lane line can mislead a guess, those that are unmistakable wherever they lie.
    """
    one, other = source.keypoints, target.keypoints
    own = np.flatnonzero(np.abs(one.positions - guess.source) < _REACH)
    theirs = np.flatnonzero(np.abs(other.positions - guess.target) < _REACH)
    descriptors = one.descriptors[own], other.descriptors[theirs]
    signs = [np.unpackbits(bits, axis=1) - np.float32(0.5) for bits in descriptors]
    apart = 128 - 2 * (signs[0] @ signs[1].T)
    nearest, least = theirs[apart.argmin(axis=1)], apart.min(axis=1)
    sources, targets = one.positions[own], other.positions[nearest]
    offset = (sources - guess.source) * guess.pose
    kept = np.abs(targets - guess.target - offset) < 8 + 0.4 * np.abs(offset)
    kept &= np.abs(other.poses[nearest] / one.poses[own] / guess.pose - 1) < 0.6
    kept &= least <= _MOST_BITS_APART
    yield sources[kept], targets[kept]
    if guess.support >= STRONG_SUPPORT and len(theirs) > 3:
        kept = least < 0.6 * np.partition(apart, 3, axis=1)[:, 3]
        yield sources[kept], targets[kept]


def _fit(sources: Array, targets: Array) -> Array | None:
    if len(sources) < _FEWEST_INLIERS:
        return None
    start, end = (one.astype(complex).view(float).reshape(-1, 2) for one in (sources, targets))
    kept = _most_agreeing(sources, targets)
    for _ in range(2):  # RANSAC's own fit rests on three points
        if kept.sum() < _FEWEST_INLIERS:
            return None
        fitted = _least_squares(start[kept], end[kept])
        kept = np.abs(_moved(fitted, sources) - targets) < _INLIER_PIXELS
    near = _moved(fitted, sources.mean() + np.array([0, 1, 1j]))
    most, least = np.linalg.svd((near[1:] - near[0]).view(float).reshape(2, 2), compute_uv=False)
    return fitted if 1 / _MOST_ZOOM < least <= most < _MOST_ZOOM else None


def _most_agreeing(sources: Array, targets: Array) -> Array:
    """RANSAC: the matches that agree with the best affine map through three of them."""
    first, second, third = (_TRIALS * len(sources)).astype(int)
    one, other, offsets = (
        sources[some] - sources[first] for some in (second, third, np.arange(len(sources)))
    )
    area = (one.conj() * other).imag
    area[np.abs(area) < _LEAST_AREA] = np.inf
    along = (offsets.conj() * other).imag / area * (targets[second] - targets[first])
    across = (one.conj() * offsets).imag / area * (targets[third] - targets[first])
    agrees = np.abs(targets[first] + along + across - targets) < _INLIER_PIXELS
    return np.asarray(agrees[agrees.sum(axis=1).argmax()])


def _least_squares(start: Array, end: Array) -> Array:
    """A homography, with no more perspective than the points call for."""
    (left, top), (right, bottom) = centres = start.mean(axis=0), end.mean(axis=0)
    start, end = start - centres[0], end - centres[1]
    rows = np.zeros((len(start) + 1, 2, 8))
    rows[1:, 0, :2] = rows[1:, 1, 3:5] = start
    rows[1:, 0, 2] = rows[1:, 1, 5] = 1
    rows[1:, :, 6:] = -end[:, :, None] * start[:, None]
    rows[0, 0, 6] = rows[0, 1, 7] = 1 / _USUAL_PERSPECTIVE
    solved = np.linalg.lstsq(rows.reshape(-1, 8), np.append([0, 0], end))[0]
    before, after = (
        [[1, 0, -left], [0, 1, -top], [0, 0, 1]],
        [[1, 0, right], [0, 1, bottom], [0, 0, 1]],
    )
    return np.asarray(after @ np.append(solved, 1).reshape(3, 3) @ before)


def _correlation(fixed: Array, other: Array, to_other: Array) -> float:
    """Of the slopes, in a weaker block: a logo, a lane line or a like crack fills too few.

    Only their signs count, so that a bold edge weighs no more than the grain beside it.
    """
    rows, columns = ((side - 2) // _BLOCK for side in fixed.shape)
    matrix = _TO_EDGES @ to_other @ np.linalg.inv(_TO_EDGES)
    how = Image.Transform.PERSPECTIVE, (matrix / matrix[2, 2]).ravel()[:8].tolist()
    laid = Image.fromarray(other).transform(fixed.shape[::-1], *how, Image.Resampling.BILINEAR)
    both = np.stack([fixed, np.asarray(laid)])[
        :, : rows * _BLOCK + 2, : columns * _BLOCK + 2
    ].astype(np.int16)
    corner = both[:, :-2:2, :-2:2]
    down, across = np.sign(both[:, 2::2, :-2:2] - corner), np.sign(both[:, :-2:2, 2::2] - corner)
    agreement = down[0] * down[1] + across[0] * across[1]
    # Flat padding and cut-out holes say nothing. Beyond the other picture is 0, as detail never is.
    counts = (np.abs(down[0] * down[1]) + np.abs(across[0] * across[1])) * (corner[1] > 0)
    half, planes = _BLOCK // 2, np.stack([agreement * (counts > 0), counts])
    agreed, counted = planes.reshape(2, rows, half, -1).sum(axis=2).reshape(2, -1, half).sum(axis=2)
    if (is_full := counted > 0.6 * 2 * half**2).sum() < LEAST_OVERLAP * rows * columns:
        return 0.0
    weaker = np.sort(agreed[is_full] / counted[is_full])[is_full.sum() // 3]
    return float(np.sin(weaker * np.pi / 2))
