"""Validation images that are also in the training set: copied, re-saved, resized or mirrored."""

import os
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from crackqa.checking import twins
from crackqa.checking.check import Check, CheckContext, CheckResult, PlannedGate
from crackqa.checking.same_inputs import is_same_place
from crackqa.checking.twins import Match
from crackqa.checking.wording import sentence
from crackqa.i18n import _
from crackqa.pixels.decode import pixels_of
from crackqa.pixels.preprocess import decoding_of
from crackqa.record import Finding, Record, TrainRecord, Twin
from crackqa.samples.dataset import Sample
from crackqa.samples.training_set import list_training_set
from crackqa.scoring.progress import progress
from crackqa.scoring.scored_model import ask_for_bits
from crackqa.scoring.stream import gather, prefetch_map, refuse_unreadable
from crackqa.settings.keys import Form, Table, Verify
from crackqa.settings.schema import Settings
from crackqa.text import counted, listing

_ID = "no_leakage"
_TRAINING_AT_ONCE = 4096
_STACK = "holds several frames, which cannot be searched; save each as a file"


class LeakSettings(Table, frozen=True):
    """This check's keys."""

    train: Annotated[str | tuple[str, ...] | None, Form.PATH, Verify.BY_OWNER] = None

    @property
    def sets(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train or ()


class LeakCheck(Check[LeakSettings]):
    """No validation image may have a twin in the training set."""

    name, settings_type, priority, uses_predictions = "train", LeakSettings, 0, False
    tests = {_ID: "No validation image is in the training set."}
    hints = {"leakage": _("leakage (give --train)")}

    def plan(self) -> Iterator[PlannedGate]:
        if self.settings.sets:
            subject = _("validation images:")
            yield PlannedGate(_ID, _ID, "train", subject, 0, _("leaked"), at_most=True)

    def prepare(self) -> None:
        self._training = list_training_set(self.settings.sets) if self.planned else None

    def run(self, context: CheckContext) -> CheckResult:
        if (training := self._training) is None:
            return CheckResult()
        matches = _search(context, [Sample(file) for file in training.files()])
        ours, theirs = context.data.paths, training.paths
        pairs = [
            Twin(ours[m.validation], theirs[m.training], round(m.similarity, 3), m.mirrored)
            for m in sorted(matches, key=lambda m: (m.validation, -m.similarity, m.training))
        ]
        leaked, findings = list(dict.fromkeys(pair.file for pair in pairs)), []
        message = _(
            "no validation image is among the {all}",
            all=counted(len(training.paths), "training image"),
        )
        if leaked:
            message = _(
                "{images} also in the training set: {pairs}; take them out of the validation set, "
                "or retrain without their twins",
                images=counted(len(leaked), "validation image is", "validation images are"),
                pairs=listing((f"{pair.file} = {pair.twin}" for pair in pairs), 3),
            )
            words = _("{clause}.", clause=message)
            findings = [Finding("leak", words, leaked, twins=pairs, role="detail", most_shown=30)]
        tally = len(leaked), len(context.data)
        gate = self.planned[0].result(len(leaked), message=message, tally=tally)
        named = ", ".join(self.settings.sets), training.root, len(theirs), training.ignored
        return CheckResult([gate], findings, TrainRecord(*named, training.listing_sha256()))

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        if record.train is None or not (sets := self.settings.sets):
            return
        if all(map(os.path.exists, sets)):
            is_same = list_training_set(sets).listing_sha256() == record.train.listing_sha256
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


def _search(context: CheckContext, files: list[Sample]) -> list[Match]:
    image_stats, decoding = context.scored.image_stats, decoding_of(context.settings.preprocess)
    ask_for_bits(image_stats, context.data.samples(), context.settings.config)
    found: list[Match] = []
    doubtful: dict[int, Match] = {}
    problems: dict[int, str] = {}
    with progress(context.scoring.terminal, "looking for leaks", len(files)) as advance:
        for start in range(0, len(files), _TRAINING_AT_ONCE):
            some = files[start : start + _TRAINING_AT_ONCE]
            read = gather(context.scoring.survey(some, decoding), some, advance)
            problems |= {start + place: reason for place, reason in read.problems.items()}
            if not read.problems:
                ask_for_bits(read.image_stats, some, context.settings.config)
                stacks = np.flatnonzero(read.image_stats["has_more_frames"])
                problems |= dict.fromkeys((start + stacks).tolist(), _STACK)
            for near in () if problems else twins.closest(image_stats, read.image_stats):
                match = near._replace(training=start + near.training)
                own, other = image_stats[near.validation], read.image_stats[near.training]
                resized = (own["height"], own["width"]) != (other["height"], other["width"])
                if match.similarity >= twins.SAME_PICTURE:
                    found.append(match)
                elif (
                    resized
                    and match.similarity > doubtful.setdefault(match.validation, match).similarity
                ):
                    doubtful[match.validation] = match
    refuse_unreadable(problems, files)

    def second_look(match: Match) -> Match:
        with (
            pixels_of(context.data.samples([match.validation])[0], decoding) as one,
            pixels_of(files[match.training], decoding) as other,
        ):
            similarity = twins.similarity_if_aliased(one, other, mirrored=match.mirrored)
        return match._replace(similarity=similarity)

    looked = prefetch_map(second_look, doubtful.values())
    return found + [match for match in looked if match.similarity >= twins.SAME_PICTURE]


CHECK = LeakCheck
