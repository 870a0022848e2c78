"""How a predictions.csv refers to classes, in its cells and in its header."""

from dataclasses import dataclass, replace

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.samples.classes import Classes
from crackqa.samples.dataset import Dataset
from crackqa.samples.table import Table, plain_label
from crackqa.text import counted, listing

FIXED = ("path", "label", "predicted", "sha256")
REVIEW, THRESHOLD = "to_review", "crack_threshold"
_SCORE_PREFIXES = ("score", "logit", "prob", "probability", "p")


@dataclass(frozen=True)
class Naming:
    """A class called "1" need not be output 1."""

    table: Table
    classes: Classes
    by_index: bool | None = None
    """Known if the file's labels show it."""

    def column(self, name: str) -> Array:
        cells = self.table.column(name)
        found = self._one_reading(list(dict.fromkeys(cells)), f"`{name}`")
        return np.array([found[cell] for cell in cells], np.int64)

    def confirmed_by_labels(self, data: Dataset, rows: list[int]) -> Naming:
        cells = self.table.column("label")
        readings = self._readings(list(dict.fromkeys(cells)))
        reviewed = {row.path for row in data.corrections}  # it may have the old label, or the new
        is_settled = np.array([path not in reviewed for path in data.paths])
        wrong = {
            by_index: np.flatnonzero(
                is_settled & ~data.is_right(np.array([found[cells[r]] for r in rows]))
            )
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
            f"{listing(data.paths[index] for index in other)}. Check the class order; if the "
            "labels were corrected since, delete its label column."
        )

    def score_columns(self) -> list[str]:
        """A column for each class, with or without a prefix; else a lone one for two classes."""
        table, count = self.table, len(self.classes)
        free = [
            name
            for name in table.header
            if name and name.lower() not in (*FIXED, REVIEW, THRESHOLD)
        ]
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
        classes = self.classes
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
                self.classes.index(word, f"{self.table.file}: {what}")
        raise CrackQAError(
            f"{self.table.file}: {what} has {listing(words)}, which could be class names or output "
            f"indices (the classes are {listing(self.classes.names)}). Write one kind "
            "throughout, and add a `label` column written the same way."
        )
