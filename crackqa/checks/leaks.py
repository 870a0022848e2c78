"""Validation images whose pavement the training set shows too."""

import os
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Annotated

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.concerns import Concern, Tier, concern_of
from crackqa.checking.context import CheckContext
from crackqa.checking.metric_gate import Subset
from crackqa.checking.same_inputs import is_same_place
from crackqa.checking.wording import sentence
from crackqa.i18n import _, joined
from crackqa.matching.frame_leaks import with_frames
from crackqa.matching.leak_search import Found, Leaks, find_leaks
from crackqa.matching.places import Places
from crackqa.pixels.preprocess import decoding_of
from crackqa.record import SHARE, Finding, Gate, Part, Record, TrainRecord, Twin
from crackqa.samples.dataset import Sample
from crackqa.samples.unlabelled import list_training_set
from crackqa.scoring.scored_model import ask_for_bits
from crackqa.settings.keys import Form, Table, Verify
from crackqa.settings.schema import Settings, check_share
from crackqa.text import counted, exact, listing, percent

_ID = "no_leakage"


class LeakSettings(Table, frozen=True):
    """This check's keys."""

    train: Annotated[str | tuple[str, ...] | None, Form.PATH, Verify.BY_OWNER] = None
    max_leaked: Annotated[float, Verify.IN_GATES] = 0.0

    def __post_init__(self) -> None:
        check_share("max_leaked", self.max_leaked)

    @property
    def sets(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train or ()


class LeakCheck(Check[LeakSettings]):
    """No more than `max_leaked` of the validation images may overlap a training image."""

    name, settings_type, priority = "train", LeakSettings, 0
    tests = {_ID: "No validation image shows the pavement of a training image."}
    hints = {"leakage": _("leakage (give --train)")}
    plain_hints = {"leakage": _("whether the test images were also used in training")}
    needs_places = True

    @classmethod
    def concerns(cls, record: Record) -> Iterator[Concern]:
        advice = _(
            "Take them out of the set, or retrain without them; until then, trust no figure."
        )
        for gate in (gate for gate in record.failed if gate.kind == _ID):
            problem = _(
                "{n[0]:,} of {n[1]:,} validation images show pavement that was trained on",
                n=gate.tally,
            )
            yield concern_of(
                [gate], "finding-leak", advice, tier=Tier.VOIDS_METRICS, problem=problem
            )

    @staticmethod
    def marks(record: Record) -> dict[str, Collection[str]]:
        return {_("leaked"): one.files for one in record.findings if one.kind == "leak"}

    def plan(self) -> Iterator[PlannedGate]:
        if self.settings.sets:
            limit = self.settings.max_leaked
            names, unit = (_ID, _ID, "train", _("leaked images")), SHARE if limit else _("leaked")
            yield PlannedGate(*names, limit, unit, at_most=True, default=0, setting="max_leaked")

    def prepare(self) -> None:
        self._training = (
            list_training_set(self.settings.sets, self.scope.settings) if self.planned else None
        )
        self._found: dict[Places, Found] = {}

    def run(self, context: CheckContext) -> CheckResult:
        if (training := self._training) is None:
            return CheckResult()
        data, rows, files = context.data, context.rows(), training.files()
        if context.places not in self._found:
            ask_for_bits(context.scored.image_stats, data.samples(), context.settings.config)
            samples, decoding = [*map(Sample, files)], decoding_of(context.settings.preprocess)
            found = find_leaks(context.places, samples, decoding, context.scoring)
            if data.tiling:
                found = with_frames(found, data, samples, decoding, context.scoring)
            self._found[context.places] = found
        leaks, too_small = self._found[context.places]
        is_leaked = np.isin(rows, [own for own, _other in leaks])
        parts = (_measured(context, rows[side]) for side in (is_leaked, ~is_leaked))
        named = ", ".join(self.settings.sets), training.root, len(files), training.ignored
        details = TrainRecord(*named, training.listing_sha256(), *parts)
        twins = _twins(leaks, data.paths, training.paths)
        gate = _gate(self.planned[0], twins, details, len(rows))
        if too_small:
            small = _(
                "{images} too small to be compared but as a whole",
                images=counted(too_small, "image was", "images were"),
            )
            gate = replace(gate, message=sentence(gate.message, small))
        if not leaks:
            return CheckResult([gate], details=details)
        leaked = list(dict.fromkeys(twin.file for twin in twins))
        finding = Finding("leak", _("{clause}.", clause=gate.message), leaked, twins=twins)
        finding = replace(finding, role="note" if gate.passed else "detail", most_shown=30)
        return CheckResult([gate], [finding], details)

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        if record.train is None or not (sets := self.settings.sets):
            return
        if all(map(os.path.exists, sets)):
            is_same = (
                list_training_set(sets, self.scope.settings).listing_sha256()
                == record.train.listing_sha256
            )
        else:
            used, wanted = ran.of(LeakSettings).sets, self.scope.settings
            is_same = all(any(is_same_place(record, a, wanted, b) for a in used) for b in sets)
        if not is_same:
            yield f"The run looked for leaks in other files than those in {listing(sets)}."

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        if (train := record.train) is None:
            return {}
        names = listing(train.ignored, 3)
        ignored = names and _("no images, so passed over: {files}", files=names)
        figures = sentence(counted(train.images, "image"), ignored or None)
        return {_("Train"): _("{path} ({figures})", path=train.path, figures=figures)}


def _measured(context: CheckContext, rows: Array) -> Part | None:
    names = context.data.classes.names
    return Subset.of(context, rows, reviewed_too=True).measured(names) if len(rows) else None


def _twins(leaks: Leaks, ours: list[str], theirs: list[str]) -> list[Twin]:
    """Each validation image's closest, and then all the further ones."""
    closest: dict[int, Twin] = {}
    further = []
    for own, other in sorted(leaks, key=lambda pair: (pair[0], -leaks[pair].similarity, pair[1])):
        overlap = leaks[own, other]
        figures = round(overlap.similarity, 3), overlap.is_mirrored, overlap.share
        transform = tuple(overlap.transform.round(5).ravel().tolist())
        twin = Twin(ours[own], theirs[other], *figures, transform)
        if closest.setdefault(own, twin) is not twin:
            further.append(twin)
    return [*closest.values(), *further]


def _gate(planned: PlannedGate, twins: list[Twin], train: TrainRecord, images: int) -> Gate:
    count, limit = train.leaked.images if train.leaked else 0, planned.threshold
    passed = Fraction(count, images) <= exact(limit)
    gate = planned.result(count / images if limit else count, passed, tally=(count, images))
    if train.leaked is None:
        searched = counted(train.images, "training image")
        return replace(
            gate, message=_("no validation image overlaps any of the {all}", all=searched)
        )
    found = _(
        "{images} pavement that the training set shows too: {pairs}",
        images=counted(count, "validation image shows", "validation images show"),
        pairs=listing((f"{twin.file} = {twin.twin}" for twin in twins[:count]), 3),
    )
    parts = {_("on those"): train.leaked, _("on the rest"): train.rest}
    figures = joined(", ", *(_figures(where, part) for where, part in parts.items() if part))
    remedy = _("take them out of the validation set, or retrain without their twins")
    clauses = found, figures, gate.message if limit else None, None if passed else remedy
    return replace(gate, message=sentence(*clauses))


def _figures(where: str, part: Part) -> str:
    figures = {"accuracy": percent(part.accuracy), "recall": percent(part.macro_recall)}
    return _("accuracy {accuracy} and macro recall {recall} {where}", where=where, **figures)


CHECK = LeakCheck
