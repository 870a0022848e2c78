"""`crackqa doctor`: what crackqa sees in a model and a set, and whether the wiring looks right."""

from collections import Counter

import numpy as np

from crackqa.checking import diagnosis, wiring
from crackqa.evaluation import data_for, open_model, plan_for, scoring_context
from crackqa.models.model import Model
from crackqa.models.tensorflow_core import quiet_libraries
from crackqa.options import Request
from crackqa.report.terminal import table
from crackqa.samples.dataset import Dataset
from crackqa.scoring.scored_model import Scored, ScoredModel, score
from crackqa.scoring.scorer import Scorer
from crackqa.terminal import terminal_name
from crackqa.text import counted, listing, printable, toml_value

_A_CLASS = 100
_MOST_TRIALS = 10


def _say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def doctor(request: Request) -> int:
    settings = request.settings()
    _say(f"Settings: {request.config() or 'none found'}")
    data = data_for(settings)
    _show_data(data)
    plan_for(settings, data)
    model = open_model(settings.model, settings, data)
    _say("", f"Model: {model.path}")
    with scoring_context(settings, terminal_name()) as scoring, quiet_libraries():
        if isinstance(model, Model):
            _show_model(Scorer(model, settings.preprocess, data.classes, scoring))
            data = _thinned(data)
        _show_trials(score(model, settings.preprocess, data, scoring), settings.config)
    return 0


def _show_data(data: Dataset) -> None:
    sizes, classes = np.bincount(data.labels, minlength=len(data.classes)), data.classes
    rows = [(str(i), classes.names[i], classes.folders[i], f"{n:,}") for i, n in enumerate(sizes)]
    _say("", f"Data: {data.source} ({counted(len(data), 'image')})")
    _say(*(f"  {row}" for row in table([("Output", "Class", "Folder or label", "Images"), *rows])))
    for reason in Counter(reason for _, reason in data.ignored):
        _say(f"  Ignored ({reason}): {listing(p for p, why in data.ignored if why == reason)}")


def _show_model(scorer: Scorer) -> None:
    info, assumed = scorer.info, scorer.input_spec.assumed
    _say(
        f"  Format: {scorer.model.format}",
        f"  Input: {info.input or 'unnamed'}, shape {info.shape}, {info.dtype}",
        f"  Output: {info.output}",
    )
    for name, fed in info.feeds.items():
        _say(f"  Feeds {name} = {toml_value(fed)}")
    for key, value in scorer.input_spec.pipeline.described().items():
        _say(f"  {key} = {toml_value(value)}{'  (assumed)' if key in assumed else ''}")


def _thinned(data: Dataset) -> Dataset:
    """Evenly spread images of each class, so that the answer is quick on any set."""
    members = (np.flatnonzero(data.labels == label) for label in data.classes.tested)
    kept = np.concatenate([some[:: -(-len(some) // _A_CLASS)] for some in members])
    return data.subset(np.sort(kept))


def _show_trials(scored: Scored, config: str | None) -> None:
    predictions, search = scored.predictions.without_review, wiring.search(scored)
    _say("", f"Accuracy on {counted(len(predictions), 'image')}: {predictions.matrix.accuracy:.1%}")
    if "exif" in scored.record.assumed:
        _say(f"Turned by EXIF (assumed): {counted(scored.image_stats['is_turned'].sum(), 'image')}")
    if isinstance(scored, ScoredModel) and scored.repetition.unstable:
        _say(f"The model is {scored.repetition.fault}.")
    now, *others = search.trials
    rows = [
        (f"{trial.accuracy:.0%}", trial.described(search.classes) or "as it is")
        for trial in [now, *sorted(others, key=lambda trial: -trial.merit)[:_MOST_TRIALS]]
    ]
    _say("On a sample, the best alternatives:", *(f"  {line}" for line in table(rows)), "")
    if found := search.cure(config):
        _say(found.message, "", found.toml or "")
    else:
        _say(
            search.doubt()
            or "No wiring fault found: no other class order, scale, channel order or resize does "
            "clearly better."
        )
    for finding in diagnosis.squashed(scored):
        _say("", finding.message)
