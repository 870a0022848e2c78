"""A pass must not rest on what was only assumed: every gate must hold under the other choices."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from msgspec.structs import replace

from crackqa.checks import baseline, robustness, slices, thresholds, wiring
from crackqa.checks.base import Exam, Gate
from crackqa.checks.plan import CHECKS, Check
from crackqa.data.resize import COMMON_RESIZES, RESIZES
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import Array
from crackqa.metrics.intervals import clopper_pearson_lower
from crackqa.scoring.answers import Answers, collect_answers
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.reader import View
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


def confirm(exam: Exam, gates: Sequence[Gate]) -> None:
    """For a run that would be accepted: an error that asks, if another choice fails a gate."""
    _confirm_preprocessing(exam, gates)
    exif = Alternative({"exif": False}, *("exif" in _assumed(one) for one in _both(exam)))
    if exif.for_candidate or exif.for_baseline:
        other = _as_stored(exam, exif)
        _confirm_preprocessing(other, _require_pass(exam, exif, other, CHECKS))


def other_choices(answers: Answers) -> list[tuple[str, object]]:
    choices = [("exif", False), *(("resize", name) for name in COMMON_RESIZES[1:])]
    return [(key, value) for key, value in choices if key in _assumed(answers)]


def _both(exam: Exam) -> tuple[Answers, Answers | None]:
    return exam.answers, exam.baseline


def _assumed(answers: Answers | None) -> set[str]:
    """Without the resize, where no picture needs one."""
    if answers is None or answers.scorer is None:
        return set()
    pipeline, facts = answers.scorer.feed.pipeline, answers.facts
    sizes = np.stack([facts["height"], facts["width"]], axis=1)
    fits = pipeline.size is not None and pipeline.crop is None and (sizes == pipeline.size).all()
    return set(answers.assumed) - ({"resize"} if fits else set())


def _as_stored(exam: Exam, exif: Alternative) -> Exam:
    def again(answers: Answers, changes: Sequence[Any] = ()) -> Answers:
        assert answers.scorer is not None
        preprocess = replace(answers.scorer.preprocess, exif=False)
        return collect_answers(answers.model, preprocess, exam.data, exam.workshop, changes)

    if exam.baseline and exif.for_baseline:
        exam = dataclasses.replace(exam, baseline=again(exam.baseline))
    if exif.for_candidate:
        settings = replace(exam.settings, preprocess=replace(exam.settings.preprocess, exif=False))
        exam = dataclasses.replace(
            exam,
            scope=dataclasses.replace(exam.scope, settings=settings),
            answers=again(exam.answers, [gate.change for gate in robustness.plan(exam.scope)]),
        )
    return exam


def _alternatives(exam: Exam) -> Iterator[Alternative]:
    """The candidate's own score vouches for its scale and channels; a baseline's does not."""
    new, old = (_assumed(one) for one in _both(exam))
    together = "resize" in new & old and exam.settings.baseline.preprocess is None
    for name in COMMON_RESIZES[1:]:
        if "resize" in new:
            yield Alternative({"resize": name}, True, together)
        if "resize" in old and not together:
            yield Alternative({"resize": name}, False, True)
    if exam.baseline and old & {"scale", "channels"}:
        for values in wiring.scalings_no_worse(exam.baseline, old):
            yield Alternative(values, False, True)


def _confirm_preprocessing(exam: Exam, gates: Sequence[Gate]) -> None:
    """Scores a growing random sample, until too few answers change to use up any gate's margin.

    Where that takes the whole set, the gates are simply judged again.
    """
    open_ones = {n: (one, exam) for n, one in enumerate(_alternatives(exam))}
    if not open_ones:
        return
    margin = min((gate.margin for gate in gates if gate.margin), default=1)
    if exam.baseline or exam.predictions.changed:
        margin = max(1, margin // 2)  # one image can move both sides of a comparison
    order, done = _random_order(exam.predictions), 0
    while open_ones and done < len(order):
        upto = min(len(order), max(2 * done, _SHOWN_ON, 7 * len(order) // margin))
        open_ones = dict(
            zip(open_ones, _rescored(open_ones.values(), order[done:upto]), strict=True)
        )
        done = upto
        for number, (alternative, other) in list(open_ones.items()):
            changed = _answers_changed(exam, other)
            most = len(order) * (1 - clopper_pearson_lower(done - changed, done, _SURE))
            if changed and done == len(order):
                _require_pass(exam, alternative, other, _ON_PREDICTIONS)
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


def _rescored(pairs: Any, indices: Array) -> list[tuple[Alternative, Exam]]:
    """Each exam, with the answers on these images replaced by those under its alternative."""
    alternatives, exams = map(list, zip(*pairs, strict=True))
    changes = [gate.change for gate in robustness.plan(exams[0].scope)]
    for side, uses, shown in (
        ("answers", "for_candidate", changes),
        ("baseline", "for_baseline", []),
    ):
        users = [n for n, alternative in enumerate(alternatives) if getattr(alternative, uses)]
        if not users:
            continue
        first = getattr(exams[0], side)
        views = [
            View(dataclasses.replace(first.scorer.feed.pipeline, **alternatives[n].values), change)
            for n in users
            for change in (None, *shown)
        ]
        results = iter(first.predict_sample(indices, views))
        for n in users:
            answers = _with_answers(getattr(exams[n], side), indices, results)
            exams[n] = dataclasses.replace(exams[n], **{side: answers})
    return list(zip(alternatives, exams, strict=True))


def _with_answers(answers: Answers, indices: Array, results: Iterator[Array]) -> Answers:
    before = answers.predictions
    wrong = (before.labels[indices] + 1) % len(before.data.classes)  # where the scores are NaN
    plain, *changed = (row.copy() for row in _all_answers(before))
    for row, new in zip((plain, *changed), results, strict=False):
        row[indices] = np.where(new < 0, wrong, new)
    by_name = dict(zip(before.changed, changed, strict=True))
    after = dataclasses.replace(before, predicted=plain, scores=None, changed=by_name)
    return dataclasses.replace(answers, predictions=after)


def _all_answers(predictions: Predictions) -> list[Array]:
    return [predictions.predicted, *predictions.changed.values()]


def _answers_changed(exam: Exam, other: Exam) -> int:
    """On how many images."""
    before, after = (
        np.array([row for one in _both(each) if one for row in _all_answers(one.predictions)])
        for each in (exam, other)
    )
    return int((before != after).any(axis=0).sum())


def _require_pass(
    exam: Exam, alternative: Alternative, other: Exam, checks: Sequence[Check]
) -> list[Gate]:
    gates = [gate for check in checks for gate in check.run(other).gates]
    failed = [gate.id for gate in gates if not gate.passed]
    if not failed:
        return gates
    whose, table, answers, now = "the", "preprocess", other.answers, exam.answers
    if not alternative.for_candidate and other.baseline and exam.baseline:
        whose, table, answers, now = (
            "the baseline's",
            "baseline.preprocess",
            other.baseline,
            exam.baseline,
        )
    keys = " and ".join(alternative.values)
    values = " and ".join(f"{key} = {toml_value(v)}" for key, v in alternative.values.items())
    advice = advise(exam.settings.config, {table: dict.fromkeys(alternative.values, "...")})
    raise CrackQAError(
        f"The verdict depends on {whose} {keys}, which was only assumed. With {values}, accuracy "
        f"is {answers.predictions.matrix.accuracy:.1%} against "
        f"{now.predictions.matrix.accuracy:.1%}, and "
        f"{counted(len(failed), 'gate fails', 'gates fail')}: {listing(failed)}."
        f"{_by_resize(now) if keys == 'resize' else ''}\n"
        f"Which {keys} does production use? {_HINTS.get(keys, '')} Choose that, not what scores "
        f"best, and {advice.where}:\n\n"
        + advice.toml.replace('exif = "..."', "exif = ...  # true or false")
    )


def _by_resize(answers: Answers) -> str:
    assert answers.scorer is not None
    predictions, pipeline = answers.predictions, answers.scorer.feed.pipeline
    chosen = sample(predictions, max(1, _SHOWN_ON // len(predictions.data.classes)))
    views = [View(dataclasses.replace(pipeline, resize=name)) for name in COMMON_RESIZES]
    scores = (
        f"{name}: {(predicted == predictions.labels[chosen]).mean():.0%}"
        for name, predicted in zip(
            COMMON_RESIZES, answers.predict_sample(chosen, views), strict=True
        )
    )
    return f" On a sample of {len(chosen)} images:{itemised(scores)}"
