"""Validation images that are also in the training set: copied, re-saved, resized or mirrored."""

import numpy as np

from crackqa.analysis import twins
from crackqa.analysis.twins import Match
from crackqa.checks.base import CheckContext, CheckResult, Finding, Gate, PlannedGate, Scope, Twin
from crackqa.pixels.decode import pixels_of
from crackqa.pixels.preprocess import decoding_of
from crackqa.scoring.progress import progress
from crackqa.scoring.scored_model import ask_for_bits
from crackqa.scoring.stream import gather, prefetch_map, refuse_unreadable
from crackqa.text import counted, listing

_TRAINING_AT_ONCE = 4096
_STACK = "holds several frames, which cannot be searched; save each as a file"


def plan(scope: Scope) -> list[PlannedGate]:
    wanted = scope.settings.train is not None
    return [PlannedGate("no_leakage", "no_leakage", "train", 0, at_most=True)] * wanted


def run(context: CheckContext) -> CheckResult:
    if (training := context.training) is None:
        return CheckResult()
    pairs = [
        Twin(
            context.data.paths[m.validation],
            training.paths[m.training],
            round(m.similarity, 3),
            m.mirrored,
        )
        for m in sorted(
            _search(context, training.files()),
            key=lambda m: (m.validation, -m.similarity, m.training),
        )
    ]
    details = {
        "train": {
            "path": ", ".join(context.settings.training_sets),
            "root": training.root,
            "images": len(training.paths),
            "ignored": training.ignored,
            "listing_sha256": training.listing_sha256(),
        }
    }
    if not pairs:
        message = (
            f"no validation image is among the {counted(len(training.paths), 'training image')}"
        )
        return CheckResult([Gate("no_leakage", 0, 0, True, message, True)], [], details)
    leaked = list(dict.fromkeys(pair.file for pair in pairs))
    message = (
        f"{counted(len(leaked), 'validation image is', 'validation images are')} also in the "
        f"training set: {listing((f'{pair.file} = {pair.twin}' for pair in pairs), 3)}; take them "
        "out of the validation set, or retrain without their twins"
    )
    finding = Finding("leak", f"{message}.", leaked, twins=pairs)
    return CheckResult(
        [Gate("no_leakage", len(leaked), 0, False, message, True)], [finding], details
    )


def _search(context: CheckContext, files: list[str]) -> list[Match]:
    image_stats, decoding = context.scored.image_stats, decoding_of(context.settings.preprocess)
    ask_for_bits(image_stats, context.data.paths, context.settings.config)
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
            pixels_of(context.data.file(match.validation), decoding) as one,
            pixels_of(files[match.training], decoding) as other,
        ):
            similarity = twins.similarity_if_aliased(one, other, mirrored=match.mirrored)
        return match._replace(similarity=similarity)

    looked = prefetch_map(second_look, doubtful.values())
    return found + [match for match in looked if match.similarity >= twins.SAME_PICTURE]
