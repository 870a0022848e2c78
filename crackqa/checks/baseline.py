"""The candidate against the model in service, image by image."""

import bisect
from fractions import Fraction

import numpy as np
from msgspec import Struct

from crackqa.analysis import wiring
from crackqa.analysis.measures import ModelRecord, describe_model, measure
from crackqa.arrays import Array
from crackqa.checks import repeatable
from crackqa.checks.base import (
    CheckContext,
    CheckResult,
    Gate,
    PlannedGate,
    Scope,
    margin_words,
    sentence,
)
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import OVERALL, PER_CLASS
from crackqa.metrics.paired import Paired, holm, sign_flip_p
from crackqa.models.model import Model
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.scored_model import ScoredModel, score_model
from crackqa.scoring.scorer import ScoringContext
from crackqa.settings import Baseline
from crackqa.text import exact, percent, plain_percent, points

_LEVEL = 0.05


class Shift(Struct, frozen=True):
    before: float
    after: float
    change: float


class Comparison(Struct, frozen=True):
    model: ModelRecord
    confusion_matrix: list[list[int]]
    metrics: dict[str, Shift]
    turned_right: list[str]
    turned_wrong: list[str]
    p_values: dict[str, float]


def plan(scope: Scope) -> list[PlannedGate]:
    given, default = scope.settings.baseline, Baseline()
    if given.model is None:
        return []
    limits = [("accuracy", given.max_drop, default.max_drop)] + [
        (scope.classes.names[index], given.max_class_drop, default.max_class_drop)
        for index in scope.classes.tested
    ]
    return [
        PlannedGate(f"no_regression[{name}]", "no_regression", name, limit, usual, at_most=True)
        for name, limit, usual in limits
    ]


def run(context: CheckContext) -> CheckResult:
    if context.baseline is None:
        return CheckResult()
    planned = plan(context.scope)
    old, new, data = context.baseline, context.predictions, context.data
    was_right = old.predictions.correct
    parts = [np.ones(len(data), bool), *(data.labels == index for index in data.classes.tested)]
    pairs = [Paired.of(was_right[part], new.correct[part], context.unit[part]) for part in parts]
    overall, *by_class = (pair.p_worse() for pair in pairs)
    rivals = [[], *(by_class[:i] + by_class[i + 1 :] for i in range(len(by_class)))]
    p_values = [overall, *holm(by_class)]
    gates = [
        _judge(gate, pair, p, others, Fraction(int(was_right[part].sum()), int(part.sum())))
        for gate, pair, p, others, part in zip(planned, pairs, p_values, rivals, parts, strict=True)
    ]
    comparison = Comparison(
        model=describe_model(old),
        confusion_matrix=old.predictions.matrix.counts.tolist(),
        metrics=_shifts(context, old),
        turned_right=[data.paths[i] for i in np.flatnonzero(new.correct & ~was_right)],
        turned_wrong=[data.paths[i] for i in new.mistakes if was_right[i]],
        p_values={gate.id: p for gate, p in zip(planned, p_values, strict=True)},
    )
    return CheckResult(gates, details={"baseline": comparison})


def open_baseline(scope: Scope) -> Model | None:
    settings, given = scope.settings, scope.settings.baseline
    if given.model is None:
        return None
    try:
        return Model(
            given.model, given.graph, len(scope.classes), trusted=settings.trust_model_code
        )
    except CrackQAError as error:
        raise CrackQAError(f"The baseline: {error}") from None


def score_baseline(model: Model, candidate: Predictions, scoring: ScoringContext) -> ScoredModel:
    """A baseline that is badly fed would be easy to beat, so that is an error, not a pass."""
    settings = scoring.settings
    preprocess = settings.baseline.preprocess or settings.preprocess
    try:
        old = score_model(model, preprocess, candidate.data, scoring)
    except CrackQAError as error:
        message = (
            str(error)
            .replace("[graph", "[baseline.graph")
            .replace("[preprocess]", "[baseline.preprocess]")
        )
        raise CrackQAError(f"The baseline: {message}") from None
    if old.repetition and old.repetition.unstable:
        fault = repeatable.fault(old.repetition).replace("[graph", "[baseline.graph")
        raise CrackQAError(f"The baseline {model.path} is {fault}.")
    if wiring.symptom(old.predictions) and not wiring.symptom(candidate):
        search = wiring.search(old)
        found = search.cure(settings.config, "baseline.preprocess")
        if found and search.best.order:
            raise CrackQAError(
                f"The baseline {model.path} has its classes in another order than the "
                "candidate, so "
                "beating it would prove nothing. Run it alone with its own `classes`, and use that "
                "run's predictions.csv as the baseline."
            )
        if found:
            raise CrackQAError(
                f"The baseline {model.path} scores so badly that beating it would prove nothing. "
                f"{found.message}\n\n{found.toml}"
            )
    return old


def _judge(
    planned: PlannedGate, pair: Paired, p: float, other_ps: list[float], before: Fraction
) -> Gate:
    limit, drop = planned.threshold, pair.drop
    over, real = drop > exact(limit), p <= _LEVEL
    passed = not (over or real)

    def flips(moved: int) -> bool:
        net = _moved(pair.net, -moved if passed else moved)
        fails = (
            Fraction(-int(net.sum()), pair.images) > exact(limit)
            or holm([sign_flip_p(net), *other_ps])[0] <= _LEVEL
        )
        return fails == passed

    reach = next(2**power for power in range(64) if flips(2**power))
    images = bisect.bisect_left(range(reach + 1), True, reach // 2, key=flips)
    low, high = pair.drop_interval()
    subject = "accuracy" if planned.label == "accuracy" else f"{planned.label}: recall"
    change = (
        f"{subject} went from {percent(before)} to {percent(before - drop)} "
        f"({points(-float(drop))} points, "
        f"95% interval {points(-high)} to {points(-low)}; {pair.turned_right} turned right, "
        f"{pair.turned_wrong} turned wrong)"
    )
    faults = [f"the drop is real (p = {p:.2g})"] * real
    faults += [
        f"the drop of {percent(drop, limit)} is over the limit of {plain_percent(limit)}"
    ] * over
    reading = f"not shown to be worse (p = {p:.2g})" if drop > 0 else "no drop"
    margin = images if passed else -images
    message = sentence(change, *(faults or [reading]), f"about {margin_words(margin)}")
    return Gate(planned.id, float(drop), limit, passed, message, True, (low, high), margin=margin)


def _moved(net: Array, images: int) -> Array:
    """With that many more images right, mending the losses first; negative, with more wrong."""
    net = np.sort(net[net != 0])
    if images < 0:
        return np.concatenate([net, np.full(-images, -1)])
    losses = -np.minimum(net, 0)
    mended = np.diff(np.minimum(losses.cumsum(), images), prepend=0)
    return np.concatenate([net + mended, np.ones(images - mended.sum(), np.int64)])


def _shifts(context: CheckContext, old: ScoredModel) -> dict[str, Shift]:
    def flat(scored: ScoredModel) -> dict[str, float]:
        metrics = measure(scored.predictions, context.settings)
        figures = {name: getattr(metrics, name) for name in OVERALL}
        if metrics.crack:
            figures |= {
                f"crack_{name}": getattr(metrics.crack, name)
                for name in ("sensitivity", "specificity")
            }
        for name in PER_CLASS:
            figures |= {f"{name}[{label}]": own[name] for label, own in metrics.per_class.items()}
        return figures

    before = flat(old)
    return {
        name: Shift(before[name], now, now - before[name])
        for name, now in flat(context.scored).items()
    }
