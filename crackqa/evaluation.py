"""Run every stage in order: list, score, check, decide."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from crackqa.checking.assumptions import Confirmation, other_choices
from crackqa.checking.check import CheckContext, Scope
from crackqa.checking.copies import gates_of, run_checks, with_further_copies
from crackqa.checking.diagnosis import diagnose
from crackqa.checks import Plan, gated_columns, load_settings
from crackqa.errors import CrackQAError, explained
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.models.model import Model, stated_names
from crackqa.pixels.preprocess import decoding_of
from crackqa.record import FORMAT, DataRecord, Finding, Gate, Metrics, ModelRecord, Record, Verdict
from crackqa.samples.dataset import Dataset
from crackqa.samples.listing import list_dataset
from crackqa.scoring.cache import Cache
from crackqa.scoring.pictures import PictureService
from crackqa.scoring.predictions import Predictions, measure
from crackqa.scoring.scored_model import PredictionSource, is_predictions_file, open_source, score
from crackqa.scoring.scorer import ScoringContext
from crackqa.settings.schema import Settings, as_builtins
from crackqa.terminal import terminal_name
from crackqa.verdict.decision import decide
from crackqa.verdict.provenance import provenance

OnScored = Callable[[Record], None] | None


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


def evaluate(
    model: object = None, data: str | os.PathLike[str] | None = None, **settings: Any
) -> Evaluation:
    """Judge `model` (a path or a callable) on `data` (class folders or a manifest).

    `settings` are the keys of crackqa.toml, with dicts for its tables. No file is read unless
    `config` names one, and no report is written. Raises `CrackQAError` if it cannot judge.
    """
    file = settings.pop("config", None)
    options = {"model": model, "data": data, **settings}
    given = load_settings(file and Path(file).absolute(), options, Path.cwd())
    dataset = data_for(given)
    return examine(plan_for(given, dataset), dataset, given.model, terminal_name())


def data_for(settings: Settings) -> Dataset:
    """The names that the model carries may settle the classes."""
    return list_dataset(settings, stated_names(settings.model, trusted=settings.trust_model_code))


def plan_for(settings: Settings, data: Dataset) -> Plan:
    return Plan(Scope(settings, data.classes, data.column, not is_predictions_file(settings.model)))


def open_model(given: object, settings: Settings, data: Dataset) -> PredictionSource:
    how = {"trusted": settings.trust_model_code, "architecture": settings.architecture}
    return open_source(given, settings.graph, data.classes.outputs, **how)


@contextmanager
def scoring_context(settings: Settings, terminal: str | None) -> Iterator[ScoringContext]:
    # The libraries' warnings are noise here, and `-W error` must not turn them into faults.
    with closing(Cache(settings)) as cache, warnings.catch_warnings(action="ignore"):
        yield ScoringContext(settings, cache, terminal)


def examine(
    plan: Plan, data: Dataset, model: object, terminal: str | None, on_scored: OnScored = None
) -> Evaluation:
    """`on_scored` gets an early record, with the matrix and the gates as planned."""
    settings, checks, perturbations = plan.scope.settings, plan.checks, plan.perturbations
    source = open_model(model, settings, data)
    if isinstance(source, Model) != plan.scope.has_model:
        raise CrackQAError(
            "Name a predictions.csv with --crackqa-model or `model`, not in a fixture."
        )
    for check in checks:
        check.prepare()
    with scoring_context(settings, terminal) as scoring:
        scored = score(source, settings.preprocess, data, scoring, perturbations)
        sha256 = _pinned(data.sha256(scored.predictions.hashes, gated_columns(settings)), settings)
        record = structs.replace(
            begin_record(settings, plan, verdict="incomplete", model=scored.record),
            data=DataRecord(data.source, sha256, len(data), dict(data.ignored), data.left_out),
            confusion_matrix=scored.predictions.matrix.counts.tolist(),
            gates=[gate.unmeasured() for gate in plan.gates],
        )
        if on_scored is not None:
            on_scored(record)
        by_place = settings.confidence or any(one.needs_places and one.planned for one in checks)
        context = CheckContext.of(scored, scoring, by_place=bool(by_place))
        for check in checks:
            context = replace(context, models=context.models | check.other_models(context))
        results = run_checks(checks, context)
        if closer := with_further_copies(context, gates_of(results)):
            context, results = closer, run_checks(checks, closer)
        gates = gates_of(results)
        findings = [finding for result in results.values() for finding in result.findings]
        decision = decide(plan.gates, gates, None, settings.require)
        if is_rejected := decision.verdict == "rejected":
            findings = diagnose(scored, settings.config) + findings
        else:
            Confirmation(context, checks).confirm(gates)
        pictures = PictureService(scored, decoding_of(settings.preprocess), perturbations)
    details = {name: one.details for name, one in results.items() if one.details is not None}
    own_fields = {name: details.pop(name) for name in Record.__struct_fields__ if name in details}
    record = structs.replace(
        record,
        **decision._asdict() | own_fields,
        metrics=measure(scored.predictions, settings),
        findings=findings,
        details=details,
        cache=dict(scoring.reuse) if settings.cache else {},
    )
    alternatives = [] if is_rejected else other_choices(scored)
    return Evaluation(record, scored.predictions, pictures, settings.paths(), alternatives)


def begin_record(settings: Settings | None, plan: Plan | None, **fields: Any) -> Record:
    """A record with what is known before any scoring, which may be nothing."""
    early: dict[str, Any] = {}
    if settings is not None:
        early |= {"demo": settings.demo, "config": settings.config, "settings": settings.as_dict()}
        early["model"] = ModelRecord(early["settings"]["model"])
        early["data"] = DataRecord(settings.data)
        sources = (item for function in settings.functions() for item in function.sources.items())
        early["sources"] = {file: hashlib.sha256(content).hexdigest() for file, content in sources}
    if plan is not None:
        classes = plan.scope.classes
        early |= {"classes": classes.names, "folders": classes.folders}
        early |= {"outputs": classes.output_names}
        early |= {"untested": tuple(classes.names[index] for index in classes.untested)}
        early |= {"eased": plan.eased(), "not_checked": plan.not_checked()}
    return Record(format=FORMAT, **provenance(), **early | fields)


def _pinned(sha256: str, settings: Settings) -> str:
    if settings.data_sha256 is not None and settings.data_sha256.lower() != sha256:
        raise CrackQAError(
            f"{settings.data} is not the pinned validation set: an image, a label, or a value "
            "of the `group` column or a gated slice's was added, "
            f'removed or changed. Restore it or, if that was meant, set data_sha256 = "{sha256}".'
        )
    return sha256
