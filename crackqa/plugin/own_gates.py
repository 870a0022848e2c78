"""A user's own gate, like the built-in ones, must not pass on what was only assumed."""

import inspect

import pytest

from crackqa.errors import CrackQAError
from crackqa.evaluation import Evaluation
from crackqa.gate_run import GateRun


def confirm(test: pytest.Function, uses: set[str], work: GateRun) -> bool:
    """Call a test that has passed again, with the results under each other choice.

    `uses` are the fixtures through which it sees results. Where one of them is the user's own, or
    was fetched as the test ran, its value cannot be replaced, so no answer may change.
    """
    arguments = {
        n: test.funcargs[n] for n in inspect.signature(test.obj).parameters if n in test.funcargs
    }
    for choice, other in work.alternatives():
        swapped = {"crackqa_evaluation": other, "crackqa_predictions": other.predictions}
        first: Evaluation = work.result("evaluation")
        if uses <= swapped.keys() & arguments.keys():
            try:
                test.obj(**{name: swapped.get(name, value) for name, value in arguments.items()})
                continue
            except (Exception, pytest.fail.Exception):
                outcome = f"{test.name} fails"
        elif (other.predictions.predicted != first.predictions.predicted).any():
            outcome = f"some of the answers that {test.name} judges change"
        else:
            continue
        key = choice.partition(" ")[0]
        raise CrackQAError(
            f"The verdict depends on the {key}, which was only assumed. With {choice}, {outcome}. "
            f"Which {key} does production use? Set `{key}` under [preprocess] to that, not to what "
            "scores best."
        )
    return True
