"""Field tests: the accuracy that is lost to shade, blur, another camera or another heading."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from crackqa.checks.base import (
    CheckContext,
    CheckResult,
    Gate,
    PlannedGate,
    Scope,
    margin_words,
    sentence,
)
from crackqa.errors import CrackQAError, check_choice
from crackqa.metrics.paired import Paired
from crackqa.pixels.perturbations import PERTURBATIONS, Perturbation
from crackqa.samples.classes import Classes
from crackqa.settings import FieldTest
from crackqa.text import exact, percent, plain_percent, toml_value


class FieldResult(Struct, frozen=True):
    name: str
    strength: float | None
    swap: tuple[str, ...]
    function: str | None
    accuracy: float
    lost: float
    recall: dict[str, float]
    """Under the change, by each image's original class."""
    turned_wrong: int
    examples: list[str]


@dataclass(frozen=True, kw_only=True)
class FieldGate(PlannedGate):
    perturbation: Perturbation
    swap: tuple[int, ...]
    """The classes that trade labels, in pairs."""


def plan(scope: Scope) -> list[FieldGate]:
    tests = scope.settings.robustness
    if tests and not scope.has_model:
        raise CrackQAError(
            "[robustness] needs a model to score changed pictures, but a predictions.csv was "
            "given. Name the model, or remove the table."
        )
    return [
        FieldGate(
            f"robustness[{name}]",
            "robustness",
            name,
            test.limit,
            at_most=True,
            perturbation=_change(name, test),
            swap=_swap(name, test, scope.classes),
        )
        for name, test in tests.items()
    ]


def _change(name: str, test: FieldTest) -> Perturbation:
    if test.function is not None:
        if name in PERTURBATIONS or test.strength is not None:
            raise CrackQAError(
                f"[robustness] {name}: give your function a name of its own, and no `strength`."
            )
        return Perturbation(name, function=test.function)
    check_choice("[robustness] (or give it a `function`)", name, PERTURBATIONS)
    kind = PERTURBATIONS[name]
    if test.strength is None:
        return Perturbation(name, kind.strength)
    if kind.strength is None:
        raise CrackQAError(f"[robustness] {name} has no strength. Remove `strength`.")
    weakest = 1 if name == "jpeg" else 0.001
    if not weakest <= test.strength <= kind.strongest:
        raise CrackQAError(
            f"[robustness] {name}: strength must be from {weakest:g} to {kind.strongest:g}. "
            f"The default is {kind.strength:g}."
        )
    return Perturbation(name, test.strength)


def _swap(name: str, test: FieldTest, classes: Classes) -> tuple[int, ...]:
    if test.swap is not None:
        swap = tuple(classes.index(str(word), f"[robustness] {name}") for word in test.swap)
        if len(swap) % 2 or len(set(swap)) != len(swap):
            raise CrackQAError(
                f"[robustness] {name}: `swap` must list different classes, in pairs."
            )
        return swap
    if name != "rotate90":
        return ()
    along, across = classes.find("longitudinal"), classes.find("transverse")
    if along is None or across is None:
        raise CrackQAError(
            "A quarter turn makes a longitudinal crack transverse, and crackqa cannot "
            "tell which of "
            "your classes those are. Name them, or write swap = [] if no label changes:\n\n"
            "[robustness]\nrotate90 = "
            f"{{ limit = {test.limit:g}, swap = {toml_value(classes.names[:2])} }}"
        )
    return along, across


def run(context: CheckContext) -> CheckResult:
    judged = [_judge(gate, context) for gate in plan(context.scope)]
    return CheckResult(
        [gate for gate, _ in judged], [], {"robustness": [result for _, result in judged]}
    )


def _judge(planned: FieldGate, context: CheckContext) -> tuple[Gate, FieldResult]:
    labels, classes, limit = context.data.labels, context.data.classes, planned.threshold
    becomes = np.arange(len(classes))
    becomes[list(planned.swap)] = np.reshape(planned.swap, (-1, 2))[:, ::-1].ravel()
    before = context.predictions.correct
    after = context.predictions.perturbed[planned.perturbation.name] == becomes[labels]
    pair = Paired.of(before, after, context.unit)
    was, now = (
        {i: float(right[labels == i].mean()) for i in classes.tested} for right in (before, after)
    )
    worst = min(now, key=lambda index: now[index] - was[index])
    spare = math.floor(exact(limit) * pair.images) - (pair.turned_wrong - pair.turned_right)
    passed, margin = spare >= 0, spare + (spare >= 0)
    accuracy = float(after.mean())
    message = sentence(
        f"{planned.label}: accuracy goes from {percent(float(before.mean()))} to "
        f"{percent(accuracy)}, a loss of {percent(pair.drop, limit)}, "
        f"{'within' if passed else 'over'} the limit of {plain_percent(limit)}",
        margin_words(margin),
        f"{classes.names[worst]} suffers most ({percent(was[worst])} to {percent(now[worst])})"
        * (not passed),
    )
    broken = np.flatnonzero(before & ~after).tolist()
    examples = sorted(broken, key=lambda index: labels[index] != worst)[:2] or [0]
    gate = Gate(
        planned.id,
        float(pair.drop),
        limit,
        passed,
        message,
        True,
        pair.drop_interval(),
        margin=margin,
    )
    return gate, FieldResult(
        **described(planned, classes),
        accuracy=accuracy,
        lost=float(pair.drop),
        recall={classes.names[index]: value for index, value in now.items()},
        turned_wrong=pair.turned_wrong,
        examples=[context.data.paths[index] for index in examples],
    )


def described(gate: FieldGate, classes: Classes) -> dict[str, Any]:
    """What makes it this field test and no other."""
    perturbation = gate.perturbation
    return {
        "name": perturbation.name,
        "strength": perturbation.strength,
        "swap": tuple(classes.names[index] for index in gate.swap),
        "function": perturbation.function and str(perturbation.function),
    }
