"""Count the gates at the end: which reported, and how."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pytest

from crackqa.checks.base import Gate
from crackqa.gate_files import names_test
from crackqa.verdict.decision import TestResults


class Collected(NamedTuple):
    node: str
    suite_gate: str | None
    is_gate: bool
    selected: bool
    file: Path


@dataclass
class TestOutcomes:
    passed: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)
    """Skipped, or expected to fail."""
    failed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By node id: the phase and the message."""
    used_fixtures: set[str] = field(default_factory=set)
    """Also those that asked for one only as they ran."""

    def take(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crackqa_error"):
            self.used_fixtures.add(report.nodeid)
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

    def failed_others(self, gates: list[Gate], collected: list[Collected] | None) -> list[str]:
        """The failed tests that affect only the exit code."""
        judged = {test.node for test in collected or () if test.suite_gate or test.is_gate}
        return sorted(self.failed.keys() - judged - {gate.id for gate in gates})

    def results(
        self, require: tuple[str, ...], collected: list[Collected], unloaded: list[str]
    ) -> TestResults:
        own, missing = self._own_gates(require, collected)
        return TestResults(
            passed={t.suite_gate for t in collected if t.suite_gate and t.node in self.passed},
            failed={t.suite_gate for t in collected if t.suite_gate and t.node in self.failed},
            own_gates=own,
            missing=unloaded + missing,
        )

    def _own_gates(
        self, require: tuple[str, ...], collected: list[Collected]
    ) -> tuple[list[Gate], list[str]]:
        """The user's own gates, and those among them that had to report and did not."""
        gates = []
        missing = [name for name in require if not any(names_test(name, t.node) for t in collected)]
        for node, suite_gate, is_gate, selected, _ in collected:
            required = any(names_test(name, node) for name in require)
            if suite_gate is not None or not (is_gate or required or node in self.used_fixtures):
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
