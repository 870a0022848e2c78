"""Frames with their boxes or masks, as every form of annotation gives them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from crackqa.samples.folders import Listing
from crackqa.samples.table import Table


class Box(NamedTuple):
    """Its edges are in pixels or, for YOLO, in shares of the frame."""

    word: str
    left: float
    top: float
    right: float
    bottom: float


class Frame(NamedTuple):
    """One photograph, and what marks its cracks."""

    path: str
    origin: str
    """The file that holds its boxes, or its mask; empty if there is none."""
    boxes: tuple[Box, ...] | None = ()
    """None for a mask."""
    in_shares: bool = False
    stated_size: tuple[int, int] | None = None
    """The width and height that its boxes were drawn on."""
    word: str | None = None
    """What its mask marks, if a label says."""


@dataclass(frozen=True)
class Annotations:
    """Paths are relative to `root`."""

    root: str
    frames: list[Frame]
    ignored: list[tuple[str, str]] = field(default_factory=list)
    manifest: Table | None = None


def files_with(suffix: str, folder: str, found: Listing) -> list[str]:
    return [os.path.join(folder, p) for p, _ in found.ignored if p.lower().endswith(suffix)]


def by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    stems: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        stems[PurePosixPath(path.replace("\\", "/")).stem].append(path)
    return dict(stems)
