"""Lay one level over another, and see whether the grain agrees where they overlap."""

from typing import NamedTuple

import kornia_rs
import numpy as np

from crackqa.arrays import Array
from crackqa.matching.index import Candidate
from crackqa.matching.keypoints import SIDE, Level

SAME_PLACE = 0.4
LEAST_OVERLAP = 0.2
_REACH = 1.5 * SIDE
_MOST_BITS_APART = 84
_FEWEST_INLIERS = 6
_INLIER_PIXELS = 2.5
_TRIALS = 1000
_USUAL_PERSPECTIVE = 4e-4
_MOST_ZOOM = 3
_BLOCK = 16


class Overlap(NamedTuple):
    """How two pictures lie on each other."""

    similarity: float
    transform: Array
    """3x3, from the unit square of the first to that of the second."""

    def reversed(self) -> "Overlap":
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
    fitted = _fit(*_matches(source, target, guess))
    if fitted is None:
        return None
    # The grain is compared in the level whose picture the other covers more of.
    zoom = abs(guess.pose) ** 2
    if source.detail.size * zoom <= target.detail.size:
        similarity = _correlation(source.detail, target.detail, fitted)
    else:
        similarity = _correlation(target.detail, source.detail, np.linalg.inv(fitted))
    if similarity < SAME_PLACE:
        return None
    return Overlap(similarity, target.to_picture @ fitted @ np.linalg.inv(source.to_picture))


def _moved(transform: Array, points: Array) -> Array:
    x, y, w = transform @ np.stack([points.real, points.imag, np.ones(len(points))])
    return np.asarray((x + 1j * y) / w)


def _matches(source: Level, target: Level, guess: Candidate) -> tuple[Array, Array]:
    """The positions of the keypoints that look alike and lie roughly as guessed."""
    one, other = source.keypoints, target.keypoints
    own = np.flatnonzero(np.abs(one.positions - guess.source) < _REACH)
    theirs = np.flatnonzero(np.abs(other.positions - guess.target) < _REACH)
    pairs = kornia_rs.features.match_descriptors(
        one.descriptors[own], other.descriptors[theirs], _MOST_BITS_APART
    ).reshape(-1, 2)
    own, theirs = own[pairs[:, 0]], theirs[pairs[:, 1]]
    sources, targets = one.positions[own], other.positions[theirs]
    offset = (sources - guess.source) * guess.pose
    is_near = np.abs(targets - guess.target - offset) < 8 + 0.4 * np.abs(offset)
    is_turned_so = np.abs(other.poses[theirs] / one.poses[own] / guess.pose - 1) < 0.6
    return sources[is_near & is_turned_so], targets[is_near & is_turned_so]


def _fit(sources: Array, targets: Array) -> Array | None:
    if len(sources) < _FEWEST_INLIERS:
        return None
    start, end = (one.astype(complex).view(float).reshape(-1, 2) for one in (sources, targets))
    try:
        found = kornia_rs.k3d.ransac_homography(
            start, end, _INLIER_PIXELS, _TRIALS, _FEWEST_INLIERS, 0
        )
    except ValueError:
        return None
    kept = found[1] > 0
    for _ in range(2):  # RANSAC's own fit rests on four points
        fitted = _least_squares(start[kept], end[kept])
        kept = np.abs(_moved(fitted, sources) - targets) < _INLIER_PIXELS
        if kept.sum() < _FEWEST_INLIERS:
            return None
    near = _moved(fitted, sources[kept].mean() + np.array([0, 1, 1j]))
    most, least = np.linalg.svd((near[1:] - near[0]).view(float).reshape(2, 2), compute_uv=False)
    return fitted if 1 / _MOST_ZOOM < least <= most < _MOST_ZOOM else None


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
    matrix = np.linalg.inv(to_other).ravel().tolist()
    source = np.ascontiguousarray(other)[:, :, None]
    warped = kornia_rs.imgproc.warp_perspective(source, matrix, fixed.shape, "bilinear")
    laid = np.asarray(warped)[:, :, 0]
    both = np.stack([fixed, laid])[:, : rows * _BLOCK + 2, : columns * _BLOCK + 2].astype(np.int16)
    corner = both[:, :-2:2, :-2:2]
    down, across = np.sign(both[:, 2::2, :-2:2] - corner), np.sign(both[:, :-2:2, 2::2] - corner)
    sloped = np.abs(down) + np.abs(across)
    beyond = corner[1] == 0  # which detail never is
    planes = np.stack([*sloped, down[0] * down[1] + across[0] * across[1], beyond])
    half = _BLOCK // 2
    sums = planes.reshape(4, rows, half, -1).sum(axis=2).reshape(4, -1, half).sum(axis=2)
    own, theirs, shared, _ = sums[:, (sums[:2].min(axis=0) > half**2) & (sums[3] == 0)]
    if len(shared) < LEAST_OVERLAP * rows * columns:
        return 0.0
    weaker = np.sort(shared / np.sqrt(own * theirs))[len(shared) // 3]
    return float(np.sin(weaker * np.pi / 2))
