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
_RUN_NOTHING = (
    "collectonly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "help",
    "version",
    "markers",
)
_FIXTURES = {"crackqa_data", "crackqa_model", "crackqa_predictions", "crackqa_evaluation"}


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


def is_gate(item: object) -> bool:
    return not _FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))


def _parameters(item: object) -> dict[str, object]:
    return getattr(getattr(item, "callspec", None), "params", {})


def suite_gate(item: object) -> GateName | None:
    param = _parameters(item).get("crackqa_gate")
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
        self._origins: dict[str, object] = {}
        """For each fixture set up: its definition and parameter, and those of all that it takes."""

    @cached_property
    def request(self) -> Request:
        return request_of(self.config.option, self.config)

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
        if self.wanted or only_looking(self.config.option):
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
            from crackqa.plugin.roll_call import Collected

            selected, tests = set(session.items), []
            for item in dict.fromkeys([*self.made, *session.items]):
                name = suite_gate(item)
                tests.append(
                    Collected(
                        item.nodeid, name.id if name else None, is_gate(item), item in selected
                    )
                )
            self.work.note_collected(tests)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self.wanted and self.work.error_told and is_gate(item):
            pytest.skip("crackqa could not judge this run")

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any], request: Any) -> None:
        if self.wanted:
            taken = [self._origins.get(name) for name in fixturedef.argnames]
            place = (fixturedef.baseid, fixturedef.func.__module__)
            parameter = (request.param_index, getattr(request, "param", None))
            self._origins[fixturedef.argname] = (place, parameter, taken)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if self.wanted and is_gate(item):
            given, origin = getattr(item, "funcargs", {}), self._origins.get("crackqa_model")
            self.work.or_fail(lambda: self.work.check_fixtures(given, _parameters(item), origin))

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
        if self.wanted:  # so `work` is already made
            self.work.shared = self.shared
        node.workerinput["crackqa"] = {"shared": str(self.shared), "terminal": self.terminal}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        if self.shared is not None and self.shared.exists():
            self._begin()
