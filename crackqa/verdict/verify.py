"""At deploy time: was this very model accepted, by an exam no easier than the one required?"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from crackqa.analysis.measures import ModelRecord
from crackqa.checks import robustness
from crackqa.checks.base import Scope
from crackqa.checks.plan import required_gates
from crackqa.errors import CrackQAError, explained
from crackqa.models.locate import file_sha256, locate, model_sha256, other_models
from crackqa.record import FORMAT, Record, as_builtins
from crackqa.samples.classes import no_crack_class, resolve_classes
from crackqa.samples.dataset import list_dataset
from crackqa.samples.training_set import list_training_set
from crackqa.scoring.input_spec import resolve_input
from crackqa.scoring.stream import prefetch_map
from crackqa.settings import Graph, Preprocess, Settings
from crackqa.settings.schema import DEFAULT_MIN_IMAGES
from crackqa.text import listing, plain_percent


def read_record(file: Path) -> Record:
    with explained(f"Cannot read the verdict {file}", "Name the verdict.json that a run wrote."):
        document = json.loads(file.read_text(encoding="utf-8-sig"))
        if document["format"] != FORMAT:
            raise CrackQAError(
                f"{file} has format {document['format']}, and this crackqa reads format {FORMAT}. "
                "Upgrade crackqa."
            )
        return msgspec.convert(document, Record)


def objections(record: Record, model: str, settings: Settings | None) -> list[str]:
    """Empty if the model may be deployed."""
    found = [*_about_the_run(record), *_about_the_model(record, model)]
    if found:
        return found
    if settings is None:
        return list(_about_the_defaults(record))
    try:
        return list(_about_the_exam(record, settings))
    except CrackQAError as error:
        return [f"The settings do not fit the run: {error}"]


def _about_the_model(record: Record, model: str) -> Iterator[str]:
    files = locate(os.path.abspath(model))
    sha256 = model_sha256(files)
    if record.model.sha256 and sha256 != record.model.sha256:
        yield (
            f"{model} is not the model that was judged: its sha256 is {sha256[:16]}…, and that of "
            f"{record.model.file or record.model.path} was {record.model.sha256[:16]}…."
        )
    elif (
        gained := other_models(os.path.abspath(model), files).items() - record.model.others.items()
    ):
        yield (
            f"{model} has gained another model, which was not judged: "
            f"{listing(sorted(name for name, _ in gained))}. Remove "
            f"that, or verify and deploy {files.path} alone."
        )


def _about_the_defaults(record: Record) -> Iterator[str]:
    if easier := [*record.eased, *(f"{name} untested" for name in record.untested)]:
        yield (
            f"The run was easier than the default ({listing(easier)}), and no settings were found "
            "that allow it. If they exist, name them with --config."
        )
    for file, sha256 in record.sources.items():
        if os.path.isfile(file) and file_sha256(file) != sha256:
            yield f"{file}, the source of a function that the run used, has changed since."


def _about_the_run(record: Record) -> Iterator[str]:
    unmet = [gate.id for gate in record.failed] + record.missing
    if record.verdict != "accepted" or unmet or not record.gates:
        detail = f" ({listing(unmet)})" if unmet else ""
        yield f"The verdict is {record.verdict}{detail}; only a complete, accepted run counts."
    if record.demo:
        yield "The run was a demo on generated images."
    if record.metrics and not (record.model.examined and record.model.sha256):
        yield f"The run judged a {record.model.format}, so it vouches for no model file."


def _about_the_exam(record: Record, wanted: Settings) -> Iterator[str]:
    ran = record.settings
    folders = [folder for folder in record.folders if folder]
    classes = resolve_classes(folders, _with_order_of_manifest(wanted, record), "The run's data")
    same_names = [classes.find(name) for name in record.classes] == list(range(len(classes)))
    if not same_names or [folder for folder in classes.folders if folder in folders] != folders:
        yield f"The run's classes were {listing(record.classes)}, not {listing(classes.names)}."
        return
    if spared := [
        name
        for i, name in enumerate(record.classes)
        if name in record.untested and i in classes.tested
    ]:
        yield f"The run left {listing(spared)} untested."
    yield from _about_the_data(record, wanted)
    values: dict[str, list[str]] = {column: [] for column in wanted.slice_columns}
    for one in record.slices:
        values.setdefault(one.column, []).append(one.value)
    yield from (
        f"The run had no slices by {column}." for column, seen in values.items() if not seen
    )
    # Gate ids hold the names in the run's language.
    scope = Scope(
        wanted, msgspec.structs.replace(classes, names=record.classes), values, has_model=True
    )
    yield from _about_the_gates(record, scope)
    yield from _about_the_wiring(
        "run's", record.model, wanted.preprocess, ran["graph"], wanted.graph
    )
    yield from _about_the_comparisons(record, wanted)
    if (ran.get("confidence") or 0) < (wanted.confidence or 0):
        yield (
            f"The run's confidence was {ran.get('confidence') or 'not set'}, not "
            f"{wanted.confidence}."
        )
    if ran.get("min_images", DEFAULT_MIN_IMAGES) < wanted.min_images:
        yield f"The run's min_images was {ran['min_images']}, not {wanted.min_images}."
    if ran.get("group") != wanted.group and (wanted.group or wanted.baseline.model):
        yield f"The run's group was {ran.get('group') or 'not set'}, not {wanted.group or 'unset'}."
    if unrun := sorted(set(wanted.require) - set(ran.get("require", ()))):
        yield f"The run did not require the test {listing(unrun)}."
    if any(gate.id.startswith("crack_") for gate in record.gates):
        theirs = no_crack_class(scope.classes, Settings(no_crack=ran.get("no_crack")))
        if theirs != no_crack_class(scope.classes, wanted):
            yield "The run took another class for `no_crack`."


def _about_the_data(record: Record, wanted: Settings) -> Iterator[str]:
    if wanted.data_sha256:
        if wanted.data_sha256.lower() != record.data.sha256:
            yield f"The run's data has sha256 {record.data.sha256}, not the pinned data_sha256."
    elif wanted.data and os.path.exists(wanted.data):
        # The hash covers the columns that the run's own gates rested on.
        ran = record.settings
        columns = sorted({*filter(None, [ran["group"]]), *ran["thresholds"]["slice"]})
        data = list_dataset(msgspec.structs.replace(wanted, slices=tuple(columns)))
        hashes = list(prefetch_map(file_sha256, map(data.file, range(len(data)))))
        if data.sha256(hashes, columns) != record.data.sha256:
            yield (
                f"The run was on other data: the images or labels of {record.data.path} were not "
                f"those now in {wanted.data}."
            )
    elif wanted.data and not _same_place(record, record.data.path, wanted, wanted.data):
        yield f"The run was on other data: {record.data.path}, not {wanted.data}."


def _same_place(record: Record, used: str | None, wanted: Settings, path: str) -> bool:
    """For what is not at hand: the same path, or the same from each checkout's settings file."""
    if not (used and record.config and wanted.config) or used == path:
        return used == path
    return os.path.relpath(used, record.config) == os.path.relpath(path, wanted.config)


