"""Most terrible scores are wiring: try the likely causes on a sample, and name the cure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from crackqa.checks.base import Finding
from crackqa.data.classes import Classes
from crackqa.data.preprocess import CHANNELS, COLOUR_SCALES, SCALES, Pipeline
from crackqa.data.resize import COMMON_RESIZES
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.metrics.definitions import Array
from crackqa.scoring.answers import Answers
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.reader import View
from crackqa.text import toml_value

_SAMPLE = 100
_FEWEST_A_CLASS = 5
_FAR_BETTER = 0.10
_WORTH_A_CHANGE = 0.03

Changes = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    settings: Changes
    order: tuple[int, ...] | None
    """For each output, the class that it really stands for."""
    accuracy: float

    @property
    def merit(self) -> float:
        """Of two cures that score alike, the simpler is the likelier."""
        return self.accuracy - _WORTH_A_CHANGE * (len(self.settings) + (self.order is not None))

    def assignments(self, classes: Classes) -> dict[str, str]:
        order = [classes.folders[i] or classes.names[i] for i in self.order or ()]
        changes = {"classes": order, **self.settings} if order else self.settings
        return {key: f"{key} = {toml_value(value)}" for key, value in changes.items()}


def symptom(predictions: Predictions) -> str | None:
    counts = predictions.matrix.counts
    sizes, answers, total = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    if counts.trace() / total < 1.5 / len(counts):
        return "Accuracy is under 1.5 times chance"
    taker = answers.argmax()
    if answers[taker] >= 0.9 * total and answers[taker] - sizes[taker] > 0.5 * (
        total - sizes[taker]
    ):
        return f"Nearly every image is taken for {predictions.data.classes.names[taker]}"
    return "Another class order would score far better" if _better_order(counts) else None


def trials(answers: Answers) -> list[Trial]:
    """The present settings first, then each likely alternative, all on one sample."""
    predictions = answers.predictions
    classes = len(predictions.data.classes)
    chosen = sample(predictions, max(_FEWEST_A_CLASS, _SAMPLE // classes))
    if answers.scorer is None or answers.scorer.feed.pipeline.function:
        chosen = np.arange(len(predictions))
    true = predictions.labels[chosen]

    def outcomes(settings: Changes, predicted: Array) -> Iterator[Trial]:
        answered = predicted >= 0
        counts = ConfusionMatrix(classes).update(true[answered], predicted[answered]).counts
        yield Trial(settings, None, float(counts.trace() / len(true)))
        if order := _better_order(counts if settings else predictions.matrix.counts):
            yield Trial(settings, order, float(counts[order, range(classes)].sum() / len(true)))

    tried = list(outcomes({}, predictions.predicted[chosen]))
    if answers.scorer is None or answers.scorer.feed.pipeline.function:
        return tried
    pipeline = answers.scorer.feed.pipeline

    def attempt(candidates: list[Changes]) -> None:
        views = [View(replace(pipeline, **settings)) for settings in candidates]
        for settings, predicted in zip(
            candidates, answers.predict_sample(chosen, views), strict=True
        ):
            tried.extend(outcomes(settings, predicted))

    resizes = [
        {"resize": name} for name in COMMON_RESIZES if pipeline.size and name != pipeline.resize
    ]
    attempt([*_scalings(pipeline), *resizes])
    best = max(tried, key=lambda trial: trial.merit).settings
    if best and resizes and "resize" not in best:
        attempt([best | resize for resize in resizes])
    return tried


def cure(tried: list[Trial], classes: Classes, table: str = "preprocess") -> Finding | None:
    now, best = tried[0], max(tried, key=lambda trial: trial.merit)
    if best.accuracy < max(now.accuracy + _FAR_BETTER, 1.5 / len(classes), 0.5):
        return None
    lines = best.assignments(classes)
    steps = [line for key, line in lines.items() if key != "classes"]
    blocks = [lines.get("classes"), "\n".join([f"[{table}]", *steps]) if steps else None]
    return Finding(
        "wiring",
        f"This looks like wiring: with {' and '.join(lines.values())} the sample scores "
        f"{best.accuracy:.0%}, against {now.accuracy:.0%} now. If that is how the model "
        "was trained "
        "and is served, put this in crackqa.toml:",
        [],
        toml="\n\n".join(filter(None, blocks)),
    )


def diagnose(answers: Answers) -> list[Finding]:
    """For a rejected run. It never changes the verdict."""
    if (seen := symptom(answers.predictions)) is None:
        return []
    found = cure(trials(answers), answers.predictions.data.classes)
    what = (
        "class order" if answers.scorer is None else "class order, scale, channel order or resize"
    )
    nothing = (
        f"{seen}, and no other {what} cures it. Check that the weights are the trained ones, and "
        "that the labels are right."
    )
    return [found or Finding("no_cure", nothing, [])]


def _scalings(pipeline: Pipeline) -> Iterator[Changes]:
    normalised = (pipeline.mean, pipeline.std) != (None, None)
    own_colours = pipeline.grey or normalised
    scales = [scale for scale in SCALES if not (own_colours and scale in COLOUR_SCALES)]
    for scale, channels in product(scales, [pipeline.channels] if pipeline.grey else CHANNELS):
        settings = {"scale": scale} if scale != pipeline.scale else {}
        # caffe brings its own channel order, so beside it the order is always spelled out.
        if channels != pipeline.channels or (settings and "caffe" in (scale, pipeline.scale)):
            settings["channels"] = channels
        if settings:
            yield settings
        if normalised:
            yield settings | {"mean": 0, "std": 1}


def _better_order(counts: Array) -> tuple[int, ...] | None:
    if (counts.diagonal() >= counts.max(axis=1)).all():
        return None
    from scipy.optimize import linear_sum_assignment

    outputs, classes = linear_sum_assignment(counts.T + 0.1 * np.eye(len(counts)), maximize=True)
    right = counts[classes, outputs].sum()
    # A class that is merely weak is no wiring fault: every moved class must then be mostly right.
    moved = classes != outputs
    gain = (right - counts.trace()) / max(1, counts[classes[moved]].sum())
    return tuple(classes.tolist()) if gain >= 0.3 and right >= 0.5 * counts.sum() else None
