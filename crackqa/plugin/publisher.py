"""The controller's side of a gate run: clear the last verdict, then reach and publish this one."""

from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

from crackqa.errors import CrackQAError, describe
from crackqa.i18n import _, translated
from crackqa.plugin.html_report import HtmlReport
from crackqa.plugin.outcomes import TestOutcomes
from crackqa.record import EXIT_CODES, Record
from crackqa.report import terminal
from crackqa.report.chart_process import ChartProcess
from crackqa.report.folder import PAGE, ReportFolder
from crackqa.run.gate_run import GateRun, as_error
from crackqa.text import listing, printable

_NOTHING_FAILED = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class VerdictPublisher:
    """Takes every test's report, and at the end writes the outputs and sets the exit code."""

    def __init__(
        self,
        run: GateRun,
        session: pytest.Session,
        charts: ChartProcess,
        command: str,
        unloaded: list[pytest.CollectReport],
    ) -> None:
        self._run, self._command, self._unloaded = run, command, unloaded
        self._outcomes, self._reports = TestOutcomes(), ReportFolder(run.request.reports, charts)
        self._html: HtmlReport | None = None
        run.on_scored = charts.begin
        session.config.add_cleanup(self._reports.close)
        try:
            # Settings that cannot be read may name the last predictions.csv as their baseline.
            self._reports.claim(run.inputs(), keep_predictions=run.error is not None)
            if not hasattr(session.config.option, "htmlpath"):
                raise CrackQAError("The report needs the pytest-html plugin. Do not disable it.")
            self._html = HtmlReport(session, self._reports.path / PAGE, unloaded)
        except (CrackQAError, OSError) as error:
            run.error = describe(error)

    def take(self, report: pytest.TestReport) -> None:
        self._run.error = self._run.error or getattr(report, "crackqa_error", None)
        self._outcomes.take(report)
        if self._html is not None:
            self._html.take(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """Outermost, so that the summary comes after all of pytest's own."""
        run, collected = self._run, self._run.store.get("collected") or []
        if cause := self._outcomes.broken_setup(collected):
            run.error = run.error or f"A fixture failed before the gate began. Mend it:\n{cause}"
        if run.evaluation is None:
            run.attempt(run.open_model)  # an error outranks `incomplete`, even if no gate ran
        results = partial(self._outcomes.results, run, collected, self._unloaded)
        record = run.conclude(results, self._command)
        record, page = self._publish(record), self._reports.path / PAGE
        excused = record.verdict == "incomplete" and run.request.options.get("partial")
        if excused and session.exitstatus in _NOTHING_FAILED:
            session.exitstatus = pytest.ExitCode.OK
        elif EXIT_CODES[record.verdict]:
            session.exitstatus = EXIT_CODES[record.verdict]
        result = yield
        if written := self._html is not None and page.is_file():
            self._reports.write_junit(record)  # pytest's own --junitxml may have just replaced it
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_sep("=", "crackqa")
            if others := self._outcomes.failed_others(record.gates, collected):
                words = _("Failed, though no gate: {tests}", tests=listing(others))
                reporter.write_line(printable(translated(words, record.language)))
            for line, colour in terminal.summary(record, str(page) if written else None):
                reporter.write_line(line, **{colour: True} if colour else {})
        return result

    def _publish(self, record: Record) -> Record:
        """Returns the record, which is an error if it could not be written."""
        if self._html is None:
            return record
        evaluation = self._run.evaluation if record.metrics else None
        try:
            pictures = None if evaluation is None else evaluation.pictures
            self._reports.write(record, pictures, self._html.write)
        except Exception as error:
            record = as_error(
                record,
                f"The reports could not be written to {self._reports.path}. {describe(error)}",
            )
            with suppress(Exception):
                self._reports.write(record, None, self._html.write)
        return record
