"""Images that go to a person leave the matrix, so their share is a gate of its own."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Struct, structs

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, Easing, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.metrics.intervals import Evidence
from crackqa.record import Record
from crackqa.settings.keys import Table, Verify
from crackqa.settings.schema import check_share
from crackqa.text import exact, percent

_ID = "review_share"
_DEFAULT = 0.10


class ReviewLimit(Table, frozen=True):
    """[production]"""

    max_review: float | None = None

    def __post_init__(self) -> None:
        check_share("[production] max_review", self.max_review, may_be_one=True)


class ReviewSettings(Table, frozen=True):
    """This check's keys."""

    production: Annotated[ReviewLimit, Verify.IN_GATES] = ReviewLimit()


class ClassReview(Struct, frozen=True):
    """One class's images."""

    images: int
    to_review: int
    would_be_wrong: int


class ReviewCheck(Check[ReviewSettings]):
    """No more than `max_review` of the images may be left to a person."""

    name, settings_type = "review", ReviewSettings
    title, section = _("Left to review"), '{% include "sections/review.html" %}'
    tests = {_ID: "Few enough images are left to a person."}
    advice = _("Lower review_below, or raise max_review to what your people can look at.")

    def plan(self) -> Iterator[PlannedGate]:
        limit = self.settings.production.max_review
        if self.scope.settings.production.review_below is not None:
            names = (_ID, _ID, "production", _("images left to review"))
            limit = _DEFAULT if limit is None else limit
            yield PlannedGate(*names, limit, at_most=True, default=_DEFAULT, setting="max_review")
        elif limit is not None:
            raise CrackQAError(
                "[production] max_review has no effect without `review_below`. Set that."
            )

    def eased(self) -> Iterator[Easing]:
        if self.planned:
            note = f"review_below {self.scope.settings.production.review_below:g}"
            yield Easing(note, _("Images that the model is unsure of are left to a person."))

    def run(self, context: CheckContext) -> CheckResult:
        if not self.planned:
            return CheckResult()
        [planned], rows, predictions = self.planned, context.rows(), context.predictions
        to_review, labels = predictions.to_review[rows], predictions.labels[rows]
        masks = (np.ones(len(rows), bool), to_review, to_review & ~predictions.correct[rows])
        counts = np.array(
            [np.bincount(labels[m], minlength=len(context.data.classes)) for m in masks]
        )
        by_class = zip(context.data.classes.names, counts.T.tolist(), strict=True)
        details = {name: ClassReview(*own) for name, own in by_class if own[0]}
        tally = int(to_review.sum()), len(rows)
        spare = math.floor(exact(planned.threshold) * len(rows)) - tally[0]
        interval = Evidence.of_shares([(to_review, masks[0])], context.unit[rows]).interval()
        fields = {"interval": interval, "tally": tally, "margin": spare + (spare >= 0)}
        gate = planned.result(tally[0] / tally[1], spare >= 0, **fields)
        name, most = max(details.items(), key=lambda item: item[1].to_review / item[1].images)
        worst = _(
            "most of {name} ({share})", name=name, share=percent(most.to_review / most.images)
        )
        remedy = _("lower review_below, or raise max_review to what your people can look at")
        message = wording.sentence(
            gate.message, worst if tally[0] else None, None if gate.passed else remedy
        )
        return CheckResult([structs.replace(gate, message=message)], details=details)

    @staticmethod
    def caveat(record: Record) -> str | None:
        if not (record.metrics and (gate := record.gate(_ID)) and gate.value is not None):
            return None
        return _("{share} of the images left to review", share=wording.amount(gate))

    @staticmethod
    def summary(record: Record) -> str | None:
        if not (by_class := record.details.get("review")):
            return None
        ranked = sorted(by_class.items(), key=lambda item: -item[1].to_review / item[1].images)
        shares = (f"{name} {own.to_review:,}/{own.images:,}" for name, own in ranked[:12])
        return _("Left to review: {shares}", shares=joined(", ", *shares))


CHECK = ReviewCheck
