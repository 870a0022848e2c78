"""The nine default gates, and any other metric that is given a threshold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import field
from msgspec.structs import asdict

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult, Easing, PlannedGate
from crackqa.checking.class_concerns import class_concerns
from crackqa.checking.concerns import Concern
from crackqa.checking.context import CheckContext
from crackqa.checking.metric_gate import Subset, metric_gate
from crackqa.checking.wording import sentence
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.metrics.definitions import NAMES, OVERALL, PER_CLASS, Metric
from crackqa.record import Finding, Record
from crackqa.samples.classes import Classes, no_crack_class, require_both_sides
from crackqa.settings.keys import Table, Verify
from crackqa.settings.schema import Settings, check_share
from crackqa.text import counted, exact, listing, percent

Threshold = float | bool
"""False for no such gate."""

_DEFAULT = 0.90
_CRACK, _SOUND = 0, 1
_CRACK_METRICS = {
    "crack_accuracy": Metric("accuracy"),
    "crack_sensitivity": Metric("recall", (_CRACK,)),
    "crack_specificity": Metric("recall", (_SOUND,)),
}
_SWAYED_BY_SIZES = ("precision", "f1", "macro_precision", "macro_f1", "mean_class_f1")


class ClassThresholds(Table, frozen=True):
    """[thresholds.class.NAME]"""

    recall: Threshold | None = None
    precision: Threshold | None = None
    specificity: Threshold | None = None
    f1: Threshold | None = None

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            if not isinstance(value, dict):
                check_share(f"The threshold {key}", value)


class Thresholds(ClassThresholds, frozen=True):
    """[thresholds]"""

    recall: Threshold = _DEFAULT
    macro_precision: Threshold = _DEFAULT
    macro_recall: Threshold = _DEFAULT
    macro_f1: Threshold = _DEFAULT
    accuracy: Threshold = _DEFAULT
    mean_class_f1: Threshold | None = None
    crack_accuracy: Threshold | None = None
    crack_sensitivity: Threshold | None = None
    crack_specificity: Threshold | None = None
    per_class: dict[str, ClassThresholds] = field(default_factory=dict, name="class")


class ThresholdSettings(Table, frozen=True):
    """This check's keys."""

    thresholds: Annotated[Thresholds, Verify.IN_GATES] = Thresholds()


@dataclass(frozen=True, kw_only=True)
class MetricGate(PlannedGate):
    """With `no_crack`, the metric is of the crack / no-crack view."""

    metric: Metric
    no_crack: int | None = None


class ThresholdCheck(Check[ThresholdSettings]):
    """Each metric that has a threshold must exceed it."""

    name, settings_type = "thresholds", ThresholdSettings
    tests = {
        "recall": "Enough of each class's images are recognised.",
        "class_metric": "A class's precision, specificity or F1 exceeds its threshold.",
        "overall": "A metric of the whole set exceeds its threshold.",
    }
    planned: Sequence[MetricGate]

    def plan(self) -> Iterator[MetricGate]:
        given, classes = self.settings.thresholds, self.scope.classes
        own, usual = _per_class(given, classes), asdict(Thresholds())
        self._switched_off: dict[str, str] = {}
        for name, index in ((name, index) for name in PER_CLASS for index in classes.tested):
            threshold, label = getattr(own.get(index), name, None), classes.names[index]
            threshold = getattr(given, name) if threshold is None else threshold
            subject, metric = joined(": ", label, NAMES[name]), Metric(name, (index,))
            if self._is_gated(f"{name}[{label}]", subject, threshold, usual[name]):
                test = (name, label) if name == "recall" else ("class_metric", f"{name}-{label}")
                names = (f"{name}[{label}]", *test, subject)
                yield MetricGate(*names, threshold, default=usual[name], metric=metric)
        for name in (*OVERALL, *_CRACK_METRICS):
            if not self._is_gated(
                name, NAMES[name], threshold := getattr(given, name), usual[name]
            ):
                continue
            no_crack = None
            if name in _CRACK_METRICS:
                no_crack = require_both_sides(classes, self.scope.settings, f"The threshold {name}")
            yield MetricGate(
                *(name, "overall", name, NAMES[name], threshold),
                default=usual[name],
                metric=_CRACK_METRICS.get(name) or Metric(name, classes.tested),
                no_crack=no_crack,
            )

    def prepare(self) -> None:
        if not self.planned:
            raise CrackQAError(
                "Every threshold is false, so nothing would judge the model's answers. Under "
                "[thresholds], keep one, such as crack_sensitivity = 0.95."
            )

    def _is_gated(
        self, gate: str, subject: str, threshold: Threshold | None, default: float | None
    ) -> bool:
        if threshold is False and default is not None:
            self._switched_off[gate] = _("“{name}”", name=subject)
        return threshold is not None and threshold is not False

    def eased(self) -> list[Easing]:
        subjects = listing([*self._switched_off.values()][::-1], 7)  # the overall ones first
        plain = _("{subject}: no limit was set.", subject=subjects)
        return [Easing(_("{gate} off", gate=gate), plain) for gate in self._switched_off]

    @classmethod
    def concerns(cls, record: Record) -> Iterable[Concern]:
        failed = [gate for gate in record.failed if gate.kind in cls.tests]
        return class_concerns(record, failed) if failed else ()

    def run(self, context: CheckContext) -> CheckResult:
        whole, names, result = Subset.of(context), context.data.classes.names, CheckResult()
        labels, smallest = context.predictions.labels, self._smallest_ungated(context)
        for gate in self.planned:
            subset, metric, members = whole, gate.metric, smallest
            if gate.no_crack is not None:
                subset = whole.folded(gate.no_crack, is_positive=False)
            why = _why(gate, subset.counts, names)
            if metric.name in PER_CLASS:  # as one class against the rest, it costs the same for any
                is_own = labels == metric.over[0]
                if gate.no_crack is not None:
                    is_own = (labels == gate.no_crack) == (metric.over[0] == _SOUND)
                subset = subset.folded(metric.over[0], is_positive=True)
                metric, members = Metric(metric.name), np.flatnonzero(is_own)
            measured = metric_gate(gate, metric, subset, context, rests_on=members, why=why)
            result.gates.append(measured)
        for name in _never_predicted(whole.counts, context.data.classes.tested, names):
            words = _("{c} is never predicted, so its precision is 0/0, which counts as 0.", c=name)
            result.findings.append(Finding("never_predicted", words, [], role="detail"))
        return result

    def _smallest_ungated(self, context: CheckContext) -> Array | None:
        """The overall gates then rest on it, so that `min_images` holds without a class's own."""
        gated = {gate.metric.over[0] for gate in self.planned if gate.kind != "overall"}
        if not (others := set(context.data.classes.tested) - gated):
            return None
        sizes = np.bincount(context.data.labels, minlength=len(context.data.classes))
        return np.flatnonzero(context.data.labels == min(others, key=sizes.__getitem__))

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        for gate in self.planned:
            if gate.no_crack not in (None, no_crack_class(self.scope.classes, ran)):
                yield f"For {gate.id}, the run took another class for `no_crack`."


