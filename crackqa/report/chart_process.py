"""Have the charts drawn by a second process, which loads matplotlib while the model is scored."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crackqa.errors import CrackQAError
from crackqa.i18n import _, translated
from crackqa.text import printable

if TYPE_CHECKING:
    from crackqa.record import Record

_WORDS = {
    "matrix": _("Confusion matrix"),
    "true": _("True class"),
    "predicted": _("Predicted class"),
    "share": _("Share of the class's images"),
    "bars": _("Correct and wrong, by class"),
    "correct": _("correct"),
    "wrong": _("wrong"),
    "threshold": _("threshold"),
    "untested": _("untested"),
}


@dataclass(frozen=True)
class Charts:
    """The two pictures, as PNG."""

    matrix: bytes
    bars: bytes
    box: list[float]
    """The left, top, width and height of the matrix's cells, as shares of the picture."""
    labels: list[str]
    lacks_font: bool


class ChartProcess:
    """Start it before anything slow. This module imports nothing heavy, so that one can."""

    def __init__(self) -> None:
        self._has_begun = False
        # At a full pipe it would wait, holding its memory, until the page is written.
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", "crackqa.report.charts"],
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env={**os.environ, "MPLBACKEND": "agg", "OPENBLAS_NUM_THREADS": "1"},
            encoding="utf-8",
        )

    def begin(self, record: Record) -> None:
        """Only the first call counts, so it can come as soon as the matrix is known."""
        from crackqa.samples.classes import DEFAULT_NAMES

        in_english = dict(zip(DEFAULT_NAMES["zh"], DEFAULT_NAMES["en"], strict=True))
        thresholds = {gate.id: gate.threshold for gate in record.gates}
        words = dict(_WORDS)
        if record.demo:
            words |= {key: _("{title} (demo)", title=words[key]) for key in ("matrix", "bars")}
        spec = {
            "counts": record.confusion_matrix,
            "names": [" ".join(printable(name).split()) for name in record.classes],
            "plain_names": [in_english.get(n, f"class {i}") for i, n in enumerate(record.classes)],
            "thresholds": [thresholds.get(f"recall[{name}]") for name in record.classes],
            "words": {key: translated(text, record.language) for key, text in words.items()},
            "plain_words": words,
        }
        assert self._process.stdin is not None
        if not self._has_begun:
            with suppress(BrokenPipeError):  # `finish` says why it has ended
                print(json.dumps(spec), file=self._process.stdin, flush=True)
        self._has_begun = True

    def finish(self) -> Charts:
        self._process.communicate()
        self._output.seek(0)
        last = (self._output.read().decode(errors="replace").splitlines() or [""])[-1]
        if self._process.returncode:
            raise CrackQAError(f"The charts could not be drawn ({last}). Reinstall matplotlib.")
        drawn = json.loads(last)
        matrix, bars = map(bytes.fromhex, drawn.pop("pictures"))
        return Charts(matrix, bars, **drawn)

    def close(self) -> None:
        with self._process:
            self._process.kill()
        self._output.close()
