"""Linear resizing as banded matrix products, one axis after the other.

Each output pixel is a weighted sum of a few neighbouring input pixels. Writing those weights down
gives scikit-image's and TensorFlow's results at a fraction of their cost.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from crackqa.metrics.definitions import Array

Taps = tuple[Array, Array]
"""For each output pixel, a row of input positions and a row of their weights."""
Kernel = Callable[[int, int], Taps]

_ROWS_AT_ONCE = 44  # wider bands multiply more zeros; narrower ones convert more rows twice
_SMALL = 200_000  # values that fit the processor's cache as float32; more are converted by the band


def _two_neighbours(source: int, target: int) -> Taps:
    centre = (np.arange(target) + 0.5) * (source / target) - 0.5
    left = np.floor(centre)
    return left.astype(np.int64)[:, None] + [0, 1], np.stack(
        [1 - (centre - left), centre - left], 1
    )


def _mirrored(position: Array, length: int) -> Array:
    period = max(2 * (length - 1), 1)
    return np.asarray(np.minimum(position % period, -position % period))


def smoothed_linear(source: int, target: int) -> Taps:
    """scikit-image: a Gaussian blur when shrinking, then linear interpolation; edges mirrored."""
    position, weight = _two_neighbours(source, target)
    sigma = (source / target - 1) / 2
    if sigma > 0:
        radius = int(4 * sigma + 0.5)
        offset = np.arange(-radius, radius + 1)
        bell = np.exp(-0.5 * (offset / sigma) ** 2)
        position = (position[:, :, None] + offset).reshape(target, -1)
        weight = (weight[:, :, None] * (bell / bell.sum())).reshape(target, -1)
    return _mirrored(position, source), weight


def linear_on_black(source: int, target: int) -> Taps:
    """scikit-image 0.14: no blur, and zeros beyond the edges."""
    position, weight = _two_neighbours(source, target)
    inside = position.clip(0, source - 1)
    return inside, weight * (inside == position)


def linear_in_float32(source: int, target: int) -> Taps:
    """TensorFlow: no blur, edges repeated, and positions computed in single precision."""
    half = np.float32(0.5)
    step = np.float32(source) / np.float32(target)
    centre = (np.arange(target, dtype=np.float32) + half) * step - half
    left = np.floor(centre)
    position = (left.astype(np.int64)[:, None] + [0, 1]).clip(0, source - 1)
    return position, np.stack([1 - (centre - left), centre - left], 1)


def area(source: int, target: int) -> Taps:
    """The mean of what each output pixel covers."""
    step = source / target
    start = np.arange(target)[:, None] * step
    position = np.floor(start).astype(np.int64) + np.arange(int(step) + 2)
    covered = np.minimum(position + 1, start + step) - np.maximum(position, start)
    return position.clip(0, source - 1), covered.clip(0) / step


@lru_cache(maxsize=64)
def _bands(kernel: Kernel, source: int, target: int) -> list[tuple[slice, slice, Array]]:
    """For each few output rows: those rows, the input rows that they draw on, and the weights."""
    position, weight = kernel(source, target)
    starts = np.arange(0, target, max(2, _ROWS_AT_ONCE * target // source))
    ends = [*starts[1:].tolist(), target]
    firsts = np.minimum.reduceat(position.min(axis=1), starts).tolist()
    lasts = np.maximum.reduceat(position.max(axis=1), starts).tolist()
    cell = np.arange(target)[:, None] * source + position
    matrix = np.bincount(cell.ravel(), weight.ravel(), target * source).reshape(target, source)
    spans = zip(
        map(slice, starts.tolist(), ends),
        (slice(a, b + 1) for a, b in zip(firsts, lasts, strict=True)),
        strict=True,
    )
    return [
        (outputs, inputs, matrix[outputs, inputs].astype(np.float32)) for outputs, inputs in spans
    ]


def _resize_rows(kernel: Kernel, rows: Array, target: int) -> Array:
    if rows.size <= _SMALL:
        rows = rows.astype(np.float32, copy=False)
    result = np.empty((target, rows.shape[1]), np.float32)
    for outputs, inputs, weights in _bands(kernel, len(rows), target):
        np.matmul(weights, rows[inputs].astype(np.float32, copy=False), out=result[outputs])
    return result


def resize(kernel: Kernel, pixels: Array, size: tuple[int, int]) -> Array:
    """(H, W, C) of any type to float32 (height, width, C), on the same scale."""
    (height, width), channels = size, pixels.shape[2]
    short = _resize_rows(kernel, pixels.reshape(len(pixels), -1), height)
    columns = np.ascontiguousarray(short.T).reshape(pixels.shape[1], channels * height)
    narrow = _resize_rows(kernel, columns, width)
    return np.ascontiguousarray(narrow.reshape(width * channels, height).T).reshape(*size, channels)
