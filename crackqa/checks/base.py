"""What checks are given, and what they give back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from crackqa.analysis.groups import Links
from crackqa.arrays import Array
from crackqa.samples.classes import Classes
from crackqa.samples.dataset import Dataset
from crackqa.samples.training_set import TrainingSet
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.scored_model import ScoredModel
from crackqa.scoring.scorer import ScoringContext
from crackqa.settings import Settings
from crackqa.text import counted


class Gate(Struct, frozen=True):
    id: str
    value: float | None = None
    threshold: float | None = None
    passed: bool | None = None
    """None if its test did not report."""
    message: str = ""
    at_most: bool = False
    """The value must stay within the threshold, not exceed it."""
    interval: tuple[float, float] | None = None
    """95% and two-sided; with `confidence`, from the one-sided lower bound to 1."""
    lower_bound: float | None = None
    margin: int | None = None
    """The mistakes that would fail it or, negative, the corrections that would pass it."""
    images_needed: int | None = None


class Twin(Struct, frozen=True):
    file: str
    twin: str
    similarity: float
    mirrored: bool


class Finding(Struct, frozen=True, omit_defaults=True):
    kind: str
    message: str
    files: list[str]
    groups: list[list[str]] = []
    twins: list[Twin] = []
    toml: str | None = None


@dataclass(frozen=True)
class Scope:
    """All that decides which gates are required. Neither the model nor a pixel is needed."""

    settings: Settings
    classes: Classes
    slice_values: dict[str, list[str]]
    has_model: bool
    """False where a predictions.csv stands in."""


@dataclass(frozen=True)
class PlannedGate:
    id: str
    test: str
    """Which of the suite's tests asserts it."""
    label: str
    """Its parameter in that test's id."""
    threshold: float
    default: float | None = None
    at_most: bool = False

    @property
    def is_eased(self) -> bool:
        return self.default is not None and self.is_easier(self.threshold, than=self.default)

    def is_easier(self, threshold: float, *, than: float) -> bool:
        return threshold > than if self.at_most else threshold < than


@dataclass(frozen=True)
class CheckContext:
    scope: Scope
    scored: ScoredModel
    scoring: ScoringContext
    baseline: ScoredModel | None
    training: TrainingSet | None

    @property
    def settings(self) -> Settings:
        return self.scope.settings

    @property
    def predictions(self) -> Predictions:
        return self.scored.predictions

    @property
    def data(self) -> Dataset:
        return self.predictions.data

    @cached_property
    def picture(self) -> Array:
        """A number for each image, shared by those with identical pixels."""
        return np.unique(self.scored.image_stats["pixels"], return_inverse=True)[1]

    @cached_property
    def unit(self) -> Array:
        """A number for each image's independent unit. Copies are no more evidence than one."""
        if self.settings.group is None:
            return self.picture
        links = Links(len(self.data))
        links.join_equal(self.picture)
        links.join_equal(np.array(self.data.columns[self.settings.group]))
        return links.root


@dataclass
class CheckResult:
    gates: list[Gate] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """Fields of the verdict's record."""


def margin_words(margin: int | None) -> str:
    if margin is None:
        return ""
    if margin > 0:
        return f"{counted(margin, 'more mistake')} would fail this"
    return f"{-margin:,} more correct would pass"


def sentence(*clauses: str) -> str:
    return "; ".join(filter(None, clauses))
