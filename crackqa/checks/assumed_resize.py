"""An assumed resize must not certify pixels that production never sees."""

from dataclasses import replace

import numpy as np

from crackqa.checks import thresholds
from crackqa.checks.base import Exam
from crackqa.data.resize import COMMON_RESIZES, RESIZES
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import Array
from crackqa.metrics.paired import Paired, holm
from crackqa.scoring.predictions import sample
from crackqa.scoring.reader import View
from crackqa.text import exact, itemised

_SAMPLE = 120
_FEWEST_A_CLASS = 8


def confirm(exam: Exam) -> None:
    """For a run that would be accepted: an error if another common resize would clearly fail."""
    scorer, predictions = exam.answers.scorer, exam.predictions
    if scorer is None or "resize" not in scorer.feed.assumed:
        return
    pipeline = scorer.feed.pipeline
    sizes = np.stack([exam.answers.facts["height"], exam.answers.facts["width"]], axis=1)
    if pipeline.crop is None and (sizes == pipeline.size).all():
        return
    chosen = sample(predictions, max(_FEWEST_A_CLASS, _SAMPLE // len(exam.data.classes)))
    others = [name for name in COMMON_RESIZES if name != pipeline.resize]
    views = [View(replace(pipeline, resize=name)) for name in others]
    answers = dict(zip(others, exam.answers.predict_sample(chosen, views), strict=True))
    if not any(_clearly_fails(exam, chosen, predicted) for predicted in answers.values()):
        return
    answers = {pipeline.resize: predictions.predicted[chosen], **answers}
    scores = (
        f"{name}: {(predicted == exam.data.labels[chosen]).mean():.0%}"
        for name, predicted in answers.items()
    )
    raise CrackQAError(
        "The verdict depends on the resize, which was only assumed. Accuracy on a sample of "
        f"{len(chosen)} images:{itemised(scores)}\nWhich resize does production use? Set that one "
        f"in crackqa.toml, not the one that scores best ({', '.join(RESIZES)}):\n\n"
        '[preprocess]\nresize = "..."'
    )


def _clearly_fails(exam: Exam, chosen: Array, predicted: Array) -> bool:
    """The loss on the sample is real, and carried over to the whole set it fails a gate."""
    true, before = exam.data.labels[chosen], exam.predictions.predicted[chosen]
    if (predicted < 0).any():
        return True
    parts = [np.ones(len(true), bool), *(true == label for label in np.unique(true))]
    overall, *by_class = (
        Paired.of((before == true)[part], (predicted == true)[part], chosen[part]).p_worse()
        for part in parts
    )
    if min(overall, *holm(by_class)) > 0.05:
        return False
    counts = exam.predictions.matrix.counts.astype(float)
    stands_for = counts.sum(axis=1)[true] / np.bincount(true)[true]
    np.add.at(counts, (true, predicted), stands_for)
    np.add.at(counts, (true, before), -stands_for)
    projected = np.rint(counts.clip(0)).astype(np.int64)
    return any(
        gate.value(projected) <= exact(gate.threshold) for gate in thresholds.plan(exam.scope)
    )
