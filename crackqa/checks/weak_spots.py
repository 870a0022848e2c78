"""The kinds of image that the model gets wrong more often than chance explains."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult
from crackqa.checking.concerns import Concern, Tier
from crackqa.checking.context import CheckContext
from crackqa.i18n import _, joined
from crackqa.matching.groups import members_by_key
from crackqa.metrics.stratified import Excess
from crackqa.pixels.appearance import FIGURES
from crackqa.record import Finding, Record
from crackqa.settings.keys import Table

_LEVEL = 0.04  # for the whole search
_FEWEST = 10
_MOST_SPOTS = 3
_MOST_VALUES = 10  # with more, a column of numbers is a scale
_LEAST_GAP = 0.05
_FIFTHS = {
    "brightness": (_("the darkest fifth"), _("the brightest fifth")),
    "contrast": (_("the fifth with the least contrast"), _("the fifth with the most contrast")),
    "grain": (_("the smoothest fifth"), _("the roughest fifth")),
    "sharpness": (_("the most blurred fifth"), _("the sharpest fifth")),
    "redness": (_("the least red fifth"), _("the reddest fifth")),
    "blueness": (_("the yellowest fifth"), _("the bluest fifth")),
    "paint": (None, _("the images with the most paint or glare")),
}


class Spot(NamedTuple):
    """Some of the images that are searched, by their places among those."""

    name: str
    inside: Array


class WeakSpotCheck(Check[Table]):
    """Searches appearance, size, sub-folders and manifest columns, within each class."""

    name, uses_predictions = "weak_spots", False

    def run(self, context: CheckContext) -> CheckResult:
        rows = np.sort(context.places.one_of_each(context.picture, context.decided()))
        is_wrong, strata = ~context.predictions.correct[rows], context.data.labels[rows]
        if not is_wrong.any():
            return CheckResult()
        spots = [
            one
            for one in _spots(context, rows)
            if _FEWEST <= len(one.inside) <= len(rows) - _FEWEST
        ]
        findings: list[Finding] = []
        while len(findings) < _MOST_SPOTS and (spot := weakest(spots, is_wrong, strata)):
            findings.append(_finding(spot, rows, context))
            # The next must stand out beyond this one.
            is_inside = np.isin(np.arange(len(rows)), spot.inside)
            strata = 2 * strata + is_inside
        return CheckResult(findings=findings)

    @classmethod
    def concerns(cls, record: Record) -> Iterable[Concern]:
        advice = _("Train on more such images.")
        spots = (one for one in record.findings if one.kind == "weak_spot")
        return [Concern(Tier.LEAD, 0, one.message, advice, "finding-weak_spot") for one in spots]


def weakest(spots: list[Spot], is_wrong: Array, strata: Array) -> Spot | None:
    """Bonferroni's correction allows for having looked at them all."""
    tables = [Excess.of(is_wrong, strata, spot.inside) for spot in spots]
    for spot, table in sorted(zip(spots, tables, strict=True), key=lambda pair: -pair[1].z)[:5]:
        gap = (table.wrong_inside - table.expected) / len(spot.inside)
        gap /= 1 - len(spot.inside) / len(is_wrong)
        if table.z > 2 and gap >= _LEAST_GAP and table.p_value * len(spots) <= _LEVEL:
            return spot
    return None


def _spots(context: CheckContext, rows: Array) -> Iterator[Spot]:
    data, stats = context.data, context.scored.image_stats
    area = (stats["height"].astype(np.int64) * stats["width"])[rows]
    yield from _ends(area, _("the smallest images"), _("the largest images"))
    folders = np.array([data.paths[row].rpartition("/")[0] for row in rows], object)
    sizes = np.bincount(labels := data.labels[rows])
    for folder, inside in members_by_key(folders).items():
        if len(inside) < sizes[np.unique(labels[inside])].sum():  # not just whole classes
            yield Spot(_("the folder {name}/", name=folder), inside)
    # The same sub-folder may lie in each class's own.
    last = np.array([folder.partition("/")[2] for folder in folders], object)
    for folder, inside in members_by_key(last).items():
        if folder and len(set(folders[inside])) > 1:
            yield Spot(_("the folder {name}/", name=f"*/{folder}"), inside)
    for place, name in enumerate(data.manifest.header if data.manifest else ()):
        if data.manifest and name and name.casefold() not in ("path", "label"):
            yield from _of_column(
                name, np.array([data.manifest.rows[r][place] for r in rows], object)
            )
    # Last, so that of two that pick out the same images, the one that is on record is named.
    for name, values in zip(FIGURES, stats["appearance"][rows].T, strict=True):
        yield from _ends(values, *_FIFTHS[name])


def _of_column(name: str, cells: Array) -> Iterator[Spot]:
    members = members_by_key(cells)
    yield from (Spot(f"{name} = {value}", inside) for value, inside in members.items() if value)
    if len(members) > _MOST_VALUES:
        with suppress(ValueError):
            lowest, highest = (
                _("the lowest fifth of {c}", c=name),
                _("the highest fifth of {c}", c=name),
            )
            yield from _ends(cells.astype(float), lowest, highest)


def _ends(values: Array, lowest: str | None, highest: str) -> Iterator[Spot]:
    """A fifth at each end; of values that tie at that mark, only those beyond it, if any are."""
    for name, signed in ((lowest, values), (highest, -values)):
        mark = np.quantile(signed, 0.2, method="higher")
        inside = signed < mark if (signed < mark).any() else signed == mark
        if name and inside.mean() <= 0.5:
            yield Spot(name, np.flatnonzero(inside))


def _finding(spot: Spot, rows: Array, context: CheckContext) -> Finding:
    predictions, inside = context.predictions, rows[spot.inside]
    others, classes = np.setdiff1d(rows, inside), len(context.data.classes)
    message = _(
        "Weak spot: {name}: {right:.0%} right of {images:,}, against {elsewhere:.0%} elsewhere",
        name=spot.name,
        right=predictions.correct[inside].mean(),
        images=len(inside),
        elsewhere=(elsewhere := predictions.correct[others].mean()),
    )
    labels = context.data.labels
    right, sizes = (
        np.bincount(labels[others], w, classes) for w in (predictions.correct[others], None)
    )
    mix = np.bincount(labels[inside], minlength=classes) * (sizes > 0)
    if abs((alike := mix @ (right / sizes.clip(1)) / mix.sum()) - elsewhere) >= 0.03:
        message = joined(" ", message, _("({share:.0%} at the same mix of classes)", share=alike))
    wrong = predictions.mistakes[np.isin(predictions.mistakes, inside)]
    files = [context.data.paths[index] for index in wrong]
    return Finding(
        "weak_spot", _("{clause}.", clause=message), files, role="detail", shown_as="mistakes"
    )


CHECK = WeakSpotCheck
