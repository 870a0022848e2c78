"""predictions.csv: written by every run, and read in place of a model."""

import csv
import posixpath
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import TextIO

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.record import ScoreKind
from crackqa.samples.dataset import Dataset
from crackqa.samples.manifest import refuse_repeats
from crackqa.samples.table import Table, as_text, plain_label, plain_path, read_table
from crackqa.scoring.predictions import Predictions, class_scores, kind_of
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
    naming = _Naming(table, data)
    if table.has("label"):
        naming = naming.confirmed_by_labels(rows)
    raw = _scores(table, naming.score_columns())
    if raw is None:
        return Predictions(data, hashes, naming.column("predicted")[rows], None)
    kind = kind_of(raw, stated)
    scores = class_scores(raw, kind)
    predicted = scores.argmax(axis=1)
    if table.has("predicted"):
        predicted = naming.column("predicted")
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
    folder, short = _shortened(paths)
    own_folder, own_short = _shortened(ours)
    own_name = posixpath.basename(posixpath.abspath(posixpath.join(data.root, own_folder)))
    # Another split may hold the same names, so without hashes the folder's name must agree.
    if set(short) == set(own_short) and (theirs or posixpath.basename(folder) in ("", own_name)):
        paths, ours = short, own_short
    if set(paths) == set(ours) and len(paths) == len(ours):
        row_of = {path: row for row, path in enumerate(paths)}
        rows = [row_of[path] for path in ours]
        files = zip(ours, rows, hashes, strict=True)
        edited = [path for path, row, digest in files if theirs and theirs[row] != digest]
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


def _shortened(paths: list[str]) -> tuple[str, list[str]]:
    """The folder that they all lie in, and the paths below it."""
    folder = posixpath.commonprefix(paths).rpartition("/")[0]
    return folder, [path[len(folder) :].lstrip("/") for path in paths]


@dataclass(frozen=True)
class _Naming:
    """How the file refers to classes. A class called "1" need not be output 1."""

    table: Table
    data: Dataset
    by_index: bool | None = None
    """Known if the file's labels show it."""

    def column(self, name: str) -> Array:
        cells = self.table.column(name)
        found = self._one_reading(list(dict.fromkeys(cells)), f"`{name}`")
        return np.array([found[cell] for cell in cells], np.int64)

    def confirmed_by_labels(self, rows: list[int]) -> "_Naming":
        cells = self.table.column("label")
        readings = self._readings(list(dict.fromkeys(cells)))
        wrong = {
            by_index: np.flatnonzero([found[cells[row]] for row in rows] != self.data.labels)
            for by_index, found in readings.items()
        }
        if agreeing := [by_index for by_index, other in wrong.items() if not len(other)]:
            return replace(self, by_index=agreeing[0] if len(agreeing) == 1 else None)
        if not readings:
            self.column("label")  # names the stranger
        other = min(wrong.values(), key=len)
        raise CrackQAError(
            f"{self.table.file} gives other labels than the data for "
            f"{counted(len(other), 'image')}: "
            f"{listing(self.data.paths[index] for index in other)}. Check the class order; if the "
            "labels were corrected since, delete its label column."
        )

    def score_columns(self) -> list[str]:
        """A column for each class, with or without a prefix; else a lone one for two classes."""
        table, count = self.table, len(self.data.classes)
        free = [name for name in table.header if name and name.lower() not in _FIXED]
        for prefix in (*(f"{word}_" for word in _SCORE_PREFIXES), *_SCORE_PREFIXES, ""):
            columns = {one[len(prefix) :]: one for one in free if one.lower().startswith(prefix)}
            if sum(bool(self._readings([word])) for word in columns) < count:
                continue
            # A column that could be a further class's score is not passed over.
            if not prefix.endswith("_") and (prefix or table.has("predicted")):
                columns = {w: columns[w] for w in columns if w.isdecimal() or self._readings([w])}
            found = self._one_reading(list(columns), "A score column")
            if sorted(found.values()) != list(range(count)):
                raise CrackQAError(f"{table.file} has two score columns for one class. Keep one.")
            return [columns[word] for word in sorted(found, key=found.__getitem__)]
        if count == 2 and not table.has("predicted"):
            return [name for name in free if name.lower() in _SCORE_PREFIXES][:1]
        return []

    def _readings(self, words: list[str]) -> dict[bool, dict[str, int]]:
        """The words as classes, by name and by index, where that covers them all."""
        classes = self.data.classes
        indices = {str(index): index for index in range(len(classes))}
        spelled = {w: w if classes.find(w) is not None else plain_label(w) for w in words}
        by_name = {word: classes.find(name) for word, name in spelled.items()}
        by_index = {word: indices.get(plain_label(word)) for word in words}
        return {
            is_index: {word: index for word, index in found.items() if index is not None}
            for is_index, found in ((False, by_name), (True, by_index))
            if None not in found.values()
        }

    def _one_reading(self, words: list[str], what: str) -> dict[str, int]:
        readings = self._readings(words)
        if self.by_index in readings:
            return readings[bool(self.by_index)]
        if readings and all(found == next(iter(readings.values())) for found in readings.values()):
            return next(iter(readings.values()))
        for word in words:
            if not self._readings([word]):
                self.data.classes.index(word, f"{self.table.file}: {what}")
        raise CrackQAError(
            f"{self.table.file}: {what} has {listing(words)}, which could be class names or output "
            f"indices (the classes are {listing(self.data.classes.names)}). Write one kind "
            "throughout, and add a `label` column written the same way."
        )


def _scores(table: Table, names: list[str]) -> Array | None:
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
