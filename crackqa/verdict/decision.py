"""The one decision, for pytest, the command and `evaluate` alike."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from crackqa.checking.check import PlannedGate
from crackqa.errors import CrackQAError
from crackqa.record import Gate, Verdict
from crackqa.text import listing


@dataclass(frozen=True)
class TestResults:
    """What a pytest run adds to the measurements."""

    passed: Collection[str]
    """The ids of the planned gates whose tests passed."""
    failed: Collection[str]
    own_gates: Sequence[Gate] = ()
    missing: Sequence[str] = ()
    """The user's own tests that had to report, and did not."""
    not_checked: Sequence[str] = ()
    """Those that did not have to."""


class Decision(NamedTuple):
    """These fields of the record."""

    verdict: Verdict
    gates: list[Gate]
    missing: list[str]


def decide(
    planned: Sequence[PlannedGate],
    measured: Sequence[Gate] | None,
    tests: TestResults | None,
    require: Sequence[str],
) -> Decision:
    """`measured` is None if nothing was scored, and `tests` is None outside pytest.

    A gate counts only if it was planned, was measured and, under pytest, its test agreed.
    """
    if measured is None:
        gates = [gate.unmeasured() for gate in planned]
    else:
        _refuse_mismatch(planned, measured)
        gates = [g if _agrees(tests, g) else replace(g, passed=None) for g in measured]
    missing = [gate.id for gate in gates if gate.passed is None]
    missing += require if tests is None else tests.missing
    gates += () if tests is None else tests.own_gates
    if any(gate.passed is False for gate in gates):
        return Decision("rejected", gates, missing)
    return Decision("accepted" if planned and not missing else "incomplete", gates, missing)


def _agrees(tests: TestResults | None, gate: Gate) -> bool:
    if tests is None:
        return True
    return not gate.passed if gate.id in tests.failed else gate.id in tests.passed


def _refuse_mismatch(planned: Sequence[PlannedGate], measured: Sequence[Gate]) -> None:
    due: Counter[tuple[str, float | None]] = Counter((gate.id, gate.threshold) for gate in planned)
    done = Counter((gate.id, gate.threshold) for gate in measured if type(gate.passed) is bool)
    faults = [f"{name} was planned and not measured" for name, _ in due - done]
    faults += [f"{name} was measured and not planned" for name, _ in done - due]
    faults += [f"{gate.id} has no result" for gate in measured if type(gate.passed) is not bool]
    if faults:
        raise CrackQAError(
            f"No verdict can be given: {listing(faults)}. If the settings or the data changed "
            "during the run, run it again; otherwise please report this, with the settings."
        )
