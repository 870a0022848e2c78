"""YOLO: a .yaml that names the classes and splits, and a .txt of boxes for each image."""

import os
import re
from pathlib import Path
from typing import Any

from crackqa.errors import CrackQAError, explained
from crackqa.samples.classes import names_by_line
from crackqa.samples.folders import Listing, list_folder
from crackqa.samples.frames.annotations import Annotations, Box, Frame
from crackqa.samples.image_files import has_image_suffix
from crackqa.samples.table import plain_path, text_of
from crackqa.settings.schema import Settings
from crackqa.text import listing

_BOX = re.compile(rb"\W*\d+\s+\d*\.?\d")
_LAST_IMAGES = re.compile(r"(.*/)images/")


def is_yaml(source: str) -> bool:
    return source.lower().endswith((".yaml", ".yml")) and os.path.isfile(source)


def read(source: str, found: Listing | None, settings: Settings) -> Annotations | None:
    if found and _has_boxes(found):
        if (described := _yaml_in(Path(source))) is None:
            return _annotated(source, found.images, _names_near(Path(source), settings), settings)
        source = described
    if not is_yaml(source):
        return None
    paths, names = images_of_split(source, "val", settings), _names(source, settings)
    return _annotated(os.path.dirname(source), paths, names, settings)


def _has_boxes(found: Listing) -> bool:
    """Text files in labels/, or beside their images."""
    texts = {path[:-4] for path, _ in found.ignored if path.endswith(".txt")}
    is_beside = "classes" in texts and any(os.path.splitext(p)[0] in texts for p in found.images)
    return is_beside or ("images" in found.folders and any(p.startswith("labels/") for p in texts))


def _yaml_in(folder: Path) -> str | None:
    files = sorted(filter(is_yaml, map(str, folder.iterdir())))
    if len(files := [file for file in files if b"names" in Path(file).read_bytes()]) > 1:
        raise CrackQAError(f"{folder} holds {listing(files)}. Name one as the data.")
    return files[0] if files else None


def images_of_split(file: str, split: str, settings: Settings) -> list[str]:
    """Relative to the file's folder."""
    document, here = _document(file, settings), Path(file).parent
    if not (entries := document.get(split)):
        raise CrackQAError(f"{file} has no `{split}`. Add it, as in {split}: images/{split}")
    base, files = plain_path(str(document.get("path") or ".")), list[Path]()
    for entry in map(plain_path, map(str, entries if isinstance(entries, list) else [entries])):
        # `path` is often another machine's, and Roboflow writes "../" for the file's own folder.
        places = here / base / entry, here / entry.removeprefix("../"), here / entry
        if (place := next((one for one in places if one.exists()), None)) is None:
            raise CrackQAError(f"{file}: `{split}` names {places[0]}, which does not exist.")
        if place.is_dir():
            files += [place / path for path in list_folder(str(place)).images]
        else:
            lines = [plain_path(line.strip()) for line in text_of(str(place)).strip().splitlines()]
            is_beside = any((place.parent / line).is_file() for line in lines[:1])
            files += [(place.parent if is_beside else here) / line for line in lines if line]
    whole = dict.fromkeys(Path(os.path.normpath(one)) for one in files)
    return [(p.relative_to(here) if p.is_relative_to(here) else p).as_posix() for p in whole]


def _document(file: str, settings: Settings) -> dict[str, Any]:
    import yaml

    with explained(f"Cannot read {file}", "Name a YOLO data set's .yaml, with `val` and `names`."):
        # Every value stays text: a class may be called "no" or "010".
        return dict(yaml.load(text_of(file, settings.encoding), yaml.BaseLoader))


def _names(file: str, settings: Settings) -> dict[str, str]:
    names = _document(file, settings).get("names") or {}
    return names if isinstance(names, dict) else {str(n): name for n, name in enumerate(names)}


def _names_near(folder: Path, settings: Settings) -> dict[str, str]:
    for file in (folder / "classes.txt", folder / "labels/classes.txt"):
        if file.is_file():
            names = names_by_line(text_of(str(file), settings.encoding))
            return {str(number): name for number, name in enumerate(names)}
    return _names(above, settings) if (above := _yaml_in(folder.parent)) else {}


def _annotated(
    root: str, paths: list[str], names: dict[str, str], settings: Settings
) -> Annotations:
    """As YOLO has it, an image without a .txt shows no damage."""
    if not names:
        raise CrackQAError(
            f"The YOLO classes of {root} have no names. Name its .yaml, with `names` in it, or put "
            "a classes.txt beside its images/."
        )
    frames, folders = [], set()
    for path in paths:
        stem = os.path.splitext(Path(root, path).as_posix())[0]
        moved = _LAST_IMAGES.sub(r"\1labels/", stem, count=1)
        file = next(filter(os.path.isfile, (f"{moved}.txt", f"{stem}.txt")), "")
        folders.add((os.path.dirname(stem), os.path.dirname(moved)))
        lines = enumerate(text_of(file, settings.encoding).splitlines() if file else (), 1)
        boxes = tuple(_box(line, names, f"{file}, line {n}") for n, line in lines if line.strip())
        frames.append(Frame(path, file, boxes, in_shares=True))
    if not any(frame.origin for frame in frames):
        raise CrackQAError(
            f"No image in {root} has a YOLO label file. For images/val/a.jpg, that is "
            "labels/val/a.txt."
        )
    for images, labels in sorted(folders):
        _refuse_strays(Path(images), Path(labels))
    return Annotations(root, frames)


def _refuse_strays(images: Path, labels: Path) -> None:
    """A label file under a wrong name would leave its image as sound."""
    known = {file.stem for file in images.glob("*") if has_image_suffix(file.name)} | {"classes"}
    strays = [
        f
        for f in sorted(labels.glob("*.txt"))
        if f.stem not in known and _BOX.match(f.read_bytes())
    ]
    if strays:
        raise CrackQAError(
            f"{labels} has boxes for no image in {images}: {listing(f.name for f in strays)}. Give "
            "each the name of its image, or remove it."
        )


def _box(line: str, names: dict[str, str], where: str) -> Box:
    """A polygon gives its bounding box."""
    with explained(f"Cannot read {where}", "Write: class x y width height, in shares of 1."):
        number, *values = map(float, line.split())
        if len(values) == 4:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(values) < 6 or len(values) % 2:
            raise ValueError(f"{len(values)} numbers follow the class")
        if not all(-0.5 <= value <= 1.5 for value in values):
            raise ValueError("the box lies outside the image")
    if (word := names.get(f"{number:g}")) is None:
        raise CrackQAError(
            f"{where} has the class {number:g}, which has no name. Add it to `names`."
        )
    across, down = values[::2], values[1::2]
    return Box(word, min(across), min(down), max(across), max(down))
