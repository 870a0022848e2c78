"""A pytest-html report that can start in mid-run, when the first gate is collected."""

import copy
import html
import tempfile
from pathlib import Path
from typing import Any

import pytest
from pytest_html import plugin as pytest_html

from crackqa.report.page import MOST_GATES
from crackqa.text import printable

_HEADING = '<div class="crackqa"><h2 class="pytest">pytest</h2></div>'


class HtmlReport:
    """pytest-html reads its options once, at configure time, so this has it configure a second
    report and then drives that one's hooks. A report that the user asked for with --html goes on
    as before, and gets our part too.
    """

    def __init__(
        self, session: pytest.Session, file: Path, unloaded: list[pytest.CollectReport]
    ) -> None:
        self._session, self._unloaded, self.body = session, unloaded, ""
        self._rows = 0
        self._is_ours = False
        config = session.config
        # It would expand any $NAME in the real path.
        scratch = tempfile.TemporaryDirectory(prefix="crackqa-")
        config.add_cleanup(scratch.cleanup)
        self._file, self._draft = file, Path(scratch.name, file.name)
        ours = {"htmlpath": str(self._draft), "self_contained_html": True}
        theirs = {name: getattr(config.option, name) for name in ours}
        before = config.pluginmanager.get_plugins()
        vars(config.option).update(ours)
        try:
            pytest_html.pytest_configure(config)
        finally:
            vars(config.option).update(theirs)
        self._plugin: Any
        [self._plugin] = config.pluginmanager.get_plugins() - before
        config.pluginmanager.unregister(self._plugin)
        config.pluginmanager.register(self, "crackqa-html")
        self._is_ours = True
        self._plugin.pytest_sessionstart(session)
        self._is_ours = False

    def take(self, report: pytest.TestReport) -> None:
        own: Any = copy.copy(report)
        own.extras = copy.deepcopy(getattr(report, "extras", []))  # each report rewrites them
        self._is_ours = True
        self._plugin.pytest_runtest_logreport(own)
        self._is_ours = False

    def write(self, title: str, body: str, language: str) -> None:
        self.body, self._data.title = body + _HEADING, title
        for report in self._unloaded:
            self._plugin.pytest_collectreport(report)
        for part in self._data.additional_summary.values():
            part.clear()
        self._plugin.pytest_sessionfinish(self._session)
        start = f'<html lang="{language}">'.encode()
        self._file.write_bytes(self._draft.read_bytes().replace(b"<html>", start, 1))

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        if self._is_ours:
            self._data = report
            # It would show CI variables, unescaped, in a page that gets passed around.
            report.set_data("environment", {})

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        prefix.insert(0, self.body)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_html_results_table_row(self, report: pytest.TestReport, cells: list[str]) -> None:
        # pytest-html puts test ids into the page as they are, and ours hold class names.
        escaped = html.escape(printable(report.nodeid))
        cells[:] = [c.replace(report.nodeid, escaped) if "col-testId" in c else c for c in cells]
        if self._is_ours and report.when == "call":
            self._rows += 1
            if self._rows > MOST_GATES and hasattr(report, "crackqa_error"):
                cells.clear()
