"""What is kept of each picture, whatever the model: enough to know it again."""

from functools import lru_cache
from typing import Any

import numpy as np
import xxhash

from crackqa.arrays import Array
from crackqa.pixels import separable
from crackqa.pixels.appearance import FIGURES, LUMA, appearance, scan_lines
from crackqa.pixels.decode import Decoded
from crackqa.pixels.letterbox import inside_bars

SIDE = 32
IMAGE_STATS: np.dtype[Any] = np.dtype(
    [
        ("pixels", np.uint64),  # a hash of the decoded pixels
        ("height", np.uint32),
        ("width", np.uint32),
        ("is_blank", np.bool_),
        ("is_turned", np.bool_),
        ("bits_filled", np.uint8),
        ("has_more_frames", np.bool_),
        ("format", np.uint32),  # these three are hashes, as `Origin` has them
        ("jpeg_tables", np.uint32),
        ("camera", np.uint32),
        ("appearance", np.float32, (len(FIGURES),)),
        ("grid", np.uint8, (SIDE, SIDE)),  # single pixels, out to the edges, as greys
        ("fingerprint", np.int8, (SIDE, SIDE)),
    ]
)
_ROWS_ENOUGH = 160
_FEWEST_CELLS = 60
_BLUR = np.exp(-0.5 * np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) ** 2)
_BLUR = np.where(_BLUR > 1e-4, _BLUR / _BLUR.sum(axis=1, keepdims=True), 0).astype(np.float32)

Thumbnail = tuple[Array, dict[str, Any]]


def thumbnail(decoded: Decoded) -> Thumbnail:
    """All that `image_stats` needs of a picture, so that the picture itself can be dropped."""
    known = decoded._asdict()
    pixels = known.pop("pixels")
    height, width = pixels.shape[:2]
    rows, columns = inside_bars(pixels[:, :, 1])  # the greens are near enough to greys
    inner, whole = pixels[rows, columns], np.ascontiguousarray(pixels)
    step = max(1, len(inner) // _ROWS_ENOUGH)
    small = separable.resize(separable.area, inner[step // 2 :: step], (SIDE, SIDE))
    points = whole.take(_points(height, width, range(height)[rows], range(width)[columns]))
    known |= {"pixels": xxhash.xxh3_64_intdigest(whole.data), **known.pop("origin")._asdict()}
    return small, {"height": height, "width": width, "points": points, **known}


@lru_cache(maxsize=32)
def _points(height: int, width: int, rows: range, columns: range) -> Array:
    """Among a picture's bytes: the grid's pixels, then the greens of the scan lines."""
    down, across = (np.arange(SIDE) * (side - 1) // (SIDE - 1) for side in (height, width))
    grid = 3 * (down[:, None] * width + across)[..., None] + np.arange(3)
    down, across = scan_lines(rows, columns)
    return np.append(grid, 3 * (down * width + across) + 1)


def image_stats(thumbnails: list[Thumbnail]) -> Array:
    """A `IMAGE_STATS` record for each picture.

    The fingerprint is the thumbnail's fine detail with its local contrast evened out. Two views
    of one picture then agree in the grain everywhere, while two roads that share only a bright
    lane line or a shadow do not.
    """
    records = np.zeros(len(thumbnails), IMAGE_STATS)
    pictures, fields = zip(*thumbnails, strict=True)
    for name in fields[0].keys() - {"points"}:
        records[name] = [one[name] for one in fields]
    colours = np.stack(pictures)
    grid, lines = np.split(np.stack([one["points"] for one in fields]), [3 * SIDE**2], axis=1)
    records["grid"] = grid.reshape(colours.shape).astype(np.float32) @ LUMA
    records["appearance"] = appearance(colours, lines)
    greys = colours @ LUMA
    records["is_blank"] = _is_blank(greys)
    counts = ~_padding(greys)
    greys -= greys.mean(axis=(1, 2), keepdims=True)
    weight = _blurred(counts.astype(np.float32)) + np.float32(1e-6)
    detail = (greys - _blurred(greys * counts) / weight) * counts
    evened = detail / (_blurred(np.abs(detail)) / weight + 0.2)
    records["fingerprint"] = np.rint(evened * 30).clip(-127, 127)
    return records


def _blurred(greys: Array) -> Array:
    return np.asarray(_BLUR @ greys @ _BLUR.T)


def _is_blank(greys: Array) -> Array:
    """Even, or with no more than a sensor's noise, in which no cell is like its neighbours."""
    span = np.ptp(greys, axis=(1, 2))
    steps = sum(np.diff(greys, axis=axis).var(axis=(1, 2)) for axis in (1, 2)) / 4
    return np.asarray((span < 2) | ((span < 12) & (steps > 0.7 * greys.var(axis=(1, 2)))))


def _padding(greys: Array) -> Array:
    """Filled corners, with their edges: unrelated pictures would agree in those."""
    mask = np.zeros(greys.shape, bool)
    for corner in (0, -1):
        apart = np.abs(greys - greys[:, corner, corner, None, None])
        for index in np.flatnonzero((apart < 0.02).mean(axis=(1, 2)) > 0.04):
            is_fill = _blurred((apart[index] < 1.5).astype(np.float32)) > 0.5
            widened = mask[index] | (_blurred(is_fill.astype(np.float32)) > 0.1)
            if (~widened).sum() >= _FEWEST_CELLS:
                mask[index] = widened
    return mask


def unit_vectors(fingerprints: Array) -> Array:
    """Scaled so that the dot product of two fingerprints is their cosine similarity."""
    vectors = fingerprints.astype(np.float32)
    length = np.sqrt(np.einsum("nij,nij->n", vectors, vectors))
    vectors /= np.maximum(length, 1)[:, None, None]
    return vectors
