"""Collection: give the suite's tests their gates, and list every test, selected or not."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest

from crackqa.plugin.detector import GateDetector
from crackqa.plugin.items import MARKER, Collected, GateName, is_gate, suite_gate
from crackqa.run.gate_files import gate_files, names_test
from crackqa.text import printable


class GateCollection:
    """The hooks of collection."""

    def __init__(self, detector: GateDetector) -> None:
        self._detector = detector
        self._made: dict[pytest.Collector, list[pytest.Item | pytest.Collector]] = {}

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if (marker := metafunc.definition.get_closest_marker(MARKER)) and marker.args:
            run, kind = self._detector.run, marker.args[0]
            if (plan := run.attempt(lambda: run.plan)) is not None:
                names = [GateName(gate.id, gate.label) for gate in plan.gates if gate.kind == kind]
            else:  # one test remains, to say what is wrong
                names = [GateName("setup", "setup")] if kind == "recall" else []
            metafunc.parametrize("crackqa_gate", names or [GateName("", "none")], indirect=True)

    def pytest_make_parametrize_id(self, val: object) -> str | None:
        # Ids from this hook are not turned into \uXXXX.
        return " ".join(printable(val.label).split()) if isinstance(val, GateName) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """A test with no gate to assert is left out; an empty parameter list would be a skip."""
        made = yield
        return [item for item in made if suite_gate(item) != ""] if isinstance(made, list) else made

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """Innermost, since --lf drops tests before they count as collected."""
        report = yield
        if not isinstance(collector, pytest.Session | pytest.Directory):
            self._made[collector] = list(report.result)
        # It failed to load, skipped itself, or was passed over by --lf.
        unread = not report.result if isinstance(collector, pytest.File) else report.failed
        if any(map(is_gate, report.result)) or (unread and gate_files(collector.path)):
            self._detector.begin()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        detector, require = self._detector, None
        if detector.is_gate_run:
            require = detector.run.attempt(lambda: detector.run.settings.require)
        for item in items:
            if is_gate(item) or any(names_test(name, item.nodeid) for name in require or ()):
                item.add_marker(MARKER)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        def note_tests() -> None:
            selected = {item.nodeid: item for item in session.items}
            made = {test.nodeid: test for one in list(self._made) for test in self._tests_in(one)}
            tests = [
                Collected(node, suite_gate(item), is_gate(item), node in selected, item.path)
                for node, item in (made | selected).items()
            ]
            self._detector.store.once("collected", lambda: tests)

        if self._detector.is_gate_run:
            note_tests()
        self._detector.on_begin.append(note_tests)
        if any(map(is_gate, session.items)):
            self._detector.begin(for_certain=True)

    def _tests_in(self, collector: pytest.Collector) -> Iterator[pytest.Item]:
        """Given `file.py::test_a`, pytest never opens the classes of that file."""
        if collector not in self._made:
            report = collector.ihook.pytest_make_collect_report(collector=collector)
            self._detector.pytest_collectreport(report)
        for node in self._made[collector]:
            yield from [node] if isinstance(node, pytest.Item) else self._tests_in(node)
