"""Whatever gives away an image's label without a look at its pavement. It fails no gate."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult
from crackqa.checking.context import CheckContext
from crackqa.i18n import _
from crackqa.matching.groups import members_by_key
from crackqa.record import Finding
from crackqa.settings.keys import Table
from crackqa.text import listing, percent

_MOST_A_CLASS = 200
_FEWEST_A_CLASS = 6
_RANGES = 12
_LEAST_GAP = 0.5
_STANDARD_ERRORS = 4.5
_MARK_POINTS = 8
_MARKED_SHARE = 0.75
_MOST_COMPARED = 1000


class Giveaway(NamedTuple):
    """A rule that was learnt on one half of the images and tried on the other, both ways."""

    label: int
    found: float
    """The share of the class's images that it picks out."""
    mistaken: float
    """The same share of the others."""
    example: int


class ShortcutCheck(Check[Table]):
    """Size, shape, file format, JPEG tables, camera, and fixed marks or borders."""

    name, uses_predictions = "shortcuts", False

    def run(self, context: CheckContext) -> CheckResult:
        data, findings = context.data, []
        rows = _sample(context)
        labels, stats = data.labels[rows], context.scored.image_stats[rows]
        half = _halves(context.unit[rows], labels)
        cues = [
            (name, [_by_value(values, labels, half) for values in columns if np.ptp(values)])
            for name, columns in _cues(stats)
        ]
        cues.append((_("a fixed mark or border"), [_by_mark(stats["grid"], labels, half)]))
        for name, rules in cues:
            told = [one for rule in rules for one in _giveaways(rule, labels)]
            best = {one.label: one for one in sorted(told, key=lambda g: g.found - g.mistaken)}
            if not (ranked := [*best.values()][::-1]):
                continue
            message = _(
                "Without a look at the pavement, {cue} gives away the label {classes}: it picks "
                "out {found} of the {first} images and {mistaken} of the others. A model may have "
                "learnt that instead; make the classes alike in it, then train and judge again.",
                cue=name,
                classes=listing(data.classes.names[label] for label in sorted(best)),
                first=data.classes.names[ranked[0].label],
                found=percent(ranked[0].found),
                mistaken=percent(ranked[0].mistaken),
            )
            files = [data.paths[rows[one.example]] for one in ranked]
            findings.append(Finding("shortcut", message, files, role="cause"))
        return CheckResult(findings=findings)


def _sample(context: CheckContext) -> Array:
    rows = context.places.one_of_each(context.picture, np.arange(len(context.data)))
    by_label = members_by_key(context.data.labels[rows]).values()
    return np.concatenate([rows[members[:_MOST_A_CLASS]] for members in by_label])


def _halves(units: Array, labels: Array) -> Array:
    """Each unit stays in one half, and each class is split about evenly."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.lexsort((first, labels[first])))[unit] % 2 == 1)


def _cues(stats: Array) -> Iterator[tuple[str, list[Array]]]:
    height, width = stats["height"].astype(np.int64), stats["width"].astype(np.int64)
    ranges = [
        np.searchsorted(np.quantile(one, np.linspace(0, 1, _RANGES + 1)), one, side)
        for one, side in product((height, width, height * width, height / width), ("left", "right"))
    ]
    yield _("an image's size or shape"), [height << 20 | width, *ranges]
    yield _("the file format"), [stats["format"]]
    tables = stats["jpeg_tables"]  # other formats have none, which the line above has covered
    yield _("the JPEG quality"), [np.where(tables == 0, tables.max(), tables)]
    yield _("the camera"), [stats["camera"]]


def _by_value(values: Array, labels: Array, half: Array) -> Iterator[tuple[int, Array]]:
    """For each class, the images whose value is commoner in it than in the rest."""
    kinds, kind = np.unique(values, return_inverse=True)
    for label in np.unique(labels).tolist():
        picked = np.zeros(len(labels), bool)
        for learnt in (half, ~half):
            own, others = (
                np.bincount(kind[among], minlength=len(kinds)) / max(among.sum(), 1)
                for among in (learnt & (labels == label), learnt & (labels != label))
            )
            picked[~learnt] = (own > others)[kind[~learnt]]
        yield label, picked


def _by_mark(grids: Array, labels: Array, half: Array) -> Iterator[tuple[int, Array]]:
    """For each class, the images that are like it at points where its own hardly differ."""
    greys = grids.reshape(len(grids), -1).astype(np.int16)
    others = greys[:: 1 + len(greys) // _MOST_COMPARED]
    for label in np.unique(labels).tolist():
        picked = np.zeros(len(labels), bool)
        for learnt in (half, ~half):
            if len(own := greys[learnt & (labels == label)]) < _FEWEST_A_CLASS:
                continue
            usual = np.sort(own, axis=0)[len(own) // 2]
            spread = np.sort(np.abs(own - usual), axis=0)[int(_MARKED_SHARE * len(own))]
            tolerance = np.quantile(spread, 0.8) / 3
            if not len(fixed := np.flatnonzero(spread < tolerance)):
                continue
            common = (np.abs(others[:, fixed] - usual[fixed]) < tolerance).mean(axis=0)
            points = fixed[np.argsort(common, kind="stable")[:_MARK_POINTS]]
            points = points[np.sort(common)[: len(points)] < common.min() + 0.15]
            agree = np.abs(greys[:, points][~learnt] - usual[points]) < tolerance
            picked[~learnt] = agree.mean(axis=1) >= _MARKED_SHARE
        if picked.any():
            yield label, picked
            sizes = np.bincount(labels)
            marked = np.where(sizes, np.bincount(labels, picked) / sizes.clip(1), 1)
            yield int(marked.argmin()), ~picked  # its absence may tell more


def _giveaways(rule: Iterator[tuple[int, Array]], labels: Array) -> Iterator[Giveaway]:
    for label, picked in rule:
        own, others = picked[labels == label], picked[labels != label]
        if min(len(own), len(others)) < _FEWEST_A_CLASS:
            continue
        error = (picked.var() * (1 / len(own) + 1 / len(others))) ** 0.5
        if own.mean() - others.mean() >= max(_LEAST_GAP, _STANDARD_ERRORS * error):
            example = int(np.argmax(picked & (labels == label)))
            yield Giveaway(label, float(own.mean()), float(others.mean()), example)


CHECK = ShortcutCheck
