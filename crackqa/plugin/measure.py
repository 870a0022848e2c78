"""The figure behind a gate of one's own."""

import math
from typing import TYPE_CHECKING, NamedTuple

import pytest

from crackqa.i18n import _

if TYPE_CHECKING:
    from crackqa.record import Gate


class Measurement(NamedTuple):
    """In plain types, which can cross from an xdist worker."""

    value: float
    limit: float
    unit: str
    at_most: bool

    def gate(self, gate_id: str, subject: str) -> Gate:
        from crackqa.checking.check import PlannedGate

        planned = PlannedGate(gate_id, "own", "", subject, self.limit, self.unit, self.at_most)
        if math.isfinite(self.value):
            return planned.result(self.value)
        return planned.result(
            None,
            message=_(
                "{test} measured {value}, which is no number", test=subject, value=self.value
            ),
        )


MEASURED = pytest.StashKey[Measurement]()


class Measure:
    """Call it with a value and one limit. It records them, and fails the test if it must."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item

    def __call__(
        self,
        value: float,
        *,
        above: float | None = None,
        at_most: float | None = None,
        unit: str = "",
    ) -> None:
        __tracebackhide__ = True
        limits = [float(limit) for limit in (above, at_most) if limit is not None]
        if len(limits) != 1 or not math.isfinite(limits[0]):
            raise TypeError("crackqa_measure takes one finite limit: above=... or at_most=...")
        measurement = Measurement(float(value), limits[0], str(unit), above is None)
        gate = measurement.gate("", self._item.name)
        if not gate.passed or MEASURED not in self._item.stash:
            self._item.stash[MEASURED] = measurement
        if not gate.passed:
            pytest.fail(str(gate.message), pytrace=False)
