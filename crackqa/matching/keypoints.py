"""Blobs in the grain, each with 256 bits that describe its surroundings at any turn.

This is ORB's scheme on NumPy. Every OpenCV wheel overwrites the one that a user already has, and
scikit-image's ORB is ten times too slow.
"""

from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels import separable

_SCALES = 1.2 ** np.arange(1, 6)
_RADII = np.array([2.5, 5, 7.5, 10])
_MARGIN = 10
_SPOKES, _DIRECTIONS = 16, 64
_ANGLES = (
    2 * np.pi * np.add.outer(np.arange(_DIRECTIONS) / _DIRECTIONS, np.arange(_SPOKES) / _SPOKES)
)
_RINGS = np.rint(_RADII[:, None] * np.exp(1j * _ANGLES)[:, None]).reshape(_DIRECTIONS, -1)
"""For each direction, the points to sample around a keypoint."""
_RAMP = (_RINGS[0].real / (_RINGS[0].real ** 2).sum()).astype(np.float32)
_PLANES = np.random.RandomState(0).normal(size=(len(_RADII), _SPOKES, 256)).astype(np.float32)
_PLANES *= np.sqrt(_RADII, dtype=np.float32)[:, None, None]  # inner points lie close, and say less


class Keypoints(NamedTuple):
    """Positions are complex numbers, x + iy."""

    descriptors: Array
    positions: Array
    poses: Array
    """Scale and direction: the ratio of two is the zoom and turn between them."""


class Blobs(NamedTuple):
    """Keypoints before their samples become bits, so that their mirror images are free."""

    samples: Array
    positions: Array
    poses: Array

    def keypoints(self) -> Keypoints:
        bits = np.packbits(self.samples @ _PLANES.reshape(-1, 256) > 0, axis=1)
        return Keypoints(bits, self.positions, self.poses)

    def mirrored(self, width: int) -> Blobs:
        rings = self.samples.reshape(-1, len(_RADII), _SPOKES)[:, :, -np.arange(_SPOKES)]
        return Blobs(
            rings.reshape(self.samples.shape), width - 1 - self.positions.conj(), -self.poses.conj()
        )


def find_blobs(detail: Array, most_a_scale: int) -> Blobs:
    """`detail` is (height, width, 1), around zero."""
    sizes = np.rint(np.divide.outer(detail.shape[:2], _SCALES).T).astype(int)
    tops, width = np.cumsum([0, *sizes[:, 0]]), sizes[0, 1]
    # The scales lie below one another in one array, so that each step is one call.
    stack, is_inner = np.zeros((tops[-1], width), np.float32), np.zeros((tops[-1], width), bool)
    for top, (rows, columns) in zip(tops, sizes.tolist(), strict=False):
        resized = separable.resize(separable.blurred, detail, (rows, columns))
        stack[top : top + rows, :columns] = resized[:, :, 0]
        is_inner[top + _MARGIN : top + rows - _MARGIN, _MARGIN : columns - _MARGIN] = True
    flat = stack.ravel()
    spots, strength = _peaks(flat, width, is_inner.ravel())
    scale = np.searchsorted(tops * width, spots, side="right") - 1
    order = np.argsort(scale + 1 / (1 + strength.astype(float)))
    kept = order[np.arange(len(order)) - np.searchsorted(scale, scale[order]) < most_a_scale]
    spots, scale = spots[kept], scale[kept]
    offsets = (_RINGS.imag * width + _RINGS.real).astype(np.int64)
    centroid = flat.take(spots[:, None] + offsets[0]) @ _RINGS[0].astype(np.complex64)
    direction = np.rint(np.angle(centroid) * (_DIRECTIONS / 2 / np.pi)).astype(int)
    samples = flat.take(spots[:, None] + offsets[direction])
    samples -= _RAMP * np.abs(centroid)[:, None]  # which, turned so, they would all share
    (row, column), step = np.divmod(spots, width), (detail.shape[:2] / sizes)[scale]
    positions = (
        (column + 0.5) * step[:, 1] - 0.5 + 1j * ((row - tops[scale] + 0.5) * step[:, 0] - 0.5)
    )
    poses = _SCALES[scale] * np.exp(1j * _ANGLES[direction, 0])
    return Blobs(samples, positions.astype(np.complex64), poses.astype(np.complex64))


def _peaks(flat: Array, width: int, is_inner: Array) -> tuple[Array, Array]:
    """The local maxima of the Hessian's determinant, which is small along an edge."""
    start = 2 * width + 2

    def at(step: int) -> Array:
        return flat[start + step : len(flat) - start + step]

    twice, slope = 2 * at(0), flat[2:] - flat[:-2]
    mixed = (
        slope[start + width - 1 : 1 - start + width] - slope[start - width - 1 : 1 - start - width]
    )
    response, down = at(1) + at(-1), at(width) + at(-width)
    response -= twice  # in place, since fresh memory costs more than the sums
    down -= twice
    response *= down
    mixed *= 0.25
    mixed *= mixed
    response -= mixed
    across = np.maximum(np.maximum(response[:-2], response[2:]), response[1:-1])
    around = np.maximum(np.maximum(across[: -2 * width], across[2 * width :]), across[width:-width])
    start += width + 1
    inner = response[width + 1 : -width - 1]
    spots = np.flatnonzero((inner >= around) & (inner > 0.01) & is_inner[start:-start])
    return spots + start, inner[spots]
