"""Count the gates at the end: which reported, and how."""

from dataclasses import dataclass, field

import pytest
from msgspec.structs import replace

from crackqa.checks.base import Gate, Planned
from crackqa.plugin.work import Collected


@dataclass
class RollCall:
    passed: set[str] = field(default_factory=set)
    failed: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By node id: the phase and the message."""
    lost: set[str] = field(default_factory=set)

    def take(self, report: pytest.TestReport) -> None:
        if hasattr(report, "wasxfail"):
            return
        if report.when not in ("setup", "call", "teardown"):  # xdist's note of a crashed worker
            self.lost.add(report.nodeid)
        elif report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = crash.message if crash else report.longreprtext
            self.failed.setdefault(report.nodeid, (report.when, message[:2000]))
        elif report.passed and report.when == "call":
            self.passed.add(report.nodeid)

    def suite_gates(
        self, required: list[Planned], measured: list[Gate], collected: Collected
    ) -> list[Gate]:
        """A gate passes only if it was measured to pass and its test ran and agreed."""
        by_id = {gate.id: gate for gate in measured}
        agreed = {
            gate for node, gate, _ in collected if node in self.passed and node not in self.failed
        }
        objected = {gate for node, gate, _ in collected if self.failed.get(node, [""])[0] == "call"}
        gates = []
        for planned in required:
            gate = by_id.get(planned.id) or Gate(
                planned.id, None, planned.threshold, at_most=planned.at_most
            )
            reported = gate.id in agreed or (gate.id in objected and not gate.passed)
            gates.append(gate if reported else replace(gate, passed=None))
        return gates

    def own_gates(
        self, require: tuple[str, ...], collected: Collected
    ) -> tuple[list[Gate], list[str]]:
        """The user's own gates, and the required ones among them that did not report."""
        gates, missing = (
            [],
            [name for name in require if not any(_names(name, node) for node, *_ in collected)],
        )
        for node, suite_gate, is_gate in collected:
            required = any(_names(name, node) for name in require)
            if suite_gate is not None or not (is_gate or required):
                continue
            if node in self.failed:
                name = node.rpartition("::")[2]
                gates.append(Gate(node, passed=False, message=f"{name}: {self.failed[node][1]}"))
            elif node in self.passed and node not in self.lost:
                gates.append(Gate(node, passed=True))
            else:
                gates.append(Gate(node))
                missing += [node] * (required or node in self.lost)
        return gates, missing


def _names(wanted: str, node: str) -> bool:
    """By a test's name or the end of its node id; without parameters, it means all of them."""
    return any(
        candidate == wanted or candidate.endswith((f"::{wanted}", f"/{wanted}"))
        for candidate in (node, node.partition("[")[0], node.rpartition("@")[0])
    )
