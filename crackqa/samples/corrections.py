"""corrections.csv: a reviewer's changes, laid over the data without touching it."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from crackqa.errors import CrackQAError
from crackqa.record import Correction
from crackqa.samples.dataset import Dataset
from crackqa.samples.image_files import UnreadableImage, read_bytes
from crackqa.samples.manifest import refuse_repeats
from crackqa.samples.table import Table, plain_label, plain_path, read_table
from crackqa.text import itemised

_YES = {"1", "true", "yes", "y", "x", "是"}
_NO = {"", "0", "false", "no", "n", "否"}


def corrected(data: Dataset, file: str) -> Dataset:
    rows, labels = list(read_corrections(file, data)), data.labels.copy()
    is_kept, tiling = np.ones(len(data), bool), data.tiling
    tiling = tiling and replace(tiling, kinds=tiling.kinds.copy())
    for index, row in rows:
        is_kept[index] = not row.exclude
        if row.relabels:
            labels[index] = data.classes.names.index(row.label)
            if tiling:
                tiling.kinds[index] = np.arange(len(data.classes)) == labels[index]
    changes = [row for _, row in rows]
    return replace(data, labels=labels, tiling=tiling, corrections=changes).subset(
        np.flatnonzero(is_kept)
    )


def read_corrections(file: str, data: Dataset) -> Iterator[tuple[int, Correction]]:
    """Each with the index of its image, which must be the one that was reviewed."""
    table = read_table(file)
    paths = [plain_path(cell) for cell in table.column("path")]
    refuse_repeats(table, paths)
    index_of, names, faults = (
        {plain_path(p): i for i, p in enumerate(data.paths)},
        data.classes.names,
        [],
    )
    columns = (table.column("sha256"), *(_optional(table, c) for c in ("label", "exclude", "note")))
    for line, path, sha256, word, exclude, note in zip(table.lines, paths, *columns, strict=True):
        if (index := index_of.get(path)) is None:
            faults.append(f"line {line}: {path} is not in {data.source}")
        elif sha256.lower() != _sha256(data, index):
            faults.append(f"line {line}: {path} has changed since it was reviewed")
        else:
            where, was = f"{file}, line {line},", names[data.labels[index]]
            spelt = word if data.classes.find(word) is not None else plain_label(word)
            label = names[data.classes.index(spelt, where)] if word else was
            yield index, Correction(path, sha256.lower(), label, _is_yes(exclude, where), note, was)
    if faults:
        raise CrackQAError(
            f"{file} does not fit the data. Delete these rows, and review those images again:"
            + itemised(faults)
        )


def changes_of(rows: Iterable[Correction]) -> list[str]:
    """Whatever their order, paths and notes."""
    changes = (row for row in rows if row.exclude or row.relabels)
    return sorted(f"{row.sha256} {'' if row.exclude else row.label}" for row in changes)


def _optional(table: Table, name: str) -> list[str]:
    if name != "note" or table.has(name):  # a misspelt header must not drop a change
        return table.column(name, may_be_blank=True)
    return [""] * len(table.rows)


def _is_yes(cell: str, where: str) -> bool:
    if (word := plain_label(cell).casefold()) not in _YES | _NO:
        raise CrackQAError(f'{where} has "{cell}" under `exclude`. Write 1, or leave it empty.')
    return word in _YES


def _sha256(data: Dataset, index: int) -> str:
    [sample] = data.samples([index])
    try:
        return sample.sha256(hashlib.sha256(read_bytes(sample.file)).hexdigest())
    except UnreadableImage as problem:
        raise CrackQAError(f"{sample.file} {problem}.") from None
