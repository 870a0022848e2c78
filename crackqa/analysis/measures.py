"""What is reported of a model and its answers, gated or not."""

from typing import Any

from msgspec import Struct

from crackqa.metrics.confusion import TwoClassView
from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric, Tally
from crackqa.models.base import ModelInfo
from crackqa.samples.classes import no_crack_class
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.scored_model import ScoredModel
from crackqa.settings import Settings


class Metrics(Struct, frozen=True):
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    mean_class_f1: float
    per_class: dict[str, dict[str, float]]
    crack: TwoClassView | None = None


class ModelRecord(Struct, frozen=True):
    path: str | None = None
    sha256: str | None = None
    format: str | None = None
    examined: bool = False
    info: ModelInfo | None = None
    layout: str | None = None
    scores: str | None = None
    preprocess: dict[str, Any] = {}
    assumed: tuple[str, ...] = ()
    file: str | None = None
    """What was loaded: of a folder, the checkpoint or the file in it."""
    others: dict[str, str] = {}
    """The files of other models that the folder held, with their checksums."""


def measure(predictions: Predictions, settings: Settings) -> Metrics:
    """Untested classes stay out of the averages; predicting one is still a mistake."""
    classes, matrix = predictions.data.classes, predictions.matrix
    no_crack, tally = no_crack_class(classes, settings), Tally.of(matrix.counts)

    def value(name: str, over: tuple[int, ...]) -> float:
        return float(Metric(name, over).exact(tally))

    return Metrics(
        **{name: value(name, classes.tested) for name in OVERALL},
        per_class={
            classes.names[index]: {name: value(name, (index,)) for name in PER_CLASS}
            for index in classes.tested
        },
        crack=matrix.crack_view(no_crack)
        if no_crack is not None and no_crack in classes.tested
        else None,
    )


def describe_model(scored: ScoredModel) -> ModelRecord:
    model, scorer, predictions = scored.model, scored.scorer, scored.predictions
    if scorer is None:
        return ModelRecord(model.path, model.sha256, model.format)
    return ModelRecord(
        model.path,
        model.sha256,
        model.format,
        examined=True,
        info=scorer.info,
        layout=scorer.input_spec.layout,
        scores=predictions.kind,
        preprocess=scorer.input_spec.pipeline.described(),
        assumed=scored.assumed,
        file=model.files.path,
        others=model.others,
    )
