"""The tiles' results, frame by frame. It gates nothing."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from crackqa.checking.check import Check, CheckResult, Easing
from crackqa.checking.context import CheckContext
from crackqa.checking.crack_view import CrackView
from crackqa.i18n import _
from crackqa.record import Record
from crackqa.samples.classes import no_crack_class
from crackqa.samples.dataset import UNCLEAR, Region
from crackqa.settings.keys import Table
from crackqa.settings.schema import Tiles
from crackqa.text import counted

_MOST_DRAWN = 8


class FrameResult(Struct, frozen=True):
    """Counts of one frame's tiles."""

    path: str
    tiles: int
    cracked: int
    hit: int
    missed: int
    false_alarms: int
    wrong_kind: int


class Frames(Struct, frozen=True):
    """A frame is cracked, or raises an alarm, if any of its judged tiles does."""

    cracked: int
    cracked_found: int
    """Those with an alarm on a cracked tile."""
    sound: int
    sound_passed: int
    without_mistake: int
    each: list[FrameResult]
    """The worst first."""
    drawn: dict[str, dict[str, list[Region]]]
    """For the worst frames, the tiles of each outcome."""


class FrameCheck(Check[Table]):
    """For a set that [tiles] has cut."""

    name, uses_predictions = "frames", False
    title, section = _("Frames"), '{% include "sections/frames.html" %}'

    def eased(self) -> Iterator[Easing]:
        if (tiles := self.scope.settings.tiles) and tiles.min_cover > Tiles(1).min_cover:
            plain = _("More of the tiles with faint cracks were left out than usual.")
            yield Easing(f"min_cover {tiles.min_cover:g}", plain)

    def run(self, context: CheckContext) -> CheckResult:
        if not (context.settings.tiles and (tiling := context.data.tiling)):
            return CheckResult()
        predictions, no_crack = (
            context.predictions,
            no_crack_class(context.data.classes, context.settings),
        )
        view = CrackView.of(predictions, -1 if no_crack is None else no_crack)
        outcomes = {
            "hit": view.hit & predictions.correct,
            "wrong kind": view.hit & ~predictions.correct,
            "missed": view.missed,
            "false alarm": view.false_alarm,
            "review": predictions.to_review,
            "sound": ~view.is_crack & view.is_passed,
        }
        masks = None, view.is_crack, view.hit, view.missed, view.false_alarm, outcomes["wrong kind"]
        counts = np.array([np.bincount(tiling.frame, m, len(tiling.frames)) for m in masks], int)
        tiles, cracked, hit, missed, false_alarms, wrong_kind = counts
        mistakes, is_sound = missed + false_alarms + wrong_kind, (tiles > 0) & (cracked == 0)
        worst_first = np.lexsort((-missed, -(mistakes + missed))).tolist()  # a miss counts double
        drawn = {}
        for frame in filter(mistakes.__getitem__, worst_first[:_MOST_DRAWN]):
            own = tiling.frame == frame
            drawn[tiling.frames[frame]] = {
                name: [tiling.regions[index] for index in np.flatnonzero(own & mask)]
                for name, mask in outcomes.items()
            } | {UNCLEAR: tiling.unjudged.get(frame, [])}
        sides = (
            cracked > 0,
            hit > 0,
            is_sound,
            is_sound & (false_alarms == 0),
            (tiles > 0) & (mistakes == 0),
        )
        cracked_frames, found, sound, passed, flawless = (int(one.sum()) for one in sides)
        each = [FrameResult(tiling.frames[n], *counts[:, n].tolist()) for n in worst_first]
        return CheckResult(
            details=Frames(cracked_frames, found, sound, passed, flawless, each, drawn)
        )

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        if (frames := record.details.get("frames")) is None:
            return {}
        line = _(
            "{tiles} from {frames}, of which {unclear:,} are unclear",
            tiles=counted(record.data.images + sum(record.data.left_out.values()), "tile"),
            frames=counted(len(frames.each), "frame"),
            unclear=record.data.left_out.get(UNCLEAR, 0),
        )
        return {_("Tiles"): line}

    @staticmethod
    def summary(record: Record) -> str | None:
        if (frames := record.details.get("frames")) is None:
            return None
        return _(
            "By frame: a crack was found in {f.cracked_found:,} of {f.cracked:,} cracked frames; "
            "{f.sound_passed:,} of {f.sound:,} sound frames raised no alarm",
            f=frames,
        )


CHECK = FrameCheck
