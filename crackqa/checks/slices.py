"""Metrics for each value of a manifest column: each road, camera or weather."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from crackqa.analysis.groups import members_by_key
from crackqa.analysis.metric_gate import Subset, metric_gate
from crackqa.checks.base import CheckContext, CheckResult, Gate, PlannedGate, Scope
from crackqa.metrics.definitions import Metric
from crackqa.text import suggestion

_ACCURACY = Metric("accuracy")


class Slice(Struct, frozen=True):
    column: str
    value: str
    images: int
    accuracy: float
    interval: tuple[float, float]
    macro_recall: float
    """Over the classes that occur in it."""
    recall: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class SliceGate(PlannedGate):
    column: str
    value: str


def plan(scope: Scope) -> list[SliceGate]:
    gates = []
    for column, given in scope.settings.thresholds.per_slice.items():
        values = (
            given if isinstance(given, dict) else dict.fromkeys(scope.slice_values[column], given)
        )
        for value, threshold in values.items():
            label = f"{column}={value}"
            gates.append(
                SliceGate(f"slice[{label}]", "slice", label, threshold, column=column, value=value)
            )
    return gates


def run(context: CheckContext) -> CheckResult:
    members = {
        column: members_by_key(np.array(context.data.columns[column], object))
        for column in context.settings.slice_columns
    }
    slices = [
        _measure(column, str(value), Subset.of(context, among), context)
        for column, values in members.items()
        for value, among in values.items()
    ]
    slices.sort(key=lambda one: one.accuracy)
    gates = []
    for gate in plan(context.scope):
        among = members[gate.column].get(gate.value)
        if among is None:
            hint = suggestion(gate.value, context.scope.slice_values[gate.column])
            message = f"{gate.label} fails for want of evidence: no image has that value.{hint}"
            gates.append(Gate(gate.id, None, gate.threshold, False, message))
            continue
        distinct = len(np.unique(context.picture[among]))
        gates.append(
            metric_gate(
                gate,
                f"{gate.label}: accuracy",
                _ACCURACY,
                Subset.of(context, among),
                context,
                distinct=distinct,
            )
        )
    return CheckResult(gates, details={"slices": slices})


def _measure(column: str, value: str, subset: Subset, context: CheckContext) -> Slice:
    counts, present = subset.counts, tuple(np.unique(subset.true).tolist())
    return Slice(
        column,
        value,
        len(subset.true),
        float(_ACCURACY.exact(counts)),
        subset.units.evidence(_ACCURACY).interval(),
        float(Metric("macro_recall", present).exact(counts)),
        {
            context.data.classes.names[i]: float(Metric("recall", (i,)).exact(counts))
            for i in present
        },
    )
