"""A picture as grey levels of detail, each with its ORB keypoints."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import kornia_rs
import numpy as np

from crackqa.arrays import Array
from crackqa.pixels import separable
from crackqa.pixels.resize import Size

SIDE = 160
SHORTEST_SIDE = 48
"""Smaller pictures hold too little for keypoints."""
_SCALES, _SCALE_STEP = 5, 1.2
_LONGEST_SIDE = 4 * SIDE
_MOST_PIXELS = 16_000_000
_NEARLY_SQUARE = 1.15
_LIGHTING_PIXELS = 14
_CONTRAST = 32
_FLAT = 3


class Keypoints(NamedTuple):
    """Positions are complex numbers, x + iy."""

    descriptors: Array
    positions: Array
    poses: Array
    """Scale and direction: the ratio of two is the zoom and turn between them."""


@dataclass(slots=True)
class Level:
    """A picture at one size, with its lighting taken out."""

    detail: Array
    to_picture: Array
    """3x3, from its pixels to the unit square of the whole picture."""
    is_enlarged: bool
    """Whether it is one of the finer levels, in which smaller pictures are looked for."""
    keypoints: Keypoints

    def mirrored(self, density: int) -> "Level":
        flip = np.array([[-1, 0, self.detail.shape[1] - 1], [0, 1, 0], [0, 0, 1]])
        detail = self.detail[:, ::-1]
        return Level(detail, self.to_picture @ flip, self.is_enlarged, _keypoints(detail, density))


def _keypoints(detail: Array, density: int) -> Keypoints:
    wanted, detail = round(density * detail.size / SIDE**2), np.ascontiguousarray(detail)
    found = kornia_rs.features.orb_detect_and_compute(detail, wanted, _SCALES, _SCALE_STEP)
    scales = np.float32(_SCALE_STEP) ** found.octaves
    corners = found.keypoints_xy.reshape(-1, 2).view(np.complex64)[:, 0]
    positions = corners + (scales - 1) * (0.5 + 0.5j)  # the centres of the coarser pixels
    poses = scales * np.exp(1j * found.orientations)
    return Keypoints(found.descriptors.reshape(-1, 32), positions, poses)


def levels_of(pixels: Array, density: int, smallest_other: int | None = None) -> list[Level]:
    """About twice `density` keypoints come for each square of `SIDE`.

    `smallest_other` is the shortest side among the pictures that may be crops of this one.
    """
    greens = pixels[:, :, 1]  # near enough to grey, for a third of the work
    (top, bottom), (left, right) = _between_bars(greens), _between_bars(greens.T)
    inner, levels = greens[top:bottom, left:right, None], []
    for size, is_enlarged in sizes_of((bottom - top, right - left), smallest_other):
        across, down = (right - left) / size[1], (bottom - top) / size[0]
        to_pixels = np.array([[across, 0, left + across / 2], [0, down, top + down / 2], [0, 0, 1]])
        to_picture = np.diag([1 / pixels.shape[1], 1 / len(pixels), 1]) @ to_pixels
        detail = _detail(inner, size)
        levels.append(Level(detail, to_picture, is_enlarged, _keypoints(detail, density)))
    return levels


def sizes_of(size: Size, smallest_other: int | None) -> list[tuple[Size, bool]]:
    """Squashed as for training, in its own shape, and as finely as the crops of it may be."""

    def scaled(factor: float) -> Size:
        return max(round(size[0] * factor), SIDE // 4), max(round(size[1] * factor), SIDE // 4)

    sizes, whole = [((SIDE, SIDE), False)], min(SIDE / min(size), _LONGEST_SIDE / max(size))
    if max(size) > _NEARLY_SQUARE * min(size):
        sizes.append((scaled(whole), False))
    if smallest_other is not None:
        of_crops = min(SIDE / smallest_other, 1.5)
        # A crop may have been enlarged a little before it was saved.
        factor = min(1.4 * of_crops, max(1, of_crops), (_MOST_PIXELS / math.prod(size)) ** 0.5)
        while factor > 1.5 * whole:
            sizes.append((scaled(factor), True))
            factor /= 2
    return sizes


def _between_bars(grey: Array) -> tuple[int, int]:
    """The rows inside a letterbox."""
    some = grey[:, :: 1 + grey.shape[1] // SIDE]
    rows = np.flatnonzero(np.ptp(some, axis=1) > _FLAT)
    if not len(rows) or rows[-1] - rows[0] < max(SHORTEST_SIDE, len(grey) // 4):
        return 0, len(grey)
    return int(rows[0]), int(rows[-1]) + 1


def _detail(grey: Array, size: Size) -> Array:
    """Evenly lit and at one contrast, so that smooth concrete has keypoints too."""
    grey = separable.resize(separable.blurred, grey, size)
    is_flat, inner = np.zeros(grey.shape, bool), grey[1:, 1:]
    is_flat[1:, 1:] = np.abs(inner - grey[:-1, 1:]) + np.abs(inner - grey[1:, :-1]) < 0.01
    grey[is_flat & (np.abs(grey - 127.5) > 120)] = grey.mean()  # as the corners after a rotation
    grey -= _surroundings(grey)
    grey[is_flat] = 0
    grey *= _CONTRAST / (_surroundings(np.abs(grey)) + 0.2)
    grey += 128
    return np.asarray(grey[:, :, 0].clip(1, 255).astype(np.uint8))


def _surroundings(grey: Array) -> Array:
    height, width = grey.shape[:2]
    coarse = (-(-height // _LIGHTING_PIXELS), -(-width // _LIGHTING_PIXELS))
    small = separable.resize(separable.blurred, grey, coarse)
    return separable.resize(separable.linear_in_float32, small, (height, width))
