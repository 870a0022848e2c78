"""What the model's alarms are worth where cracks are as rare as they are in service."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from msgspec import Struct, structs

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.crack_view import CrackView
from crackqa.errors import CrackQAError
from crackqa.i18n import _
from crackqa.metrics.curves import alarm_precision
from crackqa.metrics.intervals import Evidence
from crackqa.record import Gate, Record
from crackqa.samples.classes import require_both_sides
from crackqa.settings.keys import Table, Verify
from crackqa.settings.schema import check_share
from crackqa.text import exact, percent, plain_percent

_ID = "alarm_precision"


class AlarmThreshold(Table, frozen=True):
    """[thresholds]"""

    alarm_precision: float | bool = False

    def __post_init__(self) -> None:
        check_share("The threshold alarm_precision", self.alarm_precision)


class PrevalenceSettings(Table, frozen=True):
    """This check's keys."""

    thresholds: Annotated[AlarmThreshold, Verify.IN_GATES] = AlarmThreshold()


class Estimate(Struct, frozen=True):
    """With its 95% interval."""

    value: float
    interval: tuple[float, float]


class InService(Struct, frozen=True):
    """The figures at the prevalence of [production]."""

    prevalence: float
    set_prevalence: float
    alarm_precision: Estimate
    false_alarms_per_1000: Estimate
    missed_per_1000: Estimate


class PrevalenceCheck(Check[PrevalenceSettings]):
    """Weighs the set's cracks and its sound images as they occur in service."""

    name, settings_type = "prevalence", PrevalenceSettings
    title, section = _("In service"), '{% include "sections/prevalence.html" %}'
    tests = {_ID: "At the prevalence in service, enough of the alarms are real."}
    advice = _("Try a higher crack_threshold, or train on more sound pavement.")

    def plan(self) -> Iterator[PlannedGate]:
        settings, threshold = self.scope.settings, self.settings.thresholds.alarm_precision
        if (prevalence := settings.production.prevalence) is None:
            if threshold is not False:
                raise CrackQAError(
                    "The threshold alarm_precision needs the share of images that are cracked in "
                    "service, as in:\n\n[production]\nprevalence = 0.05"
                )
            return
        self._no_crack = require_both_sides(self.scope.classes, settings, "`prevalence`")
        if threshold is not False:
            subject = _("real alarms (at {p} prevalence)", p=plain_percent(prevalence))
            yield PlannedGate(_ID, _ID, "production", subject, threshold)

    def run(self, context: CheckContext) -> CheckResult:
        if (prevalence := context.settings.production.prevalence) is None:
            return CheckResult()
        rows = context.rows()
        view, unit = (
            CrackView.of(context.predictions, self._no_crack).among(rows),
            context.unit[rows],
        )
        cracks, sound = view.is_crack, ~view.is_crack

        def per_1000(among: Any, events: Any, weight: float) -> Estimate:
            low, high = Evidence.of_shares([(events, among)], unit).interval()
            scale = 1000 * weight
            return Estimate(float(scale * events.sum() / among.sum()), (scale * low, scale * high))

        def formula(parts: list[Any]) -> Any:
            return alarm_precision(prevalence, *((hits / all_)[:, 0] for hits, all_ in parts))

        shares = [(view.hit, cracks), (sound & ~view.false_alarm, sound)]
        evidence = replace(Evidence.of_shares(shares, unit), formula=formula)
        real = exact(prevalence) * Fraction(int(view.hit.sum()), int(cracks.sum()))
        false = (1 - exact(prevalence)) * Fraction(int(view.false_alarm.sum()), int(sound.sum()))
        value = real / (real + false or 1)
        details = InService(
            prevalence,
            float(cracks.mean()),
            Estimate(float(value), evidence.interval()),
            per_1000(sound, view.false_alarm, 1 - prevalence),
            per_1000(cracks, view.missed, prevalence),
        )
        gates = [_gate(one, value, evidence, view, context) for one in self.planned]
        is_crack, fewest = context.predictions.labels != self._no_crack, context.settings.min_images
        if any(gate.passed for gate in gates):
            sides = (context.decided(np.flatnonzero(side)) for side in (is_crack, ~is_crack))
            if min(context.distinct(side, fewest) for side in sides) < fewest:
                lack = _(
                    "the share of real alarms fails for want of evidence: it needs {n} distinct "
                    "images of cracks, and as many sound ones",
                    n=fewest,
                )
                gates = [structs.replace(gates[0], passed=False, message=lack, margin=None)]
        return CheckResult(gates, details=details)

    @staticmethod
    def summary(record: Record) -> str | None:
        if (one := record.details.get("prevalence")) is None:
            return None
        return _(
            "Where {p} of images are cracked, {real} of alarms are real (95% interval {low} to "
            "{high}); per 1,000 images, {false:.1f} false alarms and {missed:.1f} missed cracks",
            p=plain_percent(one.prevalence),
            real=percent(one.alarm_precision.value),
            low=percent(one.alarm_precision.interval[0]),
            high=percent(one.alarm_precision.interval[1]),
            false=one.false_alarms_per_1000.value,
            missed=one.missed_per_1000.value,
        )


def _gate(
    planned: PlannedGate,
    value: Fraction,
    evidence: Evidence,
    view: CrackView,
    context: CheckContext,
) -> Gate:
    confidence, limit = context.settings.confidence, planned.threshold
    bound = None if confidence is None else min(evidence.lower(confidence), float(value))
    passed = value > exact(limit) and (bound is None or bound > limit)
    interval = evidence.interval() if bound is None else (bound, 1.0)
    needed = limit + (0 if bound is None else float(value) - bound)
    margin = _margin(view, context.settings.production.prevalence or 0, needed, passed=passed)
    gate = planned.result(float(value), passed, interval=interval, lower_bound=bound, margin=margin)
    counts = {"n": int(view.false_alarm.sum()), "sound": int((~view.is_crack).sum())}
    why = _("{n:,} of {sound:,} sound images raise an alarm", **counts)
    remedy = _("a higher crack_threshold trades false alarms for missed cracks")
    clauses = wording.margin(margin, is_exact=False), None if passed else remedy
    return structs.replace(
        gate, message=wording.sentence(wording.standing(gate, confidence), why, *clauses)
    )


def _margin(view: CrackView, prevalence: float, needed: float, *, passed: bool) -> int | None:
    """The fewest images, all cracks or all sound, that would change the outcome."""
    totals = np.array([view.is_crack.sum(), (~view.is_crack).sum()])
    right = np.array([view.hit.sum(), totals[1] - view.false_alarm.sum()])
    sign, fewest = -1 if passed else 1, []
    for side in np.eye(2, dtype=int):
        moved = np.arange(1, side @ (right if passed else totals - right) + 1)
        rates = (right + sign * moved[:, None] * side) / totals
        fewest += moved[(alarm_precision(prevalence, *rates.T) > needed) != passed][:1].tolist()
    return -sign * min(fewest) if fewest else None


CHECK = PrevalenceCheck
