"""Linear resizing as banded matrix products, one axis after the other.

Each output pixel is a weighted sum of a few neighbouring input pixels. Writing those weights down
gives scikit-image's and TensorFlow's results at a fraction of their cost.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from crackqa.arrays import Array

Taps = tuple[Array, Array]
"""For each output pixel, a row of input positions and a row of their weights."""
Kernel = Callable[[int, int], Taps]

# Wider bands multiply more zeros and outgrow the processor's cache; narrower ones take more calls.
_ROWS_AT_ONCE = 48
_OUTPUTS_A_BAND = range(4, 33)
_VALUES_IN_CACHE = 250_000


def _two_neighbours(source: int, target: int) -> Taps:
    centre = (np.arange(target) + 0.5) * (source / target) - 0.5
    left = np.floor(centre)
    beyond = centre - left
    return left.astype(np.int64)[:, None] + [0, 1], np.stack([1 - beyond, beyond], 1)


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


def blurred(source: int, target: int) -> Taps:
    """A Gaussian of 1.2 output pixels, or of most of an input pixel if that is more."""
    step = source / target
    sigma, centre = max(1.2 * step, 0.6), (np.arange(target)[:, None] + 0.5) * step - 0.5
    position = np.floor(centre).astype(np.int64) + np.arange(
        -int(2.5 * sigma), 2 + int(2.5 * sigma)
    )
    bell = np.exp(-0.5 * ((position - centre) / sigma) ** 2)
    return _mirrored(position, source), bell / bell.sum(axis=1, keepdims=True)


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


class _EvenBands:
    """Bands of one shape, evenly spaced, so that one call applies them all."""

    def __init__(self, kernel: Kernel, source: int, target: int, channels: int) -> None:
        ratio = source / target
        # The step is a whole number, so every band must be wider by all that the last one drifts.
        outputs = min(
            _OUTPUTS_A_BAND, key=lambda n: n * ratio + target * abs(round(n * ratio) / n - ratio)
        )
        step = round(outputs * ratio)
        position, weight = kernel(source, target)
        band, output = np.divmod(np.arange(target)[:, None], outputs)
        place = position - band * step
        before, count = max(0, -int(place.min())), int(band.max()) + 1
        width = before + int(place.max()) + 1
        weights = np.zeros((count, width, outputs), np.float32)
        np.add.at(weights, (band, place + before, output), weight.astype(np.float32))
        self.weights: Array = np.kron(weights, np.eye(channels, dtype=np.float32))
        """(band, input, output), over interleaved channels. The last has outputs to spare."""
        self._step, self._before = step * channels, before * channels
        self._margins = max(before, (count - 1) * step + width - source) * channels

    def blank(self, height: int, length: int, *, down: bool) -> tuple[Array, Array]:
        """Rows of zeros to fill, and a view that stacks each band's part of them.

        A band may overhang its row, or the margin around all the rows. Its weights are zero there.
        """
        count, width, _ = self.weights.shape
        apart = length if down else 1
        values = np.zeros(height * length + self._margins * apart, np.float32)
        shape = (count, width, length) if down else (count, height, width)
        strides = (self._step * apart * 4, length * 4, 4)
        rows = values[self._before * apart :][: height * length].reshape(height, length)
        return rows, np.ndarray(shape, np.float32, values, 0, strides)


_even_bands = lru_cache(maxsize=64)(_EvenBands)


@lru_cache(maxsize=64)
def _bands_by_input(kernel: Kernel, source: int, target: int) -> list[tuple[slice, slice, Array]]:
    """A few input rows, the outputs that they feed, and the weights between them."""
    position, weight = kernel(source, target)
    first, last = position.min(axis=1), position.max(axis=1)
    matrix = np.zeros((target, source), np.float32)
    np.add.at(matrix, (np.arange(target)[:, None], position), weight.astype(np.float32))
    bands = []
    for start in range(0, source, _ROWS_AT_ONCE):
        inputs = slice(start, start + _ROWS_AT_ONCE)
        if len(fed := np.flatnonzero((last >= inputs.start) & (first < inputs.stop))):
            outputs = slice(fed[0], fed[-1] + 1)
            bands.append((inputs, outputs, matrix[outputs, inputs].copy()))
    return bands


def _shortened(kernel: Kernel, rows: Array, height: int, across: _EvenBands) -> Array:
    """Resized to `height` rows, and stacked for the bands `across`."""
    length = rows.shape[1]
    if rows.size > _VALUES_IN_CACHE:  # then each row becomes floats only as it is needed
        short, stacked = across.blank(height, length, down=False)
        for inputs, outputs, weights in _bands_by_input(kernel, len(rows), height):
            short[outputs] += weights @ rows[inputs].astype(np.float32, copy=False)
        return stacked
    bands = _even_bands(kernel, len(rows), height, 1)
    floats, parts = bands.blank(len(rows), length, down=True)
    floats[:] = rows
    count, _, each = bands.weights.shape
    short, stacked = across.blank(count * each, length, down=False)
    np.matmul(bands.weights.mT, parts, out=short.reshape(count, each, length))
    return stacked[:, :height]


def resize(kernel: Kernel, pixels: Array, size: tuple[int, int]) -> Array:
    """(H, W, C) of any type to float32 (height, width, C), on the same scale."""
    (height, width), channels = size, pixels.shape[2]
    across = _even_bands(kernel, pixels.shape[1], width, channels)
    parts = _shortened(kernel, pixels.reshape(len(pixels), -1), height, across)
    count, _, each = across.weights.shape
    result = np.empty((height, count, each), np.float32)
    np.matmul(parts, across.weights, out=result.swapaxes(0, 1))
    return np.ascontiguousarray(result.reshape(height, -1, channels)[:, :width])
