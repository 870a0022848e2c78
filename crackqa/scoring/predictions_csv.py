"""predictions.csv: written by every run, and read in place of a model."""

import csv
import posixpath
from collections import Counter, defaultdict
from typing import TextIO

import numpy as np

from crackqa.data.dataset import Dataset
from crackqa.data.manifest import refuse_repeats
from crackqa.data.table import Table, as_text, plain_label, plain_path, read_table
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import Array
from crackqa.scoring.predictions import Predictions, class_scores, kind_of
from crackqa.settings.schema import ScoreKind
from crackqa.text import counted, listing

_FIXED = ("path", "label", "predicted", "sha256")
_SCORE_PREFIXES = ("score", "logit", "prob", "probability", "p")


def write_predictions(predictions: Predictions, stream: TextIO) -> None:
    names, scores = predictions.data.classes.names, predictions.scores
    cells = [as_text(name) for name in names]
    writer = csv.writer(stream, lineterminator="\r\n")
    writer.writerow([*_FIXED, *(f"score_{name}" for name in names if scores is not None)])
    for index, path in enumerate(predictions.paths):
        label, predicted = cells[predictions.labels[index]], cells[predictions.predicted[index]]
        row = () if scores is None else scores[index]
        writer.writerow([as_text(path), label, predicted, predictions.hashes[index], *row])


def read_predictions(
    file: str, data: Dataset, hashes: list[str], stated: ScoreKind | None
) -> Predictions:
    """The file must cover exactly the images of `data`, whose own hashes are `hashes`."""
    table = read_table(file)
    rows = _rows_of(table, data, hashes)
    if table.has("label"):
        other = np.flatnonzero(_classes(table, "label", data)[rows] != data.labels)
        if len(other):
            raise CrackQAError(
                f"{file} gives other labels than the data for {counted(len(other), 'image')}: "
                f"{listing(data.paths[index] for index in other)}. Check the class order; if the "
                "labels were corrected since, delete its label column."
            )
    raw = _scores(table, data)
    if raw is None:
        return Predictions(data, hashes, _classes(table, "predicted", data)[rows], None)
    kind = kind_of(raw, stated)
    scores = class_scores(raw, kind)
    predicted = scores.argmax(axis=1)
    if table.has("predicted"):
        predicted = _classes(table, "predicted", data)
        beaten = np.flatnonzero(scores[np.arange(len(scores)), predicted] < scores.max(axis=1))
        if len(beaten):
            raise CrackQAError(
                f"{file}: `predicted` is not the class with the highest score on line "
                f"{listing(table.lines[row] for row in beaten)}. Check the order of the score "
                "columns; if you decide by another rule, delete them."
            )
    return Predictions(data, hashes, predicted[rows], scores[rows], kind)


def _rows_of(table: Table, data: Dataset, hashes: list[str]) -> list[int]:
    """For each image of the set, its row."""
    paths = [plain_path(cell) for cell in table.column("path")]
    refuse_repeats(table, paths)
    theirs = [cell.lower() for cell in table.column("sha256")] if table.has("sha256") else None
    ours = [plain_path(path).strip() for path in data.paths]
    # A folder's paths and its manifest's differ by the folders above the classes.
    if set(paths) != set(ours) and set(_shortened(paths)) == set(_shortened(ours)):
        paths, ours = _shortened(paths), _shortened(ours)
    if set(paths) == set(ours) and len(paths) == len(ours):
        row_of = {path: row for row, path in enumerate(paths)}
        rows = [row_of[path] for path in ours]
        edited = [
            p for p, row, h in zip(ours, rows, hashes, strict=True) if theirs and theirs[row] != h
        ]
        if not edited:
            return rows
        faults = [f"{counted(len(edited), 'image')} changed since, by sha256 ({listing(edited)})"]
    elif theirs and Counter(theirs) == Counter(hashes):  # the same images, renamed
        with_hash = defaultdict(list)
        for row, digest in enumerate(theirs):
            with_hash[digest].append(row)
        return [with_hash[digest].pop(0) for digest in hashes]
    else:
        sides = {"missing": set(ours) - set(paths), "not in the set": set(paths) - set(ours)}
        faults = [
            f"{len(some):,} {side} ({listing(sorted(some))})"
            for side, some in sides.items()
            if some
        ]
    raise CrackQAError(
        f"{table.file} was made from other images than {data.source}: {'; '.join(faults)}. "
        "Score exactly this set again."
    )


def _shortened(paths: list[str]) -> list[str]:
    shared = len(posixpath.commonprefix(paths).rpartition("/")[0])
    return [path[shared:].lstrip("/") for path in paths]


def _classes(table: Table, column: str, data: Dataset) -> Array:
    cells, known = table.column(column), {}
    for cell in dict.fromkeys(cells):
        found, number = data.classes.find(cell), plain_label(cell)
        if found is None:
            found = data.classes.find(number)
        if found is None and number.isdecimal() and int(number) < len(data.classes):
            found = int(number)
        setting = f"{table.file}: `{column}` on line {table.lines[cells.index(cell)]}"
        known[cell] = data.classes.index(cell, setting) if found is None else found
    return np.array([known[cell] for cell in cells], np.int64)


def _score_columns(table: Table, data: Dataset) -> list[str]:
    """A column for each class, with or without a prefix; else a lone one for two classes."""
    for prefix in (*(f"{word}_" for word in _SCORE_PREFIXES), *_SCORE_PREFIXES, ""):
        found = {}
        for name in table.header:
            rest = name[len(prefix) :]
            if name.lower().startswith(prefix) and name.lower() not in _FIXED:
                index = data.classes.find(rest)
                found[int(rest) if index is None and rest.isdecimal() else index] = name
        if set(found) >= set(range(len(data.classes))):
            return [found[index] for index in range(len(data.classes))]
    if len(data.classes) == 2 and not table.has("predicted"):
        return [name for name in table.header if name.lower() in _SCORE_PREFIXES][:1]
    return []


def _scores(table: Table, data: Dataset) -> Array | None:
    names = _score_columns(table, data)
    if not names:
        return None
    scores = np.empty((len(table.rows), len(names)), np.float64)
    for place, name in enumerate(names):
        column = table.header.index(name)
        for row, cells in enumerate(table.rows):
            try:
                scores[row, place] = float(cells[column].replace(",", "."))
            except ValueError:
                scores[row, place] = np.nan
    if len(bad := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise CrackQAError(
            f"{table.file}: a score is NaN, empty or not a number on line "
            f"{listing(table.lines[row] for row in bad)}. Score those images again."
        )
    return scores
