"""COCO: one .json with `images`, `categories` and `annotations`."""

import json
import os

from crackqa.errors import CrackQAError, explained
from crackqa.samples.folders import Listing
from crackqa.samples.frames.annotations import Annotations, Box, Frame, files_with
from crackqa.samples.manifest import manifest_paths, refuse_repeats
from crackqa.samples.table import Table, text_of
from crackqa.settings.schema import Settings
from crackqa.text import listing


def read(source: str, found: Listing | None, settings: Settings) -> Annotations | None:
    file, folder = source, settings.images or source
    if found:
        if not (files := [one for one in files_with(".json", source, found) if _is_coco(one)]):
            return None
        if len(files) > 1:
            raise CrackQAError(f"{source} holds {listing(files)}. Name one as the data.")
        [file] = files
    elif source.lower().endswith(".json"):
        folder = settings.images or os.path.dirname(source)
    else:
        return None
    remedy = "Name a COCO file, in which each annotation has a `bbox`, an image and a category."
    with explained(f"Cannot read {file}", remedy):
        document = json.loads(text_of(file, settings.encoding))
        names = {one["id"]: str(one["name"]).strip() for one in document["categories"]}
        images = document["images"]
        boxes: dict[object, list[Box]] = {image["id"]: [] for image in images}
        if len(boxes) < len(images):
            raise ValueError("two images have one id")
        for one in document["annotations"]:
            x, y, width, height = map(float, one["bbox"])
            boxes[one["image_id"]].append(
                Box(names[one["category_id"]], x, y, x + width, y + height)
            )
        rows = [[str(image["file_name"])] for image in images]
        sizes = [(int(one.get("width") or 0), int(one.get("height") or 0)) for one in images]
    table = Table(file, ["path"], rows, list(range(1, len(rows) + 1)))
    if not settings.images and os.path.basename(folder).casefold() == "annotations":
        folder = os.path.dirname(folder)
    paths = manifest_paths(table, folder)
    refuse_repeats(table, paths)
    frames = [
        Frame(path, file, tuple(own), stated_size=size)
        for path, own, size in zip(paths, boxes.values(), sizes, strict=True)
    ]
    return Annotations(folder, frames)


def _is_coco(file: str) -> bool:
    with open(file, "rb") as stream:
        return b'"category_id"' in stream.read()
