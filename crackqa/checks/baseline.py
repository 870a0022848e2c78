"""The candidate against the model in service, image by image."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from crackqa.checking import wiring
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.regression_gate import LEVEL, reading_of, regression_gate
from crackqa.checking.same_inputs import is_same_place, wiring_objections
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.metrics.definitions import OVERALL, PER_CLASS
from crackqa.metrics.paired import Paired, holm, holm_levels
from crackqa.models.model import Model, stated_names
from crackqa.pixels.preprocess import check_preprocess
from crackqa.record import LOSS, Comparison, ModelInfo, Record, Shift
from crackqa.samples.class_names import outputs_named
from crackqa.samples.classes import Classes
from crackqa.scoring.decisions import DecisionRule
from crackqa.scoring.predictions import Predictions, measure
from crackqa.scoring.scored_model import (
    PredictionSource,
    Scored,
    ScoredModel,
    is_predictions_file,
    open_source,
    score,
)
from crackqa.scoring.scorer import Scorer
from crackqa.settings.keys import Form, Table, Verify
from crackqa.settings.schema import Graph, Preprocess, Production, Settings, check_share

_OWN_TABLES = re.compile(r"(?<=[\[.])(?<!baseline\.)(?=graph[\].]|preprocess\])")
_SHOWN = (*OVERALL, "crack_sensitivity", "crack_specificity")


class Baseline(Table, frozen=True):
    """[baseline]"""

    short_form: ClassVar[str] = "model"
    model: Annotated[Any, Form.PATH, Verify.BY_OWNER] = None
    architecture: Annotated[Any, Form.ARCHITECTURE] = None
    classes: Annotated[tuple[str, ...] | None, Form.NAME] = None
    crack_threshold: float | bool | None = None
    """False for the highest score, whatever the candidate's rule."""
    max_drop: Annotated[float, Verify.IN_GATES] = 0.02
    max_class_drop: Annotated[float, Verify.IN_GATES] = 0.05
    graph: Annotated[Graph, Verify.BY_OWNER] = Graph()
    preprocess: Annotated[Preprocess | None, Verify.BY_OWNER] = None

    def __post_init__(self) -> None:
        check_share("[baseline] crack_threshold", self.crack_threshold)
        check_share("[baseline] max_drop", self.max_drop, may_be_one=True)
        check_share("[baseline] max_class_drop", self.max_class_drop, may_be_one=True)


class BaselineSettings(Table, frozen=True):
    """This check's keys."""

    baseline: Baseline = Baseline()


