"""A picture as grey levels of detail, each with its keypoints."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from crackqa.arrays import Array
from crackqa.matching.keypoints import Keypoints, find_blobs
from crackqa.pixels import separable
from crackqa.pixels.letterbox import inside_bars
from crackqa.pixels.resize import Size

SIDE = 160
SHORTEST_SIDE = 48
"""Smaller pictures hold too little for keypoints."""
_LONGEST_SIDE = 4 * SIDE
_MOST_PIXELS = 16_000_000
_NEARLY_SQUARE = 1.15
_LIGHTING_PIXELS = 14
_CONTRAST = 32
_EDGE_PIXELS = 7


@dataclass(slots=True)
class Level:
    """A picture at one size, with its lighting taken out."""

    unmirrored: Array
    to_picture: Array
    """3x3, from its pixels to the unit square of the whole picture."""
    is_enlarged: bool
    """Whether it is one of the finer levels, in which smaller pictures are looked for."""
    keypoints: Keypoints
    is_mirrored: bool = False

    @property
    def detail(self) -> Array:
        """A level shares its pixels with its mirror image, also once both have been pickled."""
        return self.unmirrored[:, ::-1] if self.is_mirrored else self.unmirrored


def levels_of(
    grey: Array, density: int, smallest_other: int | None, both_ways: bool
) -> list[Level]:
    """With `both_ways`, each is followed by its mirror image.

    `density` is the most keypoints at one scale in a square of `SIDE`. `smallest_other` is the
    shortest side among the pictures that may be crops of this one.
    """
    rows, columns = inside_bars(grey)
    top, bottom, left, right = rows.start, rows.stop, columns.start, columns.stop
    inner, levels = grey[rows, columns, None], []
    for (height, width), is_enlarged in sizes_of((bottom - top, right - left), smallest_other):
        across, down = (right - left) / width, (bottom - top) / height
        to_pixels = np.array([[across, 0, left + across / 2], [0, down, top + down / 2], [0, 0, 1]])
        to_picture = np.diag([1 / grey.shape[1], 1 / len(grey), 1]) @ to_pixels
        exact = _detail(inner, (height, width))
        blobs = find_blobs(exact, round(density * height * width / SIDE**2))
        detail = (exact[:, :, 0] + 128).clip(1, 255).astype(np.uint8)
        levels.append(Level(detail, to_picture, is_enlarged, blobs.keypoints()))
        if both_ways:
            flipped = to_picture @ [[-1, 0, width - 1], [0, 1, 0], [0, 0, 1]]
            keypoints = blobs.mirrored(width).keypoints()
            levels.append(Level(detail, flipped, is_enlarged, keypoints, is_mirrored=True))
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


def _detail(grey: Array, size: Size) -> Array:
    """Evenly lit and at one contrast, so that smooth concrete has keypoints too."""
    grey = separable.resize(separable.blurred, grey, size)
    is_flat, inner = np.zeros(grey.shape, bool), grey[1:, 1:]
    is_flat[1:, 1:] = np.abs(inner - grey[:-1, 1:]) + np.abs(inner - grey[1:, :-1]) < 0.01
    if 0.02 < is_flat.mean() < 0.98 and (is_fill := is_flat & (np.abs(grey - 127.5) > 120)).any():
        # Black or white fill, as after a rotation, would drown the grain along its edge.
        is_flat |= _widened(is_fill)
        grey[is_flat] = np.median(grey[~is_flat]) if not is_flat.all() else 0
    grey -= _surroundings(grey)
    grey[is_flat] = 0
    grey *= _CONTRAST / (_surroundings(np.abs(grey)) + 0.2)
    return grey


def _surroundings(grey: Array) -> Array:
    height, width = grey.shape[:2]
    coarse = (-(-height // _LIGHTING_PIXELS), -(-width // _LIGHTING_PIXELS))
    small = separable.resize(separable.blurred, grey, coarse)
    return separable.resize(separable.linear_in_float32, small, (height, width))


def _widened(mask: Array) -> Array:
    image = Image.fromarray(mask[:, :, 0]).convert("L").filter(ImageFilter.BoxBlur(_EDGE_PIXELS))
    return np.asarray(image)[:, :, None] > 8
