"""Pascal VOC: an .xml of boxes for each image, matched by name."""

import posixpath
from pathlib import Path
from xml.etree import ElementTree

from crackqa.errors import CrackQAError, explained
from crackqa.i18n import _
from crackqa.samples.folders import Listing, list_folder, splits_among
from crackqa.samples.frames.annotations import Annotations, Box, Frame, by_stem, files_with
from crackqa.samples.table import text_of
from crackqa.settings.schema import Settings
from crackqa.text import listing

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(source: str, found: Listing | None, settings: Settings) -> Annotations | None:
    files = files_with(".xml", source, found) if found else []
    if not found or not any(b"<annotation" in Path(file).read_bytes() for file in files[:20]):
        return None
    if len(splits := splits_among(found.folders)) > 1:
        raise CrackQAError(f"{source} holds the splits {listing(splits.values())}. Name one.")
    root = settings.images or source
    images = by_stem(list_folder(root).images if settings.images else found.images)
    frames = []
    for stem, own in by_stem(files).items():
        if len(paths := images.pop(stem, [])) != 1 or len(own) > 1:
            raise CrackQAError(
                f"{listing(own)} must belong to one image called {stem}, but {root} has "
                f"{listing(paths) or 'none'}. Keep one of each; if the images lie elsewhere, name "
                'that folder, as in images = "JPEGImages/".'
            )
        frames.append(_frame(paths[0], own[0], settings))
    unlabelled: list[tuple[str, str]] = [
        (path, _("has no annotation file")) for paths in images.values() for path in paths
    ]
    if (split := Path(source, "ImageSets/Main/val.txt")).is_file():
        stems = {line.strip() for line in text_of(str(split), settings.encoding).splitlines()}
        others = [frame for frame in frames if Path(frame.path).stem not in stems]
        unlabelled += [(frame.path, _("not in val.txt")) for frame in others]
        frames = [frame for frame in frames if Path(frame.path).stem in stems]
    return Annotations(root, frames, unlabelled)


def _frame(path: str, file: str, settings: Settings) -> Frame:
    name = posixpath.basename(path)
    with explained(f"Cannot read {file}", f"Save the boxes of {name} again, as Pascal VOC."):
        root = ElementTree.fromstring(text_of(file, settings.encoding).strip())
        if root.tag != "annotation":
            raise ValueError(f"it holds <{root.tag}>, not <annotation>")
        boxes = tuple(
            Box(
                one.findtext("name", "").strip(),
                *(float(one.findtext(f"bndbox/{edge}", "")) for edge in _EDGES),
            )
            for one in root.iterfind("object")
        )
        width, height = (int(float(root.findtext(f"size/{s}") or 0)) for s in ("width", "height"))
    return Frame(path, file, boxes, stated_size=(width, height))
