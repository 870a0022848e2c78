"""The reports folder: what a run removes first, and what it writes."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import filelock

from crackqa.errors import CrackQAError
from crackqa.evaluation import Evaluation
from crackqa.record import Record, as_builtins
from crackqa.report import markdown
from crackqa.report.chart_process import BARS, MATRIX
from crackqa.report.junit import junit
from crackqa.scoring.predictions_csv import write_predictions

VERDICT, PAGE, PREDICTIONS = "verdict.json", "report.html", "predictions.csv"
OUTPUTS = (VERDICT, PAGE, "summary.md", "junit.xml", MATRIX, BARS, PREDICTIONS)


def refuse_to_overwrite(folder: Path, inputs: Iterable[object]) -> None:
    for given in inputs:
        for output in (folder / name for name in OUTPUTS):
            exists = isinstance(given, str) and os.path.exists(given) and output.exists()
            if exists and output.samefile(str(given)):
                raise CrackQAError(
                    f"This run would overwrite its own input {given}, so nothing was touched. "
                    f"Copy that file out of {folder}, or choose another folder with --reports."
                )


def lock(folder: Path) -> Callable[[], None]:
    """Keep other runs out of the folder. Returns the function that lets them in again."""
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / ".crackqa.lock"
    held = filelock.FileLock(file)
    try:
        held.acquire(blocking=False)
    except filelock.Timeout:
        raise CrackQAError(
            f"Another run is writing to {folder}, so nothing was touched. Wait for it to end, or "
            "choose another folder with --reports."
        ) from None

    def release() -> None:
        with suppress(OSError):  # Windows keeps a file that is open
            file.unlink()
        held.release()

    return release


def clear(folder: Path, *, keep_predictions: bool) -> None:
    """The verdict goes first, so that even a run killed now leaves no stale `accepted`."""
    for name in OUTPUTS:
        if not (keep_predictions and name == PREDICTIONS):
            (folder / name).unlink(missing_ok=True)


def write_table(folder: Path, evaluation: Evaluation) -> None:
    with open(
        folder / PREDICTIONS, "w", encoding="utf-8", errors="surrogateescape", newline=""
    ) as stream:
        write_predictions(evaluation.predictions, stream)


def write_junit(folder: Path, record: Record) -> None:
    (folder / "junit.xml").write_bytes(junit(record))


def write_summaries(folder: Path, record: Record) -> None:
    """The verdict goes last, and whole or not at all."""
    summary = markdown.summary(record)
    (folder / "summary.md").write_text(summary, encoding="utf-8")
    write_junit(folder, record)
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(step_summary, "a", encoding="utf-8") as stream:
            stream.write(f"\n{summary}")  # absent inside a container, which is no reason to fail
    draft = folder / f".{VERDICT}.part"
    document = json.dumps(as_builtins(record), indent=1, ensure_ascii=False, allow_nan=False)
    draft.write_text(f"{document}\n", encoding="utf-8", errors="backslashreplace")
    draft.replace(folder / VERDICT)
