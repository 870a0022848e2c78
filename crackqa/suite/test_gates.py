"""One test for each kind of gate. The plugin parametrizes them from the settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from crackqa.checks.base import Gate


def _require(gate: Gate) -> None:
    __tracebackhide__ = True
    if not gate.passed:  # not an `assert`, which `python -O` would remove
        pytest.fail(gate.message, pytrace=False)


@pytest.mark.crackqa("recall")
def test_recall(crackqa_gate: Gate) -> None:
    """Enough of each class's images are recognised."""
    _require(crackqa_gate)


@pytest.mark.crackqa("class_metric")
def test_class_metric(crackqa_gate: Gate) -> None:
    """A class's precision, specificity or F1 exceeds its threshold."""
    _require(crackqa_gate)


@pytest.mark.crackqa("overall")
def test_overall(crackqa_gate: Gate) -> None:
    """A metric of the whole set exceeds its threshold."""
    _require(crackqa_gate)


@pytest.mark.crackqa("repeatable")
def test_repeatable(crackqa_gate: Gate) -> None:
    """Scored again, in another order and batch size, a sample gets the same answers."""
    _require(crackqa_gate)


@pytest.mark.crackqa("no_regression")
def test_no_regression(crackqa_gate: Gate) -> None:
    """The model is not worse than the one in service."""
    _require(crackqa_gate)


@pytest.mark.crackqa("no_leakage")
def test_no_leakage(crackqa_gate: Gate) -> None:
    """No validation image is in the training set."""
    _require(crackqa_gate)


@pytest.mark.crackqa("slice")
def test_slice(crackqa_gate: Gate) -> None:
    """Accuracy holds on one road, camera or weather."""
    _require(crackqa_gate)


@pytest.mark.crackqa("robustness")
def test_robustness(crackqa_gate: Gate) -> None:
    """A change met in the field costs no more accuracy than its limit."""
    _require(crackqa_gate)