def _with_order_of_manifest(wanted: Settings, record: Record) -> Settings:
    """If neither side sets `classes`, the order came from the data, as it would again."""
    if wanted.classes is None and record.settings.get("classes") is None:
        return msgspec.structs.replace(wanted, classes=record.classes)
    return wanted


def _about_the_gates(record: Record, scope: Scope) -> Iterator[str]:
    passed = {gate.id: gate for gate in record.gates if gate.passed}
    required = required_gates(scope)
    if absent := [gate.id for gate in required if gate.id not in passed]:
        yield f"The run did not include {listing(absent)}."
    for gate in required:
        used = passed[gate.id].threshold if gate.id in passed else None
        if used is not None and gate.is_easier(used, than=gate.threshold):
            yield (
                f"The run held {gate.id} to {plain_percent(used)}, not "
                f"{plain_percent(gate.threshold)}."
            )
    results = {result.name: result for result in record.robustness}
    for test in robustness.plan(scope):
        for key, value in robustness.described(test, scope.classes).items():
            if test.label in results and (used := getattr(results[test.label], key)) != value:
                yield f"The run's {test.id} had {key} {used}, not {value}."


def _about_the_wiring(
    whose: str, model: ModelRecord, preprocess: Preprocess, used_graph: dict[str, Any], graph: Graph
) -> Iterator[str]:
    assert model.info is not None
    input_spec = resolve_input(preprocess, model.info, size_may_stay_open=model.sha256 is None)
    ours = {**model.preprocess, "layout": model.layout}
    theirs = {**input_spec.pipeline.described(), "layout": input_spec.layout}
    for key in sorted({*ours, *theirs}):
        if ours.get(key) != theirs.get(key):
            yield f"The {whose} preprocessing had {key} = {ours.get(key)}, not {theirs.get(key)}."
    found = {"input": model.info.input, "output": model.info.output}
    for key, value in as_builtins(graph).items():
        used = used_graph.get(key)
        if value != used and not (value and value == found.get(key)):
            yield f"The {whose} [graph] {key} was {used or 'not set'}, not {value or 'unset'}."


def _about_the_comparisons(record: Record, wanted: Settings) -> Iterator[str]:
    if record.train and wanted.train:
        ran = Settings(train=record.settings["train"]).training_sets
        if all(map(os.path.exists, wanted.training_sets)):
            listed = list_training_set(wanted.training_sets)
            is_same = listed.listing_sha256() == record.train["listing_sha256"]
        else:
            is_same = all(
                any(_same_place(record, used, wanted, path) for used in ran)
                for path in wanted.training_sets
            )
        if not is_same:
            named = listing(wanted.training_sets)
            yield f"The run looked for leaks in other files than those in {named}."
    baseline, used = wanted.baseline.model, record.baseline and record.baseline.model
    if baseline is None or not used:
        return
    if isinstance(baseline, str) and os.path.exists(baseline):
        if model_sha256(locate(baseline)) != used.sha256:
            yield f"The run's baseline was another than {baseline}."
    elif used.sha256 == record.model.sha256:
        yield (
            f"The run compared the model with itself, and {baseline} is not at hand to "
            "confirm that."
        )
    elif isinstance(baseline, str) and not _same_place(record, used.path, wanted, baseline):
        yield f"The run's baseline was {used.path}, not {baseline}."
    if used.examined:
        graphs = record.settings["baseline"]["graph"], wanted.baseline.graph
        yield from _about_the_wiring(
            "baseline's", used, wanted.baseline.preprocess or wanted.preprocess, *graphs
        )