class BaselineCheck(Check[BaselineSettings]):
    """Neither accuracy nor a class's recall may drop significantly, or by more than its limit."""

    name, settings_type, section = (
        "baseline",
        BaselineSettings,
        '{% include "sections/baseline.html" %}',
    )
    title, link = _("Against the model in service"), _("Baseline")
    tests = {"no_regression": "The model is not worse than the one in service."}
    hints = {"baseline": _("baseline (give --baseline)")}
    plain_hints = {"baseline": _("whether it is as good as the model now in use")}
    advice = _("Look at the images that turned wrong, and at what changed in training.")

    @staticmethod
    def marks(record: Record) -> dict[str, Collection[str]]:
        return {_("turned wrong"): record.baseline.turned_wrong} if record.baseline else {}

    def plan(self) -> Iterator[PlannedGate]:
        given, usual, classes = self.settings.baseline, Baseline(), self.scope.classes
        check_preprocess(given.preprocess or Preprocess())
        limits = [("accuracy", _("accuracy"), given.max_drop, usual.max_drop)] + [
            (name, joined(": ", name, _("recall")), given.max_class_drop, usual.max_class_drop)
            for name in map(classes.names.__getitem__, classes.tested)
        ]
        for name, subject, limit, default in limits if given.model is not None else ():
            change = _("{metric} against the baseline", metric=subject)
            names = (f"no_regression[{name}]", "no_regression", name, change)
            yield PlannedGate(*names, limit, LOSS, at_most=True, default=default)

    def prepare(self) -> None:
        with _about_the_baseline():
            self._source = self._open() if self.planned else None

    @cached_property
    def _classes(self) -> Classes:
        """The data's, by the baseline's own outputs."""
        given, classes = self.settings.baseline, self.scope.classes
        if given.classes and is_predictions_file(given.model):
            raise CrackQAError(
                "A predictions.csv names its own classes. Remove [baseline] classes."
            )
        stated = stated_names(given.model, trusted=self.scope.settings.trust_model_code)
        if given.classes:
            return outputs_named(str(given.model), given.classes, classes)
        with suppress(CrackQAError):  # other words altogether are checked as it is scored
            return outputs_named(given.model, stated, classes)
        return classes

    def _rule(self) -> DecisionRule:
        """Both models decide every image: sending hard ones to review would flatter either."""
        settings, own = self.scope.settings, self.settings.baseline.crack_threshold
        threshold = settings.production.crack_threshold if own is None else own
        production = Production(crack_threshold=None if threshold is False else threshold)
        return DecisionRule.of(self._classes, replace(settings, production=production))

    def _open(self) -> PredictionSource:
        given, trusted = self.settings.baseline, self.scope.settings.trust_model_code
        how = {"trusted": trusted, "architecture": given.architecture}
        return open_source(given.model, given.graph, self._classes.outputs, **how)

    def _preprocess(self, settings: Settings, info: ModelInfo | None) -> Preprocess:
        """Its own table, else the steps that its file states, else the candidate's."""
        shared = settings.preprocess
        if info and info.preprocess:
            shared = Preprocess(exif=shared.exif, bits=shared.bits)
        return self.settings.baseline.preprocess or shared

    def other_models(self, context: CheckContext) -> dict[str, Scored]:
        """A baseline that is badly fed would be easy to beat, so that is an error, not a pass."""
        if self._source is None:
            return {}
        with _about_the_baseline():
            info = None
            if isinstance(self._source, Model):
                steps = context.settings.preprocess
                info = Scorer(self._source, steps, self._classes, context.scoring).info
            preprocess = self._preprocess(context.settings, info)
            old = score(self._source, preprocess, context.data, context.scoring, (), self._rule())
            if "size" in old.record.assumed and info and "size" in info.likely_preprocess:
                raise CrackQAError(
                    f"{old.record.path} does not say what size it was trained on, and at another "
                    "it would be easy to beat. Set `size` under [preprocess]."
                )
            if isinstance(old, ScoredModel) and old.repetition.unstable:
                raise CrackQAError(f"{old.record.path} is {old.repetition.fault}.")
            if wiring.symptom(old.predictions) and not wiring.symptom(context.predictions):
                _refuse_cure(wiring.search(old), old, context.settings.config)
        return {self.name: old}

    def run(self, context: CheckContext) -> CheckResult:
        if (old := context.models.get(self.name)) is None:
            return CheckResult()
        new, data = context.predictions.without_review, context.data
        was_right = old.predictions.correct
        rows = context.rows()
        parts = [rows, *(rows[data.labels[rows] == index] for index in data.classes.tested)]
        pairs = [Paired.of(was_right[one], new.correct[one], context.unit[one]) for one in parts]
        overall, *by_class = (pair.p_worse() for pair in pairs)
        rivals = [[], *(by_class[:i] + by_class[i + 1 :] for i in range(len(by_class)))]
        ids = (gate.id for gate in self.planned)
        p_values = dict(zip(ids, [overall, *holm(by_class)], strict=True))
        before = [Fraction(int(was_right[part].sum()), len(part)) for part in parts]
        levels = [LEVEL, *holm_levels(by_class, LEVEL)]
        intervals = [pair.drop_interval(level) for pair, level in zip(pairs, levels, strict=True)]
        if _is_same_model(old, context.scored):
            intervals = [(0.0, 0.0)] * len(pairs)
        gates = list(
            map(
                regression_gate,
                self.planned,
                pairs,
                p_values.values(),
                rivals,
                before,
                intervals,
                strict=True,
            )
        )
        was, after = (_figures(one, context.settings) for one in (old.predictions, new))
        shifts = {n: Shift(was[n], now, now - was[n], n in _SHOWN) for n, now in after.items()}
        names = ["accuracy", *(f"recall[{gate.label}]" for gate in self.planned[1:])]
        for name, gate, pair, share in zip(names, gates, pairs, before, strict=True):
            figures = float(share), float(share - pair.drop), -float(pair.drop) + 0.0
            shifts[name] = Shift(*figures, True, gate.id, reading_of(gate, p_values[gate.id]))
        comparison = Comparison(
            model=old.record,
            confusion_matrix=old.predictions.matrix.counts.tolist(),
            metrics=shifts,
            turned_right=[data.paths[i] for i in np.flatnonzero(new.correct & ~was_right)],
            turned_wrong=[data.paths[i] for i in new.mistakes if was_right[i]],
            p_values=p_values,
        )
        return CheckResult(gates, details=comparison)

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        wanted, given = self.scope.settings, self.settings.baseline
        if given.model is None or record.baseline is None:
            return
        used, is_path = record.baseline.model, isinstance(given.model, str)
        if is_path and os.path.exists(given.model):
            if self._open().sha256 != used.sha256:
                yield f"The run's baseline was another than {given.model}."
        elif used.sha256 == record.model.sha256:
            yield f"The run compared the model with itself, and {given.model} is not at hand."
        elif is_path and not is_same_place(record, used.path, wanted, given.model):
            yield f"The run's baseline was {used.path}, not {given.model}."
        if ran.group and not wanted.group:  # groups make a drop harder to show
            yield f"The run's group was {ran.group}, not unset."
        if used.examined:
            graphs = ran.of(BaselineSettings).baseline.graph, given.graph
            preprocess = self._preprocess(wanted, used.info)
            yield from wiring_objections("baseline's", used, preprocess, *graphs)

    @staticmethod
    def summary(record: Record) -> str | None:
        if (one := record.baseline) is None:
            return None
        turned = len(one.turned_right), len(one.turned_wrong)
        return _("Against the baseline, {n[0]:,} turned right and {n[1]:,} turned wrong", n=turned)


