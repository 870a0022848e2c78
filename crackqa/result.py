"""What judging a model gives."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crackqa.arrays import Array
from crackqa.errors import explained
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.record import (
    Finding,
    Gate,
    Metrics,
    Record,
    Verdict,
)
from crackqa.scoring.pictures import PictureService
from crackqa.scoring.predictions import Predictions
from crackqa.settings.schema import as_builtins


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of judging a model. It is true only if the model was accepted."""

    record: Record
    """What verdict.json holds."""
    predictions: Predictions
    pictures: PictureService
    inputs: list[str]
    """The files and folders that it read, which no report may overwrite."""
    alternatives: list[tuple[str, object]]
    """Unless it was rejected, the other values for what it assumed under [preprocess]."""
    units: Array
    """A number for each image, shared by those that are not independent."""

    def __bool__(self) -> bool:
        return self.accepted

    def __repr__(self) -> str:
        failures = "".join(f"\n  {gate.message}" for gate in self.record.failed)
        return f"<Evaluation: {self.verdict}{failures}>"

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def accepted(self) -> bool:
        return self.verdict == "accepted"

    @property
    def matrix(self) -> ConfusionMatrix:
        return self.predictions.matrix

    @property
    def metrics(self) -> Metrics:
        assert self.record.metrics is not None
        return self.record.metrics

    @property
    def gates(self) -> list[Gate]:
        return self.record.gates

    @property
    def findings(self) -> list[Finding]:
        return self.record.findings

    def gate(self, gate_id: str) -> Gate:
        return {gate.id: gate for gate in self.gates}[gate_id]

    def to_dict(self) -> dict[str, Any]:
        return dict(as_builtins(self.record))

    def write_reports(self, folder: str | os.PathLike[str]) -> None:
        """Write the files that the command writes, in place of any that are there."""
        from crackqa.report.folder import ReportFolder

        failure = explained(f"Cannot write to {folder}", "Name a folder that can be written.")
        with failure, ReportFolder(Path(folder).absolute()) as reports:
            reports.claim(self.inputs)
            reports.write(self.record, self.pictures)
