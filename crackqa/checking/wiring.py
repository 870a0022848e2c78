"""Most terrible scores are wiring. Choose a cure on some images, and confirm it on others."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from crackqa.arrays import Array
from crackqa.i18n import _, joined
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.metrics.paired import sign_flip_p
from crackqa.pixels.preprocess import CHANNELS, SCALES, Pipeline
from crackqa.pixels.resize import COMMON_RESIZES
from crackqa.record import Finding
from crackqa.samples.classes import Classes
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.scored_model import Scored, ScoredModel
from crackqa.settings.advice import advise
from crackqa.text import toml_value

_TO_CHOOSE, _TO_CONFIRM = 100, 300
_FEWEST_A_CLASS = 5
_FEWEST_TO_TELL = 30
_CLEAR_GAIN = 0.05
_LEVEL = 0.02

Changes = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One way to wire the model, and its score on the images that choose."""

    settings: Changes
    order: tuple[int, ...] | None
    """For each output, the class that it really stands for."""
    accuracy: float
    """With each class weighted equally."""

    @property
    def merit(self) -> float:
        """Of two cures that score alike, the simpler is the likelier."""
        return self.accuracy - _CLEAR_GAIN * (len(self.settings) + (self.order is not None))

    def top_level(self, classes: Classes) -> Changes:
        order = [classes.folders[i] or classes.names[i] for i in self.order or ()]
        if order and classes.of_output:  # which of the merged outputs is which, it cannot tell
            return {"classes": ["..."]}
        return {"classes": order} if order else {}

    def described(self, classes: Classes) -> str:
        changes = self.top_level(classes) | self.settings
        return joined(" and ", *(f"{key} = {toml_value(value)}" for key, value in changes.items()))


@dataclass(frozen=True)
class Search:
    """All the trials, and how the best did on other images."""

    classes: Classes
    trials: list[Trial]
    """The present settings first."""
    best: Trial
    held_out: int
    """The images that played no part in choosing `best`, on which the rest is measured."""
    before: float = 0
    after: float = 0
    p_value: float = 1

    def cure(self, config: str | None, table: str = "preprocess") -> Finding | None:
        chance = 1 / len(self.classes.tested)
        if self.p_value > _LEVEL or self.after < max(self.before, chance + 0.05) + _CLEAR_GAIN:
            return None
        advice = advise(config, {"": self.best.top_level(self.classes), table: self.best.settings})
        rest = _(" That is still poor, so look for a second fault too.") if self.after < 0.6 else ""
        message = _(
            "This looks like wiring: with {best}, {held_out} images that played no part in "
            "choosing it score {after:.0%}, against {before:.0%} now.{rest} If that is how the "
            "model was trained and is served, {where}:",
            **self._figures(),
            rest=rest,
            where=advice.where,
        )
        return Finding("wiring", message, [], toml=advice.toml, role="cause")

    def doubt(self) -> str | None:
        """Where no cure was confirmed, why one still cannot be ruled out."""
        lead, figures = "", self._figures()
        if self.best.accuracy >= self.trials[0].accuracy + _CLEAR_GAIN:
            lead = _(
                "The best try, {best}, scores {tried:.0%} against {now:.0%} at present.",
                **figures,
            )
        if self.held_out < _FEWEST_TO_TELL:
            words = _("There are too few images to tell a wiring fault from chance.")
            again = _("Try again with at least {n} different ones.", n=2 * _FEWEST_TO_TELL)
            return joined(" ", lead, words, again)
        others = _("On {held_out} others it scores {after:.0%} against {before:.0%}", **figures)
        if self.after >= self.before + _CLEAR_GAIN and self.p_value > _LEVEL:
            end = _("and those are too few images to tell that from chance.")
        else:
            end = _("so it is no cure.")
        return joined(" ", lead, joined(", ", others, end)) if lead else None

    def _figures(self) -> dict[str, Any]:
        accuracies = {"tried": self.best.accuracy, "now": self.trials[0].accuracy}
        measured = {name: getattr(self, name) for name in ("held_out", "before", "after")}
        return {"best": self.best.described(self.classes), **accuracies, **measured}


def symptom(predictions: Predictions) -> str | None:
    counts = predictions.without_review.matrix.counts
    sizes, scored, total = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    if counts.trace() / total < 1.5 / len(counts):
        return _("Accuracy is under 1.5 times chance")
    taker = scored.argmax()
    if scored[taker] >= 0.9 * total and scored[taker] - sizes[taker] > 0.5 * (total - sizes[taker]):
        name = predictions.data.classes.names[taker]
        return _("Nearly every image is taken for {name}", name=name)
    return _("Another class order would score far better") if _better_order(counts) else None


