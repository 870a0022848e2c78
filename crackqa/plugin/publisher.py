"""The controller's side of a gate run: clear the last verdict, then reach and publish this one."""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from typing import TYPE_CHECKING, Any

import pytest
from msgspec.structs import replace

from crackqa.errors import CrackQAError, describe
from crackqa.evaluation import Evaluation, begin_record
from crackqa.plugin.html_report import HtmlReport
from crackqa.plugin.outcomes import TestOutcomes
from crackqa.record import EXIT_CODES, Record
from crackqa.report import folder, page, terminal
from crackqa.report.chart_process import ChartProcess
from crackqa.text import listing, printable
from crackqa.verdict.decision import decide

if TYPE_CHECKING:
    from crackqa.plugin.detector import GateDetector

_NOTHING_FAILED = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class VerdictPublisher:
    def __init__(
        self, detector: GateDetector, session: pytest.Session, charts: ChartProcess
    ) -> None:
        self._charts = charts
        self._detector, self._work, self._config = detector, detector.work, session.config
        self._folder = detector.request.reports
        self._roll = TestOutcomes()
        self._error: str | None = None
        self._html: HtmlReport | None = None
        try:
            self._work.check_inputs_are_safe()
            self._config.add_cleanup(folder.lock(self._folder))
            # Settings that cannot be read may name the last predictions.csv as their baseline.
            folder.clear(self._folder, keep_predictions=self._work.error is not None)
            if not hasattr(self._config.option, "htmlpath"):
                raise CrackQAError("The report needs the pytest-html plugin. Do not disable it.")
            self._html = HtmlReport(session, self._folder / folder.PAGE)
        except (CrackQAError, OSError) as error:
            self._work.error = describe(error)

    def take(self, report: pytest.TestReport) -> None:
        self._error = self._error or getattr(report, "crackqa_error", None)
        self._roll.take(report)
        if self._html is not None:
            self._html.take(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """Outermost, so that the summary comes after all of pytest's own."""
        stored = self._work.result("evaluation")
        evaluation = stored if isinstance(stored, Evaluation) else None
        with chdir(self._detector.request.cwd):
            record = self._record(evaluation)
        record, written = self._publish(record, evaluation)
        excused = record.verdict == "incomplete" and self._detector.request.options.get("partial")
        if EXIT_CODES[record.verdict] and not (excused and session.exitstatus in _NOTHING_FAILED):
            session.exitstatus = EXIT_CODES[record.verdict]
        elif excused:
            session.exitstatus = pytest.ExitCode.OK
        result = yield
        if written:  # again, in case pytest's own --junitxml has just written the same file
            folder.write_junit(self._folder, record)
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_sep("=", "crackqa")
            if others := self._roll.failed_others(record.gates, self._work.result("collected")):
                reporter.write_line(printable(f"Failed, though no gate: {listing(others)}"))
            for line, colour in terminal.summary(record, written):
                reporter.write_line(line, **{colour: True} if colour else {})
        return result

    def pytest_unconfigure(self) -> None:
        self._work.clean_up()

    def _record(self, evaluation: Evaluation | None) -> Record:
        work = self._work
        required = work.attempt(lambda: work.required) or []
        collected = work.result("collected") or []
        cause = self._roll.broken_setup(collected)
        if evaluation is None and self._error is None and cause is None:
            work.attempt(work.open_model)  # an error outranks `incomplete`, even if no gate ran
        error = work.error or self._error
        if error is None and cause is not None:
            error = f"A fixture failed before the gate could start. Mend it:\n{cause}"
        record = (
            begin_record(work.known, verdict="incomplete")
            if evaluation is None
            else evaluation.record
        )
        record = replace(record, command=self._command())
        with suppress(CrackQAError):  # also a file that failed to load is named
            config = self._detector.request.config()
            record = replace(record, config=record.config or (config and os.path.abspath(config)))
        if error is not None:
            return _as_error(record, error)
        unloaded = [
            f"{file} (it failed to load, and may hold gates: {cause})"
            for file, cause in {
                report.nodeid: report.longreprtext.strip().rpartition("\n")[2].removeprefix("E   ")
                for report in self._detector.collection_errors
            }.items()
        ]
        seen = {test.file for test in collected}
        gate_files, required_files = (
            [os.path.relpath(file) for file in files if file not in seen]
            for files in work.project_files()
        )
        unloaded += [file for file in required_files if file not in work.settings.require]
        require, measured = work.settings.require, None if evaluation is None else record.gates
        tests = self._roll.results(require, collected, unloaded)
        try:
            decision = decide(required, measured, tests, require)
        except CrackQAError as mismatch:
            return _as_error(record, str(mismatch))
        unrun = [g.id for g in tests.own_gates if g.passed is None and g.id not in tests.missing]
        return replace(
            record, **decision._asdict(), not_checked=record.not_checked + unrun + gate_files
        )

    def _publish(self, record: Record, evaluation: Evaluation | None) -> tuple[Record, str | None]:
        """Returns the record, which is an error if it could not be written, and the page's path."""
        if self._html is None:
            return record, None
        try:
            self._write(record, evaluation if record.metrics else None, self._html)
        except Exception as error:
            record = _as_error(
                record, f"The reports could not be written to {self._folder}. {describe(error)}"
            )
            with suppress(Exception):
                self._write(record, None, self._html)
        report = self._folder / folder.PAGE
        return record, str(report) if report.is_file() else None

    def _write(self, record: Record, evaluation: Evaluation | None, html: HtmlReport) -> None:
        if evaluation is None:
            body = page.page(record)
        else:
            self._charts.begin(record)
            with ThreadPoolExecutor(1) as pool:
                gallery = pool.submit(page.gallery_for, evaluation)
                folder.write_table(self._folder, evaluation)
                body = page.page(record, self._charts.finish, gallery.result)
        title = f"crackqa{' demo' * record.demo}: {record.verdict}"
        html.write(title, body, self._detector.collection_errors)
        folder.write_summaries(self._folder, record)

    def _command(self) -> str:
        typed = ["pytest", *self._config.invocation_params.args]
        return self._detector.launched("crackqa_command") or shlex.join(typed)


def _as_error(record: Record, error: str) -> Record:
    return replace(
        record, verdict="error", error=error, metrics=None, gates=[], missing=[], findings=[]
    )
