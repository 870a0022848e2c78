"""The same image must get the same answer, whatever batch it comes in."""

from crackqa.checks.base import Exam, Gate, Outcome, Planned, Scope
from crackqa.scoring.repeat import Repetition


def plan(scope: Scope) -> list[Planned]:
    return [Planned("repeatable", "repeatable", "sample", 0, at_most=True)] * scope.has_model


def run(exam: Exam) -> Outcome:
    repetition = exam.answers.repetition
    if repetition is None:
        return Outcome()
    moved = len(repetition.unstable)
    message = (
        f"{repetition.images} images, scored again in another order and batch size, got "
        "the same scores"
    )
    return Outcome(
        [Gate("repeatable", moved, 0, not moved, fault(repetition) if moved else message, True)]
    )


def fault(repetition: Repetition) -> str:
    return (
        f"not repeatable: scored again in another order and batch size, {len(repetition.unstable)} "
        f"of {repetition.images} images got other scores (by up to {repetition.largest_shift:.3g}) "
        f"and {repetition.flipped} another class; dropout or batch norm is probably in training "
        "mode, so export the model for inference or set its switch under [graph.feeds]"
    )
