"""Missed cracks against false alarms, at every threshold. It gates nothing, and picks none."""

import bisect
import math

import numpy as np
from msgspec import Struct

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult
from crackqa.checking.context import CheckContext
from crackqa.i18n import _
from crackqa.metrics.curves import Roc, alarm_precision, reliability
from crackqa.metrics.intervals import Evidence, clopper_pearson_lower
from crackqa.record import Record
from crackqa.samples.classes import no_crack_class
from crackqa.scoring.decisions import crack_probability, exceeds, why_no_probabilities
from crackqa.settings.keys import Table

_SENSITIVITIES = (0.90, 0.95, 0.99)
_CONFIDENCE = 0.95
_MOST_POINTS = 300


class OperatingPoint(Struct, frozen=True):
    """What a threshold gives on this set."""

    crack_threshold: float | None
    """None for the highest score."""
    sensitivity: float
    specificity: float
    alarm_precision: float | None


class Choice(Struct, frozen=True):
    """The highest threshold that keeps the sensitivity above `target` with 95% confidence."""

    target: float
    point: OperatingPoint | None
    """None where the set cannot show it."""
    cracks_needed: int
    """The fewest independent ones that could."""


class Tradeoff(Struct, frozen=True):
    """Of the probability of any crack."""

    auc: float
    in_force: OperatingPoint
    choices: list[Choice]
    curve: list[tuple[float, float]]
    """1 - specificity, and sensitivity."""
    reliability: list[tuple[float, float, int]]


class TradeoffCheck(Check[Table]):
    """Wherever there are cracks, sound images and probabilities."""

    name, uses_predictions = "tradeoff", False
    title, link = _("Missed cracks against false alarms"), _("Trade-off")
    section = '{% include "sections/tradeoff.html" %}'

    def run(self, context: CheckContext) -> CheckResult:
        predictions, production = context.predictions, context.settings.production
        no_crack = no_crack_class(context.data.classes, context.settings)
        is_crack = predictions.labels != no_crack
        if (
            no_crack is None
            or predictions.probabilities is None
            or is_crack.min() == is_crack.max()
        ):
            return CheckResult()
        if why_no_probabilities(predictions.scores, predictions.kind):
            return CheckResult()
        scores = crack_probability(predictions.probabilities, no_crack)

        def point(threshold: float | None, alarms: Array) -> OperatingPoint:
            rates = float(alarms[is_crack].mean()), float((~alarms)[~is_crack].mean())
            real = production.prevalence and float(alarm_precision(production.prevalence, *rates))
            return OperatingPoint(threshold, *rates, real)

        cracks, choices = context.places.one_of_each(context.picture, np.flatnonzero(is_crack)), []
        for target in _SENSITIVITIES:
            limit = _highest_threshold(scores[cracks], context.unit[cracks], target)
            chosen = None if limit is None else point(limit, exceeds(scores, limit))
            choices.append(Choice(target, chosen, math.ceil(math.log(1 - _CONFIDENCE, target))))
        roc = Roc.of(is_crack, scores)
        in_force = point(production.crack_threshold, predictions.predicted != no_crack)
        details = Tradeoff(roc.auc, in_force, choices, _thinned(roc), reliability(is_crack, scores))
        return CheckResult(details=details)

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        if (threshold := record.settings.get("production", {}).get("crack_threshold")) is None:
            return {}
        return {_("Rule"): _("a crack if the probability of any exceeds {p:g}", p=threshold)}


def _highest_threshold(scores: Array, unit: Array, target: float) -> float | None:
    """Just under the lowest score that must still count, as in Neyman-Pearson classification."""
    ranked, everyone = np.sort(scores), np.ones(len(scores), bool)
    are_independent = len(np.unique(unit)) == len(unit)

    def is_too_many(misses: int) -> bool:
        if are_independent:
            return clopper_pearson_lower(len(unit) - misses, len(unit), _CONFIDENCE) <= target
        found = Evidence.of_shares([(scores >= ranked[misses], everyone)], unit)
        return found.lower(_CONFIDENCE) <= target

    allowed = bisect.bisect(range(math.ceil((1 - target) * len(scores))), False, key=is_too_many)
    if not allowed or (lowest := round(float(ranked[allowed - 1]), 7)) == 0:
        return None
    # Three digits of the distance from 0 or from 1, so that it can be typed.
    digits = min(7, 2 - math.floor(math.log10(max(min(lowest, 1 - lowest), 1e-7))))
    below = math.ceil(round(lowest * 10**digits, 7 - digits)) - 1
    return float(f"{below}e-{digits}")


def _thinned(roc: Roc) -> list[tuple[float, float]]:
    """Its corners; of too many, some evenly along its length."""
    points = np.column_stack(roc).round(4)
    is_corner = np.r_[True, np.diff(np.diff(points, axis=0) > 0, axis=0).any(axis=1), True]
    is_corner[1:] |= (np.diff(points, axis=0) > 0).all(axis=1)
    points = points[is_corner]
    if len(points) > _MOST_POINTS:
        steps = (points.sum(axis=1) * _MOST_POINTS).astype(int)
        points = points[np.unique(steps, return_index=True)[1]]
    return [(x, y) for x, y in points.tolist()]


CHECK = TradeoffCheck
