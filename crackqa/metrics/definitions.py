"""Each metric, defined once, for its exact value, its interval and its margin alike.

Every metric is a mean of ratios, hits / totals, with one ratio for each class that it covers, or
the harmonic mean of two such means.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.i18n import _

Ratios = tuple[Array, Array]


class Tally(NamedTuple):
    """Images counted by class, along the last axis."""

    right: Array
    true: Array
    predicted: Array

    @classmethod
    def of(cls, counts: Array) -> Tally:
        return cls(counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))


def _recall(tally: Tally) -> Ratios:
    return tally.right, tally.true


def _precision(tally: Tally) -> Ratios:
    return tally.right, tally.predicted


def _specificity(tally: Tally) -> Ratios:
    others = tally.true.sum(axis=-1)[..., None] - tally.true
    return others - (tally.predicted - tally.right), others


def _f1(tally: Tally) -> Ratios:
    return 2 * tally.right, tally.true + tally.predicted


def _accuracy(tally: Tally) -> Ratios:
    return tally.right.sum(axis=-1)[..., None], tally.true.sum(axis=-1)[..., None]


PER_CLASS = ("recall", "precision", "specificity", "f1")
OVERALL = ("macro_precision", "macro_recall", "macro_f1", "accuracy", "mean_class_f1")
_PARTS: dict[str, list[Callable[[Tally], Ratios]]] = {
    "recall": [_recall],
    "precision": [_precision],
    "specificity": [_specificity],
    "f1": [_f1],
    "accuracy": [_accuracy],
    "macro_precision": [_precision],
    "macro_recall": [_recall],
    "macro_f1": [_precision, _recall],
    "mean_class_f1": [_f1],
}
NAMES = {
    "recall": _("recall"),
    "precision": _("precision"),
    "specificity": _("specificity"),
    "f1": _("f1"),
    "accuracy": _("accuracy"),
    "macro_precision": _("macro precision"),
    "macro_recall": _("macro recall"),
    "macro_f1": _("macro F1"),
    "mean_class_f1": _("mean class F1"),
    "crack_accuracy": _("crack accuracy"),
    "crack_sensitivity": _("crack sensitivity"),
    "crack_specificity": _("crack specificity"),
}
FORMULAS = {
    "accuracy": _("correct / all images"),
    "macro_precision": _("mean over classes of correct / predicted as that class"),
    "macro_recall": _("mean over classes of correct / images of that class"),
    "macro_f1": _("2PR / (P + R) of macro precision P and macro recall R"),
    "mean_class_f1": _("mean over classes of each class's 2pr / (p + r)"),
}


@dataclass(frozen=True)
class Metric:
    """One of the names above, over some classes."""

    name: str
    over: tuple[int, ...] = (0,)
    """The class that it is about, or those that it averages."""

    def parts(self, tally: Tally) -> list[Ratios]:
        """The tally may be a sparse one."""
        columns = [0] if self.name == "accuracy" else list(self.over)
        ratios = (part(tally) for part in _PARTS[self.name])
        return [(hits[..., columns], totals[..., columns]) for hits, totals in ratios]

    def exact(self, counts: Array | Tally) -> Fraction:
        """A ratio with nothing to divide by, such as a never-predicted class's precision, is 0."""
        tally = counts if isinstance(counts, Tally) else Tally.of(counts)
        means = [
            sum(map(Fraction, hits.tolist(), np.maximum(totals, 1).tolist(), strict=True))
            / Fraction(len(hits))
            for hits, totals in self.parts(tally)
        ]
        if len(means) == 1:
            return means[0]
        return 2 * means[0] * means[1] / (sum(means) or 1)

    def proportion(self, counts: Array) -> tuple[int, int] | None:
        """(hits, total), if the metric is a plain share of images."""
        if self.name not in ("recall", "precision", "specificity", "accuracy"):
            return None
        [(hits, totals)] = self.parts(Tally.of(counts))
        return int(hits[0]), int(totals[0])


def combine(parts: list[Ratios]) -> Array:
    """`Metric.exact` in floating point, over any leading axes."""
    means = [(hits / np.maximum(totals, 1e-300)).mean(axis=-1) for hits, totals in parts]
    return harmonic(means)


def harmonic(means: list[Array]) -> Array:
    if len(means) == 1:
        return means[0]
    return np.asarray(2 * means[0] * means[1] / np.maximum(means[0] + means[1], 1e-300))