def _per_class(given: Thresholds, classes: Classes) -> dict[int, ClassThresholds]:
    own: dict[int, ClassThresholds] = {}
    for word, thresholds in given.per_class.items():
        index = classes.index(word, "[thresholds.class]")
        if index in own or index in classes.untested:
            fault = "has two tables" if index in own else "is untested, so it cannot be gated"
            raise CrackQAError(f"{classes.names[index]} {fault}. Remove [thresholds.class.{word}].")
        own[index] = thresholds
    return own


def _never_predicted(counts: Array, among: Iterable[int], names: Sequence[str]) -> list[str]:
    return [names[index] for index in among if not counts[:, index].any()]


def _why(gate: MetricGate, counts: Array, names: tuple[str, ...]) -> str:
    if gate.no_crack is not None:
        missed = counted(counts[_CRACK, _SOUND], "crack")
        alarms = counted(counts[_SOUND, _CRACK], "false alarm")
        return _("{missed} missed, {alarms}", missed=missed, alarms=alarms)
    name, index = gate.metric.name, gate.metric.over[0]
    others, reasons = np.arange(len(counts)) != index, []
    if name == "recall" and (row := counts[index] * others).any():
        reasons.append(_("most often taken for {c} ({n})", c=names[row.argmax()], n=row.max()))
    if name in ("precision", "specificity") and (row := counts[:, index] * others).any():
        reasons.append(_("most false alarms are {c} ({n})", c=names[row.argmax()], n=row.max()))
    if name not in _SWAYED_BY_SIZES:
        return sentence(*reasons)
    if never := _never_predicted(counts, gate.metric.over, names):
        reasons.append(
            _("never predicted, so with precision 0: {names}", names=joined(", ", *never))
        )
    return sentence(*reasons, _unequal_sizes(gate, counts))


def _unequal_sizes(gate: MetricGate, counts: Array) -> str:
    sizes = counts.sum(axis=1)
    balanced = gate.metric.exact(np.rint(counts / np.maximum(sizes, 1)[:, None] * 1e9).astype(int))
    gain = balanced - gate.metric.exact(counts)
    if gain < 0.001 or (balanced <= exact(gate.threshold) and gain < 0.05):
        return ""
    return _(
        "unequal class sizes ({fewest:,} to {most:,} images) drag precision down: class-balanced, "
        "it would be {value}",
        fewest=sizes[sizes > 0].min(),
        most=sizes.max(),
        value=percent(balanced, gate.threshold),
    )


CHECK = ThresholdCheck