def search(scored: Scored) -> Search:
    predictions, classes = scored.predictions, scored.predictions.data.classes
    chosen, held_out = _split(scored)
    trials = _trials(scored, chosen, held_out)
    best = max(trials, key=lambda trial: trial.merit)
    if best is trials[0] or not len(held_out):
        return Search(classes, trials, best, len(held_out))
    true, now = predictions.labels[held_out], predictions.predicted[held_out]
    cured = now
    if best.settings and isinstance(scored, ScoredModel):
        [cured] = scored.predict_sample(held_out, [best.settings])
    was_right, is_right = now == true, _reordered(cured, best.order) == true
    sizes = np.bincount(true)
    losses = (was_right.astype(int) - is_right) * np.rint(sizes.max() / sizes[true]).astype(int)
    before, after = _balanced(was_right, true), _balanced(is_right, true)
    return Search(classes, trials, best, len(held_out), before, after, sign_flip_p(losses))


def scalings_no_worse(scored: ScoredModel, keys: Collection[str]) -> list[Changes]:
    """The other values of these settings with which a sample scores about as well, or better."""
    predictions = scored.predictions
    chosen = sample(predictions, max(_FEWEST_A_CLASS, _TO_CHOOSE // len(predictions.data.classes)))
    others = [one for one in _scalings(scored.pipeline) if one.keys() <= set(keys)]
    enough = predictions.correct[chosen].mean() - _CLEAR_GAIN
    return [
        settings
        for settings, predicted in zip(others, scored.predict_sample(chosen, others), strict=True)
        if (predicted == predictions.labels[chosen]).mean() >= enough
    ]


def _split(scored: Scored) -> tuple[Array, Array]:
    """Images to choose a cure on, and others to confirm it on. Copies count once."""
    predictions, count = scored.predictions, len(scored.predictions.data.classes)
    distinct = np.unique(scored.image_stats["pixels"], return_index=True)[1]  # in a random order
    chosen, held_out = [], []
    for label in predictions.data.classes.tested:
        members = distinct[predictions.labels[distinct] == label]
        first = min(-(-len(members) // 2), max(_FEWEST_A_CLASS, _TO_CHOOSE // count))
        chosen.append(members[:first])
        held_out.append(members[first:][: max(_FEWEST_A_CLASS, _TO_CONFIRM // count)])
    return np.concatenate(chosen), np.concatenate(held_out)


def _trials(scored: Scored, chosen: Array, held_out: Array) -> list[Trial]:
    predictions, count = scored.predictions, len(scored.predictions.data.classes)
    true, trials = predictions.labels[chosen], []

    def add(settings: Changes, predicted: Array, labels: Array, for_order: Array) -> None:
        answered = for_order >= 0
        counts = ConfusionMatrix(count).update(labels[answered], for_order[answered]).counts
        for order in dict.fromkeys([None, _better_order(counts)]):
            accuracy = _balanced(_reordered(predicted, order) == true, true)
            trials.append(Trial(settings, order, accuracy))

    free = np.setdiff1d(np.arange(len(predictions)), held_out)
    add({}, predictions.predicted[chosen], predictions.labels[free], predictions.predicted[free])
    if not isinstance(scored, ScoredModel):
        return trials
    pipeline, predict = scored.pipeline, scored.predict_sample

    def attempt(candidates: list[Changes]) -> None:
        for settings, found in zip(candidates, predict(chosen, candidates), strict=True):
            add(settings, found, true, found)

    is_turned = scored.image_stats["is_turned"].any() and not pipeline.takes_files
    turns: list[Changes] = [{"exif": not pipeline.exif}] if is_turned else []
    others = (name for name in COMMON_RESIZES if pipeline.size and name != pipeline.resize)
    resizes: list[Changes] = [{"resize": name} for name in others]
    attempt(
        turns
        if pipeline.function or pipeline.takes_files
        else [*_scalings(pipeline), *resizes, *turns]
    )
    if best := max(trials, key=lambda trial: trial.merit).settings:
        attempt([best | more for more in [*resizes, *turns] if more.keys().isdisjoint(best)])
    return trials


def _reordered(predicted: Array, order: tuple[int, ...] | None) -> Array:
    return predicted if order is None else np.array([*order, -1])[predicted]


def _balanced(right: Array, true: Array) -> float:
    sizes = np.bincount(true)
    return float((np.bincount(true, right)[sizes > 0] / sizes[sizes > 0]).mean())


def _scalings(pipeline: Pipeline) -> Iterator[Changes]:
    normalised = (pipeline.mean, pipeline.std) != (None, None)
    own_colours = pipeline.grey or normalised
    scales = [scale for scale in SCALES if not (own_colours and SCALES[scale].is_for_colour)]
    for scale, channels in product(scales, [pipeline.channels] if pipeline.grey else CHANNELS):
        settings = {"scale": scale} if scale != pipeline.scale else {}
        # Beside a scale that brings its own channel order, the order is always spelled out.
        has_own_order = SCALES[scale].channels or SCALES[pipeline.scale].channels
        if channels != pipeline.channels or (settings and has_own_order):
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
