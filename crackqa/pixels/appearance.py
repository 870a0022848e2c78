"""A few figures for how a picture looks, which a person can put into words."""

from functools import lru_cache

import numpy as np

from crackqa.arrays import Array

FIGURES = ("brightness", "contrast", "grain", "sharpness", "redness", "blueness", "paint")
"""All but the last are logarithms of ratios, so a step means the same in light and in shade."""

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LINES, _POINTS = 8, 128
_COARSE = 4


def scan_lines(pixels: Array) -> Array:
    """A few rows and columns of green, sampled as if the picture had 160 pixels a side."""
    greens, (rows, columns) = pixels[..., 1], map(_places, pixels.shape[:2])
    return np.stack([greens[rows[0]][:, columns[1]], greens.T[columns[0]][:, rows[1]]])


@lru_cache
def _places(length: int) -> tuple[Array, Array]:
    lines, points = (np.arange(_LINES) + 0.5) / _LINES, (np.arange(_POINTS) + 16.5) / 160
    return (lines * length).astype(int), (points * length).astype(int)


def appearance(thumbnails: Array, lines: Array) -> Array:
    """A row of `FIGURES` for each picture, from its RGB thumbnail and its `scan_lines`."""
    greys = (thumbnails @ LUMA).reshape(len(thumbnails), -1)
    level, lines = greys.mean(axis=1) + 2, lines.astype(np.float32)
    red, green, blue = thumbnails.mean(axis=(1, 2)).T + 2
    fine, coarse = (
        np.abs(lines[..., step:] - lines[..., :-step]).mean(axis=(2, 3)) + 0.1
        for step in (1, _COARSE)
    )
    ratios = (
        level,
        (greys.std(axis=1) + 0.5) / level,
        coarse.mean(axis=1) / level,
        (fine / coarse).min(axis=1),  # a moving camera blurs only one way
        red / green,
        blue / green,
    )
    is_painted = greys > 1.15 * np.median(greys, axis=1, keepdims=True) + 20
    return np.column_stack([*map(np.log, ratios), is_painted.mean(axis=1)])
