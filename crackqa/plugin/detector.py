"""Tell whether a pytest run is a gate run. Only then is the rest of crackqa loaded."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crackqa.options import OPTIONS, Request, reports_named
from crackqa.plugin.items import MARKER
from crackqa.run.gate_files import gate_files
from crackqa.run.store import SharedStore
from crackqa.terminal import terminal_name

if TYPE_CHECKING:
    from crackqa.run.gate_run import GateRun

DETECTOR = pytest.StashKey["GateDetector"]()
_RUN_NOTHING = "collectonly setupplan showfixtures show_fixtures_per_test help version markers"
_NOT_THE_MARKER = re.compile(rf"\bnot\s*(\([^)]*)?\b{MARKER}\b")


def _request(arguments: object, config: pytest.Config) -> Request:
    given = {option.key: getattr(arguments, f"crackqa_{option.key}", None) for option in OPTIONS}
    return Request({k: v for k, v in given.items() if v is not None}, config.invocation_params.dir)


def _only_looks(arguments: object) -> bool:
    return any(getattr(arguments, name, False) for name in _RUN_NOTHING.split())


def _leaves_gates_out(arguments: object) -> bool:
    """With `-m "not crackqa"`, only a gate that is selected after all makes it a gate run."""
    return bool(_NOT_THE_MARKER.search(getattr(arguments, "markexpr", None) or ""))


def withdraw_if_refused(config: pytest.Config) -> None:
    """A gate run that pytest refuses, for a bad argument or conftest.py, leaves no old verdict."""
    detector, words = config.stash.get(DETECTOR, None), config.invocation_params.args
    arguments, cwd = getattr(config, "known_args_namespace", None), config.invocation_params.dir
    has_run = detector and (detector.is_gate_run or detector.ran_to_the_end)
    if has_run or _only_looks(arguments) or _leaves_gates_out(arguments):
        return
    reports = reports_named("--crackqa-reports", words)
    request = Request(reports | _request(arguments, config).options, cwd)
    # A path that does not exist is mistyped, or is the value of a mistyped option.
    paths = [cwd / word.partition("::")[0] for word in getattr(arguments, "file_or_dir", ())]
    searched = paths if paths and all(path.exists() for path in paths) else [cwd]
    has_option = request.options or any(word.startswith("--crackqa") for word in words)
    if (request.reports / "verdict.json").is_file() and (
        has_option or any(map(gate_files, searched))
    ):
        from crackqa.run.gate_run import GateRun

        GateRun(request).withdraw_verdict()


class GateDetector:
    """Holds the run, and on the controller starts its publisher once a gate appears."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self.is_gate_run, self.ran_to_the_end = config, False, False
        self._handed: dict[str, Any] = getattr(config, "workerinput", {}).get("crackqa", {})
        self.store = SharedStore(Path(self._handed["store"]) if self._handed else None)
        self.collection_errors: list[pytest.CollectReport] = []
        self.on_begin: list[Callable[[], None]] = []
        self._take_report: Callable[[pytest.TestReport], None] = lambda report: None

    @cached_property
    def run(self) -> GateRun:
        from crackqa.run.gate_run import GateRun

        return GateRun(_request(self._config.option, self._config), self.store, self._terminal)

    def or_fail[Result](self, step: Callable[[GateRun], Result]) -> Result:
        """For a test or a fixture, which may be fetched only as a test runs."""
        self.begin()
        if not self.is_gate_run and _leaves_gates_out(self._config.option):
            pytest.skip("a gate, and -m leaves the gates out")
        result = self.run.attempt(lambda: [step(self.run)])
        if result is None:
            pytest.fail("crackqa could not judge this run; its summary says why.", pytrace=False)
        return result[0]

    def begin(self, *, for_certain: bool = False) -> None:
        config = self._config
        is_left_out = _leaves_gates_out(config.option) and not for_certain
        if self.is_gate_run or _only_looks(config.option) or is_left_out:
            return
        self.is_gate_run = True
        for action in self.on_begin:
            action()
        if not hasattr(config, "workerinput"):
            from crackqa.report.chart_process import ChartProcess

            # Started before the imports below, so that its own overlap with them.
            charts = self._launched("crackqa_charts") or ChartProcess()
            config.add_cleanup(charts.close)
            from crackqa.plugin.publisher import VerdictPublisher

            typed = shlex.join(["pytest", *config.invocation_params.args])
            command, unloaded = self._launched("crackqa_command") or typed, self.collection_errors
            publisher = VerdictPublisher(self.run, self._session, charts, command, unloaded)
            config.pluginmanager.register(publisher)
            self._take_report = publisher.take

    def _launched(self, name: str) -> Any:
        """What `crackqa run` has handed over, if that is what started pytest."""
        plugins = self._config.invocation_params.plugins or ()
        return next((getattr(plugin, name) for plugin in plugins if hasattr(plugin, name)), None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # The terminal is known only now, while pytest captures nothing.
        self._session, self._terminal = session, self._handed.get("terminal") or terminal_name()
        if _request(self._config.option, self._config).options:
            self.begin(for_certain=self._launched("crackqa_command") is not None)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crackqa_error"):
            self.begin(for_certain=True)
        self._take_report(report)

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        self.ran_to_the_end = ended and not self.collection_errors

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self.store.folder is None:
            folder = Path(tempfile.gettempdir(), f"crackqa-{os.urandom(16).hex()}")
            self.store.folder = folder
            self._config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        node.workerinput["crackqa"] = {"store": str(self.store.folder), "terminal": self._terminal}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self.store.folder and self.store.folder.exists():  # a worker has met a gate
            self.begin(for_certain=True)
