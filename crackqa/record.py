"""verdict.json. One record feeds every output."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from crackqa.analysis.measures import Metrics, ModelRecord
from crackqa.checks.base import Finding, Gate
from crackqa.checks.baseline import Comparison
from crackqa.checks.robustness import FieldResult
from crackqa.checks.slices import Slice
from crackqa.settings import UserFunction
from crackqa.settings.functions import name_of

FORMAT = 1
Verdict = Literal["accepted", "incomplete", "rejected", "error"]
EXIT_CODES: dict[Verdict, int] = {"accepted": 0, "incomplete": 1, "rejected": 1, "error": 4}


class DataRecord(Struct, frozen=True):
    path: str | None = None
    sha256: str | None = None
    images: int = 0
    ignored: dict[str, str] = {}
    """Each with its reason."""


class Record(Struct, frozen=True, kw_only=True):
    format: int
    verdict: Verdict
    demo: bool = False
    error: str | None = None
    model: ModelRecord = ModelRecord()
    data: DataRecord = DataRecord()
    classes: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    confusion_matrix: list[list[int]] = []
    metrics: Metrics | None = None
    gates: list[Gate] = []
    missing: list[str] = []
    """Required gates that did not report."""
    eased: list[str] = []
    findings: list[Finding] = []
    not_checked: list[str] = []
    baseline: Comparison | None = None
    train: dict[str, Any] | None = None
    slices: list[Slice] = []
    robustness: list[FieldResult] = []
    settings: dict[str, Any] = {}
    cache: dict[str, int] = {}
    time: str = ""
    git_commit: str | None = None
    ci_job_url: str | None = None
    command: str | None = None
    config: str | None = None
    versions: dict[str, str] = {}
    sources: dict[str, str] = {}
    """The SHA-256 of each source file of the user's functions."""

    @property
    def failed(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.passed is False]


def as_builtins(value: object) -> Any:
    def named(function: object) -> str:
        return str(function) if isinstance(function, UserFunction) else name_of(function)

    return msgspec.to_builtins(value, enc_hook=named)
