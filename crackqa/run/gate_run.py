"""A run of the gate, from its options to its record. It knows nothing of pytest."""

import os
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from crackqa.checks import Plan
from crackqa.errors import CrackQAError, describe
from crackqa.evaluation import (
    OnScored,
    begin_record,
    data_for,
    examine,
    open_model,
    plan_for,
)
from crackqa.options import Request
from crackqa.record import Record
from crackqa.report.folder import ReportFolder
from crackqa.result import Evaluation
from crackqa.run.gate_files import project_files
from crackqa.run.store import SharedStore
from crackqa.samples.dataset import Dataset
from crackqa.scoring.scored_model import PredictionSource
from crackqa.settings.schema import Settings
from crackqa.verdict.decision import TestResults, decide


class GateRun:
    """Each step is taken when first needed, and the first failure ends them all."""

    def __init__(
        self, request: Request, store: SharedStore | None = None, terminal: str | None = None
    ) -> None:
        self.request, self.store, self._terminal = request, store or SharedStore(), terminal
        self.error: str | None = None
        self.on_scored: OnScored = None
        self._model: object = None
        self._settings: Settings | None = None
        self._plan: Plan | None = None

    @property
    def settings(self) -> Settings:
        self._settings = self._settings or self.request.settings()
        return self._settings

    @cached_property
    def data(self) -> Dataset:
        ReportFolder(self.request.reports).refuse_to_overwrite(self.inputs())
        return data_for(self.settings)

    @property
    def plan(self) -> Plan:
        self._plan = self._plan or plan_for(self.settings, self.data)
        return self._plan

    @property
    def evaluation(self) -> Evaluation | None:
        """If this process or another has made it."""
        stored = self.store.get("evaluation")
        return stored if isinstance(stored, Evaluation) else None

    def attempt[Result](self, step: Callable[[], Result]) -> Result | None:
        """None if it fails, or if something already has. The first failure is kept in `error`."""
        if self.error is None:
            try:
                with chdir(self.request.cwd):  # an earlier test may have left for another folder
                    return step()
            except Exception as error:
                self.error = describe(error)
        return None

    def inputs(self) -> list[str]:
        """Also where the settings cannot be read."""
        options = self.request.options.keys() - {"reports"}
        named = (one for key in options for one in self.request.values(key))
        paths = self.attempt(lambda: self.settings.paths()) or []
        return [*(str(self.request.cwd / str(one)) for one in named), *paths]

    def withdraw_verdict(self) -> None:
        """For a run that was refused. An argument that went unread may name predictions.csv."""
        with (
            suppress(CrackQAError, OSError),
            ReportFolder(self.request.reports) as reports,
        ):
            if reports.path.is_dir():
                reports.claim(self.inputs(), keep_predictions=True)

    def own_files(self) -> tuple[list[Path], list[Path]]:
        """The project's files with gates, and those with required tests."""
        if (settings := self.settings).demo:
            return [], []
        return project_files(self.request.cwd, settings.config, settings.require, settings.paths())

    def open_model(self) -> PredictionSource:
        return open_model(self.settings.model, self.settings, self.data)

    def require_one_model(self, given: object, origin: str) -> None:
        """`given` may come from a user's own fixture, which must not let one pass for another."""
        if self._model is None:
            model = open_model(given, self.settings, self.data)
            if self.settings.model not in (None, model.path):
                raise CrackQAError(
                    f"The model is given twice: as {self.settings.model}, and by a `crackqa_model` "
                    "fixture of your own. Remove one."
                )
            # Processes cannot compare callables, and two different ones may share a name.
            identity = (model.path, origin if model.sha256 is None else None)
            self._model = given if self.store.once("model", lambda: identity) == identity else ()
        if given is not self._model:
            raise CrackQAError(
                "The gates get different `crackqa_model` fixtures. A run judges one model on one "
                "set. Run pytest once for each."
            )

    def evaluate(self, model: object) -> Evaluation:
        def made() -> Evaluation | str:
            result = self.attempt(lambda: examine(self.plan, self.data, model, *watching))
            return str(self.error) if result is None else result

        self._evaluated, watching = model, (self._terminal, self.on_scored)
        result: Evaluation | str = self.store.once("evaluation", made)
        if isinstance(result, str):
            raise CrackQAError(result)
        return result

    def alternatives(self) -> dict[tuple[str, object], Evaluation]:
        """The whole evaluation under each other choice for what a passing run assumed."""

        def under(key: str, value: object) -> Evaluation:
            preprocess = replace(self.settings.preprocess, **{key: value})
            plan = plan_for(replace(self.settings, preprocess=preprocess), self.data)
            return examine(plan, self.data, self._evaluated, self._terminal)

        choices = [] if self.evaluation is None else self.evaluation.alternatives
        return dict(self.store.once("alternatives", lambda: {one: under(*one) for one in choices}))

    def conclude(self, tests: Callable[[], TestResults], command: str) -> Record:
        """The final record, given what the tests have made of the measurements."""
        error, self.error = self.error, None  # a worker's does not keep the plan from being made
        self.attempt(lambda: self.plan)
        self.error = error or self.error
        if (evaluation := self.evaluation) is None:
            with chdir(self.request.cwd):
                record = begin_record(self._settings, self._plan, verdict="incomplete")
        else:
            record = evaluation.record
        with suppress(CrackQAError):  # also a file that failed to load is named
            config = self.request.config()
            record = replace(record, config=record.config or (config and os.path.abspath(config)))
        record = replace(record, command=command)

        def decided() -> Record:
            results, measured = tests(), None if evaluation is None else record.gates
            decision = decide(self.plan.gates, measured, results, self.settings.require)
            not_checked = [*record.not_checked, *results.not_checked]
            return replace(record, **decision._asdict(), not_checked=not_checked)

        return self.attempt(decided) or as_error(record, str(self.error))


def as_error(record: Record, error: str) -> Record:
    without_results = replace(record, metrics=None, gates=[], missing=[], findings=[])
    return replace(without_results, verdict="error", error=error)
