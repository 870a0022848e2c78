"""The nine default gates, and any other metric that is given a threshold."""

from dataclasses import dataclass

import numpy as np

from crackqa.analysis.metric_gate import Subset, metric_gate
from crackqa.arrays import Array
from crackqa.checks.base import CheckContext, CheckResult, Finding, PlannedGate, Scope
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric
from crackqa.samples.classes import Classes, no_crack_class
from crackqa.settings.schema import DEFAULT_THRESHOLD, ClassThresholds, Thresholds
from crackqa.text import counted, exact, percent

_CRACK, _SOUND = 0, 1
_CRACK_METRICS = {
    "crack_accuracy": Metric("accuracy"),
    "crack_sensitivity": Metric("recall", (_CRACK,)),
    "crack_specificity": Metric("recall", (_SOUND,)),
}
_SWAYED_BY_SIZES = ("precision", "f1", "macro_precision", "macro_f1", "mean_class_f1")


@dataclass(frozen=True, kw_only=True)
class MetricGate(PlannedGate):
    metric: Metric
    subject: str
    no_crack: int | None = None
    """Set if the metric is of the crack / no-crack view."""


def plan(scope: Scope) -> list[MetricGate]:
    given, classes = scope.settings.thresholds, scope.classes
    own, gates = _per_class(given, classes), []
    for name in PER_CLASS:
        for index in classes.tested:
            threshold = getattr(own.get(index), name, None)
            threshold = getattr(given, name) if threshold is None else threshold
            if threshold is not None:
                label, is_default = classes.names[index], name == "recall"
                gates.append(
                    MetricGate(
                        f"{name}[{label}]",
                        "recall" if is_default else "class_metric",
                        label if is_default else f"{name}-{label}",
                        threshold,
                        DEFAULT_THRESHOLD if is_default else None,
                        metric=Metric(name, (index,)),
                        subject=f"{label}: {name}",
                    )
                )
    no_crack = no_crack_class(classes, scope.settings)
    for name in (*OVERALL, *_CRACK_METRICS):
        if (threshold := getattr(given, name)) is None:
            continue
        folded = name in _CRACK_METRICS
        if folded and (no_crack not in classes.tested or len(classes.tested) < 2):
            raise CrackQAError(
                f"The threshold {name} needs images of cracks and of sound pavement. Name the "
                'class of sound pavement, as in no_crack = "intact".'
            )
        gates.append(
            MetricGate(
                name,
                "overall",
                name,
                threshold,
                getattr(Thresholds(), name),
                metric=_CRACK_METRICS.get(name) or Metric(name, classes.tested),
                subject=name.replace("_", " ").replace("f1", "F1"),
                no_crack=no_crack if folded else None,
            )
        )
    return gates


def _per_class(given: Thresholds, classes: Classes) -> dict[int, ClassThresholds]:
    own: dict[int, ClassThresholds] = {}
    for word, thresholds in given.per_class.items():
        index = classes.index(word, "[thresholds.class]")
        if index in own or index in classes.untested:
            fault = "has two tables" if index in own else "is untested, so it cannot be gated"
            raise CrackQAError(f"{classes.names[index]} {fault}. Remove [thresholds.class.{word}].")
        own[index] = thresholds
    return own


def run(context: CheckContext) -> CheckResult:
    whole, names, outcome = Subset.of(context), context.data.classes.names, CheckResult()
    for gate in plan(context.scope):
        subset, metric, distinct = whole, gate.metric, None
        if gate.no_crack is not None:
            subset = whole.folded(np.arange(len(names)) != gate.no_crack)
        why = _why(gate, subset.counts, names)
        if metric.name in PER_CLASS:  # as one class against the rest, it costs the same for any
            subset = subset.folded(np.arange(subset.classes) == metric.over[0])
            metric, distinct = (
                Metric(metric.name),
                len(np.unique(context.picture[subset.true == 0])),
            )
        outcome.gates.append(
            metric_gate(gate, gate.subject, metric, subset, context, distinct=distinct, why=why)
        )
    for index in context.data.classes.tested:
        if not whole.counts[:, index].any():
            message = (
                f"{names[index]} is never predicted, so its precision is 0/0, which counts as 0."
            )
            outcome.findings.append(Finding("never_predicted", message, []))
    return outcome


def _why(gate: MetricGate, counts: Array, names: tuple[str, ...]) -> str:
    metric = gate.metric
    if gate.no_crack is not None:
        missed, false_alarms = int(counts[_CRACK, _SOUND]), int(counts[_SOUND, _CRACK])
        return f"{counted(missed, 'crack')} missed, {counted(false_alarms, 'false alarm')}"
    index, reasons = metric.over[0], []
    others = np.arange(len(counts)) != index
    if metric.name == "recall" and (row := counts[index] * others).any():
        reasons.append(f"most often taken for {names[row.argmax()]} ({row.max()})")
    if metric.name in ("precision", "specificity") and (column := counts[:, index] * others).any():
        reasons.append(f"most false alarms are {names[column.argmax()]} ({column.max()})")
    if metric.name in _SWAYED_BY_SIZES:
        if never := [names[i] for i in metric.over if not counts[:, i].any()]:
            reasons.append(f"never predicted, so with precision 0: {', '.join(never)}")
        reasons += _unequal_sizes(gate, counts)
    return "; ".join(reasons)


def _unequal_sizes(gate: MetricGate, counts: Array) -> list[str]:
    sizes = counts.sum(axis=1)
    balanced = gate.metric.exact(
        np.rint(counts / np.maximum(sizes, 1)[:, None] * 1e9).astype(np.int64)
    )
    gain = balanced - gate.metric.exact(counts)
    if gain < 0.001 or (balanced <= exact(gate.threshold) and gain < 0.05):
        return []
    return [
        f"unequal class sizes ({sizes[sizes > 0].min():,} to {sizes.max():,} images) "
        "drag precision "
        f"down: class-balanced, it would be {percent(balanced, gate.threshold)}"
    ]
