"""While tests run: which are gates, that all get one model, and that own gates assume nothing."""

import inspect
from annotationlib import Format
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from crackqa.errors import CrackQAError
from crackqa.plugin.detector import GateDetector
from crackqa.plugin.items import is_gate, parameters, suite_gate
from crackqa.plugin.measure import MEASURED
from crackqa.run.gate_files import FIXTURES
from crackqa.text import toml_value

if TYPE_CHECKING:
    from crackqa.run.gate_run import GateRun

_RESULTS = ("crackqa_evaluation", "crackqa_predictions")


class GateTests:
    """The hooks of fixtures and tests."""

    def __init__(self, detector: GateDetector) -> None:
        self._detector, self._error_is_told = detector, False
        self._sees_results = {name: name in _RESULTS for name in FIXTURES}
        """Our fixtures, and those that rest on them."""
        self._origins: dict[str, object] = {}
        """For each fixture set up: its definition and parameter, and those of all that it takes."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        if self._detector.is_gate_run:
            taken = [self._origins.get(name) for name in fixturedef.argnames]
            place = (fixturedef.baseid, fixturedef.func.__module__)
            parameter = (request.param_index, getattr(request, "param", None))
            self._origins[fixturedef.argname] = (place, parameter, taken)
        before = set(request.fixturenames)
        try:
            return (yield)
        finally:
            used = {*fixturedef.argnames, *set(request.fixturenames) - before}
            if ours := [self._sees_results[name] for name in used & self._sees_results.keys()]:
                self._sees_results.setdefault(fixturedef.argname, any(ours))

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._error_is_told and is_gate(item):
            pytest.skip("crackqa could not judge this run")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        def check(run: GateRun) -> None:
            if given.get("crackqa_data", run.data) is not run.data:
                raise CrackQAError(
                    "`crackqa_data` is overridden. Name the set in the settings instead."
                )
            if "crackqa_model" in given:
                run.require_one_model(given["crackqa_model"], repr(origin))
            if "crackqa_model" in parameters(item):  # which stands for several
                run.require_one_model(None, "")

        given, origin = getattr(item, "funcargs", {}), self._origins.get("crackqa_model")
        if self._detector.is_gate_run and is_gate(item):
            self._detector.or_fail(check)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
        result = yield
        uses = set(filter(self._sees_results.get, _fixtures_used(pyfuncitem)))
        if "crackqa_predictions" in uses:  # which takes the evaluation itself
            uses.discard("crackqa_evaluation")
        if self._detector.is_gate_run and uses and not suite_gate(pyfuncitem):
            self._detector.or_fail(lambda run: _confirm(pyfuncitem, uses, run))
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self._detector.is_gate_run and (
            is_gate(item) or self._sees_results.keys() & _fixtures_used(item)
        ):
            report.crackqa_error = self._detector.run.error  # text, which can cross to a controller
            report.crackqa_measured = list(item.stash.get(MEASURED, ()))
            self._error_is_told = report.crackqa_error is not None
        return report


def _fixtures_used(item: pytest.Item) -> list[str]:
    """The item's own list lacks what `getfixturevalue` fetched; its request's does not."""
    request = getattr(item, "_request", None)
    return list(request.fixturenames) if request else []


def _confirm(test: pytest.Function, uses: set[str], run: GateRun) -> None:
    """Call a test that has passed again, with the results under each other choice.

    `uses` are the fixtures through which it sees results. Where one of them is the user's own, or
    was fetched as the test ran, its value cannot be replaced, so no answer may change.
    """
    signature = inspect.signature(test.obj, annotation_format=Format.FORWARDREF)
    names = signature.parameters.keys() & test.funcargs.keys()
    for (key, value), other in run.alternatives().items():
        swapped = test.funcargs | dict(zip(_RESULTS, (other, other.predictions), strict=True))
        if uses <= names.intersection(_RESULTS):
            try:
                test.obj(**{name: swapped[name] for name in names})
                continue
            except Exception, pytest.fail.Exception:
                outcome = f"{test.name} fails"
        elif (first := run.evaluation) is None or (
            first.predictions.answers == other.predictions.answers
        ).all():
            continue
        else:
            outcome = f"some of the answers that {test.name} judges change"
        raise CrackQAError(
            f"The verdict depends on the {key}, which was only assumed. With {key} = "
            f"{toml_value(value)}, {outcome}. Which {key} does production use? Set `{key}` under "
            "[preprocess] to that, not to what scores best."
        )
