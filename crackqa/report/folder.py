"""The reports folder: what a run removes first, and what it writes."""

import csv
import json
import os
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TextIO

import filelock

from crackqa.checking.wording import VERDICTS
from crackqa.checks import CHECKS
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined, translated
from crackqa.record import Record
from crackqa.report import markdown
from crackqa.report.chart_process import ChartProcess, Charts
from crackqa.report.junit import junit
from crackqa.report.page import page
from crackqa.report.signoff import signoff
from crackqa.report.templating import document
from crackqa.samples.table import as_text
from crackqa.scoring.pictures import PictureService
from crackqa.scoring.predictions_csv import write_predictions
from crackqa.settings.schema import as_builtins

PageWriter = Callable[[str, str, str], object]
VERDICT, PAGE, PREDICTIONS = "verdict.json", "report.html", "predictions.csv"
MATRIX, BARS = "confusion_matrix.png", "stacked_bars.png"
TO_LABEL, SIGNOFF = "to_label.csv", "signoff.html"
OUTPUTS = (VERDICT, SIGNOFF, PAGE, "summary.md", "junit.xml", MATRIX, BARS, PREDICTIONS, TO_LABEL)


class ReportFolder(ExitStack):
    """One run's hold on the folder, until it is closed."""

    def __init__(self, path: Path, charts: ChartProcess | None = None) -> None:
        super().__init__()
        self.path, self._charts = path, charts

    def refuse_to_overwrite(self, inputs: Iterable[str]) -> None:
        outputs = [self.path / name for name in OUTPUTS if (self.path / name).exists()]
        for given in filter(os.path.exists, inputs):
            if any(output.samefile(given) for output in outputs):
                raise CrackQAError(
                    f"This run would overwrite its own input {given}, so nothing was touched. "
                    f"Copy that file out of {self.path}, or choose another folder for the reports."
                )

    def claim(self, inputs: Iterable[str], *, keep_predictions: bool = False) -> None:
        """Keep other runs out, and remove the last outputs, beginning with the verdict."""
        self.refuse_to_overwrite(inputs)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self.path / ".crackqa.lock"
        try:
            self.enter_context(filelock.FileLock(lock).acquire(blocking=False))
        except filelock.Timeout:
            raise CrackQAError(
                f"Another run is writing to {self.path}, so nothing was touched. Wait for it to "
                "end, or choose another folder for the reports."
            ) from None
        if os.name != "nt":  # where the library removes it, and an open file cannot be
            self.callback(lock.unlink, missing_ok=True)
        for name in OUTPUTS:
            if name == TO_LABEL:
                _keep_labels(self.path / name)
            if not (keep_predictions and name == PREDICTIONS):
                (self.path / name).unlink(missing_ok=True)

    def write(
        self, record: Record, pictures: PictureService | None, write_page: PageWriter | None = None
    ) -> None:
        """`write_page` takes the title, our part and its language. The verdict goes last."""
        charts = self._charts or ChartProcess()
        self.callback(charts.close)
        drawn = cache(lambda: self._saved(charts.finish()))
        with ThreadPoolExecutor(1) as pool:
            if pictures is not None:
                charts.begin(record)
            body = pool.submit(page, record, pictures, drawn)
            if pictures is not None:
                with self._open_csv(PREDICTIONS) as stream:
                    write_predictions(pictures.predictions, stream)
                for name, rows in (one for check in CHECKS for one in check.tables(record).items()):
                    with self._open_csv(name, "utf-8-sig") as stream:  # people open these in Excel
                        csv.writer(stream).writerows(map(as_text, row) for row in rows)
        name = _("crackqa demo") if record.demo else "crackqa"
        title = translated(joined(": ", name, VERDICTS[record.verdict]), record.language).lower()
        if write_page:
            write_page(title, body.result(), record.language)
        else:
            (self.path / PAGE).write_text(document(title, body.result(), record.language), "utf-8")
        (self.path / SIGNOFF).write_text(signoff(record, drawn() if pictures else None), "utf-8")
        summary = markdown.summary(record)
        (self.path / "summary.md").write_text(summary, encoding="utf-8")
        self.write_junit(record)
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            # It is absent inside a container, which is no reason to fail.
            with suppress(OSError), open(step_summary, "a", encoding="utf-8") as stream:
                stream.write(f"\n{summary}")
        draft = self.path / f".{VERDICT}.part"
        content = json.dumps(as_builtins(record), indent=1, ensure_ascii=False, allow_nan=False)
        draft.write_text(f"{content}\n", encoding="utf-8", errors="backslashreplace")
        draft.replace(self.path / VERDICT)

    def write_junit(self, record: Record) -> None:
        (self.path / "junit.xml").write_bytes(junit(record))

    def _open_csv(self, name: str, encoding: str = "utf-8") -> TextIO:
        return open(self.path / name, "w", encoding=encoding, errors="surrogateescape", newline="")

    def _saved(self, charts: Charts) -> Charts:
        (self.path / MATRIX).write_bytes(charts.matrix)
        (self.path / BARS).write_bytes(charts.bars)
        return charts


def _keep_labels(file: Path) -> None:
    """A list that someone has begun to fill in moves to a name that no run touches."""
    if file.is_file():
        content = file.read_bytes()
        rows = list(csv.reader(content.decode(errors="replace").splitlines()))
        if any(len(row) != 3 or row[1] for row in rows[1:]):
            file.replace(file.with_name(f"labelled-{zlib.crc32(content):08x}.csv"))
