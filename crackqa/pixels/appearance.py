"""A few figures for how a picture looks, which a person can put into words."""

import numpy as np

from crackqa.arrays import Array

FIGURES = ("brightness", "contrast", "grain", "sharpness", "redness", "blueness", "paint")
"""All but the last are logarithms of ratios, so a step means the same in light and in shade."""

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LINES, _POINTS = 8, 128
_COARSE = 4


def scan_lines(rows: range, columns: range) -> tuple[Array, Array]:
    """The places of a few rows and columns, sampled as if the picture had 160 pixels a side."""
    shares = (np.arange(_LINES)[:, None] + 0.5) / _LINES, (np.arange(_POINTS) + 16.5) / 160
    down, across = (
        np.broadcast_arrays(*(side.start + (share * len(side)).astype(int) for share in shares))
        for side in (rows, columns)
    )
    return np.stack(down), np.stack(across[::-1])


def appearance(thumbnails: Array, lines: Array) -> Array:
    """A row of `FIGURES` for each picture, from its RGB thumbnail and its green `scan_lines`."""
    greys = (thumbnails @ LUMA).reshape(len(thumbnails), -1)
    level, lines = (
        greys.mean(axis=1) + 2,
        lines.astype(np.int16).reshape(len(lines), 2, _LINES, _POINTS),
    )
    red, green, blue = (
        np.full(greys.shape[1], 1 / greys.shape[1], np.float32)
        @ thumbnails.reshape(*greys.shape, 3)
    ).T + 2
    fine, coarse = (
        np.abs(lines[..., step:] - lines[..., :-step]).mean(axis=(2, 3), dtype=np.float32) + 0.1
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
    is_painted = greys > 1.15 * np.sort(greys)[:, greys.shape[1] // 2, None] + 20
    return np.column_stack([*map(np.log, ratios), is_painted.mean(axis=1)])
