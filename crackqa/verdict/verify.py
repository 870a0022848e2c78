"""At deploy time: was this very model accepted, by a run no easier than the one required?"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crackqa.checking import wording
from crackqa.checking.check import Scope
from crackqa.checking.same_inputs import is_same_place, wiring_objections
from crackqa.checks import TABLES, Plan, gated_columns
from crackqa.errors import CrackQAError, explained
from crackqa.models.locate import file_sha256, locate, model_sha256, other_models
from crackqa.models.metadata import teachable_machine_names
from crackqa.models.model import stated_names
from crackqa.record import FORMAT, Record
from crackqa.samples.classes import no_crack_class
from crackqa.samples.label_map import classes_for
from crackqa.samples.listing import list_dataset
from crackqa.scoring.stream import prefetch_map
from crackqa.settings.keys import Verify, value_at
from crackqa.settings.load import validated
from crackqa.settings.schema import Production, Settings
from crackqa.text import listing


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
    found = list(_about_the_run(record)) or list(_about_the_model(record, model))
    if found := found or list(_about_the_names(record, os.path.abspath(model))):
        return found
    if settings is None:
        return list(_about_the_defaults(record))
    try:
        return list(_about_the_settings(record, settings))
    except CrackQAError as error:
        return [f"The settings do not fit the run: {error}"]


def _about_the_model(record: Record, model: str) -> Iterator[str]:
    files = locate(os.path.abspath(model))[1]
    sha256 = model_sha256(files)
    if sha256 != record.model.sha256:
        yield (
            f"{model} is not the model that was judged: its sha256 is {sha256[:16]}…, and that of "
            f"{record.model.file or record.model.path} was {record.model.sha256!s:.16}…."
        )
    elif (
        gained := other_models(os.path.abspath(model), files).items() - record.model.others.items()
    ):
        yield (
            f"{model} has gained another model, which was not judged: "
            f"{listing(sorted(name for name, _ in gained))}. Remove "
            f"that, or verify and deploy {files.path} alone."
        )


def _about_the_names(record: Record, model: str) -> Iterator[str]:
    """A labels.txt is no part of the model's hash."""
    if teachable_machine_names(locate(model)[1]):
        names = stated_names(model, trusted=False)
        if names != _stated_names(record):
            yield f"The labels.txt beside {model} has changed since the run, to {listing(names)}."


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


def _about_the_settings(record: Record, wanted: Settings) -> Iterator[str]:
    ran = validated(TABLES, record.settings)
    # If neither side sets `classes`, the order came from the data, as it would again.
    is_settled = wanted.classes or ran.classes or wanted.labels
    ordered = wanted if is_settled else replace(wanted, classes=record.classes)
    folders = [folder for folder in record.folders if folder]
    classes = classes_for(folders, ordered, "The run's data", _stated_names(record))[0]
    same_names = [classes.find(name) for name in record.classes] == list(range(len(classes)))
    if not same_names or [folder for folder in classes.folders if folder in folders] != folders:
        yield f"The run's classes were {listing(record.classes)}, not {listing(classes.names)}."
        return
    if classes.output_names != record.outputs:
        yield (
            f"The run took the model's outputs for {listing(record.outputs or record.classes)}, "
            f"not {listing(classes.output_names or classes.names)}. Set `classes` as it had them."
        )
    if spared := [
        record.classes[i] for i in classes.tested if record.classes[i] in record.untested
    ]:
        yield f"The run left {listing(spared)} untested."

    def column(name: str) -> list[str]:
        return [one.value for one in record.slices if one.column == name]

    # Gate ids hold the names in the run's language.
    plan = Plan(Scope(wanted, replace(classes, names=record.classes), column, has_model=True))
    yield from _about_the_data(record, ran, wanted)
    yield from _about_the_gates(record, plan)
    yield from wiring_objections("run's", record.model, wanted.preprocess, ran.graph, wanted.graph)
    sides = (no_crack_class(plan.scope.classes, one) for one in (ran, wanted))
    if len(set(sides)) > 1 and (wanted.production != Production() or wanted.tiles):
        yield "The run took another class for `no_crack`."
    yield from _by_their_rules(ran, wanted)
    for check in plan.checks:
        yield from check.objections(ran, record)


def _stated_names(record: Record) -> tuple[str, ...]:
    return record.model.info.classes if record.model.info else ()


def _by_their_rules(ran: Settings, wanted: Settings) -> Iterator[str]:
    theirs, ours = ran.as_dict(), wanted.as_dict()
    for path, rule in wanted.keys().rules():
        name, used, value = ".".join(path), value_at(theirs, path), value_at(ours, path)
        if (
            (rule is Verify.SAME and (used != value or (used is False) != (value is False)))
            or (rule is Verify.SAME_IF_SET and value not in (None, used))
            or (rule is Verify.AT_LEAST and (used or 0) < (value or 0))
        ):
            yield f"The run's {name} was {'not set' if used is None else used}, not {value}."
        elif rule is Verify.ALL_OF and (lacking := [one for one in value if one not in used]):
            yield f"The run's {name} lacked {listing(lacking)}."


def _about_the_data(record: Record, ran: Settings, wanted: Settings) -> Iterator[str]:
    if wanted.data_sha256:
        if wanted.data_sha256.lower() != record.data.sha256:
            yield f"The run's data has sha256 {record.data.sha256}, not the pinned data_sha256."
    elif wanted.data and os.path.exists(wanted.data):
        data = list_dataset(wanted, _stated_names(record))
        files = list(dict.fromkeys(map(data.file, range(len(data)))))
        of_file = dict(zip(files, prefetch_map(file_sha256, files), strict=True))
        hashes = [sample.sha256(of_file[sample.file]) for sample in data.samples()]
        if data.sha256(hashes, gated_columns(ran)) != record.data.sha256:
            yield (
                f"The run was on other data: the images or labels of {record.data.path} were not "
                f"those now in {wanted.data}."
            )
    elif wanted.data and not is_same_place(record, record.data.path, wanted, wanted.data):
        yield f"The run was on other data: {record.data.path}, not {wanted.data}."
    elif wanted.images and not is_same_place(record, ran.images, wanted, wanted.images):
        yield f"The run's images were in {ran.images or 'no other folder'}, not {wanted.images}."


def _about_the_gates(record: Record, plan: Plan) -> Iterator[str]:
    passed = {gate.id: gate for gate in record.gates if gate.passed and gate.threshold is not None}
    if absent := [gate.id for gate in plan.gates if gate.id not in passed]:
        yield f"The run did not include {listing(absent)}."
    for gate in plan.gates:
        used = passed.get(gate.id)
        if used and gate.is_easier(used.threshold or 0, than=gate.threshold):
            held = wording.limit(used.threshold or 0, used.unit or gate.unit)
            due = wording.limit(gate.threshold, gate.unit)
            yield f"The run held {gate.id} to {held}, not {due}."
