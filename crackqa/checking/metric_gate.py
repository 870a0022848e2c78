"""Judge one metric against one threshold: exactly, with its uncertainty, and in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.checking import wording
from crackqa.checking.check import PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.wording import sentence
from crackqa.i18n import _
from crackqa.metrics.confusion import ConfusionMatrix, sides
from crackqa.metrics.definitions import Metric
from crackqa.metrics.intervals import Evidence, Units, clopper_pearson_lower
from crackqa.metrics.margins import margin
from crackqa.record import Gate, Part
from crackqa.text import counted, exact


@dataclass(frozen=True)
class Subset:
    """Some of the set's images, with their true and predicted classes."""

    true: Array
    predicted: Array
    unit: Array
    classes: int

    @classmethod
    def of(
        cls, context: CheckContext, among: Array | None = None, *, reviewed_too: bool = False
    ) -> Subset:
        among = context.rows(among if reviewed_too else context.decided(among))
        true, predicted = context.predictions.labels[among], context.predictions.predicted[among]
        unit = np.unique(context.unit[among], return_inverse=True)[1]
        return cls(true, predicted, unit, len(context.data.classes))

    def folded(self, index: int, *, is_positive: bool) -> Subset:
        """With two classes: the positive side, then the other."""
        side = sides(self.classes, index, is_positive=is_positive)
        return Subset(side[self.true], side[self.predicted], self.unit, 2)

    def measured(self, names: Sequence[str]) -> Part:
        counts, present = self.counts, tuple(np.unique(self.true).tolist())
        recall = {names[i]: float(Metric("recall", (i,)).exact(counts)) for i in present}
        macro_recall = float(Metric("macro_recall", present).exact(counts))
        return Part(len(self.true), float(Metric("accuracy").exact(counts)), macro_recall, recall)

    @cached_property
    def counts(self) -> Array:
        return ConfusionMatrix(self.classes).update(self.true, self.predicted).counts

    @cached_property
    def units(self) -> Units:
        return Units.of(self.true, self.predicted, self.unit, self.classes)


def metric_gate(
    planned: PlannedGate,
    metric: Metric,
    subset: Subset,
    context: CheckContext,
    *,
    rests_on: Array | None = None,
    why: str = "",
) -> Gate:
    """`rests_on` are the images that must show `min_images` different places, if any must.

    `why` is added to the message of a failure.
    """
    if not len(subset.true) or (rests_on is not None and not len(context.decided(rests_on))):
        lack = _("{s} fails for want of evidence: all its images go to review", s=planned.subject)
        return planned.result(None, message=lack)
    rests_on = None if rests_on is None else context.decided(rests_on)
    counts, threshold, confidence = subset.counts, planned.threshold, context.settings.confidence
    value, evidence = metric.exact(counts), subset.units.evidence(metric)
    share = metric.proportion(counts)
    bound = None if confidence is None else min(evidence.lower(confidence), float(value))

    def slack(matrix: Array) -> Fraction | float:
        if bound is None or confidence is None:
            return metric.exact(matrix) - exact(threshold)
        moved = metric.proportion(matrix)
        if moved and evidence.trials == share:
            return clopper_pearson_lower(*moved, confidence) - threshold
        return float(metric.exact(matrix)) - float(value) + bound - threshold

    passed = value > exact(threshold) and (bound is None or bound > threshold)
    interval = evidence.interval() if bound is None else (bound, 1.0)
    images, fewest = margin(metric, counts, slack), context.settings.min_images
    gate = planned.result(float(value), passed, interval=interval, lower_bound=bound, tally=share)
    standing = wording.standing(gate, confidence)
    fixed_totals = metric.name in ("recall", "specificity", "accuracy", "macro_recall")
    is_exact = fixed_totals and (bound is None or (share is not None and evidence.trials == share))
    distance = wording.margin(images, is_exact=is_exact)
    if rests_on is None:
        distinct = fewest
    elif value <= exact(threshold):  # it fails anyway, so no keypoints are spent on it
        distinct = context.places.pictures(rests_on)
    else:
        distinct = context.distinct(rests_on, fewest)
    if rests_on is not None and distinct < fewest:
        have = counted(distinct, "distinct image")
        if distinct < len(rests_on):
            why_fewer = _("copies and views of one place count once, and blank frames not at all")
            if context.data.tiling:
                why_fewer = _("the parts of one frame count once")
            have = _("{have} among {all:,} ({why})", have=have, all=len(rests_on), why=why_fewer)
        few = _("only {images}, and min_images is {fewest}", images=have, fewest=fewest)
        if value <= exact(threshold):
            return replace(gate, message=sentence(standing, why, _("it also has {few}", few=few)))
        parts = {"subject": gate.subject, "few": few, "more": fewest - distinct}
        lack = _("{subject} fails for want of evidence: {few}; add {more} more", **parts)
        message = sentence(lack, _("so far {value}", value=wording.amount(gate)))
        return replace(gate, passed=False, message=message, images_needed=fewest)
    needed = None
    if not passed and value > exact(threshold):
        size = share[1] if share else len(subset.true)
        needed, remedy = _what_would_settle(evidence, size, planned, context)
        standing, why = (
            sentence(standing, _("it fails only for want of evidence: {remedy}", remedy=remedy)),
            "",
        )
    message = sentence(standing, distance, "" if passed else why)
    return replace(gate, message=message, margin=images, images_needed=needed)


def _what_would_settle(
    evidence: Evidence, images: int, planned: PlannedGate, context: CheckContext
) -> tuple[int | None, str]:
    growth = evidence.growth_needed(planned.threshold, context.settings.confidence or 0)
    if growth is None:
        return None, _("it is too close to the threshold for any practical set to settle")
    needed, groups = math.ceil(images * growth), ""
    counts = {"more": math.ceil(evidence.units * growth), "now": evidence.units}
    if column := context.settings.group:
        groups = _(" from about {more:,} {column} groups (now {now:,})", column=column, **counts)
    elif evidence.units < images:
        groups = _(" from about {more:,} places (now {now:,})", **counts)
    amount = {"needed": needed, "groups": groups}
    return needed, _("at this rate, about {needed:,} images{groups} would settle it", **amount)
