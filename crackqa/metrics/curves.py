"""How well a score separates two sides at every threshold, and how well it is calibrated."""

from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array

_BINS = 10


class Roc(NamedTuple):
    """The rates above each distinct score, from the highest down, beginning at (0, 0)."""

    false_positive_rate: Array
    true_positive_rate: Array

    @classmethod
    def of(cls, is_positive: Array, scores: Array) -> Roc:
        rank = np.unique(-scores, return_inverse=True)[1]
        rates = (
            np.bincount(rank, side).cumsum() / side.sum() for side in (~is_positive, is_positive)
        )
        return cls(*(np.append(0, rate) for rate in rates))

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))


def reliability(is_positive: Array, probabilities: Array) -> list[tuple[float, float, int]]:
    """For each tenth with images in it: their mean probability, share of positives, count."""
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], probabilities)
    members = (bins == one for one in np.unique(bins))
    return [
        (float(probabilities[m].mean()), float(is_positive[m].mean()), int(m.sum()))
        for m in members
    ]


def alarm_precision(
    prevalence: float, sensitivity: Array | float, specificity: Array | float
) -> Array:
    """The share of alarms that are real: Bayes' rule. With no alarm at all, it is 0."""
    real, false = prevalence * sensitivity, (1 - prevalence) * (1 - specificity)
    return np.asarray(real / np.maximum(real + false, 1e-300))
