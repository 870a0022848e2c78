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

# Wider bands multiply more zeros and outgrow the processor's cache; narrower ones take more calls.
_ROWS_AT_ONCE = _COLUMNS_AT_ONCE = 24
_VALUES_AT_ONCE = 20_000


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


Band = tuple[slice, slice, Array]
"""Some inputs, some outputs, and the weights between them."""


def _weights(kernel: Kernel, source: int, target: int) -> tuple[Array, Array, Array]:
    """The whole (target, source) matrix, and each output's first and last input."""
    position, weight = kernel(source, target)
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], position), weight.astype(np.float32))
    return matrix, position.min(axis=1), position.max(axis=1)


@lru_cache(maxsize=64)
def _row_bands(kernel: Kernel, source: int, target: int, rows: int) -> list[Band]:
    """By input rows, so that each is converted to float once."""
    matrix, first, last = _weights(kernel, source, target)
    bands = []
    for start in range(0, source, rows):
        if len(fed := np.flatnonzero((last >= start) & (first < start + rows))):
            inputs, outputs = slice(start, start + rows), slice(fed[0], fed[-1] + 1)
            bands.append((inputs, outputs, matrix[outputs, inputs].copy()))
    return bands


@lru_cache(maxsize=64)
def _column_bands(kernel: Kernel, source: int, target: int, channels: int) -> list[Band]:
    """By output columns, with the weights spread over the interleaved channels."""
    matrix, first, last = _weights(kernel, source, target)
    bands, step = [], max(4, _COLUMNS_AT_ONCE * target // source)
    for start in range(0, target, step):
        stop = min(start + step, target)
        low, high = first[start:stop].min(), last[start:stop].max() + 1
        spread = np.zeros(((high - low) * channels, (stop - start) * channels), np.float32)
        for channel in range(channels):
            spread[channel::channels, channel::channels] = matrix[start:stop, low:high].T
        inputs, outputs = (
            slice(low * channels, high * channels),
            slice(start * channels, stop * channels),
        )
        bands.append((inputs, outputs, spread))
    return bands


def resize(kernel: Kernel, pixels: Array, size: tuple[int, int]) -> Array:
    """(H, W, C) of any type to float32 (height, width, C), on the same scale."""
    (height, width), channels = size, pixels.shape[2]
    rows = pixels.reshape(len(pixels), -1)
    short = np.zeros((height, rows.shape[1]), np.float32)
    at_once = max(_ROWS_AT_ONCE, _VALUES_AT_ONCE // rows.shape[1])
    for inputs, outputs, weights in _row_bands(kernel, len(rows), height, at_once):
        short[outputs] += weights @ rows[inputs].astype(np.float32, copy=False)
    result = np.empty((height, width * channels), np.float32)
    for inputs, outputs, weights in _column_bands(kernel, pixels.shape[1], width, channels):
        np.matmul(short[:, inputs], weights, out=result[:, outputs])
    return result.reshape(height, width, channels)
