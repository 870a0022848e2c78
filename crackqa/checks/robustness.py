"""The accuracy that is lost to shade, blur, another camera or another heading."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec.structs import replace

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.wording import sentence
from crackqa.errors import CrackQAError, check_choice
from crackqa.i18n import _
from crackqa.metrics.paired import Paired
from crackqa.pixels.perturbations import PERTURBATIONS, Perturbation
from crackqa.record import LOSS, Gate, PerturbationResult, Record
from crackqa.samples.classes import Classes
from crackqa.settings.keys import Form, Table, Verify
from crackqa.settings.schema import Settings, check_share
from crackqa.text import exact, percent, toml_value

_NAMES = {
    "mirror": _("mirror"),
    "flip": _("flip"),
    "rotate180": _("half turn"),
    "rotate90": _("quarter turn"),
    "darker": _("darker"),
    "brighter": _("brighter"),
    "low_contrast": _("low contrast"),
    "shadow": _("shadow"),
    "motion_blur": _("motion blur"),
    "noise": _("noise"),
    "jpeg": _("JPEG compression"),
}


class PerturbationSettings(Table, frozen=True):
    """One entry of [robustness]."""

    short_form: ClassVar[str] = "limit"
    limit: float
    strength: float | None = None
    swap: tuple[str | int, ...] | None = None
    function: Annotated[Any, Form.FUNCTION] = None

    def __post_init__(self) -> None:
        check_share("The [robustness] limit", self.limit, may_be_one=True)


class RobustnessSettings(Table, frozen=True):
    """This check's keys."""

    robustness: Annotated[dict[str, PerturbationSettings], Verify.BY_OWNER] = {}


@dataclass(frozen=True, kw_only=True)
class PerturbationGate(PlannedGate):
    """`swap` has the classes that trade labels under it, in pairs."""

    perturbation: Perturbation
    swap: tuple[int, ...]


class RobustnessCheck(Check[RobustnessSettings]):
    """Each perturbation may cost no more accuracy than its limit."""

    name, settings_type = "robustness", RobustnessSettings
    title, section = _("Field tests"), '{% include "sections/robustness.html" %}'
    tests = {"robustness": "A perturbation costs no more accuracy than its limit."}
    hints = {"robustness": _("robustness (add [robustness])")}
    plain_hints = {"robustness": _("how it copes with shade, blur or another camera")}
    advice = _("Train with that change as an augmentation.")
    planned: Sequence[PerturbationGate]

    def plan(self) -> Iterator[PerturbationGate]:
        for name, test in self.settings.robustness.items():
            if not self.scope.has_model:
                raise CrackQAError(
                    "[robustness] needs a model to score changed pictures, but a predictions.csv "
                    "was given. Name the model, or remove the table."
                )
            perturbation = _perturbation(name, test)
            swap = _swap(perturbation, test, self.scope.classes)
            subject = _("field test {name}", name=_NAMES.get(name, name))
            names = (f"robustness[{name}]", "robustness", name, subject)
            own: dict[str, Any] = {"perturbation": perturbation, "swap": swap}
            yield PerturbationGate(*names, test.limit, LOSS, at_most=True, **own)

    def perturbations(self) -> list[Perturbation]:
        return [gate.perturbation for gate in self.planned]

    def run(self, context: CheckContext) -> CheckResult:
        judged = [_judge(gate, context) for gate in self.planned]
        return CheckResult(
            [gate for gate, _result in judged], details=[one for _gate, one in judged]
        )

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        results = {result.name: result for result in record.robustness}
        for test in self.planned:
            for key, value in _described(test, self.scope.classes).items():
                if test.label in results and (used := getattr(results[test.label], key)) != value:
                    yield f"The run's {test.id} had {key} {used}, not {value}."


def _perturbation(name: str, test: PerturbationSettings) -> Perturbation:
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
    weakest, strongest = kind.strengths
    if not weakest <= test.strength <= strongest:
        raise CrackQAError(
            f"[robustness] {name}: strength must be from {weakest:g} to {strongest:g}. "
            f"The default is {kind.strength:g}."
        )
    return Perturbation(name, test.strength)


def _swap(
    perturbation: Perturbation, test: PerturbationSettings, classes: Classes
) -> tuple[int, ...]:
    name = perturbation.name
    if test.swap is not None:
        swap = tuple(classes.index(str(word), f"[robustness] {name}") for word in test.swap)
        if len(swap) % 2 or len(set(swap)) != len(swap):
            raise CrackQAError(
                f"[robustness] {name}: `swap` must list different classes, in pairs."
            )
        return swap
    if not perturbation.is_quarter_turn:
        return ()
    along, across = classes.find("longitudinal"), classes.find("transverse")
    if along is None or across is None:
        raise CrackQAError(
            "A quarter turn makes a longitudinal crack transverse, and crackqa cannot tell which "
            "of your classes those are. Name them, or write swap = [] if no label changes:\n\n"
            "[robustness]\nrotate90 = "
            f"{{ limit = {test.limit:g}, swap = {toml_value(classes.names[:2])} }}"
        )
    return along, across


def _judge(planned: PerturbationGate, context: CheckContext) -> tuple[Gate, PerturbationResult]:
    rows, classes, limit = context.rows(), context.data.classes, planned.threshold
    labels = context.data.labels[rows]
    becomes = np.arange(len(classes))
    becomes[list(planned.swap)] = np.reshape(planned.swap, (-1, 2))[:, ::-1].ravel()
    before = context.predictions.correct[rows]
    after = context.data.is_right(
        becomes[context.predictions.perturbed[planned.perturbation.name]]
    )[rows]
    pair = Paired.of(before, after, context.unit[rows])
    was = {index: float(before[labels == index].mean()) for index in classes.tested}
    now = {index: float(after[labels == index].mean()) for index in classes.tested}
    worst = min(now, key=lambda index: now[index] - was[index])
    spare = math.floor(exact(limit) * pair.images) - (pair.turned_wrong - pair.turned_right)
    passed, margin = spare >= 0, spare + (spare >= 0)
    accuracy = float(after.mean())
    change = {"name": planned.subject, "before": percent(before.mean()), "after": percent(accuracy)}
    subject = _("{name} (accuracy goes from {before} to {after})", **change)
    gate = planned.result(float(pair.drop), passed, interval=pair.drop_interval(), margin=margin)
    recalls = {"before": percent(was[worst]), "after": percent(now[worst])}
    suffers = _("{name} suffers most ({before} to {after})", name=classes.names[worst], **recalls)
    standing = wording.standing(replace(gate, subject=subject))
    message = sentence(standing, wording.margin(margin), None if passed else suffers)
    broken = np.flatnonzero(before & ~after).tolist()
    examples = sorted(broken, key=lambda index: labels[index] != worst)[:2] or [0]
    return replace(gate, message=message), PerturbationResult(
        **_described(planned, classes),
        accuracy=accuracy,
        lost=float(pair.drop),
        recall={classes.names[index]: value for index, value in now.items()},
        recall_before={classes.names[index]: value for index, value in was.items()},
        turned_wrong=pair.turned_wrong,
        examples=[context.data.paths[rows[index]] for index in examples],
    )


def _described(gate: PerturbationGate, classes: Classes) -> dict[str, Any]:
    """What makes it this test and no other."""
    perturbation = gate.perturbation
    return {
        "name": perturbation.name,
        "strength": perturbation.strength,
        "swap": tuple(classes.names[index] for index in gate.swap),
        "function": perturbation.function and str(perturbation.function),
    }


CHECK = RobustnessCheck
