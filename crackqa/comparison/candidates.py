"""Judge several models on one set, which is decoded once, and rank them."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.evaluation import data_for, examine, open_model, plan_for, scoring_context
from crackqa.metrics.paired import Paired
from crackqa.models.locate import locate, models_in
from crackqa.models.model import Model
from crackqa.record import Verdict
from crackqa.result import Evaluation
from crackqa.scoring.cache import Cache
from crackqa.scoring.scored_model import PredictionSource, is_predictions_file
from crackqa.scoring.scorer import Scorer
from crackqa.scoring.view import View
from crackqa.settings.schema import Settings

_LEVEL = 0.05
_MOST_BYTES_LOADED = 300_000_000


class Candidate(Struct, frozen=True):
    """One row of compare.json. With an `error`, it has no figures."""

    model: str
    verdict: Verdict
    accuracy: float | None = None
    """Of all the images, also those that would go to review."""
    against_best: Literal["best", "tied", "worse"] | None = None
    p_value: float | None = None
    """That it is no worse than the best, corrected for every pair of candidates."""
    worst_class: str | None = None
    worst_recall: float | None = None
    size_mb: float | None = None
    failed: list[str] = []
    eased: list[str] = []
    sha256: str | None = None
    error: str | None = None


class Ranking(Struct, frozen=True):
    """All of compare.json."""

    data: str | None
    images: int
    candidates: list[Candidate]
    """The best first."""


def rank(given: Sequence[str], settings: Settings, terminal: str | None) -> Ranking:
    if settings.data is None:
        raise CrackQAError(
            "Name the validation set with --data. To chart releases, name their verdict.json files."
        )
    paths = list(dict.fromkeys(path for one in given for path in models_in(os.path.abspath(one))))
    if len(paths) < 2:
        raise CrackQAError(
            f"Only one model was found, {paths[0]}. Name two or more, or a folder of checkpoints; "
            "the validation set goes after --data."
        )
    judged: list[tuple[Candidate, Array, Array]] = []
    errors = []
    for path, result in _evaluations(paths, settings, terminal):
        if isinstance(result, CrackQAError):
            errors.append(Candidate(path, "error", error=str(result)))
            continue
        order = np.argsort(np.array(result.predictions.paths))  # the model may order the classes
        correct = result.predictions.correct[order]
        judged.append((_candidate(path, result), correct, result.units[order]))
    if not judged:
        raise CrackQAError(str(errors[0].error))
    judged.sort(key=lambda one: (-one[1].sum(), one[0].verdict != "accepted"))
    (best, was_right, unit), *others = judged
    # The best was picked by its score, so any ordered pair could have been the one to be tested.
    pairs, ranked = len(judged) * (len(judged) - 1), [structs.replace(best, against_best="best")]
    for candidate, is_right, _ in others:
        p = min(1.0, pairs * Paired.of(was_right, is_right, unit).p_worse())
        ranked.append(
            structs.replace(candidate, against_best="worse" if p <= _LEVEL else "tied", p_value=p)
        )
    return Ranking(settings.data, len(was_right), ranked + errors)


def _evaluations(
    paths: list[str], settings: Settings, terminal: str | None
) -> Iterator[tuple[str, Evaluation | CrackQAError]]:
    own = {path: _settings_for(path, settings) for path in paths}
    with (
        tempfile.TemporaryDirectory(prefix="crackqa-") as folder,
        closing(Cache.shared(settings, Path(folder))) as cache,
    ):
        loaded, views = _views(own, cache)
        for path in paths:
            try:
                data = data_for(own[path])
                with scoring_context(own[path], terminal, cache, views) as scoring:
                    model = loaded.pop(path, path)
                    yield (
                        path,
                        examine(plan_for(own[path], data), data, model, terminal, scoring=scoring),
                    )
            except CrackQAError as error:
                yield path, error


def _settings_for(path: str, settings: Settings) -> Settings:
    """`architecture` is for those of the models that need one."""
    with suppress(CrackQAError):
        if is_predictions_file(path) or not locate(path)[0].takes_architecture:
            settings = structs.replace(settings, architecture=None)
    return structs.replace(settings, model=path)


def _views(
    own: dict[str, Settings], cache: Cache
) -> tuple[dict[str, PredictionSource], list[View]]:
    """The models that are small enough to stay loaded, and how each takes its pictures."""
    loaded: dict[str, PredictionSource] = {}
    views, room = {}, _MOST_BYTES_LOADED
    for path, settings in own.items():
        with suppress(CrackQAError), scoring_context(settings, None, cache) as scoring:
            data = data_for(settings)
            plan_for(settings, data)  # it may change how the runtime starts
            if isinstance(model := open_model(path, settings, data), Model):
                view = Scorer(model, settings.preprocess, data.classes, scoring).plain
                views[view.picture_key] = view
                if (room := room - model.files.size - _MOST_BYTES_LOADED // 10) > 0:
                    loaded[path] = model
    return loaded, [view for view in views.values() if view.pipeline.size]


def _candidate(path: str, result: Evaluation) -> Candidate:
    record, matrix = result.record, result.predictions.without_review.matrix
    worst = min(result.predictions.data.classes.tested, key=matrix.recall.__getitem__)
    files = locate(path)[1] if record.model.examined else None
    return Candidate(
        path,
        record.verdict,
        matrix.accuracy,
        worst_class=record.classes[worst],
        worst_recall=float(matrix.recall[worst]),
        size_mb=math.ceil(files.size / 1000) / 1000 if files else None,
        failed=[gate.id for gate in record.failed],
        eased=record.eased,
        sha256=record.model.sha256,
    )
