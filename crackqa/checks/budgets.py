"""The model's size, and the time that it takes over one image."""

import math
import os
import platform
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.models.devices import CPU
from crackqa.models.tensorflow_core import ONEDNN, expect_lone_images
from crackqa.pixels.memory import cores
from crackqa.record import Gate
from crackqa.scoring.predictions import sample
from crackqa.scoring.scored_model import ScoredModel
from crackqa.settings.keys import Table, Verify
from crackqa.text import counted

Limit = Annotated[float, Meta(gt=0, lt=1e12)]

_IMAGES = 16
_WARM_UP = 3, 0.2  # at least so many calls, and so many seconds
_TIMED = 15, 0.7
_MOST_CALLS = 500


class Budgets(Table, frozen=True):
    """[production]"""

    max_size_mb: Limit | None = None
    max_latency_ms: Limit | None = None


class BudgetSettings(Table, frozen=True):
    """This check's keys."""

    production: Annotated[Budgets, Verify.IN_GATES] = Budgets()


class Latency(Struct, frozen=True):
    """Of the model alone, on one preprocessed image at a time."""

    median_ms: float
    p95_ms: float
    calls: int
    machine: str


class BudgetCheck(Check[BudgetSettings]):
    """Neither is ever cached."""

    name, settings_type, uses_predictions = "budgets", BudgetSettings, False
    tests = {"budget": "The model is small enough, or quick enough."}
    advice = _("Shrink, prune or quantise the model, and judge it with this one as its baseline.")

    def plan(self) -> Iterator[PlannedGate]:
        given = self.settings.production
        self._latency: Latency | None = None
        if given.max_latency_ms is not None:
            expect_lone_images()
        for gate, subject, limit, unit in (
            ("size", _("the model's size"), given.max_size_mb, "MB"),
            ("latency", _("the median time for one image"), given.max_latency_ms, "ms"),
        ):
            if limit is not None and not self.scope.has_model:
                raise CrackQAError(
                    f"A limit on the {gate} needs a model, but a predictions.csv was given. Name "
                    "the model, or remove the limit from [production]."
                )
            if limit is not None:
                yield PlannedGate(gate, "budget", gate, subject, limit, unit, at_most=True)

    def run(self, context: CheckContext) -> CheckResult:
        if not isinstance(scored := context.scored, ScoredModel):
            return CheckResult()
        gates = [(_size if g.id == "size" else self._timed)(g, scored) for g in self.planned]
        return CheckResult(gates, details=self._latency)

    def _timed(self, planned: PlannedGate, scored: ScoredModel) -> Gate:
        latency = self._latency = self._latency or _latency(scored)
        gate = planned.result(latency.median_ms)
        how = _(
            "over {t.calls:,} calls after warming up, 95% within {t.p95_ms:g} ms, on {t.machine}",
            t=latency,
        )
        has_onednn = scored.scorer.model.is_tensorflow and os.environ.get(ONEDNN) == "1"
        doubt = _("oneDNN is on, and can be slow on one image: try {name}=0", name=ONEDNN)
        message = wording.sentence(gate.message, how, doubt if has_onednn else "")
        return planned.result(latency.median_ms, message=message)


def _size(planned: PlannedGate, scored: ScoredModel) -> Gate:
    model = scored.scorer.model
    if model.sha256 is None:
        raise CrackQAError(
            f"max_size_mb needs a model's file, but {model.path} is a Python object. Name the "
            "file, or remove the limit from [production]."
        )
    return planned.result(math.ceil(model.files.size / 1000) / 1000)


def _latency(scored: ScoredModel) -> Latency:
    predictions, model = scored.predictions, scored.scorer.model
    chosen = sample(predictions, -(-_IMAGES // len(predictions.data.classes)))[:_IMAGES]
    batches = cycle(scored.scorer.lone_batches(predictions.data.samples(chosen)))

    def milliseconds(fewest: int, seconds: float) -> list[float]:
        times: list[float] = []
        while len(times) < fewest or (sum(times) < 1000 * seconds and len(times) < _MOST_CALLS):
            batch, start = next(batches), time.perf_counter()
            model.predict(batch)
            times.append(1000 * (time.perf_counter() - start))
        return times

    milliseconds(*_WARM_UP)
    times = milliseconds(*_TIMED)
    figures = statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1]
    median, p95 = (math.ceil(one * 100) / 100 for one in figures)
    return Latency(median, p95, len(times), _machine(scored.scorer.info.device))


def _machine(device: str) -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # on Linux, Python gives only the architecture
        processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    return joined(
        ", ",
        None if device == CPU else device,
        processor,
        counted(cores(), "core"),
        platform.system(),
    )


CHECK = BudgetCheck
