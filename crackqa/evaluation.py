"""Run everything in order: list, score, check, decide."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crackqa.analysis import assumptions, diagnosis
from crackqa.analysis.measures import Metrics, ModelRecord, describe_model, measure
from crackqa.arrays import Array
from crackqa.checks import baseline, robustness
from crackqa.checks.base import CheckContext, Finding, Gate, Scope
from crackqa.checks.plan import CHECKS, eased, not_checked, required_gates, scope_of
from crackqa.errors import CrackQAError
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.models.model import Model
from crackqa.record import FORMAT, DataRecord, Record, Verdict, as_builtins
from crackqa.samples.dataset import Dataset, list_dataset
from crackqa.samples.training_set import list_training_set
from crackqa.scoring.cache import Cache
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.reader import View
from crackqa.scoring.scored_model import score_model
from crackqa.scoring.scorer import ScoringContext
from crackqa.settings import Settings, load_settings
from crackqa.terminal import terminal_name
from crackqa.verdict.decision import decide
from crackqa.verdict.provenance import provenance


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of judging a model. It is true only if the model was accepted."""

    record: Record
    """What verdict.json holds."""
    predictions: Predictions
    views: dict[str, View] = field(default_factory=dict)
    """How the model was shown the images: under "" as they are, and under each field test."""
    given: dict[str, Array] = field(default_factory=dict)
    """The resized pictures of some mistakes, by their hashes, to spare the report making them."""
    alternatives: list[tuple[str, object]] = field(default_factory=list)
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
    dataset = list_dataset(given)
    return examine(given, dataset, open_model(given.model, given, dataset), terminal_name())


def open_model(source: object, settings: Settings, data: Dataset) -> Model:
    if isinstance(source, Model):
        return source
    return Model(source, settings.graph, len(data.classes), trusted=settings.trust_model_code)


@contextmanager
def scoring_context(settings: Settings, terminal: str | None) -> Iterator[ScoringContext]:
    # The libraries' warnings are noise here, and `-W error` must not turn them into faults.
    with closing(Cache(settings)) as cache, warnings.catch_warnings(action="ignore"):
        yield ScoringContext(settings, cache, terminal)


def examine(settings: Settings, data: Dataset, model: Model, terminal: str | None) -> Evaluation:
    scope = scope_of(settings, data)
    # Whatever can be found wrong is, before the long work starts.
    planned = required_gates(scope)
    if model.is_predictions == scope.has_model:
        raise CrackQAError(
            "Name a predictions.csv with --crackqa-model or `model`, not in a fixture."
        )
    rival = baseline.open_baseline(scope)
    training = list_training_set(settings.training_sets) if settings.train else None
    perturbations = [gate.perturbation for gate in robustness.plan(scope)]
    with scoring_context(settings, terminal) as scoring:
        scored = score_model(model, settings.preprocess, data, scoring, perturbations)
        predictions = scored.predictions
        data_sha256 = _pinned(data.sha256(predictions.hashes, settings.gated_columns), settings)
        old = baseline.score_baseline(rival, predictions, scoring) if rival else None
        context = CheckContext(scope, scored, scoring, old, training)
        outcomes = [check.run(context) for check in CHECKS]
        gates = [gate for outcome in outcomes for gate in outcome.gates]
        decision = decide(planned, gates, None, settings.require)
        findings = [finding for outcome in outcomes for finding in outcome.findings]
        try:
            if decision.verdict != "rejected":
                assumptions.confirm(context, gates)
            else:
                findings = diagnosis.diagnose(scored, settings.config) + findings
        finally:
            for one in filter(None, (scored, old)):
                one.save()
        given = scored.pictures_at_hand(predictions.mistakes)
    record = begin_record(
        scope,
        **decision._asdict(),
        model=describe_model(scored),
        data=DataRecord(data.source, data_sha256, len(data), dict(data.ignored)),
        confusion_matrix=predictions.matrix.counts.tolist(),
        metrics=measure(predictions, settings),
        findings=findings,
        cache=dict(scoring.reuse) if settings.cache else {},
        **{name: value for outcome in outcomes for name, value in outcome.details.items()},
    )
    if scored.scorer is None:
        return Evaluation(record, predictions)
    pipeline = scored.scorer.input_spec.pipeline
    views = {
        "": View(pipeline),
        **{perturbation.name: View(pipeline, perturbation) for perturbation in perturbations},
    }
    others = [] if record.verdict == "rejected" else assumptions.other_choices(scored)
    return Evaluation(record, predictions, views, given, others)


def begin_record(known: Scope | Settings | None, **fields: Any) -> Record:
    """A record with what is known before any scoring, which may be nothing."""
    settings = known.settings if isinstance(known, Scope) else known
    early: dict[str, Any] = {}
    if settings is not None:
        written = as_builtins(settings)
        early |= {"demo": settings.demo, "config": written.pop("config"), "settings": written}
        early["sources"] = {
            file: hashlib.sha256(content).hexdigest()
            for function in settings.functions
            for file, content in function.sources.items()
        }
        early |= {"model": ModelRecord(written["model"]), "data": DataRecord(settings.data)}
    if isinstance(known, Scope):
        names = known.classes.names
        early |= {"classes": names, "folders": known.classes.folders}
        early |= {"untested": tuple(names[index] for index in known.classes.untested)}
        early |= {"eased": eased(known), "not_checked": not_checked(known)}
    return Record(format=FORMAT, **provenance(), **early | fields)


def _pinned(sha256: str, settings: Settings) -> str:
    if settings.data_sha256 is not None and settings.data_sha256.lower() != sha256:
        raise CrackQAError(
            f"{settings.data} is not the pinned validation set: an image, a label, or a value "
            "of the `group` column or a gated slice's was added, "
            f'removed or changed. Restore it or, if that was meant, set data_sha256 = "{sha256}".'
        )
    return sha256
