"""A model's answers on the validation set."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric, Tally
from crackqa.record import Metrics, ScoreKind
from crackqa.samples.classes import no_crack_class
from crackqa.samples.dataset import Dataset
from crackqa.settings.schema import Settings


@dataclass(frozen=True, repr=False)
class Predictions:
    """Each image's label, predicted class and scores."""

    data: Dataset
    hashes: list[str]
    """Each image file's SHA-256."""
    predicted: Array
    scores: Array | None
    """A column for each class; None if a predictions.csv gave none."""
    kind: ScoreKind = "probabilities"
    perturbed: dict[str, Array] = field(default_factory=dict)
    """The class predicted under each perturbation."""

    def __post_init__(self) -> None:
        # Users' tests get these arrays before the reports are written from them.
        for array in (self.predicted, self.scores, self.labels):
            if array is not None:
                array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.predicted)

    def __repr__(self) -> str:
        return f"<Predictions for {len(self)} images>"

    @property
    def paths(self) -> list[str]:
        return self.data.paths

    @property
    def labels(self) -> Array:
        return self.data.labels

    @cached_property
    def correct(self) -> Array:
        return np.asarray(self.predicted == self.labels)

    @cached_property
    def matrix(self) -> ConfusionMatrix:
        return ConfusionMatrix(len(self.data.classes)).update(self.labels, self.predicted)

    @cached_property
    def probabilities(self) -> Array | None:
        if self.scores is None or self.kind == "probabilities":
            return self.scores
        odds = np.exp(self.scores - self.scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @cached_property
    def mistakes(self) -> Array:
        """Their indices, the most confident first."""
        wrong = np.flatnonzero(~self.correct)
        if self.probabilities is None:
            return wrong
        return wrong[np.argsort(-self.probabilities[wrong, self.predicted[wrong]], kind="stable")]


def kind_of(raw: Array, stated: ScoreKind | None, hinted: ScoreKind | None = None) -> ScoreKind:
    """Whether raw outputs are logits. It decides a prediction only where there is one output."""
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


def class_scores(raw: Array, kind: ScoreKind) -> Array:
    """A lone output is the score of class 1."""
    if raw.shape[1] > 1:
        return raw
    return np.hstack([1 - raw if kind == "probabilities" else np.zeros_like(raw), raw])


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
