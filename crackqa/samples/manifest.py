"""The images and the labels of a label file's table."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from crackqa.errors import CrackQAError
from crackqa.samples.classes import Classes, names_by_line, number_of
from crackqa.samples.folders import list_folder, splits_among
from crackqa.samples.label_map import classes_for, renamed_order
from crackqa.samples.table import Table, plain_label, plain_path, text_of
from crackqa.settings.schema import Settings
from crackqa.text import counted, itemised, listing

_UPLOADED = re.compile(r"^[0-9a-f]{8}-")  # what Label Studio puts before a name


def manifest_paths(table: Table, images: str | None = None) -> list[str]:
    """The images' paths, each of which exists, relative to `images` or else the file's folder."""
    paths, root = [plain_path(cell) for cell in table.column("path")], os.path.dirname(table.file)
    if lost := [p for p in paths if not os.path.isfile(os.path.join(images or root, p))]:
        found = _by_name(lost, images) if images else {}
        paths, lost = [found.get(path, path) for path in paths], [p for p in lost if p not in found]
    if lost:
        lines = dict(zip(paths, table.lines, strict=True))
        remedy = (
            "" if images else ' If they lie elsewhere, name that folder, as in images = "photos/".'
        )
        raise CrackQAError(
            f"{table.file} lists {counted(len(lost), 'file')} that cannot be found. Paths are "
            f"relative to {images or root}.{remedy} Otherwise mend or delete these rows:"
            + itemised(f"line {lines[path]}: {path}" for path in lost)
        )
    return paths


def _by_name(paths: list[str], folder: str) -> dict[str, str]:
    """The image whose path ends with each, or is the end of it, with its suffix or without.

    Sharing only a name is not enough: another split may have the same names.
    """
    by_end: dict[str, list[str]] = defaultdict(list)
    by_whole: dict[str, list[str]] = defaultdict(list)
    for image in list_folder(folder).images:
        for name in {image, posixpath.splitext(image)[0]}:
            by_whole[name].append(image)
            for end in _ends(name):
                by_end[end].append(image)
    found: dict[str, str] = {}
    own_split = splits_among([os.path.basename(folder)]).keys()
    for path in paths:
        ends = _ends(unquote(path).rpartition("?d=")[2])
        if "/upload/" in path:
            ends = [ends[-1], _UPLOADED.sub("", ends[-1])]
        whole = ends if "/upload/" in path else ends[:1]
        matches = next(filter(None, [*map(by_end.get, whole), *map(by_whole.get, ends)]), [])
        if own_split and (named := splits_among(path.split("/"))) and own_split.isdisjoint(named):
            continue
        if len(matches) > 1:
            raise CrackQAError(
                f"In {folder}, {path} could be any of {listing(matches)}. Give its whole path in "
                "the label file, or name a folder that holds only one of them."
            )
        found |= {path: matches[0]} if matches else {}
    return found


def _ends(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def refuse_repeats(table: Table, paths: list[str]) -> None:
    first: dict[str, int] = {}
    repeats = [
        f"lines {first[key]} and {line}: {path}"
        for line, path in zip(table.lines, paths, strict=True)
        if first.setdefault(key := os.path.normpath(path), line) != line
    ]
    if repeats:
        raise CrackQAError(
            f"{table.file} lists a file more than once. Keep one row for each:{itemised(repeats)}"
        )


def manifest_labels(
    table: Table, paths: list[str], settings: Settings, stated: Sequence[str]
) -> tuple[Classes, list[int | None], list[str]]:
    """The classes; each row's, unless it is left out; and each row's word."""
    listed = (*(settings.classes or ()), *settings.labels)
    words = [cell if cell in listed else plain_label(cell) for cell in table.column("label")]
    if beside := _names_beside(table, words, settings):
        words = [beside[int(word)] for word in words]
        if settings.classes is None and not stated:
            settings = replace(settings, classes=renamed_order(beside, settings))
    _refuse_near_twins(table, words, listed)
    if settings.classes:
        words = _as_listed(words, settings.classes, settings)
    elif not listed:
        _refuse_mixed_kinds(table, words)
        if not stated and (order := _order_of_folders(paths, words)):
            settings = replace(settings, classes=order)
    classes, index = classes_for(set(words), settings, table.file, stated)
    return classes, [index.get(word) for word in words], words


def _as_listed(words: list[str], listed: tuple[str, ...], settings: Settings) -> list[str]:
    """With `classes`, a name, its number and its default name in another language are one label."""
    own, names = set(words) - settings.labels.keys(), Classes(listed, listed)
    if own <= set(listed):
        return words
    spelt = {word: listed[index] for word in own if (index := names.find(word)) is not None}
    if not settings.labels and len(spelt) < len(own):
        numbers = {
            word: str(listed.index(name)) for word, name in spelt.items() if number_of(word) is None
        }
        spelt = (
            numbers if all(number_of(numbers.get(word, word)) is not None for word in own) else {}
        )
    return [spelt.get(word, word) for word in words]


def _names_beside(table: Table, words: list[str], settings: Settings) -> tuple[str, ...]:
    """A classes.txt explains the numbers. Under a header, only if the settings do not."""
    file = os.path.join(os.path.dirname(table.file), "classes.txt")
    is_settled = table.has_header and (settings.classes or settings.labels)
    if is_settled or not os.path.isfile(file) or not all(map(str.isdecimal, words)):
        return ()
    names = names_by_line(text_of(file, settings.encoding))
    if (highest := max(map(int, words))) >= len(names):
        raise CrackQAError(
            f"{table.file} has the label {highest}, but {file} names only {len(names)} classes, "
            "counted from 0. Mend one of them."
        )
    return names


def _order_of_folders(paths: list[str], labels: list[str]) -> tuple[str, ...] | None:
    """Named labels take their order from the numbered folders that hold them, one each."""
    if any(number_of(label) is not None for label in set(labels)):
        return None
    pairs = {
        (os.path.basename(os.path.dirname(p)), label)
        for p, label in zip(paths, labels, strict=True)
    }
    by_number = {number_of(folder): label for folder, label in pairs}
    if len(pairs) != len(set(labels)) or set(by_number) != set(range(len(pairs))):
        return None
    return tuple(by_number[number] for number in range(len(pairs)))


def _refuse_mixed_kinds(table: Table, labels: list[str]) -> None:
    """A stray `n/a` among numbers would become a class, and shift the others."""
    is_number = [label.isdecimal() for label in labels]
    if any(is_number) and not all(is_number):
        row = is_number.index(2 * sum(is_number) < len(is_number))
        raise CrackQAError(
            f"{table.file} mixes numbers and names as labels: line {table.lines[row]} has "
            f'"{labels[row]}". '
            "Mend it or, if that is meant, list the classes in `classes`."
        )


def _refuse_near_twins(table: Table, labels: list[str], listed: tuple[str, ...]) -> None:
    spellings: dict[str, dict[str, int]] = defaultdict(dict)
    for line, label in zip(table.lines, labels, strict=True):
        spellings[label.casefold()].setdefault(label, line)
    for lines in spellings.values():
        if len(lines) > 1 and not set(lines) <= set(listed):
            places = " and ".join(f'"{label}" (line {line})' for label, line in lines.items())
            raise CrackQAError(
                f"{table.file}: the labels {places} differ only in case. Spell each class one way."
            )
