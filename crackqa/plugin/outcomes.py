"""Count the gates at the end: which reported, and how."""

import os
from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from crackqa.i18n import _
from crackqa.plugin.items import Collected
from crackqa.plugin.measure import Measurement
from crackqa.record import Gate
from crackqa.run.gate_files import names_test
from crackqa.run.gate_run import GateRun
from crackqa.verdict.decision import TestResults


@dataclass
class TestOutcomes:
    """How each test ended, by its node id."""

    passed: set[str] = field(default_factory=set)
    excused: set[str] = field(default_factory=set)
    """Skipped, or expected to fail."""
    failed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By node id: the phase and the message."""
    used_fixtures: set[str] = field(default_factory=set)
    """Also those that asked for one only as they ran."""
    measured: dict[str, Measurement] = field(default_factory=dict)

    def take(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crackqa_error"):
            self.used_fixtures.add(report.nodeid)
        if figures := getattr(report, "crackqa_measured", None):
            self.measured[report.nodeid] = Measurement(*figures)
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
        return next((why for phase, why in filter(None, failures) if phase == "setup"), None)

    def failed_others(self, gates: list[Gate], collected: list[Collected]) -> list[str]:
        """The failed tests that affect only the exit code."""
        judged = {test.node for test in collected if test.suite_gate or test.is_gate}
        return sorted(self.failed.keys() - judged - {gate.id for gate in gates})

    def results(
        self, run: GateRun, collected: list[Collected], unloaded: list[pytest.CollectReport]
    ) -> TestResults:
        require, seen = run.settings.require, {test.file for test in collected}
        unread = ([os.path.relpath(f) for f in files if f not in seen] for files in run.own_files())
        left_out, unseen = unread
        causes = {one.nodeid: one.longreprtext.strip().rpartition("\n")[2] for one in unloaded}
        missing: list[str] = [
            _(
                "{file} (it failed to load, and may hold gates: {why})",
                file=file,
                why=why.removeprefix("E   "),
            )
            for file, why in causes.items()
        ]
        missing += [file for file in unseen if file not in require]
        missing += [one for one in require if not any(names_test(one, t.node) for t in collected)]
        own, optional = [], list[str]()
        for node, suite_gate, is_gate, selected, _file in collected:
            required = any(names_test(name, node) for name in require)
            if suite_gate is None and (is_gate or required or node in self.used_fixtures):
                own.append(gate := self._own_gate(node))
                # One that was due to run and left no word may well have failed.
                is_due = required or (selected and node not in self.excused)
                if gate.passed is None:
                    (missing if is_due else optional).append(node)
        passed, failed = (
            {test.suite_gate for test in collected if test.suite_gate and test.node in nodes}
            for nodes in (self.passed, self.failed)
        )
        return TestResults(passed, failed, own, missing, optional + left_out)

    def _own_gate(self, node: str) -> Gate:
        gate, has_failed = Gate(node, subject=node.partition("::")[2]), node in self.failed
        if node in self.measured and (has_failed or node in self.passed):
            gate = self.measured[node].gate(node, gate.subject)
            if not gate.passed:
                return gate
        if has_failed:
            message = f"{node.rpartition('::')[2]}: {self.failed[node][1]}"
            return replace(gate, passed=False, message=message)
        return replace(gate, passed=node in self.passed or None)
