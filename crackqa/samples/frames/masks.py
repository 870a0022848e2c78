"""Masks: a column of a label file, or a folder beside that of the frames."""

import io
import os
import re

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError, explained
from crackqa.samples.folders import Listing
from crackqa.samples.frames.annotations import Annotations, Frame, by_stem
from crackqa.samples.image_files import open_image, read_bytes
from crackqa.samples.manifest import manifest_paths, refuse_repeats
from crackqa.samples.table import Table, plain_path
from crackqa.settings.schema import Settings
from crackqa.text import listing

_MASKS = re.compile(r"(?i)(crack[_ ])?masks?([_ ]?(path|file))?|掩码|掩膜")
_MOST_VALUES = 16  # with more, they are soft edges, or the numbers of single cracks
SOFT = "soft edges"


def read(source: str, found: Listing | None, settings: Settings) -> Annotations | None:
    if not (found and settings.tiles and (own := [*filter(_MASKS.fullmatch, found.folders)])):
        return None
    masks = by_stem(path for path in found.images if path.startswith(f"{own[0]}/"))
    masks = {stem.removesuffix("_mask"): paths for stem, paths in masks.items()} | masks
    images = by_stem(path for path in found.images if not path.startswith(f"{own[0]}/"))
    if odd := [
        stem for stem, paths in images.items() if len(paths + masks.get(stem, [""] * 2)) != 2
    ]:
        raise CrackQAError(
            f"In {source}, each frame needs one mask of its name in {own[0]}/, and that is not so "
            f"for {listing(odd)}. Rename them, or list them in a CSV with the columns path,mask."
        )
    pairs = ((path, os.path.join(source, masks[stem][0])) for stem, [path] in images.items())
    return Annotations(source, [Frame(path, mask, None) for path, mask in pairs])


def mask_column(table: Table, settings: Settings) -> str | None:
    """Without [tiles], it is a column like any other."""
    name = next(filter(_MASKS.fullmatch, table.header), None)
    if name and not settings.tiles and sum(map(bool, table.header)) == 2:
        raise CrackQAError(
            f"{table.file} has masks, which label tiles. Say how production cuts a frame, as "
            "in:\n\n[tiles]\nsize = 160"
        )
    return name if settings.tiles else None


def frames_with_masks(table: Table, settings: Settings) -> Annotations:
    """A `label` column may name the kind that a mask marks, and a sound frame then needs none."""
    paths, folder = manifest_paths(table, settings.images), os.path.dirname(table.file)
    refuse_repeats(table, paths)
    words = table.column("label") if table.has("label") else [""] * len(paths)
    cells = table.column(str(mask_column(table, settings)), may_be_blank=table.has("label"))
    frames = [
        Frame(path, cell and os.path.join(folder, plain_path(cell)), None, word=word or None)
        for path, cell, word in zip(paths, cells, words, strict=True)
    ]
    return Annotations(settings.images or folder, frames, manifest=table)


def marks_of(file: str) -> dict[str, Array]:
    """Where each value other than 0 lies. A colour is written as #ff0000."""
    with explained(f"Cannot read the mask {file}", "Check its path, or save it as PNG."):
        image = open_image(io.BytesIO(read_bytes(file)))
        values = np.atleast_3d(np.asarray(image.convert("L") if image.mode == "1" else image))
    if image.mode in ("LA", "RGBA"):
        values = values[..., :-1] * (values[..., -1:] > 0)
    if values.shape[2] > 1 and (values[..., :1] == values).all():
        values = values[..., :1]
    is_colour = values.shape[2] == 3
    codes = values @ np.array([1 << 16, 1 << 8, 1], np.int32) if is_colour else values[..., 0]
    found = np.unique(codes[codes != 0])
    if image.format == "JPEG":  # which rings around each mark
        return {SOFT: values.max(axis=2) > values.max() // 4}
    if len(found) > _MOST_VALUES:
        return {SOFT: codes != 0}
    marks = {f"#{code:06x}" if is_colour else f"{code:g}": codes == code for code in found.tolist()}
    return marks or {SOFT: np.zeros(codes.shape, bool)}
