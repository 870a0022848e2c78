"""The validation set: its files and labels."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.record import Correction
from crackqa.samples.classes import Classes
from crackqa.samples.table import Table

BLANK_VALUE = "(blank)"
UNCLEAR = "unclear"

Region = tuple[int, int, int, int]
"""Left, top, right and bottom, in the decoded picture."""


def region_path(frame: str, region: Region) -> str:
    """As a media fragment names it."""
    left, top, right, bottom = region
    return f"{frame}#xywh={left},{top},{right - left},{bottom - top}"


class Sample(NamedTuple):
    """What a model is asked about: a file, or a region of one."""

    file: str
    region: Region | None = None

    def sha256(self, of_file: str) -> str:
        if self.region is None:
            return of_file
        return hashlib.sha256(f"{of_file} {self.region}".encode()).hexdigest()

    def __str__(self) -> str:
        return self.file if self.region is None else f"{self.file} {list(self.region)}"


@dataclass(frozen=True)
class Tiling:
    """Where each image lies, in a set of tiles or boxes."""

    frames: list[str]
    frame: Array
    """Indices into `frames`."""
    regions: list[Region]
    kinds: Array
    """For each image and class, whether that answer is right."""
    unjudged: dict[int, list[Region]]
    """By frame, the tiles that are unclear or left out."""


@dataclass(frozen=True, repr=False)
class Dataset:
    """The validation set's images and their labels."""

    source: str
    root: str
    paths: list[str]
    """Relative to `root`, or as the manifest gives them."""
    labels: Array
    """Indices into `classes`."""
    classes: Classes
    manifest: Table | None = None
    ignored: list[tuple[str, str]] = field(default_factory=list)
    label_map: dict[str, str | tuple[str, ...]] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    """How many images `label_map` leaves out, by their word."""
    tiling: Tiling | None = None
    corrections: list[Correction] = field(default_factory=list)
    """Already applied; or, for the verdict without them, only known of."""

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} images at {self.source}>"

    def file(self, index: int) -> str:
        if self.tiling:
            return os.path.join(self.root, self.tiling.frames[self.tiling.frame[index]])
        return os.path.join(self.root, self.paths[index])

    def samples(self, indices: Iterable[int] | None = None) -> list[Sample]:
        regions = self.tiling.regions if self.tiling else None
        chosen = range(len(self)) if indices is None else indices
        return [Sample(self.file(i), regions[i] if regions else None) for i in chosen]

    def is_right(self, predicted: Array) -> Array:
        """A tile with several kinds of crack is right under any of them."""
        if self.tiling is None:
            return np.asarray(predicted == self.labels)
        return np.asarray(self.tiling.kinds[np.arange(len(self)), predicted])

    def labels_given(self, predicted: Array) -> Array:
        return np.where(self.is_right(predicted), predicted, self.labels)

    def subset(self, indices: Array) -> Dataset:
        def of(values: list[Any]) -> list[Any]:
            return [values[index] for index in indices]

        table, tiling = self.manifest, self.tiling
        if table:
            table = replace(table, rows=of(table.rows), lines=of(table.lines))
        if tiling:
            frame, kinds = tiling.frame[indices], tiling.kinds[indices]
            tiling = replace(tiling, frame=frame, regions=of(tiling.regions), kinds=kinds)
        labels = self.labels[indices]
        return replace(self, paths=of(self.paths), labels=labels, manifest=table, tiling=tiling)

    def column(self, name: str, *, may_be_blank: bool = True) -> list[str]:
        if self.manifest is None:
            raise CrackQAError(
                f"The settings name the manifest column {name}, but {self.source} has none. Set "
                "`data` to a CSV manifest with that column."
            )
        cells = self.manifest.column(name, may_be_blank=may_be_blank)
        return [cell or BLANK_VALUE for cell in cells]

    def sha256(self, image_hashes: Sequence[str], columns: Sequence[str]) -> str:
        """Of the images, their labels and the columns that gates rest on, whatever the order."""
        labels = self.labels.tolist()
        if self.tiling:
            kinds = map(np.flatnonzero, self.tiling.kinds)
            labels = [[own, *each.tolist()] for own, each in zip(labels, kinds, strict=True)]
        rows = zip(image_hashes, labels, *map(self.column, columns), strict=True)
        lines = sorted(f"{json.dumps(row)}\n" for row in rows)
        lines += [json.dumps(self.label_map, sort_keys=True)] if self.label_map else []
        changes = (row for row in self.corrections if row.exclude or row.relabels)
        lines += sorted(f"{row.sha256} {row.exclude}\n" for row in changes)
        return hashlib.sha256("".join(lines).encode()).hexdigest()
