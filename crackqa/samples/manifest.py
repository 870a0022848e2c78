"""A CSV that lists images, with `path` and `label` columns."""

import os
from collections import defaultdict

from msgspec.structs import replace

from crackqa.errors import CrackQAError
from crackqa.samples.classes import Classes, number_of, resolve_classes
from crackqa.samples.table import Table, plain_label, plain_path
from crackqa.settings.schema import Settings
from crackqa.text import counted, itemised


def manifest_paths(table: Table) -> list[str]:
    """The images' paths, each of which exists, relative to the manifest's folder."""
    paths, root = [plain_path(cell) for cell in table.column("path")], os.path.dirname(table.file)
    missing = [
        f"line {line}: {path}"
        for line, path in zip(table.lines, paths, strict=True)
        if not os.path.isfile(os.path.join(root, path))
    ]
    if missing:
        raise CrackQAError(
            f"{table.file} lists {counted(len(missing), 'file')} that cannot be found. Paths are "
            f"relative to {root}; mend or delete these rows:{itemised(missing)}"
        )
    return paths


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
    table: Table, paths: list[str], settings: Settings
) -> tuple[Classes, list[int]]:
    written = table.column("label")
    listed = settings.classes or ()
    labels = [cell if cell in listed else plain_label(cell) for cell in written]
    _refuse_near_twins(table, labels, listed)
    if not listed:
        _refuse_mixed_kinds(table, labels)
    elif not set(labels) <= set(listed):
        # With `classes`, a name and its number are the same label.
        numbers = {name: str(i) for i, name in enumerate(listed) if number_of(name) is None}
        if all(number_of(numbers.get(label, label)) is not None for label in set(labels)):
            labels = [numbers.get(label, label) for label in labels]
    classes = resolve_classes(set(labels), settings, table.file)
    if settings.classes is None and (order := _order_of_folders(paths, labels)):
        classes = resolve_classes(set(labels), replace(settings, classes=order), table.file)
    index = {folder: place for place, folder in enumerate(classes.folders)}
    return classes, [index[label] for label in labels]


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
