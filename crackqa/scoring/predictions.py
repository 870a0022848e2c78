"""A model's answers on the validation set."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric, Tally
from crackqa.record import Metrics, ScoreKind
from crackqa.samples.classes import no_crack_class
from crackqa.samples.dataset import Dataset
from crackqa.scoring.decisions import DecisionRule
from crackqa.settings.schema import Settings


@dataclass(frozen=True, repr=False)
class Predictions:
    """Each image's label, predicted class and scores."""

    data: Dataset
    hashes: list[str]
    """Each image's SHA-256: of its file and, for a tile or a box, its region."""
    predicted: Array
    to_review: Array
    """Which images go to a person. They are in neither `matrix` nor `mistakes`."""
    rule: DecisionRule
    scores: Array | None = None
    """A column for each of the model's outputs; None if a predictions.csv gave none."""
    kind: ScoreKind = "probabilities"
    perturbed: dict[str, Array] = field(default_factory=dict)
    """The class predicted under each perturbation."""

    def __post_init__(self) -> None:
        # Users' tests get these arrays before the reports are written from them.
        for array in (self.predicted, self.to_review, self.scores, self.labels):
            if array is not None:
                array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.predicted)

    def __repr__(self) -> str:
        return f"<Predictions for {len(self)} images>"

    @property
    def paths(self) -> list[str]:
        return self.data.paths

    @cached_property
    def labels(self) -> Array:
        """Of a tile with several kinds, the one that was predicted, if one was."""
        return self.data.labels_given(self.predicted)

    @cached_property
    def correct(self) -> Array:
        return np.asarray(self.predicted == self.labels)

    @property
    def answers(self) -> Array:
        """Each image's class and whether it goes to review, as one number to compare."""
        return np.where(self.to_review, -1 - self.predicted, self.predicted)

    @cached_property
    def matrix(self) -> ConfusionMatrix:
        decided, empty = ~self.to_review, ConfusionMatrix(len(self.data.classes))
        return empty.update(self.labels[decided], self.predicted[decided])

    @cached_property
    def without_review(self) -> Predictions:
        """As if the model had to decide every image."""
        return replace(self, to_review=np.zeros(len(self), bool)) if self.to_review.any() else self

    @cached_property
    def probabilities(self) -> Array | None:
        """A column for each class."""
        return None if self.scores is None else self.rule.probabilities(self.scores, self.kind)

    @cached_property
    def mistakes(self) -> Array:
        """Their indices, the most confident first."""
        wrong = np.flatnonzero(~self.correct & ~self.to_review)
        if self.probabilities is None:
            return wrong
        return wrong[np.argsort(-self.probabilities[wrong, self.predicted[wrong]], kind="stable")]


def sample(predictions: Predictions, per_class: int) -> Array:
    """The same few images of each class on every run, mostly also after the set has grown."""
    order = np.array(sorted(range(len(predictions)), key=predictions.hashes.__getitem__))
    labels = predictions.labels[order]
    return np.concatenate([order[labels == label][:per_class] for label in np.unique(labels)])


def measure(predictions: Predictions, settings: Settings) -> Metrics:
    """Untested classes stay out of the averages; predicting one is still a mistake."""
    classes, matrix = predictions.data.classes, predictions.matrix
    no_crack, tally = no_crack_class(classes, settings), Tally.of(matrix.counts)

    def value(name: str, over: tuple[int, ...]) -> float:
        return float(Metric(name, over).exact(tally))

    crack = matrix.crack_view(no_crack or 0) if no_crack in classes.tested else None
    per_class = {classes.names[i]: {n: value(n, (i,)) for n in PER_CLASS} for i in classes.tested}
    overall = {name: value(name, classes.tested) for name in OVERALL}
    return Metrics(**overall, per_class=per_class, crack=crack)
