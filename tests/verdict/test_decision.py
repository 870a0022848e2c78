import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackqa import CrackQAError, evaluate
from crackqa.checking.check import CheckResult, PlannedGate
from crackqa.checks import repeatable
from crackqa.record import Gate
from crackqa.verdict import decision

import kit

IDS = st.sampled_from("abc")


@given(
    st.lists(IDS, unique=True),
    st.lists(st.tuples(IDS, st.sampled_from([True, False, None]))),
    st.none() | st.tuples(st.sets(IDS), st.sets(IDS)),
)
def test_only_a_whole_agreeing_run_is_accepted(planned, measured, reported):
    plan = [PlannedGate(name, "", "", "", 0.9) for name in planned]
    gates = [Gate(name, 1, 0.9, passed) for name, passed in measured]
    tests = reported and decision.TestResults(*reported)
    results = [passed for _, passed in measured]
    if sorted(planned) != sorted(name for name, _ in measured) or None in results:
        with pytest.raises(CrackQAError, match="No verdict"):
            decision.decide(plan, gates, tests, ())
        return
    agreed = not tests or set(planned) <= tests.passed - tests.failed
    accepted = decision.decide(plan, gates, tests, ()).verdict == "accepted"
    assert accepted == bool(planned and all(results) and agreed)


def test_a_planned_gate_that_never_ran_is_an_error(good, monkeypatch):
    monkeypatch.setattr(repeatable.CHECK, "run", lambda *_: CheckResult())
    with pytest.raises(CrackQAError, match="repeatable was planned and not measured"):
        evaluate(kit.nearest_colour, good)


def test_a_gate_that_was_not_planned_is_an_error(pytester, checkpoint, good):
    pytester.makeconftest(
        """
        from crackqa.checking.check import CheckResult, Gate
        from crackqa.checks.repeatable import CHECK

        gates = [Gate("repeatable", 0, 0, True), Gate("extra", 0, 0.9, False)]
        CHECK.run = lambda *_: CheckResult(gates)
        """
    )
    pytester.makepyfile("from crackqa.suite import *")
    options = [f"--crackqa-model={checkpoint}", f"--crackqa-data={good}"]
    assert pytester.runpytest_subprocess(*options).ret == 4
    assert "measured and not planned" in kit.read_verdict(pytester.path / "reports")["error"]
