"""Everything that one model, or one predictions.csv, says about the validation set."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.model import Model
from crackqa.pixels.perturbations import Perturbation
from crackqa.pixels.preprocess import decoding_of
from crackqa.samples.dataset import Dataset
from crackqa.scoring.predictions import Predictions, class_scores, kind_of
from crackqa.scoring.predictions_csv import read_predictions
from crackqa.scoring.progress import progress
from crackqa.scoring.reader import View
from crackqa.scoring.repeat import Repetition, repeat
from crackqa.scoring.scorer import Scorer, ScoringContext
from crackqa.scoring.stream import gather, refuse_unreadable
from crackqa.settings import Preprocess
from crackqa.settings.advice import advise
from crackqa.text import counted, listing

_PIXELS_KEPT = 3_000_000
_DARK_BY_CHANCE = {14: 0.1, 12: 0.02}  # the share of true 16-bit images that may fill no more bits


@dataclass(frozen=True)
class ScoredModel:
    model: Model
    predictions: Predictions
    image_stats: Array
    scorer: Scorer | None = None
    """None for a predictions.csv, as is `repetition`."""
    repetition: Repetition | None = None
    lone_output: bool = False

    @property
    def assumed(self) -> tuple[str, ...]:
        """The settings that mattered, and that neither the user nor the model settled."""
        if self.scorer is None:
            return ()
        is_open = {
            "exif": self.scorer.preprocess.exif is None and self.image_stats["is_turned"].any(),
            "scores": self.lone_output and not (self.model.graph.scores or self.scorer.info.scores),
        }
        return (*self.scorer.input_spec.assumed, *(key for key in is_open if is_open[key]))

    def predict_sample(self, indices: Array, views: Sequence[View]) -> list[Array]:
        """The classes predicted for some of the images under each view; -1 where scores are NaN."""
        assert self.scorer is not None
        files = [self.predictions.data.file(index) for index in indices]
        return [
            np.where(
                np.isfinite(raw).all(axis=1),
                class_scores(raw, self.predictions.kind).argmax(axis=1),
                -1,
            )
            for raw in self.scorer.score_sample(files, views)
        ]

    def pictures_at_hand(self, indices: Array) -> dict[str, Array]:
        """By hash, the resized pictures of the first of these images, where they are cached."""
        if self.scorer is None or (size := self.scorer.input_spec.pipeline.size) is None:
            return {}
        hashes = [self.predictions.hashes[i] for i in indices[: _PIXELS_KEPT // math.prod(size)]]
        return self.scorer.plain.cached_pictures(self.scorer.scoring.cache, hashes)

    def save(self) -> None:
        if self.scorer and self.repetition and not self.repetition.unstable:
            self.scorer.save()


def score_model(
    model: Model,
    preprocess: Preprocess,
    data: Dataset,
    scoring: ScoringContext,
    perturbations: Sequence[Perturbation] = (),
) -> ScoredModel:
    files = [data.file(index) for index in range(len(data))]
    if model.is_predictions:
        with progress(scoring.terminal, "reading", len(files)) as advance:
            read = gather(scoring.survey(files, decoding_of(preprocess)), files, advance)
        refuse_unreadable(read.problems, files)
        return ScoredModel(
            model,
            read_predictions(model.files.path, data, read.hashes, model.graph.scores),
            read.image_stats,
        )
    scorer = Scorer(model, preprocess, data.classes, scoring)
    scored = scorer.score_all(files, perturbations)
    ask_for_bits(scored.image_stats, files, scoring.settings.config)
    for view, raw in zip(scorer.views(perturbations), scored.scores, strict=True):
        _refuse_nan(raw, view, model, data)
    kind = kind_of(scored.scores[0], model.graph.scores, scorer.info.scores)
    scores, *perturbed = (class_scores(raw, kind) for raw in scored.scores)
    predictions = Predictions(
        data,
        scored.hashes,
        scores.argmax(axis=1),
        scores,
        kind,
        {
            perturbation.name: rows.argmax(axis=1)
            for perturbation, rows in zip(perturbations, perturbed, strict=True)
        },
    )
    lone = scored.scores[0].shape[1] == 1
    result = ScoredModel(
        model, predictions, scored.image_stats, scorer, repeat(scorer, predictions), lone
    )
    result.save()
    return result


def ask_for_bits(image_stats: Array, files: Sequence[str], config: str | None) -> None:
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
            f"bits, and would read nearly black: {listing((files[i] for i in dim), 3)}. How many "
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
