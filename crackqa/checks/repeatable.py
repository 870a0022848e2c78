"""The same image must get the same answer, whatever batch it comes in."""

from crackqa.checks.base import CheckContext, CheckResult, Gate, PlannedGate, Scope
from crackqa.scoring.repeat import Repetition


def plan(scope: Scope) -> list[PlannedGate]:
    return [PlannedGate("repeatable", "repeatable", "sample", 0, at_most=True)] * scope.has_model


def run(context: CheckContext) -> CheckResult:
    repetition = context.scored.repetition
    if repetition is None:
        return CheckResult()
    moved = len(repetition.unstable)
    message = (
        f"{repetition.images} images, scored again in another order and batch size, got "
        "the same scores"
    )
    return CheckResult(
        [Gate("repeatable", moved, 0, not moved, fault(repetition) if moved else message, True)]
    )


def fault(repetition: Repetition) -> str:
    return (
        f"not repeatable: scored again in another order and batch size, {len(repetition.unstable)} "
        f"of {repetition.images} images got other scores (by up to {repetition.largest_shift:.3g}) "
        f"and {repetition.flipped} another class; dropout or batch norm is probably in training "
        "mode, so export the model for inference or set its switch under [graph.feeds]"
    )
