"""Predictions on the validation set, from either source: a model, or a predictions.csv."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.locate import file_sha256
from crackqa.models.model import Model
from crackqa.pixels.perturbations import Perturbation
from crackqa.pixels.preprocess import Pipeline, decoding_of
from crackqa.record import ModelRecord, ScoreKind
from crackqa.samples.dataset import Dataset, Sample
from crackqa.scoring.decisions import DecisionRule, Decisions, kind_of, output_scores
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.predictions_csv import read_predictions
from crackqa.scoring.progress import progress
from crackqa.scoring.repeat import Repetition, repeat
from crackqa.scoring.scorer import Scorer, ScoringContext
from crackqa.scoring.stream import gather, refuse_unreadable
from crackqa.scoring.view import View
from crackqa.settings.advice import advise
from crackqa.settings.schema import Graph, Preprocess
from crackqa.text import counted, listing

_DARK_BY_CHANCE = {14: 0.1, 12: 0.02}  # the share of true 16-bit images that may fill no more bits


class PredictionsFile:
    """A predictions.csv, as a source of predictions."""

    def __init__(self, path: str, scores: ScoreKind | None) -> None:
        if not os.path.isfile(path):
            raise CrackQAError(f"The predictions {path} do not exist. Check the path.")
        self.path, self.scores, self.sha256 = path, scores, file_sha256(path)


PredictionSource = Model | PredictionsFile


def is_predictions_file(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and os.fspath(given).lower().endswith(".csv")


def open_source(
    given: Any, graph: Graph, classes: int, *, trusted: bool, architecture: Any
) -> PredictionSource:
    if isinstance(given, PredictionSource):
        return given
    if is_predictions_file(given):
        return PredictionsFile(os.path.abspath(given), graph.scores)
    return Model(given, graph, classes, trusted=trusted, architecture=architecture)


@dataclass(frozen=True)
class Scored:
    """What any source gives."""

    record: ModelRecord
    predictions: Predictions
    image_stats: Array


@dataclass(frozen=True)
class ScoredModel(Scored):
    """What a model gives, which can be asked again."""

    scorer: Scorer
    repetition: Repetition

    @property
    def pipeline(self) -> Pipeline:
        return self.scorer.input_spec.pipeline

    def decide_sample(
        self,
        indices: Array,
        alternatives: Sequence[dict[str, Any]],
        perturbations: Sequence[Perturbation] = (),
    ) -> list[Decisions]:
        """On some images under other preprocessing; the class is -1 where the scores are NaN.

        For each alternative come the plain answers, then those under each perturbation.
        """
        views = [
            View(replace(self.pipeline, **steps), perturbation)
            for steps in alternatives
            for perturbation in (None, *perturbations)
        ]
        in_order, place = np.unique(indices, return_inverse=True)  # a frame is then decoded once
        all_raw = self.scorer.score_sample(self.predictions.data.samples(in_order), views)
        if not self.repetition.unstable:
            self.scorer.save()

        def decided(raw: Array) -> Decisions:
            kind, is_finite = self.predictions.kind, np.isfinite(raw).all(axis=1)
            predicted, to_review = self.predictions.rule.decide(output_scores(raw, kind), kind)
            return Decisions(np.where(is_finite, predicted, -1), to_review)

        return [decided(raw[place]) for raw in all_raw]

    def predict_sample(self, indices: Array, alternatives: Sequence[dict[str, Any]]) -> list[Array]:
        return [one.predicted for one in self.decide_sample(indices, alternatives)]


def score(
    source: PredictionSource,
    preprocess: Preprocess,
    data: Dataset,
    scoring: ScoringContext,
    perturbations: Sequence[Perturbation] = (),
    rule: DecisionRule | None = None,
) -> Scored:
    """`rule` is for a model that has other outputs or another threshold than the candidate."""
    rule = rule or DecisionRule.of(data.classes, scoring.settings)
    if isinstance(source, Model):
        scorer = Scorer(source, preprocess, rule.classes, scoring)
        return _score_model(scorer, rule, data, perturbations)
    samples = data.samples()
    with progress(scoring.terminal, "reading", len(samples)) as advance:
        read = gather(scoring.survey(samples, decoding_of(preprocess)), samples, advance)
    refuse_unreadable(read.problems, samples)
    predictions = read_predictions(source.path, data, read.hashes, source.scores, rule)
    record = ModelRecord(source.path, source.sha256, "predictions.csv")
    return Scored(record, predictions, read.image_stats)


def _score_model(
    scorer: Scorer, rule: DecisionRule, data: Dataset, perturbations: Sequence[Perturbation]
) -> Scored:
    model, samples = scorer.model, data.samples()
    raw = scorer.score_all(samples, perturbations)
    ask_for_bits(raw.image_stats, samples, scorer.scoring.settings.config)
    for view, scores in zip(scorer.views(perturbations), raw.scores, strict=True):
        _refuse_nan(scores, view, model, data)
    kind = kind_of(raw.scores[0], model.graph.scores, scorer.info.scores)
    plain, *others = (output_scores(scores, kind) for scores in raw.scores)
    rule.require_probabilities(f"the model {model.path}", plain, kind)
    changed = (rule.decide(scores, kind).predicted for scores in others)
    perturbed = dict(zip((one.name for one in perturbations), changed, strict=True))
    decisions = rule.decide(plain, kind)
    predictions = Predictions(data, raw.hashes, *decisions, rule, plain, kind, perturbed)
    repetition = repeat(scorer, predictions)
    if not repetition.unstable:
        scorer.save()
    is_assumed = {
        "exif": scorer.preprocess.exif is None
        and not scorer.input_spec.pipeline.takes_files
        and raw.image_stats["is_turned"].any(),
        "scores": raw.scores[0].shape[1] == 1 and not (model.graph.scores or scorer.info.scores),
    }
    record = ModelRecord(
        model.path,
        model.sha256,
        model.format,
        examined=True,
        info=scorer.info,
        layout=scorer.input_spec.layout,
        scores=kind,
        preprocess=scorer.input_spec.pipeline.described(),
        assumed=(*scorer.input_spec.assumed, *filter(is_assumed.get, is_assumed)),
        file=model.files.path,
        others=model.others,
    )
    return ScoredModel(record, predictions, raw.image_stats, scorer, repetition)


def ask_for_bits(image_stats: Array, samples: Sequence[Sample], config: str | None) -> None:
    """16-bit files that leave their high bits empty would read nearly black."""
    filled = image_stats["bits_filled"]
    deep = np.flatnonzero(filled)
    for most, by_chance in _DARK_BY_CHANCE.items():
        if len(dim := deep[filled[deep] <= most]) <= by_chance * len(deep):
            continue
        bits = max(8, -(-int(filled[dim].max()) // 2) * 2)
        advice = advise(config, {"preprocess": {"bits": bits}})
        raise CrackQAError(
            f"{counted(len(dim), '16-bit image uses', '16-bit images use')} no more than {bits} "
            f"bits, and would read nearly black: {listing((samples[i] for i in dim), 3)}. How many "
            f"bits does the camera give? If {bits}, {advice.where} (or bits = 16, if they are "
            f"really that dark):\n\n{advice.toml}"
        )


def _refuse_nan(raw: Array, view: View, model: Model, data: Dataset) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(raw).all(axis=1))):
        under = f" under {view.perturbation.name}" if view.perturbation else ""
        raise CrackQAError(
            f"The model {model.path} gave NaN or infinite scores for {counted(len(bad), 'image')}"
            f"{under}: {listing(data.paths[index] for index in bad)}. Check that training did not "
            "diverge, and that `scale` under [preprocess] is the one it was trained with."
        )
