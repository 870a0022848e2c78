"""The confusion matrix, as a library."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from crackqa.arrays import Array
from crackqa.metrics.definitions import Metric, Tally
from crackqa.record import TwoClassView


def sides(num_classes: int, index: int, *, is_positive: bool) -> Array:
    """For each class, 0 if it folds into the positive side and 1 if not.

    The class `index` stands alone on its side, as no_crack does against every kind of crack.
    """
    if not 0 <= index < num_classes:
        raise ValueError(f"Class {index} is not from 0 to {num_classes - 1}.")
    return np.asarray((np.arange(num_classes) == index) != is_positive, np.int64)


class ConfusionMatrix:
    """`counts[t, p]` is the number of images of true class `t` predicted as class `p`.

    Its size is `num_classes`, whichever classes occurred. Per-class metrics are arrays in class
    order. A ratio with nothing to divide by is 0, and macro averages run over every class.
    """

    def __init__(self, num_classes: int) -> None:
        if num_classes < 2:
            raise ValueError("num_classes must be at least 2; one sigmoid output means 2 classes.")
        self.num_classes = num_classes
        self.counts: Array = np.zeros((num_classes, num_classes), np.int64)

    def update(self, true: ArrayLike, predicted: ArrayLike) -> Self:
        """Add a batch. Each side holds class indices, one-hot rows, or rows of scores.

        Tied scores go to the lowest index. With two classes, one column of probabilities is the
        probability of class 1.
        """
        rows, columns = self._indices(true, "true"), self._indices(predicted, "predicted")
        if len(rows) != len(columns):
            raise ValueError(f"true has {len(rows)} entries, but predicted has {len(columns)}.")
        np.add.at(self.counts, (rows, columns), 1)
        return self

    def reset(self) -> None:
        self.counts = np.zeros_like(self.counts)

    def __add__(self, other: ConfusionMatrix) -> ConfusionMatrix:
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        if other.num_classes != self.num_classes:
            raise ValueError(f"Cannot add {self.num_classes} classes to {other.num_classes}.")
        total = ConfusionMatrix(self.num_classes)
        total.counts = self.counts + other.counts
        return total

    def __repr__(self) -> str:
        return f"<ConfusionMatrix {self.counts.tolist()}>"

    @property
    def accuracy(self) -> float:
        """Correct over all."""
        return self._overall("accuracy")

    @property
    def recall(self) -> Array:
        """Correct over the row sum."""
        return self._per_class("recall")

    @property
    def sensitivity(self) -> Array:
        """Another name for recall."""
        return self.recall

    @property
    def precision(self) -> Array:
        """Correct over the column sum."""
        return self._per_class("precision")

    @property
    def specificity(self) -> Array:
        """The share of the other classes' images that were not taken for this class."""
        return self._per_class("specificity")

    @property
    def f1(self) -> Array:
        """The harmonic mean of each class's precision and recall."""
        return self._per_class("f1")

    @property
    def macro_precision(self) -> float:
        return self._overall("macro_precision")

    @property
    def macro_recall(self) -> float:
        return self._overall("macro_recall")

    @property
    def macro_f1(self) -> float:
        """The harmonic mean of macro precision and macro recall."""
        return self._overall("macro_f1")

    @property
    def mean_class_f1(self) -> float:
        """The mean of `f1`: scikit-learn's `f1_score(average="macro")`."""
        return self._overall("mean_class_f1")

    def crack_view(self, no_crack: int) -> TwoClassView:
        """Any crack (positive) against the class `no_crack`."""
        return self._folded(sides(self.num_classes, no_crack, is_positive=False), "crack")

    def one_against_rest(self, positive: int) -> TwoClassView:
        side = sides(self.num_classes, positive, is_positive=True)
        return self._folded(side, f"class {positive}")

    def _folded(self, side: Array, name: str) -> TwoClassView:
        two = ConfusionMatrix(2)
        np.add.at(two.counts, (side[:, None], side), self.counts)
        (hit, missed), (false_alarm, clear) = two.counts.tolist()
        return TwoClassView(
            name, hit, missed, false_alarm, clear, two.accuracy, *two.recall.tolist()
        )

    def _overall(self, name: str) -> float:
        return float(Metric(name, tuple(range(self.num_classes))).exact(self.counts))

    def _per_class(self, name: str) -> Array:
        metrics = (Metric(name, (index,)) for index in range(self.num_classes))
        tally = Tally.of(self.counts)
        return np.array([float(metric.exact(tally)) for metric in metrics])

    def _indices(self, given: ArrayLike, side: str) -> Array:
        values = np.atleast_1d(np.asarray(given, np.float64))
        if np.isnan(values).any():
            raise ValueError(f"{side} holds NaN.")
        if values.ndim == 2 and values.shape[1] == self.num_classes:
            tied = (values == values.max(axis=1, keepdims=True)).sum(axis=1) > 1
            if len(bad := np.flatnonzero(tied if side == "true" else ~values.any(axis=1))):
                raise ValueError(
                    f"Row {bad[0]} of {side} names no one class: {values[bad[0]].tolist()}. A "
                    "one-hot row is all zero when its index is out of range."
                )
            return np.asarray(values.argmax(axis=1))
        if values.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{side} has shape {values.shape}; expected (n,) or (n, {self.num_classes})."
            )
        values = values.reshape(-1)
        if self.num_classes == 2 and ((values >= 0) & (values <= 1)).all():
            return (values > 0.5).astype(np.intp)
        if not np.isin(values, np.arange(self.num_classes)).all():
            raise ValueError(
                f"{side} must hold class indices from 0 to {self.num_classes - 1}, or a row of "
                "scores for each image. For a lone logit, pass `logit > 0`."
            )
        return values.astype(np.intp)
