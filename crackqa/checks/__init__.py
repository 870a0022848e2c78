"""The checks, and all that follows from their list. Each module has a `CHECK`."""

from collections import Counter
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from crackqa.checking import wording
from crackqa.checking.check import Check, Scope, perturbations_of
from crackqa.errors import CrackQAError
from crackqa.pixels.preprocess import check_preprocess
from crackqa.scoring.decisions import DecisionRule
from crackqa.settings.keys import Verify, value_at
from crackqa.settings.load import load, validated
from crackqa.settings.schema import Settings

_MODULES = (
    "thresholds",
    "repeatable",
    "prevalence",
    "review",
    "tradeoff",
    "frames",
    "survey",
    "budgets",
    "baseline",
    "leaks",
    "shortcuts",
    "audit",
    "slices",
    "robustness",
)
CHECKS: list[type[Check[Any]]] = [import_module(f"{__name__}.{name}").CHECK for name in _MODULES]
TABLES = [check.settings_type for check in CHECKS]


def load_settings(file: Path | None, options: Mapping[str, Any], cwd: Path) -> Settings:
    return load(TABLES, file, options, cwd)


def gated_columns(settings: Settings) -> list[str]:
    columns = {column for check in CHECKS for column in check.gated_columns(settings)}
    return sorted(columns | {settings.group} if settings.group else columns)


class Plan:
    """The required gates follow from the settings, never from which tests were collected."""

    def __init__(self, scope: Scope) -> None:
        check_preprocess(scope.settings.preprocess)
        DecisionRule.of(scope.classes, scope.settings)
        self.scope, self.checks = scope, [check(scope) for check in CHECKS]
        self.gates = [gate for check in self.checks for gate in check.planned]
        self.perturbations = perturbations_of(self.checks)
        names = Counter([*(g.id for g in self.gates), *(f"[{p.name}]" for p in self.perturbations)])
        if twice := [name for name, uses in names.items() if uses > 1]:
            raise CrackQAError(
                f"Two gates or perturbations would be called {twice[0]}. Rename one."
            )

    def eased(self) -> list[str]:
        """Every setting that makes the run easier than the default."""
        notes = [
            f"{gate.id} {wording.limit(gate.threshold, gate.unit)}"
            + (f" ({gate.setting})" if gate.setting else "")
            for gate in self.gates
            if gate.default is not None and gate.is_easier(gate.threshold, than=gate.default)
        ]
        notes += [note for check in self.checks for note in check.eased()]
        for word, own in self.scope.settings.labels.items():
            if isinstance(own, tuple) and len(own) != 1:
                notes.append(f"{word} merges {len(own)} classes" if own else f"{word} left out")
        given, usual = self.scope.settings.as_dict(), validated(TABLES, {}).as_dict()
        for path, rule in self.scope.settings.keys().rules():
            value = value_at(given, path)
            if rule is Verify.AT_LEAST and (value or 0) < (value_at(usual, path) or 0):
                notes.append(f"{'.'.join(path)} {value}")
        return notes

    def not_checked(self) -> list[str]:
        checks, classes = sorted(self.checks, key=lambda check: check.priority), self.scope.classes
        untested = [f"recall[{classes.names[index]}]" for index in classes.untested]
        return [name for check in checks for name in check.not_checked()] + untested
