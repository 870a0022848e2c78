"""Watch every pytest run for a gate. Only when one appears is the rest of crackqa loaded."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from crackqa.options import OPTIONS, Request
from crackqa.text import printable

if TYPE_CHECKING:
    from crackqa.plugin.judge import Judge
    from crackqa.plugin.work import Work

MARKER = "crackqa"
LOOKOUT = pytest.StashKey["Lookout"]()
_FIXTURES = {"crackqa_data", "crackqa_model", "crackqa_predictions", "crackqa_evaluation"}


@dataclass(frozen=True)
class GateName:
    id: str
    label: str


def is_gate(item: object) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def suite_gate(item: object) -> GateName | None:
    param = getattr(getattr(item, "callspec", None), "params", {}).get("crackqa_gate")
    return param if isinstance(param, GateName) else None


class Lookout:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.handed: dict[str, Any] | None = getattr(config, "workerinput", {}).get("crackqa")
        """From xdist's controller, if this is a worker."""
        self.shared: Path | None = Path(self.handed["shared"]) if self.handed else None
        self.judge: Judge | None = None
        self.wanted = False
        self.made: list[pytest.Item] = []
        """Every test made from the collected files, also those that are never selected."""
        self.collection_errors: list[pytest.CollectReport] = []

    @cached_property
    def request(self) -> Request:
        given = {option.key: self.config.getoption(f"crackqa_{option.key}") for option in OPTIONS}
        options = {key: value for key, value in given.items() if value is not None}
        return Request(options, self.config.invocation_params.dir)

    @cached_property
    def work(self) -> Work:
        from crackqa.plugin.work import Work

        return Work(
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

    def _begin(self) -> None:
        """From here on, this is a gate run."""
        only_looking = any(
            self.config.getoption(name, False)
            for name in ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")
        )
        if self.wanted or only_looking:
            return
        self.wanted = True
        if not hasattr(self.config, "workerinput"):
            from crackqa.report.painter import Painter

            painter = self.launched("crackqa_painter") or Painter(self.request.reports)
            self.config.add_cleanup(painter.close)

            from crackqa.plugin.judge import Judge

            self.judge = Judge(self, self.session, painter)
            self.config.pluginmanager.register(self.judge, "crackqa-judge")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        self.terminal  # noqa: B018 - known only now, while pytest captures nothing
        if self.request.options:
            self._begin()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if marker := metafunc.definition.get_closest_marker(MARKER):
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
            self.made += [item for item in made if isinstance(item, pytest.Item)]
            if self.config.getoption("lf", False) and any(map(is_gate, made)):
                self._begin()  # --lf drops tests before they count as collected
        return made

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if is_gate(item):
            self._begin()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.collection_errors.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self.wanted:
            tests = dict.fromkeys([*self.made, *session.items])
            self.work.note_collected(
                [
                    (item.nodeid, name.id if (name := suite_gate(item)) else None, is_gate(item))
                    for item in tests
                ]
            )

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.wanted and self.work.error_told and is_gate(item):
            pytest.skip("crackqa could not judge this run")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if self.wanted and is_gate(item):
            report.crackqa_error = (
                self.work.tell_error()
            )  # built-in types only: it crosses to xdist's controller
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, "crackqa_error"):
            self._begin()
        if self.judge is not None:
            self.judge.take(report)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        # Only a name: a worker makes the folder, and only in a gate run.
        self.shared = self.shared or Path(tempfile.gettempdir(), f"crackqa-{os.urandom(16).hex()}")
        if "work" in vars(self):
            self.work.shared = self.shared
        node.workerinput["crackqa"] = {"shared": str(self.shared), "terminal": self.terminal}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self.shared is not None and self.shared.exists():
            self._begin()
