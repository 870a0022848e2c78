"""The required gates follow from the settings, never from which tests were collected."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from crackqa.checks import audit, baseline, leaks, repeatable, robustness, slices, thresholds
from crackqa.checks.base import CheckContext, CheckResult, PlannedGate, Scope
from crackqa.errors import CrackQAError
from crackqa.pixels.preprocess import check_preprocess
from crackqa.samples.dataset import Dataset
from crackqa.settings import Settings
from crackqa.settings.schema import DEFAULT_MIN_IMAGES
from crackqa.text import plain_percent


class Check(Protocol):
    def plan(self, scope: Scope) -> Sequence[PlannedGate]: ...

    def run(self, context: CheckContext) -> CheckResult: ...


CHECKS: tuple[Check, ...] = (thresholds, repeatable, baseline, leaks, audit, slices, robustness)


def scope_of(settings: Settings, data: Dataset) -> Scope:
    values = {column: sorted(set(data.columns[column])) for column in settings.slice_columns}
    is_csv = isinstance(settings.model, str) and settings.model.lower().endswith(".csv")
    return Scope(settings, data.classes, values, has_model=not is_csv)


def required_gates(scope: Scope) -> list[PlannedGate]:
    """Planning is also where each check refuses settings that it cannot honour."""
    for preprocess in filter(None, (scope.settings.preprocess, scope.settings.baseline.preprocess)):
        check_preprocess(preprocess)
    gates = [gate for check in CHECKS for gate in check.plan(scope)]
    if twice := [name for name, uses in Counter(gate.id for gate in gates).items() if uses > 1]:
        raise CrackQAError(f"Two gates would be called {twice[0]}. Rename that class or column.")
    return gates


def eased(scope: Scope) -> list[str]:
    """Every setting that makes the exam easier than the default."""
    notes = [
        f"{gate.id} {plain_percent(gate.threshold)}"
        for gate in required_gates(scope)
        if gate.is_eased
    ]
    if scope.settings.min_images < DEFAULT_MIN_IMAGES:
        notes.append(f"min_images {scope.settings.min_images}")
    return notes


def not_checked(scope: Scope) -> list[str]:
    settings = scope.settings
    skipped = {
        "leakage": settings.train is None,
        "baseline": settings.baseline.model is None,
        "robustness": not settings.robustness,
        "repeatable": not scope.has_model,
        "preprocessing": not scope.has_model,
    }
    untested = [f"recall[{scope.classes.names[index]}]" for index in scope.classes.untested]
    return [name for name, is_skipped in skipped.items() if is_skipped] + untested
