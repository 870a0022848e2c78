"""A pass must not rest on what was only assumed: every gate must hold under the other choices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash
from msgspec import structs

from crackqa.arrays import Array
from crackqa.checking import wiring
from crackqa.checking.check import Check, perturbations_of
from crackqa.checking.context import CheckContext
from crackqa.checking.copies import gates_of, run_checks
from crackqa.errors import CrackQAError
from crackqa.metrics.intervals import clopper_pearson_lower
from crackqa.pixels.perturbations import Perturbation
from crackqa.pixels.resize import COMMON_RESIZES, RESIZES
from crackqa.record import Gate
from crackqa.scoring.decisions import Decisions
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.scored_model import Scored, ScoredModel, score
from crackqa.settings.advice import advise
from crackqa.text import counted, itemised, listing, toml_value

_SURE = 0.999
_FIRST_SAMPLE = 120
_HINTS = {
    "resize": f"That is one of {', '.join(RESIZES)}.",
    "short_side": "Set `size` too; if it crops nothing, set `size` alone.",
    "exif": "scikit-image, Keras, TensorFlow and Pillow ignore EXIF (false); OpenCV applies it.",
}


@dataclass(frozen=True, eq=False)
class Alternative:
    """Other preprocessing values, for the models of these names."""

    values: dict[str, Any]
    models: list[str]


def other_choices(scored: Scored) -> list[tuple[str, object]]:
    choices = [("exif", False), *(("resize", name) for name in _other_resizes([scored]))]
    return [(key, value) for key, value in choices if key in _assumed(scored)]


def _other_resizes(models: Iterable[Scored]) -> list[str]:
    used = {scored.record.preprocess.get("resize") for scored in models}
    return [name for name in COMMON_RESIZES if {name} != used]


def _assumed(scored: Scored) -> set[str]:
    """Without the resize, where no picture needs one."""
    assumed = set(scored.record.assumed)
    if "resize" in assumed and isinstance(scored, ScoredModel) and scored.pipeline.crop is None:
        sizes = np.stack([scored.image_stats["height"], scored.image_stats["width"]], axis=1)
        if (sizes == scored.pipeline.size).all() and not scored.pipeline.short_side:
            assumed.remove("resize")
    return assumed


class Confirmation:
    """For a run that would be accepted: an error that asks, if another choice fails a gate."""

    def __init__(self, context: CheckContext, checks: Sequence[Check[Any]]) -> None:
        self._context, self._checks = context, checks
        self._models = {n: one for n, one in context.models.items() if isinstance(one, ScoredModel)}

    def confirm(self, gates: Sequence[Gate]) -> None:
        self._confirm_by_sample(gates)
        if turned := [name for name, one in self._models.items() if "exif" in _assumed(one)]:
            other = self._as_stored(turned)
            gates = self._require_pass(Alternative({"exif": False}, turned), other, self._checks)
            Confirmation(other, self._checks).confirm(gates)

    def _perturbations(self, name: str) -> list[Perturbation]:
        return [] if name else perturbations_of(self._checks)

    def _as_stored(self, names: list[str]) -> CheckContext:
        context = self._context
        for name in names:
            scorer = self._models[name].scorer
            steps = structs.replace(scorer.preprocess, exif=False)
            perturbations = self._perturbations(name)
            rule = self._models[name].predictions.rule
            scored = score(scorer.model, steps, context.data, context.scoring, perturbations, rule)
            if not name:
                settings = structs.replace(context.settings, preprocess=steps)
                context = replace(context, settings=settings)
            context = replace(context, models=context.models | {name: scored})
        return context

    def _alternatives(self) -> Iterator[Alternative]:
        """The candidate's own score vouches for its scale and channels; another's does not."""
        by_table: dict[int, list[str]] = {}
        for name, scored in self._models.items():
            assumed = _assumed(scored)
            if "resize" in assumed:
                by_table.setdefault(id(scored.scorer.preprocess), []).append(name)
            if "short_side" in assumed:  # it may have been trained on whole pictures
                yield Alternative({"short_side": None}, [name])
            if name and assumed & {"scale", "channels"}:
                others = wiring.scalings_no_worse(scored, assumed)
                yield from (Alternative(values, [name]) for values in others)
        for names in by_table.values():
            resizes = _other_resizes(self._models[name] for name in names)
            yield from (Alternative({"resize": resize}, names) for resize in resizes)

    def _confirm_by_sample(self, gates: Sequence[Gate]) -> None:
        """Score a growing random sample, until too few answers change to use up any margin.

        Where that takes the whole set, the gates are simply judged again.
        """
        context = self._context
        if not (open_ones := dict.fromkeys(self._alternatives(), context)):
            return
        margin = min((gate.margin for gate in gates if gate.margin), default=1)
        answers = _all_answers(context)
        if len(answers) > 1:
            margin = max(1, margin // 2)  # one image can move both sides of a comparison
        order, done = _random_order(context.predictions), 0
        while open_ones and done < len(order):
            start, done = (
                done,
                min(len(order), max(2 * done, _FIRST_SAMPLE, 7 * len(order) // margin)),
            )
            self._rescore(open_ones, order[start:done])
            for alternative, other in list(open_ones.items()):
                changed = int((answers != _all_answers(other)).any(axis=0).sum())
                if changed and done == len(order):
                    checks = [check for check in self._checks if check.uses_predictions]
                    self._require_pass(alternative, other, checks)
                elif len(order) * (1 - clopper_pearson_lower(done - changed, done, _SURE)) < margin:
                    del open_ones[alternative]

    def _rescore(self, contexts: dict[Alternative, CheckContext], indices: Array) -> None:
        """Put into each context the answers on these images under its alternative."""
        for name, model in self._models.items():
            own = [one for one in contexts if name in one.models]
            values = [one.values for one in own]
            results = iter(model.decide_sample(indices, values, self._perturbations(name)))
            for one in own:
                models = contexts[one].models
                updated = _updated(models[name].predictions, indices, results)
                new = replace(model, predictions=updated)
                contexts[one] = replace(contexts[one], models=models | {name: new})

    def _require_pass(
        self, alternative: Alternative, other: CheckContext, checks: Sequence[Check[Any]]
    ) -> list[Gate]:
        gates = gates_of(run_checks(checks, other))
        if not (failed := [gate.id for gate in gates if not gate.passed]):
            return gates
        name, keys = alternative.models[0], " and ".join(alternative.values)
        whose, table = (f"the {name}'s", f"{name}.preprocess") if name else ("the", "preprocess")
        given = alternative.values.items()
        values = " and ".join(
            f"no {k}" if v is None else f"{k} = {toml_value(v)}" for k, v in given
        )
        then, now = (one.models[name].predictions.matrix.accuracy for one in (other, self._context))
        advice = advise(other.settings.config, {table: dict.fromkeys(alternative.values, "...")})
        raise CrackQAError(
            f"The verdict depends on {whose} {keys}, which was only assumed. With {values}, "
            f"accuracy is {then:.1%} against {now:.1%}, and "
            f"{counted(len(failed), 'gate fails', 'gates fail')}: {listing(failed)}."
            f"{_by_resize(self._models[name]) if keys == 'resize' else ''}\n"
            f"Which {keys} does production use? {_HINTS.get(keys, '')} Choose that, not what "
            f"scores best, and {advice.where}:\n\n"
            + advice.toml.replace('exif = "..."', "exif = ...  # true or false")
        )


def _random_order(predictions: Predictions) -> Array:
    """By content, so that the cache serves it again. Copies of one file do not come together."""
    seen: Counter[str] = Counter()
    keys = []
    for digest in predictions.hashes:
        seen[digest] += 1
        keys.append(xxhash.xxh3_64_intdigest(digest.encode(), seen[digest]))
    return np.argsort(np.array(keys, np.uint64))


def _updated(before: Predictions, indices: Array, results: Iterator[Decisions]) -> Predictions:
    wrong = (before.labels[indices] + 1) % len(before.data.classes)  # where the scores are NaN
    plain, *others = (row.copy() for row in (before.predicted, *before.perturbed.values()))
    to_review = before.to_review.copy()
    for row, new in zip((plain, *others), results, strict=False):
        row[indices] = np.where(new.predicted < 0, wrong, new.predicted)
        if row is plain:
            to_review[indices] = new.to_review
    perturbed = dict(zip(before.perturbed, others, strict=True))
    return replace(before, predicted=plain, to_review=to_review, scores=None, perturbed=perturbed)


def _all_answers(context: CheckContext) -> Array:
    every = (scored.predictions for scored in context.models.values())
    return np.array([row for one in every for row in (one.answers, *one.perturbed.values())])


def _by_resize(scored: ScoredModel) -> str:
    labels = scored.predictions.labels
    chosen = sample(scored.predictions, max(1, _FIRST_SAMPLE // len(np.unique(labels))))
    found = scored.predict_sample(chosen, [{"resize": name} for name in COMMON_RESIZES])
    scores = (
        f"{n}: {(one == labels[chosen]).mean():.0%}"
        for n, one in zip(COMMON_RESIZES, found, strict=True)
    )
    return f" On a sample of {len(chosen)} images:{itemised(scores)}"