def without_baseline_file(settings: Settings) -> Settings | None:
    """None unless the baseline is a predictions.csv."""
    if not is_predictions_file((own := settings.of(BaselineSettings)).baseline.model):
        return None
    tables = (BaselineSettings() if one is own else one for one in settings.of_checks)
    return replace(settings, of_checks=tuple(tables))


@contextmanager
def _about_the_baseline() -> Iterator[None]:
    try:
        yield
    except CrackQAError as error:
        message = _OWN_TABLES.sub("baseline.", str(error))
        raise CrackQAError(f"The baseline: {message}") from error


def _refuse_cure(search: wiring.Search, old: Scored, config: str | None) -> None:
    cure = search.cure(config, "baseline.preprocess")
    if cure and search.best.order:
        raise CrackQAError(
            f"{old.record.path} has its classes in another order than the candidate, so beating it "
            "would prove nothing. List them in the order of its own outputs, as `classes` under "
            "[baseline]."
        )
    if cure:
        raise CrackQAError(
            f"{old.record.path} scores so badly that beating it would prove nothing. "
            f"{cure.message}\n\n{cure.toml}"
        )


def _is_same_model(old: Scored, new: Scored) -> bool:
    """Then no other image could tell them apart either."""
    one, other = (
        (s.record.sha256, s.record.preprocess, s.record.info, s.predictions.rule.crack_threshold)
        for s in (old, new)
    )
    is_alike = np.array_equal(old.predictions.predicted, new.predictions.predicted)
    return bool(one[0]) and one == other and is_alike


def _figures(predictions: Predictions, settings: Settings) -> dict[str, float]:
    metrics = measure(predictions, settings)
    figures = {name: getattr(metrics, name) for name in OVERALL}
    if crack := metrics.crack:
        figures |= {"crack_sensitivity": crack.sensitivity, "crack_specificity": crack.specificity}
    by_class = metrics.per_class.items()
    return figures | {f"{key}[{label}]": own[key] for key in PER_CLASS for label, own in by_class}


CHECK = BaselineCheck
