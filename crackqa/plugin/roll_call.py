"""Count the gates at the end: which reported, and how."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from crackqa.checks.base import Gate, Planned


class Collected(NamedTuple):
    node: str
    suite_gate: str | None
    is_gate: bool
    selected: bool


@dataclass
class RollCall:
    passed: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)
    """Skipped, or expected to fail."""
    failed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By node id: the phase and the message."""

    def take(self, report: pytest.TestReport) -> None:
        if report.when not in ("setup", "call", "teardown"):  # xdist's note of a crashed worker
            self.passed.discard(report.nodeid)
        elif hasattr(report, "wasxfail") or report.skipped:
            if not isinstance(report, pytest.SubtestReport):
                self.excused.add(report.nodeid)
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.longreprtext
            self.failed.setdefault(report.nodeid, (report.when, message[:2000]))
        elif (
            report.passed and report.when == "call" and not isinstance(report, pytest.SubtestReport)
        ):
            self.passed.add(report.nodeid)

    def broken_setup(self, collected: list[Collected]) -> str | None:
        """Why one of the suite's tests could not start: a fixture of the user's own failed."""
        failures = (self.failed.get(test.node) for test in collected if test.suite_gate)
        return next(
            (message for phase, message in filter(None, failures) if phase == "setup"), None
        )

    def suite_gates(
        self, required: list[Planned], measured: list[Gate], collected: list[Collected]
    ) -> list[Gate]:
        """A gate passes only if it was measured to pass and its test ran and agreed."""
        by_id = {gate.id: gate for gate in measured}
        agreed = {test.suite_gate for test in collected if test.node in self.passed}
        objected = {test.suite_gate for test in collected if test.node in self.failed}
        gates = []
        for planned in required:
            unmeasured = Gate(planned.id, None, planned.threshold, at_most=planned.at_most)
            gate = by_id.get(planned.id, unmeasured)
            reported = not gate.passed if gate.id in objected else gate.id in agreed
            gates.append(gate if reported else replace(gate, passed=None))
        return gates

    def own_gates(
        self, require: tuple[str, ...], collected: list[Collected]
    ) -> tuple[list[Gate], list[str]]:
        """The user's own gates, and those among them that had to report and did not."""
        gates = []
        missing = [name for name in require if not any(_names(name, t.node) for t in collected)]
        for node, suite_gate, is_gate, selected in collected:
            required = any(_names(name, node) for name in require)
            if suite_gate is not None or not (is_gate or required):
                continue
            if node in self.failed:
                name = node.rpartition("::")[2]
                gates.append(Gate(node, passed=False, message=f"{name}: {self.failed[node][1]}"))
            elif node in self.passed:
                gates.append(Gate(node, passed=True))
            else:
                gates.append(Gate(node))
                # One that was due to run and left no word may well have failed.
                if required or (selected and node not in self.excused):
                    missing.append(node)
        return gates, missing


def _names(wanted: str, node: str) -> bool:
    """By a test's, class's or file's name, or a node id; without parameters, all of them."""
    forms = (node, node.partition("[")[0], node.rpartition("@")[0])
    return any(f"{start}{wanted}::" in f"/{form}::" for form in forms for start in ("/", "::"))
