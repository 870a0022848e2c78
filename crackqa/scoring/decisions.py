"""Scores become decisions: by the highest one, or by production's rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.record import ScoreKind
from crackqa.samples.classes import Classes, require_no_crack
from crackqa.settings.schema import Settings

_DECIMALS = 7  # so that a float32 and its text in predictions.csv fall on one side of a threshold
_SUM_TOLERANCE = 0.02


class Decisions(NamedTuple):
    """For each image, its class, and whether it goes to a person instead."""

    predicted: Array
    to_review: Array


@dataclass(frozen=True)
class DecisionRule:
    """For one model, whose outputs `classes` describes."""

    classes: Classes
    crack_threshold: float | None = None
    review_below: float | None = None
    no_crack: int | None = None

    @classmethod
    def of(cls, classes: Classes, settings: Settings) -> DecisionRule:
        threshold, no_crack = settings.production.crack_threshold, None
        if threshold is not None:
            no_crack = require_no_crack(classes, settings, "`crack_threshold`")
        return cls(classes, threshold, settings.production.review_below, no_crack)

    @property
    def class_of_output(self) -> Array:
        return np.array(self.classes.of_output or range(len(self.classes)))

    def decide(self, scores: Array, kind: ScoreKind) -> Decisions:
        """`scores` has a column for each output."""
        owner, to_review = self.class_of_output, np.zeros(len(scores), bool)
        predicted = owner[scores.argmax(axis=1)]
        if self.crack_threshold is not None and self.no_crack is not None:
            of_any = crack_probability(self.probabilities(scores, kind), self.no_crack)
            likeliest = owner[np.where(owner == self.no_crack, -np.inf, scores).argmax(axis=1)]
            predicted = np.where(exceeds(of_any, self.crack_threshold), likeliest, self.no_crack)
        if self.review_below is not None:
            highest = self.probabilities(scores, kind).max(axis=1)
            to_review = highest.round(_DECIMALS) < self.review_below
        return Decisions(predicted, to_review)

    def probabilities(self, scores: Array, kind: ScoreKind) -> Array:
        """A column for each class. A merged one has the sum of its outputs."""
        shares = scores.astype(np.float64)
        if kind == "logits":
            shares = np.exp(shares - shares.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
        if not self.classes.of_output:
            return shares
        return np.asarray(shares @ np.eye(len(self.classes))[self.class_of_output])

    def require_probabilities(self, whose: str, scores: Array | None, kind: ScoreKind) -> None:
        keys = [k for k in ("crack_threshold", "review_below") if getattr(self, k) is not None]
        if keys and (fault := why_no_probabilities(scores, kind)):
            raise CrackQAError(f"`{keys[0]}` needs probabilities, but {whose} {fault}")


def crack_probability(probabilities: Array, no_crack: int) -> Array:
    return np.asarray(np.delete(probabilities, no_crack, axis=1).sum(axis=1))


def exceeds(probability: Array, threshold: float) -> Array:
    return np.asarray(probability.round(_DECIMALS) > threshold)


def why_no_probabilities(scores: Array | None, kind: ScoreKind) -> str | None:
    """The rest of a sentence about the model, and the remedy."""
    if scores is None:
        return "has no scores. Add a column score_<class> for each class."
    sums = scores.sum(axis=1, dtype=np.float64)
    slack = _SUM_TOLERANCE + scores.shape[1] / 512  # each may be rounded to 8 bits
    if kind == "probabilities" and (scores.min() < 0 or np.abs(sums - 1).max() > slack):
        return (
            f"gives scores that add up to between {sums.min():.2f} and {sums.max():.2f}, not to 1. "
            'If they are logits, set scores = "logits" under [graph]; if each has a sigmoid of its '
            "own, train with a softmax, or apply your rule yourself and judge its predictions.csv."
        )
    is_constant = sums.min() > 1 + slack and np.ptp(sums) < slack * sums.max()
    if kind == "logits" and scores.min() >= 0 and is_constant:
        return (
            f"gives scores that always add up to about {sums.mean():.0f}, like percentages or "
            "votes. Divide them by that."
        )
    return None


def kind_of(raw: Array, stated: ScoreKind | None, hinted: ScoreKind | None = None) -> ScoreKind:
    """Whether raw outputs are logits."""
    within = bool(raw.min() >= 0 and raw.max() <= 1)
    if stated is not None:
        return stated
    if raw.shape[1] == 1 and within and hinted == "logits":
        raise CrackQAError(
            "The model's one output has no sigmoid, yet stays within 0..1, so it is unclear where "
            'class 1 begins. Under [graph], set scores = "logits" (above 0) or '
            'scores = "probabilities" (above 0.5).'
        )
    return "probabilities" if within else "logits"


def output_scores(raw: Array, kind: ScoreKind) -> Array:
    """A lone output is the score of class 1."""
    if raw.shape[1] > 1:
        return raw
    return np.hstack([1 - raw if kind == "probabilities" else np.zeros_like(raw), raw])
