"""Watch every pytest run for a gate. Only when one appears is the rest of crackqa loaded."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crackqa.gate_files import FIXTURES, gate_files, names_test
from crackqa.options import OPTIONS, Request
from crackqa.text import printable

if TYPE_CHECKING:
    from crackqa.gate_run import GateRun
    from crackqa.plugin.publisher import VerdictPublisher

MARKER = "crackqa"
DETECTOR = pytest.StashKey["GateDetector"]()
_RUN_NOTHING = (
    "collectonly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "help",
    "version",
    "markers",
)
_RESULTS = ("crackqa_evaluation", "crackqa_predictions")
_NOT_THE_MARKER = re.compile(rf"\bnot\s*(\([^)]*)?\b{MARKER}\b")


@dataclass(frozen=True)
class GateName:
    id: str
    label: str


def request_of(arguments: object, config: pytest.Config) -> Request:
    given = {option.key: getattr(arguments, f"crackqa_{option.key}", None) for option in OPTIONS}
    options = {key: value for key, value in given.items() if value is not None}
    return Request(options, config.invocation_params.dir)


def only_looking(arguments: object) -> bool:
    return any(getattr(arguments, name, False) for name in _RUN_NOTHING)


def leaves_gates_out(arguments: object) -> bool:
    """With `-m "not crackqa"`, only a gate that is selected after all makes it a gate run."""
    return bool(_NOT_THE_MARKER.search(getattr(arguments, "markexpr", None) or ""))


def is_gate(item: pytest.Item) -> bool:
    takes_fixture = not FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
    return takes_fixture or item.get_closest_marker(MARKER) is not None


def _fixtures_used(item: pytest.Item) -> list[str]:
    """The item's own list lacks what `getfixturevalue` fetched; its request's does not."""
    request = getattr(item, "_request", None)
    return list(request.fixturenames) if request else []


def _parameters(item: object) -> dict[str, object]:
    return getattr(getattr(item, "callspec", None), "params", {})


def suite_gate(item: object) -> GateName | None:
    param = _parameters(item).get("crackqa_gate")
    return param if isinstance(param, GateName) else None


class GateDetector:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.handed: dict[str, Any] | None = getattr(config, "workerinput", {}).get("crackqa")
        """From xdist's controller, if this is a worker."""
        self.shared: Path | None = Path(self.handed["shared"]) if self.handed else None
        self.judge: VerdictPublisher | None = None
        self.wanted = False
        self.ran_to_the_end = False
        self._made: dict[pytest.Collector, list[pytest.Item | pytest.Collector]] = {}
        """What each file and class holds, also that which is never selected."""
        self._has_collected = False
        self._fixtures = {name: name in _RESULTS for name in FIXTURES}
        """Ours and those that rest on them, each with whether it has seen the model's answers."""
        self.collection_errors: list[pytest.CollectReport] = []
        self._origins: dict[str, object] = {}
        """For each fixture set up: its definition and parameter, and those of all that it takes."""

    @cached_property
    def request(self) -> Request:
        return request_of(self.config.option, self.config)

    @cached_property
    def work(self) -> GateRun:
        from crackqa.gate_run import GateRun

        return GateRun(
            self.request, self.shared, self.handed["terminal"] if self.handed else self.terminal
        )

    @cached_property
    def terminal(self) -> str | None:
        from crackqa.terminal import terminal_name

        return terminal_name()

    def launched(self, name: str) -> Any:
        """What `crackqa run` has handed over, if that is what started pytest."""
        plugins = self.config.invocation_params.plugins or ()
        return next((getattr(plugin, name) for plugin in plugins if hasattr(plugin, name)), None)

    def work_for_fixture(self) -> GateRun:
        """A test may ask for a fixture only as it runs."""
        self._begin()
        if not self.wanted and leaves_gates_out(self.config.option):
            pytest.skip("a gate, and -m leaves the gates out")
        return self.work

    def _begin(self, *, for_certain: bool = False) -> None:
        """From here on, this is a gate run."""
        option = self.config.option
        if self.wanted or only_looking(option) or (leaves_gates_out(option) and not for_certain):
            return
        self.wanted = True
        if self._has_collected:
            self._note_collected()
        if not hasattr(self.config, "workerinput"):
            from crackqa.report.chart_process import ChartProcess

            charts = self.launched("crackqa_charts") or ChartProcess(self.request.reports)
            self.config.add_cleanup(charts.close)

            from crackqa.plugin.publisher import VerdictPublisher

            self.judge = VerdictPublisher(self, self.session, charts)
            self.config.pluginmanager.register(self.judge, "crackqa-judge")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        self.terminal  # noqa: B018 - known only now, while pytest captures nothing
        if self.request.options:
            self._begin(for_certain=self.launched("crackqa_command") is not None)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self.ran_to_the_end = ended and not self.collection_errors

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if (marker := metafunc.definition.get_closest_marker(MARKER)) and marker.args:
            names = [GateName(*name) for name in self.work.gates_of(marker.args[0])]
            metafunc.parametrize("crackqa_gate", names or [GateName("", "none")], indirect=True)

    def pytest_make_parametrize_id(self, val: object) -> str | None:
        # Ids from this hook are not turned into \uXXXX.
        return " ".join(printable(val.label).split()) if isinstance(val, GateName) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        if isinstance(made, list):
            # A test with no gate to assert is left out; an empty parameter list would be a skip.
            made[:] = [item for item in made if not (name := suite_gate(item)) or name.id]
        return made

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Innermost, since --lf drops tests before they count as collected."""
        report = yield
        if not isinstance(collector, pytest.Session | pytest.Directory):
            self._made[collector] = list(report.result)
            if any(isinstance(node, pytest.Item) and is_gate(node) for node in report.result):
                self._begin()
        # It failed to load, skipped itself, or was passed over by --lf.
        unread = not report.result if isinstance(collector, pytest.File) else report.failed
        if unread and not self.wanted and gate_files(collector.path):
            self._begin()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        settings = self.work.attempt(lambda: self.work.settings) if self.wanted else None
        require = settings.require if settings else ()
        for item in items:
            if is_gate(item) or any(names_test(name, item.nodeid) for name in require):
                item.add_marker(MARKER)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if any(map(is_gate, session.items)):
            self._begin(for_certain=True)
        self._has_collected = True
        if self.wanted:
            self._note_collected()

    def _note_collected(self) -> None:
        from crackqa.plugin.outcomes import Collected

        selected = {item.nodeid for item in self.session.items}
        made = [test for collector in list(self._made) for test in self._tests_in(collector)]
        tests = []
        for node, item in {test.nodeid: test for test in [*made, *self.session.items]}.items():
            name = suite_gate(item)
            tests.append(
                Collected(
                    node, name.id if name else None, is_gate(item), node in selected, item.path
                )
            )
        self.work.note_collected(tests)

    def _tests_in(self, collector: pytest.Collector) -> Iterator[pytest.Item]:
        """Given `file.py::test_a`, pytest never opens the classes of that file."""
        if collector not in self._made:
            report = collector.ihook.pytest_make_collect_report(collector=collector)
            self.pytest_collectreport(report)
        for node in self._made[collector]:
            yield from [node] if isinstance(node, pytest.Item) else self._tests_in(node)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.wanted and self.work.error_told and is_gate(item):
            pytest.skip("crackqa could not judge this run")

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, Any, Any]:
        if self.wanted:
            taken = [self._origins.get(name) for name in fixturedef.argnames]
            place = (fixturedef.baseid, fixturedef.func.__module__)
            parameter = (request.param_index, getattr(request, "param", None))
            self._origins[fixturedef.argname] = (place, parameter, taken)
        before = set(request.fixturenames)
        try:
            return (yield)
        finally:
            taken_now = {*fixturedef.argnames, *set(request.fixturenames) - before}
            if ours := [self._fixtures[name] for name in taken_now & self._fixtures.keys()]:
                self._fixtures.setdefault(fixturedef.argname, any(ours))

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
        result = yield
        uses = {name for name in _fixtures_used(pyfuncitem) if self._fixtures.get(name)}
        if self.wanted and uses and not suite_gate(pyfuncitem):
            from crackqa.plugin.own_gates import confirm

            if "crackqa_predictions" in uses:  # which takes the evaluation itself
                uses.discard("crackqa_evaluation")
            self.work.or_fail(lambda: confirm(pyfuncitem, uses, self.work))
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if self.wanted and is_gate(item):
            given, origin = getattr(item, "funcargs", {}), self._origins.get("crackqa_model")
            self.work.or_fail(lambda: self.work.check_fixtures(given, _parameters(item), origin))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self.wanted and (is_gate(item) or self._fixtures.keys() & _fixtures_used(item)):
            report.crackqa_error = self.work.tell_error()  # text, which can cross to a controller
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crackqa_error"):
            self._begin(for_certain=True)
        if self.judge is not None:
            self.judge.take(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # Only a name: a worker makes the folder, and only in a gate run.
        self.shared = self.shared or Path(tempfile.gettempdir(), f"crackqa-{os.urandom(16).hex()}")
        if self.wanted:  # so `work` is already made
            self.work.shared = self.shared
        node.workerinput["crackqa"] = {"shared": str(self.shared), "terminal": self.terminal}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self.shared is not None and self.shared.exists():
            self._begin(for_certain=True)
