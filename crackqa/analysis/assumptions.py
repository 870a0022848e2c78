"""A pass must not rest on what was only assumed: every gate must hold under the other choices."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from msgspec.structs import replace

from crackqa.analysis import wiring
from crackqa.arrays import Array
from crackqa.checks import baseline, robustness, slices, thresholds
from crackqa.checks.base import CheckContext, Gate
from crackqa.checks.plan import CHECKS, Check
from crackqa.errors import CrackQAError
from crackqa.metrics.intervals import clopper_pearson_lower
from crackqa.pixels.resize import COMMON_RESIZES, RESIZES
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.reader import View
from crackqa.scoring.scored_model import ScoredModel, score_model
from crackqa.settings.advice import advise
from crackqa.text import counted, itemised, listing, toml_value

_ON_PREDICTIONS: tuple[Check, ...] = (thresholds, baseline, slices, robustness)
_SURE = 0.999
_SHOWN_ON = 120
_HINTS = {
    "resize": f"That is one of {', '.join(RESIZES)}.",
    "exif": "scikit-image, Keras, TensorFlow and Pillow ignore EXIF (false); OpenCV applies it.",
}


@dataclass(frozen=True)
class Alternative:
    values: dict[str, Any]
    for_candidate: bool
    for_baseline: bool


def confirm(context: CheckContext, gates: Sequence[Gate]) -> None:
    """For a run that would be accepted: an error that asks, if another choice fails a gate."""
    _confirm_preprocessing(context, gates)
    exif = Alternative({"exif": False}, *("exif" in _assumed(one) for one in _both(context)))
    if exif.for_candidate or exif.for_baseline:
        other = _as_stored(context, exif)
        _confirm_preprocessing(other, _require_pass(context, exif, other, CHECKS))


def other_choices(scored: ScoredModel) -> list[tuple[str, object]]:
    choices = [("exif", False), *(("resize", name) for name in COMMON_RESIZES[1:])]
    return [(key, value) for key, value in choices if key in _assumed(scored)]


def _both(context: CheckContext) -> tuple[ScoredModel, ScoredModel | None]:
    return context.scored, context.baseline


def _assumed(scored: ScoredModel | None) -> set[str]:
    """Without the resize, where no picture needs one."""
    if scored is None or scored.scorer is None:
        return set()
    pipeline, image_stats = scored.scorer.input_spec.pipeline, scored.image_stats
    sizes = np.stack([image_stats["height"], image_stats["width"]], axis=1)
    fits = pipeline.size is not None and pipeline.crop is None and (sizes == pipeline.size).all()
    return set(scored.assumed) - ({"resize"} if fits else set())


def _as_stored(context: CheckContext, exif: Alternative) -> CheckContext:
    def again(scored: ScoredModel, perturbations: Sequence[Any] = ()) -> ScoredModel:
        assert scored.scorer is not None
        preprocess = replace(scored.scorer.preprocess, exif=False)
        return score_model(scored.model, preprocess, context.data, context.scoring, perturbations)

    if context.baseline and exif.for_baseline:
        context = dataclasses.replace(context, baseline=again(context.baseline))
    if exif.for_candidate:
        settings = replace(
            context.settings, preprocess=replace(context.settings.preprocess, exif=False)
        )
        context = dataclasses.replace(
            context,
            scope=dataclasses.replace(context.scope, settings=settings),
            scored=again(
                context.scored, [gate.perturbation for gate in robustness.plan(context.scope)]
            ),
        )
    return context


def _alternatives(context: CheckContext) -> Iterator[Alternative]:
    """The candidate's own score vouches for its scale and channels; a baseline's does not."""
    new, old = (_assumed(one) for one in _both(context))
    together = "resize" in new & old and context.settings.baseline.preprocess is None
    for name in COMMON_RESIZES[1:]:
        if "resize" in new:
            yield Alternative({"resize": name}, True, together)
        if "resize" in old and not together:
            yield Alternative({"resize": name}, False, True)
    if context.baseline and old & {"scale", "channels"}:
        for values in wiring.scalings_no_worse(context.baseline, old):
            yield Alternative(values, False, True)


def _confirm_preprocessing(context: CheckContext, gates: Sequence[Gate]) -> None:
    """Scores a growing random sample, until too few answers change to use up any gate's margin.

    Where that takes the whole set, the gates are simply judged again.
    """
    open_ones = {n: (one, context) for n, one in enumerate(_alternatives(context))}
    if not open_ones:
        return
    margin = min((gate.margin for gate in gates if gate.margin), default=1)
    if context.baseline or context.predictions.perturbed:
        margin = max(1, margin // 2)  # one image can move both sides of a comparison
    order, done = _random_order(context.predictions), 0
    while open_ones and done < len(order):
        upto = min(len(order), max(2 * done, _SHOWN_ON, 7 * len(order) // margin))
        open_ones = dict(
            zip(open_ones, _rescored(open_ones.values(), order[done:upto]), strict=True)
        )
        done = upto
        for number, (alternative, other) in list(open_ones.items()):
            changed = _answers_changed(context, other)
            most = len(order) * (1 - clopper_pearson_lower(done - changed, done, _SURE))
            if changed and done == len(order):
                _require_pass(context, alternative, other, _ON_PREDICTIONS)
            elif most < margin:
                del open_ones[number]


def _random_order(predictions: Predictions) -> Array:
    """By content, so that the cache serves it again. Copies of one file do not come together."""
    seen: Counter[str] = Counter()
    keys = []
    for digest in predictions.hashes:
        seen[digest] += 1
        keys.append(xxhash.xxh3_64_intdigest(digest.encode(), seen[digest]))
    return np.argsort(np.array(keys, np.uint64))


def _rescored(pairs: Any, indices: Array) -> list[tuple[Alternative, CheckContext]]:
    """Each exam, with the answers on these images replaced by those under its alternative."""
    alternatives, contexts = map(list, zip(*pairs, strict=True))
    perturbations = [gate.perturbation for gate in robustness.plan(contexts[0].scope)]
    for side, uses, shown in (
        ("scored", "for_candidate", perturbations),
        ("baseline", "for_baseline", []),
    ):
        users = [n for n, alternative in enumerate(alternatives) if getattr(alternative, uses)]
        if not users:
            continue
        first = getattr(contexts[0], side)
        views = [
            View(
                dataclasses.replace(first.scorer.input_spec.pipeline, **alternatives[n].values),
                perturbation,
            )
            for n in users
            for perturbation in (None, *shown)
        ]
        results = iter(first.predict_sample(indices, views))
        for n in users:
            scored = _with_answers(getattr(contexts[n], side), indices, results)
            contexts[n] = dataclasses.replace(contexts[n], **{side: scored})
    return list(zip(alternatives, contexts, strict=True))


def _with_answers(scored: ScoredModel, indices: Array, results: Iterator[Array]) -> ScoredModel:
    before = scored.predictions
    wrong = (before.labels[indices] + 1) % len(before.data.classes)  # where the scores are NaN
    plain, *changed = (row.copy() for row in _all_answers(before))
    for row, new in zip((plain, *changed), results, strict=False):
        row[indices] = np.where(new < 0, wrong, new)
    by_name = dict(zip(before.perturbed, changed, strict=True))
    after = dataclasses.replace(before, predicted=plain, scores=None, perturbed=by_name)
    return dataclasses.replace(scored, predictions=after)


def _all_answers(predictions: Predictions) -> list[Array]:
    return [predictions.predicted, *predictions.perturbed.values()]


def _answers_changed(context: CheckContext, other: CheckContext) -> int:
    """On how many images."""
    before, after = (
        np.array([row for one in _both(each) if one for row in _all_answers(one.predictions)])
        for each in (context, other)
    )
    return int((before != after).any(axis=0).sum())


def _require_pass(
    context: CheckContext, alternative: Alternative, other: CheckContext, checks: Sequence[Check]
) -> list[Gate]:
    gates = [gate for check in checks for gate in check.run(other).gates]
    failed = [gate.id for gate in gates if not gate.passed]
    if not failed:
        return gates
    whose, table, scored, now = "the", "preprocess", other.scored, context.scored
    if not alternative.for_candidate and other.baseline and context.baseline:
        whose, table, scored, now = (
            "the baseline's",
            "baseline.preprocess",
            other.baseline,
            context.baseline,
        )
    keys = " and ".join(alternative.values)
    values = " and ".join(f"{key} = {toml_value(v)}" for key, v in alternative.values.items())
    advice = advise(context.settings.config, {table: dict.fromkeys(alternative.values, "...")})
    raise CrackQAError(
        f"The verdict depends on {whose} {keys}, which was only assumed. With {values}, accuracy "
        f"is {scored.predictions.matrix.accuracy:.1%} against "
        f"{now.predictions.matrix.accuracy:.1%}, and "
        f"{counted(len(failed), 'gate fails', 'gates fail')}: {listing(failed)}."
        f"{_by_resize(now) if keys == 'resize' else ''}\n"
        f"Which {keys} does production use? {_HINTS.get(keys, '')} Choose that, not what scores "
        f"best, and {advice.where}:\n\n"
        + advice.toml.replace('exif = "..."', "exif = ...  # true or false")
    )


def _by_resize(scored: ScoredModel) -> str:
    assert scored.scorer is not None
    predictions, pipeline = scored.predictions, scored.scorer.input_spec.pipeline
    chosen = sample(predictions, max(1, _SHOWN_ON // len(predictions.data.classes)))
    views = [View(dataclasses.replace(pipeline, resize=name)) for name in COMMON_RESIZES]
    scores = (
        f"{name}: {(predicted == predictions.labels[chosen]).mean():.0%}"
        for name, predicted in zip(
            COMMON_RESIZES, scored.predict_sample(chosen, views), strict=True
        )
    )
    return f" On a sample of {len(chosen)} images:{itemised(scores)}"
