"""The class names that a model's file carries."""

import ast
import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress


def names_in(metadata: Mapping[str, object]) -> tuple[str, ...]:
    """Exporters write a list, or a dict by index, often as its JSON or Python text."""
    for key in ("names", "classes", "class_names", "labels", "id2label"):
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


def packed_names(file: str) -> tuple[str, ...]:
    """Metadata tools append a ZIP archive to the model."""
    with suppress(zipfile.BadZipFile, ValueError, SyntaxError), zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            text = archive.read(name).decode("utf-8-sig").strip()
            if text.startswith("{"):
                with suppress(ValueError):
                    return names_in(json.loads(text))
                return names_in(ast.literal_eval(text))
            if "label" in name.lower():
                return tuple(text.splitlines())
    return ()
