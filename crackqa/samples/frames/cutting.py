"""Cut one frame into tiles or boxes, and measure how much of each is marked."""

import io
import os
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, UnidentifiedImageError

from crackqa.arrays import Array
from crackqa.errors import CrackQAError, explained
from crackqa.samples.dataset import Region
from crackqa.samples.frames.annotations import Box, Frame
from crackqa.samples.frames.masks import marks_of
from crackqa.samples.image_files import open_image, read_bytes, what_it_is_instead
from crackqa.settings.schema import Settings, Tiles

Size = tuple[int, int]
"""Width and height."""

_MOST_TILES = 20_000
_SIDEWAYS = (5, 6, 7, 8)


class Cut(NamedTuple):
    """A frame's tiles or boxes."""

    regions: list[Region]
    cover: dict[str, Array]
    """For each word, the share of each region that it marks."""
    damaged: Array
    """The same for all words together, but those that are left out or mean sound pavement."""


def cut(frame: Frame, root: str, settings: Settings, harmless: set[str]) -> Cut:
    """`harmless` are the words that mark no crack."""
    file = os.path.join(root, frame.path)
    size = frame_size(file, settings.preprocess.exif)
    if frame.stated_size and all(frame.stated_size):
        _require_size(frame, frame.stated_size, size)
    boxes = [(box.word, _in_pixels(box, frame, size)) for box in frame.boxes or ()]
    if settings.tiles is None:
        regions = list(dict.fromkeys(region for _, region in boxes))
        cover = {w: np.array([(w, one) in boxes for one in regions], float) for w, _ in boxes}
        return Cut(regions, cover, np.ones(len(regions)))
    marks = marks_of(frame.origin) if frame.boxes is None and frame.origin else {}
    for word, (left, top, right, bottom) in boxes:
        marks.setdefault(word, np.zeros(size[::-1], bool))[top:bottom, left:right] = True
    for marked in marks.values():
        _require_size(frame, (marked.shape[1], len(marked)), size)
    regions = tiles_of(file, size, settings.tiles)
    cover = {word: _shares(marked, regions) for word, marked in marks.items() if marked.any()}
    if len(harmful := cover.keys() - harmless) > 1:
        return Cut(regions, cover, _shares(np.any([marks[w] for w in harmful], axis=0), regions))
    return Cut(regions, cover, sum((cover[word] for word in harmful), np.zeros(len(regions))))


def frame_size(file: str, exif: bool | None) -> Size:
    with explained(f"Cannot read the frame {file}", "Mend or remove it."):
        content = read_bytes(file)
        try:
            image = open_image(io.BytesIO(content))
        except UnidentifiedImageError:
            raise CrackQAError(f"{file} {what_it_is_instead(content)}.") from None
        # Of a PNG, Pillow would decode every pixel to look for EXIF behind them.
        has_exif = image.format != "PNG" or "exif" in image.info
        orientation = image.getexif().get(ExifTags.Base.Orientation) if has_exif else None
    if exif is None and orientation in range(2, 9):
        raise CrackQAError(
            f"{file} is turned by its EXIF orientation. If production, and the tool that labelled "
            "it, show it upright, set exif = true under [preprocess]; if as stored, exif = false."
        )
    is_swapped = orientation in _SIDEWAYS and bool(exif) != (image.format == "TIFF")
    return image.size[::-1] if is_swapped else image.size


def tiles_of(file: str, size: Size, tiles: Tiles) -> list[Region]:
    """Row by row. The last row and column move in, to end at the edge."""
    left, top, right, bottom = tiles.region or (0, 0, *size)
    (height, width), (down, across) = tiles.shape, tiles.steps
    if right > size[0] or bottom > size[1] or right - left < width or bottom - top < height:
        key = "region" if tiles.region else "size"
        raise CrackQAError(
            f"{file} has {size[0]}x{size[1]} pixels, too few for the `{key}` under [tiles]. Mend "
            "that, or remove the frame."
        )
    rows = [*range(top, bottom - height, down), bottom - height]
    columns = [*range(left, right - width, across), right - width]
    if len(rows) * len(columns) > _MOST_TILES:
        raise CrackQAError(
            f"{file} would give {len(rows) * len(columns):,} tiles, and the limit for a frame is "
            f"{_MOST_TILES:,}. Under [tiles], `size` and `stride` are in pixels."
        )
    return [(x, y, x + width, y + height) for y in rows for x in columns]


def _shares(marked: Array, regions: list[Region]) -> Array:
    parts = (marked[top:bottom, left:right] for left, top, right, bottom in regions)
    return np.array([np.count_nonzero(part) / part.size for part in parts])


def _in_pixels(box: Box, frame: Frame, size: Size) -> Region:
    """At least one pixel, and within the frame."""
    edges = np.reshape(box[1:], (2, 2)) * (size if frame.in_shares else 1)
    if not (
        np.isfinite(edges).all()
        and (edges.min(axis=0) <= size).all()
        and edges.max(axis=0).min() >= 0
    ):
        raise CrackQAError(f"{frame.origin} has a box outside {frame.path}. Mend or delete it.")
    left, top = np.rint(edges.min(axis=0)).clip(0, np.subtract(size, 1)).astype(int).tolist()
    right, bottom = np.rint(edges.max(axis=0)).clip((left + 1, top + 1), size).astype(int).tolist()
    return left, top, right, bottom


def _require_size(frame: Frame, stated: Size, size: Size) -> None:
    if stated != size:
        raise CrackQAError(
            f"{frame.origin} is for {stated[0]}x{stated[1]} pixels, but {frame.path} has "
            f"{size[0]}x{size[1]}. If the frames were resized, resize their labels too."
        )
