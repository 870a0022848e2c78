"""The checks, and all that follows from their list. Each module has a `CHECK`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from crackqa.checking import wording
from crackqa.checking.check import Check, Easing, PlannedGate, Scope, perturbations_of
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.pixels.preprocess import check_preprocess
from crackqa.scoring.decisions import DecisionRule
from crackqa.settings.keys import Verify, value_at
from crackqa.settings.load import load, validated
from crackqa.settings.schema import Settings
from crackqa.text import listing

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
    "weak_spots",
    "audit",
    "slices",
    "robustness",
    "corrections",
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

    def eased(self) -> list[Easing]:
        """Every setting that makes the run easier than the default."""
        found = [one for check in self.checks for one in check.eased()]
        alike: dict[tuple[str, float, float], list[PlannedGate]] = defaultdict(list)
        for gate in self.gates:
            if gate.default is not None and gate.is_easier(gate.threshold, than=gate.default):
                alike[gate.kind, gate.threshold, gate.default].append(gate)
        for word, own in self.scope.settings.labels.items():
            if own == ():
                plain = _("Images labelled {word} were left out.", word=word)
                found.append(Easing(_("{word} left out", word=word), plain))
            elif isinstance(own, tuple) and len(own) > 1:
                plain = _("{n} classes were judged as one, {word}.", word=word, n=len(own))
                found.append(Easing(_("{word} merges {n} classes", word=word, n=len(own)), plain))
        given, usual = self.scope.settings.as_dict(), validated(TABLES, {}).as_dict()
        for path, rule in self.scope.settings.keys().rules():
            value, default = value_at(given, path), value_at(usual, path)
            if rule is Verify.AT_LEAST and (value or 0) < (default or 0):
                plain = _(
                    "Less evidence was required than usual ({n}, not {usual}).",
                    n=value,
                    usual=default,
                )
                found.append(Easing(f"{'.'.join(path)} {value}", plain))
        lowered = [one for (*_key, limit), same in alike.items() for one in _lowered(same, limit)]
        return lowered + found

    def not_checked(self) -> list[str]:
        checks, classes = sorted(self.checks, key=lambda check: check.priority), self.scope.classes
        untested = [f"recall[{classes.names[index]}]" for index in classes.untested]
        return [name for check in checks for name in check.not_checked()] + untested


def _lowered(gates: list[PlannedGate], default: float) -> list[Easing]:
    """Those with one limit share a sentence."""
    limit, usual = (wording.limit(one, gates[0].unit) for one in (gates[0].threshold, default))
    subjects = listing((_("“{name}”", name=gate.subject) for gate in gates), 3)
    plain = _(
        "{subject}: the limit was {limit}, in place of the usual {usual}.",
        subject=subjects,
        limit=limit,
        usual=usual,
    )
    notes = (joined(" ", gate.id, limit, gate.setting and f"({gate.setting})") for gate in gates)
    return [Easing(note, plain) for note in notes]
