"""What a gate run works out, each thing once: per process or, under xdist, once in all."""

import pickle
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, chdir, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pytest
from msgspec.structs import replace

from crackqa.checks.base import PlannedGate, Scope
from crackqa.checks.plan import required_gates, scope_of
from crackqa.errors import CrackQAError, describe
from crackqa.evaluation import Evaluation, examine, open_model
from crackqa.gate_files import project_files
from crackqa.models.model import Model
from crackqa.options import Request
from crackqa.plugin.outcomes import Collected
from crackqa.report.folder import clear, lock, refuse_to_overwrite
from crackqa.samples.dataset import Dataset, list_dataset
from crackqa.settings import Settings
from crackqa.text import toml_value

Result = TypeVar("Result")
_ONE_MODEL = "A run judges one model on one set. Run pytest once for each."


class GateRun:
    def __init__(self, request: Request, shared: Path | None, terminal: str | None) -> None:
        self.request, self.shared, self.terminal = request, shared, terminal
        self.error: str | None = None
        self.error_told = False
        self.known: Scope | Settings | None = None
        """As much as has loaded without fault."""
        self._source: object = None
        self._model_source: object = None
        self._results: dict[str, Any] = {}

    @cached_property
    def settings(self) -> Settings:
        self.known = self.request.settings()
        return self.known

    def check_inputs_are_safe(self) -> None:
        named = (path for key in ("model", "baseline", "data") for path in self.request.values(key))
        inputs: list[object] = [str(self.request.cwd / path) for path in named]
        if settings := self.attempt(lambda: self.settings):
            inputs += [settings.model, settings.baseline.model, settings.data]
            inputs += settings.training_sets
        refuse_to_overwrite(self.request.reports, inputs)

    def withdraw_verdict(self) -> None:
        """For a run that was refused. An argument that went unread may name predictions.csv."""
        with suppress(CrackQAError, OSError), ExitStack() as held:
            if self.request.reports.is_dir():
                self.check_inputs_are_safe()
                held.callback(lock(self.request.reports))
                clear(self.request.reports, keep_predictions=True)

    @cached_property
    def data(self) -> Dataset:
        self.check_inputs_are_safe()
        return list_dataset(self.settings)

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.settings, self.data)

    @cached_property
    def required(self) -> list[PlannedGate]:
        gates = required_gates(self.scope)
        self.known = self.scope
        return gates

    def project_files(self) -> tuple[list[Path], list[Path]]:
        settings = self.settings
        if settings.demo:
            return [], []
        sets = [settings.data or "", *settings.training_sets]
        return project_files(self.request.cwd, settings.config, settings.require, sets)

    def alternatives(self) -> list[tuple[str, Evaluation]]:
        """The whole evaluation under each other choice for what a passing run assumed."""
        first = self.result("evaluation")
        if not isinstance(first, Evaluation):
            return []

        def under(key: str, value: object) -> Evaluation:
            preprocess = replace(self.settings.preprocess, **{key: value})
            settings, model = replace(self.settings, preprocess=preprocess), self._model_source
            return examine(
                settings, self.data, open_model(model, settings, self.data), self.terminal
            )

        return list(
            self._once(
                "alternatives",
                lambda: [(f"{k} = {toml_value(v)}", under(k, v)) for k, v in first.alternatives],
            )
        )

    def gates_of(self, test: str) -> list[tuple[str, str]]:
        """Ids and labels. If the settings or the data are at fault, one test remains to say so."""
        required = self.attempt(lambda: self.required)
        if required is None:
            return [("setup", "setup")] * (test == "recall")
        return [(gate.id, gate.label) for gate in required if gate.test == test]

    def open_model(self) -> Model:
        return open_model(self.settings.model, self.settings, self.data)

    def evaluate(self, data: Dataset, model: object) -> Evaluation:
        """`model` may come from a user's own `crackqa_model` fixture."""

        self._model_source = model

        def score() -> Evaluation | str:
            made = self.attempt(
                lambda: examine(
                    self.settings, data, open_model(model, self.settings, data), self.terminal
                )
            )
            return str(self.error) if made is None else made

        result: Evaluation | str = self._once("evaluation", score)
        if isinstance(result, str):
            raise CrackQAError(result)
        return result

    def check_fixtures(
        self, given: Mapping[str, object], parametrized: Collection[str], model_origin: object
    ) -> bool:
        """Overridden fixtures must not let one model pass for another."""
        if given.get("crackqa_data", self.data) is not self.data:
            raise CrackQAError(
                "`crackqa_data` is overridden. Name the set in the settings instead."
            )
        if "crackqa_model" not in given:
            return True
        source = given["crackqa_model"]
        if self._source is None:
            model = open_model(source, self.settings, self.data)
            if self.settings.model not in (None, model.path):
                raise CrackQAError(
                    f"The model is given twice: as {self.settings.model}, and by a `crackqa_model` "
                    "fixture of your own. Remove one."
                )
            # Workers cannot compare callables, and two different ones may share a name.
            identity = (model.path, repr(model_origin) if model.function is not None else None)
            self._source = source if self._once("model", lambda: identity) == identity else ()
        if source is not self._source or "crackqa_model" in parametrized:
            raise CrackQAError(f"The gates get different `crackqa_model` fixtures. {_ONE_MODEL}")
        return True

    def note_collected(self, collected: list[Collected]) -> None:
        self._once("collected", lambda: collected)

    def result(self, name: str) -> Any:
        """What this process or a worker has worked out, if any has."""
        if name not in self._results and self.shared and (self.shared / name).exists():
            self._results[name] = pickle.loads((self.shared / name).read_bytes())
        return self._results.get(name)

    def attempt(self, step: Callable[[], Result]) -> Result | None:
        """None if it fails, or if something already has. The first failure is kept in `error`."""
        if self.error is not None:
            return None
        try:
            with chdir(self.request.cwd):  # an earlier test may have left for another folder
                return step()
        except Exception as error:
            self.error = describe(error)
        return None

    def or_fail(self, step: Callable[[], Result]) -> Result:
        result = self.attempt(step)
        if result is None:
            pytest.fail(
                "crackqa could not judge this run; the cause is in its summary.", pytrace=False
            )
        return result

    def tell_error(self) -> str | None:
        """The error, the first time that it is asked for."""
        untold = None if self.error_told else self.error
        self.error_told = self.error is not None
        return untold

    def clean_up(self) -> None:
        if self.shared is not None:
            shutil.rmtree(self.shared, ignore_errors=True)

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        if self.shared is None:
            if name not in self._results:
                self._results[name] = make()
            return self._results[name]
        from filelock import FileLock

        self.shared.mkdir(mode=0o700, exist_ok=True)  # private, so its pickles are this run's own
        with FileLock(self.shared / f"{name}.lock"):
            if self.result(name) is None:
                self._results[name] = make()
                draft = self.shared / f"{name}.part"
                draft.write_bytes(pickle.dumps(self._results[name]))
                draft.replace(self.shared / name)
        return self._results[name]
