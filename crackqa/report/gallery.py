"""Choose which pictures the page shows: findings, field tests, regressions and mistakes."""

import os
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from crackqa.checks.base import Finding
from crackqa.evaluation import Evaluation
from crackqa.pixels.decode import pixels_of
from crackqa.pixels.preprocess import decoding_of
from crackqa.report import pictures
from crackqa.report.pictures import LARGE, SMALL, Card
from crackqa.settings import Preprocess

_MOST_GROUPS = 150
_MOST_A_GROUP = 24
_MOST_A_FINDING = {"leak": 30, "suspect_label": 10}
_USUAL_A_FINDING = 6
_MOST_TURNED_WRONG = 24


@dataclass(frozen=True)
class Group:
    true: int
    predicted: int
    count: int
    cards: list[Card]


@dataclass
class Gallery:
    groups: list[Group] = field(default_factory=list)
    turned_wrong: list[Card] = field(default_factory=list)
    field_tests: dict[str, list[list[Card]]] = field(default_factory=dict)
    findings: dict[str, list[list[Card]]] = field(default_factory=dict)
    """By kind: sets of pictures that belong side by side."""


class GalleryBuilder:
    def __init__(self, evaluation: Evaluation) -> None:
        self._record, self._predictions = evaluation.record, evaluation.predictions
        self._views, self._data = evaluation.views, evaluation.predictions.data
        self._given = evaluation.given
        given = self._record.settings["preprocess"]
        self._decoding = decoding_of(Preprocess(exif=given["exif"], bits=given["bits"]))
        self._index = {path: index for index, path in enumerate(self._data.paths)}
        self._mistakes: dict[int, list[Card]] = {}

    def gallery(self, budget: int) -> Gallery:
        """Each part may take a share of the budget; the mistakes get all that is left."""
        record, gallery, share = self._record, Gallery(), budget // 6

        sets = pictures.in_turn(map(self._sets_of, record.findings))
        found = pictures.within(2 * share, self._finding_cards, sets)
        for (kind, _), cards in found.items():
            gallery.findings.setdefault(kind, []).append(cards)

        examples = ([(test.name, path) for path in test.examples] for test in record.robustness)
        changed = pictures.within(share, self._field_cards, pictures.in_turn(examples))
        for (name, _), cards in changed.items():
            gallery.field_tests.setdefault(name, []).append(cards)

        regressions = record.baseline.turned_wrong[:_MOST_TURNED_WRONG] if record.baseline else []
        turned = pictures.within(
            share, self._mistake_cards, map(self._index.__getitem__, regressions)
        )
        gallery.turned_wrong = [card for [card] in turned.values()]

        left = budget - pictures.spent(found) - pictures.spent(changed) - pictures.spent(turned)
        gallery.groups = self._groups(left)
        return gallery

    def _groups(self, budget: int) -> list[Group]:
        cells: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index in self._predictions.mistakes.tolist():
            cells[int(self._data.labels[index]), int(self._predictions.predicted[index])].append(
                index
            )
        largest = sorted(cells, key=lambda cell: (-len(cells[cell]), cell))[:_MOST_GROUPS]
        queues = (cells[cell][:_MOST_A_GROUP] for cell in largest)
        made = pictures.within(budget, self._mistake_cards, pictures.in_turn(queues))
        return [
            Group(
                *cell, len(cells[cell]), [made[index][0] for index in cells[cell] if index in made]
            )
            for cell in largest
        ]

    def _mistake_cards(self, index: int) -> list[Card]:
        if index not in self._mistakes:
            card = Card(self._data.paths[index], self._scores(index), *self._own_and_given(index))
            self._mistakes[index] = [card]
        return self._mistakes[index]

    def _own_and_given(self, index: int) -> tuple[str, str | None]:
        file, sha256 = self._data.file(index), self._predictions.hashes[index]
        if (given := self._given.get(sha256)) is not None:
            return pictures.preview(file, self._decoding, LARGE), pictures.embed(given, SMALL)
        view = self._views.get("")
        with pixels_of(file, self._decoding) as pixels:
            made = pictures.as_given(pixels, view, sha256) if view else None
            return pictures.embed(pixels, LARGE), made

    def _scores(self, index: int) -> str:
        names, probabilities = self._data.classes.names, self._predictions.probabilities
        true, predicted = self._data.labels[index], self._predictions.predicted[index]
        if probabilities is None:
            return f"taken for {names[predicted]}\nlabelled {names[true]}"
        row = probabilities[index]
        return f"{names[predicted]} {row[predicted]:.2f}\n{names[true]} {row[true]:.2f} (true)"

    def _field_cards(self, example: tuple[str, str]) -> list[Card]:
        name, path = example
        index, names = self._index[path], self._data.classes.names
        sha256 = self._predictions.hashes[index]
        stages = [
            ("before", "", self._predictions.predicted),
            ("after", name, self._predictions.perturbed[name]),
        ]
        with pixels_of(self._data.file(index), self._decoding) as pixels:
            return [
                Card(path, f"{stage}: {names[predicted[index]]}", picture)
                for stage, view, predicted in stages
                if (picture := pictures.as_given(pixels, self._views[view], sha256))
            ]

    def _sets_of(self, finding: Finding) -> list[tuple[str, tuple[str, ...]]]:
        sets: list[tuple[str, ...]] = [(twin.file, twin.twin) for twin in finding.twins]
        sets = sets or [self._contrasting(group) for group in finding.groups[:_USUAL_A_FINDING]]
        if finding.kind in ("blank", "suspect_label"):
            sets = [(path,) for path in finding.files]
        return [
            (finding.kind, paths)
            for paths in sets[: _MOST_A_FINDING.get(finding.kind, _USUAL_A_FINDING)]
        ]

    def _contrasting(self, group: list[str]) -> tuple[str, str]:
        """The first, and one under another label if there is one."""
        labels = self._data.labels[[self._index[path] for path in group]]
        return group[0], group[int(np.argmax(labels != labels[0])) or 1]

    def _finding_cards(self, item: tuple[str, tuple[str, ...]]) -> list[Card]:
        kind, paths = item
        if kind == "suspect_label":
            return self._mistake_cards(self._index[paths[0]])

        def card(root: str, path: str, caption: str) -> Card:
            return Card(
                path, caption, pictures.preview(os.path.join(root, path), self._decoding, SMALL)
            )

        if kind == "leak" and self._record.train:
            return [
                card(self._data.root, paths[0], "validation"),
                card(self._record.train["root"], paths[1], "training"),
            ]
        names, labels = self._data.classes.names, self._data.labels
        return [
            card(self._data.root, path, f"labelled {names[labels[self._index[path]]]}")
            for path in paths
        ]
