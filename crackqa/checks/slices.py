"""Metrics for each value of a manifest column: each road, camera or weather."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec.structs import asdict

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.metric_gate import Subset, metric_gate
from crackqa.i18n import _, joined
from crackqa.matching.groups import members_by_key
from crackqa.metrics.definitions import Metric
from crackqa.record import Record, Slice
from crackqa.settings.keys import Table, Verify
from crackqa.settings.schema import Settings, check_share
from crackqa.text import suggestion

_ACCURACY = Metric("accuracy")


class SliceThresholds(Table, frozen=True):
    """[thresholds.slice]: by column, one threshold for all its values, or one for each."""

    slice: dict[str, float | dict[str, float]] = {}

    def __post_init__(self) -> None:
        for column, given in self.slice.items():
            for value in given.values() if isinstance(given, dict) else [given]:
                check_share(f"The threshold of slice {column}", value)


class SliceSettings(Table, frozen=True):
    """This check's keys."""

    slices: Annotated[tuple[str, ...], Verify.BY_OWNER] = ()
    thresholds: Annotated[SliceThresholds, Verify.IN_GATES] = SliceThresholds()


@dataclass(frozen=True, kw_only=True)
class SliceGate(PlannedGate):
    """On the images whose `column` is `equal_to` this."""

    column: str
    equal_to: str


class SliceCheck(Check[SliceSettings]):
    """Reports every slice, and gates those with a threshold."""

    name, settings_type = "slices", SliceSettings
    title, link, section = (
        _("Slices, worst first"),
        _("Slices"),
        '{% include "sections/slices.html" %}',
    )
    advice = _("Add training images of that kind, or keep the model away from them.")
    tests = {"slice": "Accuracy holds on one road, camera or weather."}
    planned: Sequence[SliceGate]

    def plan(self) -> Iterator[SliceGate]:
        gated = self.settings.thresholds.slice
        self._columns = {name: self.scope.column(name) for name in (*self.settings.slices, *gated)}
        for column, given in gated.items():
            every = sorted(set(self._columns[column]))
            values = given if isinstance(given, dict) else dict.fromkeys(every, given)
            for value, threshold in values.items():
                label = f"{column}={value}"
                names = (f"slice[{label}]", "slice", label, joined(": ", label, _("accuracy")))
                yield SliceGate(*names, threshold, column=column, equal_to=value)

    def run(self, context: CheckContext) -> CheckResult:
        members = {
            (column, str(value)): among
            for column, cells in self._columns.items()
            for value, among in members_by_key(np.array(cells, object)).items()
        }
        gates, ids = [], {(gate.column, gate.equal_to): gate.id for gate in self.planned}
        for gate in self.planned:
            if (among := members.get((gate.column, gate.equal_to))) is None:
                hint = suggestion(gate.equal_to, {*self._columns[gate.column]})
                lack = _("{s} fails for want of evidence: no image has that value.", s=gate.label)
                message = joined("", lack, hint)
                gates.append(gate.result(None, message=message))
            else:
                subset = Subset.of(context, among)
                gates.append(metric_gate(gate, _ACCURACY, subset, context, rests_on=among))
        judged = {key: among for key, among in members.items() if len(context.decided(among))}
        slices = [_measure(*key, ids.get(key), among, context) for key, among in judged.items()]
        return CheckResult(gates, details=_ranked(slices, {g.id for g in gates if not g.passed}))

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        absent = (column for column, values in self._columns.items() if not values)
        return (f"The run had no slices by {column}." for column in absent)

    @staticmethod
    def gated_columns(settings: Settings) -> Iterable[str]:
        return settings.of(SliceSettings).thresholds.slice


def _ranked(slices: list[Slice], failed: set[str]) -> list[Slice]:
    """Column by column: the failed, then by the most that the accuracy could be."""
    ranked = sorted(slices, key=lambda one: (one.gate not in failed, one.interval[1], one.accuracy))
    columns = list(dict.fromkeys(one.column for one in ranked))
    return sorted(ranked, key=lambda one: columns.index(one.column))


def _measure(
    column: str, value: str, gate: str | None, among: Array, context: CheckContext
) -> Slice:
    subset = Subset.of(context, among)
    figures = asdict(subset.measured(context.data.classes.names))
    interval = subset.units.evidence(_ACCURACY).interval()
    return Slice(column, value, interval=interval, gate=gate, **figures)


CHECK = SliceCheck
