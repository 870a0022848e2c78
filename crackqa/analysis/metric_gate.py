"""Judge one metric against one threshold: exactly, with its uncertainty, and in words."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from crackqa.arrays import Array
from crackqa.checks.base import CheckContext, Gate, PlannedGate, margin_words, sentence
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.metrics.definitions import Metric
from crackqa.metrics.intervals import Evidence, Units, clopper_pearson_lower
from crackqa.metrics.margins import margin
from crackqa.text import counted, exact, percent, plain_percent


@dataclass(frozen=True)
class Subset:
    """Some of the exam's images, with their true and predicted classes."""

    true: Array
    predicted: Array
    unit: Array
    classes: int

    @classmethod
    def of(cls, context: CheckContext, among: Array | slice = slice(None)) -> "Subset":
        true, predicted = context.data.labels[among], context.predictions.predicted[among]
        unit = np.unique(context.unit[among], return_inverse=True)[1]
        return cls(true, predicted, unit, len(context.data.classes))

    def folded(self, positive: Array) -> "Subset":
        """The classes marked `positive` become class 0, and the rest class 1."""
        side = (~positive).astype(np.int64)
        return Subset(side[self.true], side[self.predicted], self.unit, 2)

    @cached_property
    def counts(self) -> Array:
        return ConfusionMatrix(self.classes).update(self.true, self.predicted).counts

    @cached_property
    def units(self) -> Units:
        return Units.of(self.true, self.predicted, self.unit, self.classes)


def metric_gate(
    planned: PlannedGate,
    subject: str,
    metric: Metric,
    subset: Subset,
    context: CheckContext,
    *,
    distinct: int | None = None,
    why: str = "",
) -> Gate:
    """`distinct` is how many different pictures it rests on, if it needs `min_images` of them.

    `why` is added to the message of a failure.
    """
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
    images = margin(metric, counts, slack)
    shown = f"{subject} {percent(value, threshold)}" + (
        f" ({share[0]}/{share[1]})" if share else ""
    )
    if bound is not None and confidence is not None:
        shown += (
            f", lower bound {percent(bound, threshold)} at {plain_percent(confidence)} confidence,"
        )
    standing = f"{shown} {'exceeds' if passed else 'does not exceed'} {plain_percent(threshold)}"
    fixed_totals = metric.name in ("recall", "specificity", "accuracy", "macro_recall")
    is_exact = fixed_totals and (bound is None or (share is not None and evidence.trials == share))
    distance = (
        margin_words(images) if is_exact or images is None else f"about {margin_words(images)}"
    )
    needed, fewest = None, context.settings.min_images
    if distinct is not None and distinct < fewest and value <= exact(threshold):
        few = f"it also has only {counted(distinct, 'distinct image')}, and min_images is {fewest}"
        message = sentence(standing, why, few)
        images = None
    elif distinct is not None and distinct < fewest:
        message = sentence(
            f"{subject} fails for want of evidence: only "
            f"{counted(distinct, 'distinct image')}, and min_images is {fewest}",
            f"add {fewest - distinct} more",
            f"so far {percent(value, threshold)}" + (f" ({share[0]}/{share[1]})" if share else ""),
        )
        passed, images, needed = False, None, fewest
    elif not passed and value > exact(threshold) and confidence is not None:
        needed, resolve_input = _what_would_settle(
            evidence, share[1] if share else len(subset.true), planned, context
        )
        message = sentence(
            standing, f"it fails only for want of evidence: {resolve_input}", distance
        )
    else:
        message = sentence(standing, distance, "" if passed else why)
    interval = evidence.interval() if bound is None else (bound, 1.0)
    return Gate(
        planned.id, float(value), threshold, passed, message, False, interval, bound, images, needed
    )


def _what_would_settle(
    evidence: Evidence, images: int, planned: PlannedGate, context: CheckContext
) -> tuple[int | None, str]:
    growth = evidence.growth_needed(planned.threshold, context.settings.confidence or 0)
    if growth is None:
        return None, "it is too close to the threshold for any practical number of images to settle"
    needed = math.ceil(images * growth)
    groups = ""
    if context.settings.group is not None:
        groups = (
            f" from about {math.ceil(evidence.units * growth):,} {context.settings.group} groups "
            f"(now {evidence.units:,})"
        )
    return needed, f"at this rate, about {needed:,} images{groups} would settle it"
