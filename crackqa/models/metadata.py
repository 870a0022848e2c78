"""The class names and preprocessing that a model's file carries."""

import ast
import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from crackqa.models.base import ModelFiles
from crackqa.samples.classes import names_by_line


def parsed(text: str) -> dict[str, Any]:
    """A dict from its JSON or Python text; empty if it is none."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return dict(parse(text))
    return {}


def names_in(metadata: Mapping[str, object]) -> tuple[str, ...]:
    """Exporters write a list, or a dict by index, often as its JSON or Python text."""
    for key in ("names", "classes", "class_names", "label_names", "labels", "id2label"):
        names = metadata.get(key)
        with suppress(ValueError, SyntaxError, KeyError, TypeError):
            if isinstance(names, str):
                names = ast.literal_eval(names) if names[:1] in "[{(" else names.split(",")
            if isinstance(names, dict):
                by_index = {int(index): name for index, name in names.items()}
                names = [by_index[index] for index in range(len(by_index))]
            if isinstance(names, list | tuple):
                return tuple(map(str, names))
    return ()


def packed_metadata(file: str) -> dict[str, Any]:
    """Metadata tools append a ZIP archive to the model."""
    with suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            text = archive.read(name).decode("utf-8-sig").strip()
            if text.startswith("{"):
                return parsed(text)
            if "label" in name.lower():
                return {"names": names_by_line(text)}
    return {}


def ultralytics_preprocess(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What Ultralytics' `predict` does to a picture, for a classifier of its own."""
    if metadata.get("task") != "classify" or "imgsz" not in metadata:
        return {}
    sides = [int(side) for side in re.findall(r"\d+", str(metadata["imgsz"]))]
    steps = {"size": [sides[0], sides[-1]], "resize": "pillow-bilinear", "scale": "0..1"}
    return steps | ({"short_side": sides[0]} if sides[0] == sides[-1] else {})


def teachable_machine_names(files: ModelFiles) -> tuple[str, ...]:
    """It exports a labels.txt of numbered lines beside the model."""
    file = Path(files.path).with_name("labels.txt")
    text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    return names_by_line(text) if text.startswith("0 ") else ()
