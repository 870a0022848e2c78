"""Run every stage in order: list, score, check, decide."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from crackqa.checking.assumptions import Confirmation, other_choices
from crackqa.checking.check import Scope
from crackqa.checking.context import CheckContext
from crackqa.checking.copies import for_a_pass, gates_of, run_checks
from crackqa.checking.diagnosis import diagnose
from crackqa.checks import Plan, gated_columns, load_settings
from crackqa.checks.baseline import without_baseline_file
from crackqa.errors import CrackQAError
from crackqa.models.locate import file_sha256
from crackqa.models.model import Model, stated_names
from crackqa.pixels.preprocess import decoding_of
from crackqa.record import (
    FORMAT,
    DataRecord,
    ModelRecord,
    Record,
    Uncorrected,
)
from crackqa.result import Evaluation
from crackqa.samples.corrections import changes_of
from crackqa.samples.dataset import Dataset
from crackqa.samples.listing import list_dataset
from crackqa.scoring.cache import Cache
from crackqa.scoring.pictures import PictureService
from crackqa.scoring.predictions import measure
from crackqa.scoring.scored_model import PredictionSource, is_predictions_file, open_source, score
from crackqa.scoring.scorer import ScoringContext
from crackqa.scoring.view import View
from crackqa.settings.schema import Settings
from crackqa.terminal import terminal_name
from crackqa.verdict.decision import decide
from crackqa.verdict.provenance import provenance

OnScored = Callable[[Record], None] | None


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
    has_model = not is_predictions_file(settings.model)
    return Plan(Scope(settings, data.classes, data.column, has_model, data.corrections))


def open_model(given: object, settings: Settings, data: Dataset) -> PredictionSource:
    how = {"trusted": settings.trust_model_code, "architecture": settings.architecture}
    return open_source(given, settings.graph, data.classes.outputs, **how)


@contextmanager
def scoring_context(
    settings: Settings, terminal: str | None, cache: Cache | None = None, views: Sequence[View] = ()
) -> Iterator[ScoringContext]:
    opened = closing(Cache(settings)) if cache is None else nullcontext(cache)
    # The libraries' warnings are noise here, and `-W error` must not turn them into faults.
    with opened as cache, warnings.catch_warnings(action="ignore"):
        yield ScoringContext(settings, cache, terminal, views)


def examine(
    plan: Plan,
    data: Dataset,
    model: object,
    terminal: str | None,
    on_scored: OnScored = None,
    scoring: ScoringContext | None = None,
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
    with nullcontext(scoring) if scoring else scoring_context(settings, terminal) as scoring:
        scored = score(source, settings.preprocess, data, scoring, perturbations)
        record = structs.replace(
            begin_record(settings, plan, verdict="incomplete", model=scored.record),
            data=_data_record(data, scored.predictions.hashes, settings),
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
        if closer := for_a_pass(context, gates_of(results)):
            is_regrouped = closer.grouping is not context.grouping
            again = [check for check in checks if check.planned or is_regrouped]
            context, results = closer, results | run_checks(again, closer)
        gates = gates_of(results)
        findings = [finding for result in results.values() for finding in result.findings]
        decision = decide(plan.gates, gates, None, settings.require)
        if is_rejected := decision.verdict == "rejected":
            findings = diagnose(scored, settings.config) + findings
        else:
            Confirmation(context, checks).confirm(gates)
        decoding = decoding_of(settings.preprocess)
        pictures = PictureService(scored, decoding, perturbations, scoring.cache)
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
    if settings.corrections and changes_of(data.corrections):
        without = _uncorrected(settings, data, source, terminal)
        record = structs.replace(record, data=structs.replace(record.data, uncorrected=without))
    alternatives = [] if is_rejected else other_choices(scored)
    return Evaluation(
        record, scored.predictions, pictures, settings.paths(), alternatives, context.unit
    )


def _uncorrected(
    settings: Settings, data: Dataset, source: PredictionSource, terminal: str | None
) -> Uncorrected:
    plain = structs.replace(settings, corrections=None, data_sha256=None, require=())
    error = None
    # A baseline's predictions.csv may lack the excluded images.
    for given in (plain, without_baseline_file(plain)):
        if given is not None:
            try:
                original = replace(data_for(given), corrections=data.corrections)
                result = examine(plan_for(given, original), original, source, terminal)
            except CrackQAError as refusal:
                error = str(refusal)
                continue
            failed = [gate.id for gate in result.record.failed]
            return Uncorrected(result.verdict, failed, result.metrics.accuracy, given is plain)
    return Uncorrected("error", error=error)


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
        eased = plan.eased()
        early |= {"eased": [one.note for one in eased], "not_checked": plan.not_checked()}
        early |= {"eased_in_plain_words": [*dict.fromkeys(one.in_plain_words for one in eased)]}
    return Record(format=FORMAT, **provenance(), **early | fields)


def _data_record(data: Dataset, hashes: list[str], settings: Settings) -> DataRecord:
    sha256 = data.sha256(hashes, gated_columns(settings))
    if settings.data_sha256 is not None and settings.data_sha256.lower() != sha256:
        raise CrackQAError(
            f"{settings.data} is not the pinned validation set: an image, a label, or a value "
            "of the `group` column or a gated slice's was added, "
            f'removed or changed. Restore it or, if that was meant, set data_sha256 = "{sha256}".'
        )
    reviewed = data.corrections, settings.corrections and file_sha256(settings.corrections)
    return DataRecord(data.source, sha256, len(data), dict(data.ignored), data.left_out, *reviewed)
