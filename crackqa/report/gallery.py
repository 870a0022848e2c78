"""The pictures that the page embeds, as many as a budget of bytes allows."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np

from crackqa.checks import CHECKS
from crackqa.i18n import _
from crackqa.record import Finding, PerturbationResult, Record, Twin
from crackqa.report.card_cache import CardCache
from crackqa.report.cards import Card, Group, embedded
from crackqa.report.overlay import aligned, pixels_needed
from crackqa.samples.dataset import Sample
from crackqa.samples.image_files import UnreadableImage
from crackqa.scoring.pictures import PictureService
from crackqa.scoring.stream import prefetch_map

_LARGE, _MEDIUM, _SMALL = 1024, 512, 400
_MOST_GROUPS = 150
_MOST_A_GROUP = 24


class GalleryBuilder:
    """Each request may take a share of the budget. `groups` comes last, and gets all the rest."""

    def __init__(self, record: Record, pictures: PictureService, budget: int) -> None:
        self._cache = CardCache(pictures.store, pictures.predictions.data.source)
        self._record, self._pictures, self._predictions = record, pictures, pictures.predictions
        self._data, self._names = pictures.predictions.data, record.classes
        self._index = {path: index for index, path in enumerate(self._data.paths)}
        self._share, self._left = budget // 6, budget
        self._mistake = cache(self._mistake_cards)
        self._marks = {
            w: set(paths) for check in CHECKS for w, paths in check.marks(record).items()
        }

    def mistakes(self, paths: Iterable[str]) -> list[Card]:
        [sets] = self._within(self._share, self._mistake, [[self._index[path] for path in paths]])
        return [card for [card] in sets]

    def before_and_after(self, tests: Sequence[PerturbationResult]) -> dict[str, list[list[Card]]]:
        queues = [[(test.name, path) for path in test.examples] for test in tests]
        made = self._within(self._share, self._perturbed_cards, queues)
        return {test.name: sets for test, sets in zip(tests, made, strict=True)}

    def of_findings(self, findings: Sequence[Finding]) -> list[list[list[Card]]]:
        """For each finding, sets of pictures that belong side by side."""
        queues = [[(one, place) for place in range(self._count(one))] for one in findings]
        return self._within(2 * self._share, self._finding_cards, queues)

    def for_review(self, paths: Iterable[str]) -> list[Card]:
        """Unmarked, and with the model's answer as the caption, which the page holds back."""

        def cards(path: str) -> list[Card]:
            predicted = self._names[self._predictions.predicted[self._index[path]]]
            card = self._card(path, _("The model said {name}.", name=predicted), _MEDIUM)
            return [replace(card, marks=())]

        return [card for [card] in self._within(self._share, cards, [list(paths)])[0]]

    def frames(self, paths: Iterable[str]) -> list[tuple[Card, tuple[int, int]]]:
        """Each with its width and height."""
        sizes = {}

        def cards(path: str) -> list[Card]:
            with self._pictures.original(Sample(os.path.join(self._data.root, path))) as pixels:
                sizes[path] = pixels.shape[1], len(pixels)
                return [Card(path, "", embedded(pixels, _LARGE))]

        [made] = self._within(2 * self._share, cards, [list(paths)])
        return [(card, sizes[card.name]) for [card] in made]

    def beside_nearest(self, root: str, examples: Sequence[Any]) -> list[list[Card]]:
        """Each of a survey's examples, and the validation image that is most like it."""

        def cards(one: Any) -> list[Card]:
            picture = self._original(Sample(os.path.join(root, one.path), one.region), _SMALL)
            own = Card(one.path, _("survey: {how}", how=one.difference), picture)
            return [own, self._card(one.nearest, _("nearest validation image"), _SMALL)]

        return self._within(self._share, cards, [list(examples)])[0]

    def groups(self) -> list[Group]:
        cells: dict[tuple[int, int], list[int]] = defaultdict(list)
        for i in self._predictions.mistakes.tolist():
            cells[int(self._data.labels[i]), int(self._predictions.predicted[i])].append(i)
        largest = sorted(cells, key=lambda cell: (-len(cells[cell]), cell))[:_MOST_GROUPS]
        made = self._within(self._left, self._mistake, [cells[c][:_MOST_A_GROUP] for c in largest])
        return [
            Group(*cell, len(cells[cell]), [card for [card] in sets])
            for cell, sets in zip(largest, made, strict=True)
        ]

    def close(self) -> None:
        self._cache.close()

    def _within[Item](
        self, budget: int, make: Callable[[Item], list[Card]], queues: list[list[Item]]
    ) -> list[list[list[Card]]]:
        """The first of each queue, then the second of each, until the budget is spent."""

        def attempt(job: tuple[int, Item]) -> tuple[int, list[Card]]:
            try:
                return job[0], make(job[1])
            except UnreadableImage:  # gone since it was scored; the page says how many it shows
                return job[0], []

        turns = zip_longest(*queues)
        jobs = ((n, one) for turn in turns for n, one in enumerate(turn) if one is not None)
        made: list[list[list[Card]]] = [[] for _queue in queues]
        floor = max(0, self._left - budget)
        with closing(prefetch_map(attempt, jobs)) as results:
            for queue, cards in results:
                if self._left - (size := sum(card.size for card in cards)) < floor:
                    break
                self._left -= size
                made[queue] += [cards] if cards else []
        return made

    def _card(self, path: str, caption: str, longest: int, given: str | None = None) -> Card:
        [sample] = self._data.samples([index := self._index[path]])
        label, sha256 = self._names[self._data.labels[index]], self._predictions.hashes[index]
        marks = tuple(word for word, paths in self._marks.items() if path in paths)
        return Card(path, caption, self._original(sample, longest), given, label, sha256, marks)

    def _original(self, sample: Sample, longest: int) -> str:
        def make() -> str:
            with self._pictures.original(sample, longest) as pixels:
                return embedded(pixels, longest)

        return self._cache.once(sample, (self._pictures.decoding, longest), make)

    def _given(self, index: int, perturbation: str | None = None) -> str | None:
        def make() -> str:
            with self._pictures.as_given(index, perturbation) as picture:
                return "" if picture is None else embedded(picture, _SMALL)

        if (view := self._pictures.views.get(perturbation)) is None:
            return None
        # It may be made from the bytes that were scored, which the file need no longer hold.
        how = view.input_key and (view.input_key, self._predictions.hashes[index])
        return self._cache.once(self._data.samples([index])[0], how, make) or None

    def _mistake_cards(self, index: int) -> list[Card]:
        path, probabilities = self._data.paths[index], self._predictions.probabilities
        true, predicted = self._data.labels[index], self._predictions.predicted[index]
        names = {"predicted": self._names[predicted], "true": self._names[true]}
        caption = _("taken for {predicted}\nlabelled {true}", **names)
        if probabilities is not None:
            scores = probabilities[index, [predicted, true]]
            caption = _("{predicted} {p[0]:.2f}\n{true} {p[1]:.2f} (true)", **names, p=scores)
        return [self._card(path, caption, _LARGE, self._given(index))]

    def _perturbed_cards(self, example: tuple[str, str]) -> list[Card]:
        (name, path), index = example, self._index[example[1]]
        before, after = self._predictions.predicted[index], self._predictions.perturbed[name][index]
        captions: dict[str | None, str] = {None: _("before: {name}", name=self._names[before])}
        captions[name] = _("after: {name}", name=self._names[after])
        given = ((words, self._given(index, view)) for view, words in captions.items())
        return [Card(path, words, picture) for words, picture in given if picture]

    @staticmethod
    def _count(finding: Finding) -> int:
        shown = finding.twins or finding.groups or finding.files
        return 0 if finding.shown_as == "names" else min(len(shown), finding.most_shown)

    def _finding_cards(self, job: tuple[Finding, int]) -> list[Card]:
        finding, place = job
        if finding.shown_as == "mistakes":
            return self._mistake(self._index[finding.files[place]])
        if finding.twins and self._record.train:
            return self._twin_cards(finding.twins[place], self._record.train.root)
        paths = finding.groups[place] if finding.groups else [finding.files[place]]
        labels = self._data.labels[[self._index[path] for path in paths]]
        # Of a group, the first, and one under another label if there is one.
        chosen = [0, int(np.argmax(labels != labels[0])) or 1][: len(paths)]
        shown = ((paths[i], _("labelled {c}", c=self._names[labels[i]])) for i in chosen)
        return [self._card(path, words, _SMALL) for path, words in shown]

    def _twin_cards(self, twin: Twin, root: str) -> list[Card]:
        [own], transform = (
            self._data.samples([self._index[twin.file]]),
            np.reshape(twin.transform, (3, 3)),
        )
        with (
            self._pictures.original(own, _SMALL) as one,
            self._pictures.original(
                Sample(os.path.join(root, twin.twin)), pixels_needed(transform)
            ) as other,
        ):
            first, second = (
                embedded(picture, _SMALL) for picture in aligned(one, other, transform)
            )
        words = _("training, aligned; covers {share:.0%}", share=twin.overlap)
        return [Card(twin.file, _("validation"), first), Card(twin.twin, words, second)]
