"""The validation set: its files and labels. Listing it reads no pixels and loads no model."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.samples.class_names import refuse_other_names_in_data
from crackqa.samples.classes import Classes, resolve_classes
from crackqa.samples.folders import list_folder
from crackqa.samples.manifest import manifest_labels, manifest_paths, refuse_repeats
from crackqa.samples.table import Table, read_table
from crackqa.settings.schema import Settings
from crackqa.text import listing, toml_value

BLANK_VALUE = "(blank)"


class Sample(NamedTuple):
    """What a model is asked about: a file, or a region of one."""

    file: str
    region: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom, in the decoded picture."""

    def __str__(self) -> str:
        return self.file if self.region is None else f"{self.file} {list(self.region)}"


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

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} images at {self.source}>"

    def file(self, index: int) -> str:
        return os.path.join(self.root, self.paths[index])

    def samples(self, indices: Iterable[int] | None = None) -> list[Sample]:
        return [Sample(self.file(i)) for i in (range(len(self)) if indices is None else indices)]

    def column(self, name: str, *, may_be_blank: bool = True) -> list[str]:
        if self.manifest is None:
            raise CrackQAError(
                f"The settings name the manifest column {name}, but {self.source} is a folder. Set "
                "`data` to a CSV manifest with that column."
            )
        cells = self.manifest.column(name, may_be_blank=may_be_blank)
        return [cell or BLANK_VALUE for cell in cells]

    def sha256(self, image_hashes: Sequence[str], columns: Sequence[str]) -> str:
        """Of the images, their labels and the columns that gates rest on, whatever the order."""
        rows = zip(image_hashes, self.labels.tolist(), *map(self.column, columns), strict=True)
        lines = sorted(f"{json.dumps(row)}\n" for row in rows)
        return hashlib.sha256("".join(lines).encode()).hexdigest()


def list_dataset(settings: Settings) -> Dataset:
    source = settings.data
    if source is None:
        raise CrackQAError(
            "No validation data was given. Name it with `crackqa run MODEL DATA`, "
            '--crackqa-data=DATA, or data = "validation/" in crackqa.toml.'
        )
    require_set(source, "validation")
    data = (_from_folders if os.path.isdir(source) else _from_manifest)(source, settings)
    if settings.group is not None:
        data.column(settings.group, may_be_blank=False)
    _check_every_class_has_images(data)
    return data


def require_set(source: str, role: str) -> None:
    if not os.path.exists(source):
        raise CrackQAError(
            f"The {role} set {source} does not exist. Name a folder of images or a CSV manifest."
        )


def _from_folders(root: str, settings: Settings) -> Dataset:
    found = list_folder(root)
    if not found.folders:
        raise CrackQAError(
            f"{root} has no class folders. Put each class's images in a subfolder of their own, "
            "or name a CSV manifest with path and label columns."
        )
    classes = resolve_classes(found.folders, settings, root)
    index = {folder: place for place, folder in enumerate(classes.folders)}
    paths = [path for path in found.images if "/" in path]
    paths.sort(key=lambda path: index[path.partition("/")[0]])
    loose = [(path, "outside any class folder") for path in found.images if "/" not in path]
    labels = np.array([index[path.partition("/")[0]] for path in paths], np.int64)
    refuse_other_names_in_data(root, paths, labels.tolist(), {}, classes, settings)
    return Dataset(root, root, paths, labels, classes, ignored=found.ignored + loose)


def _from_manifest(file: str, settings: Settings) -> Dataset:
    table = read_table(file)
    if not table.rows:
        raise CrackQAError(f"{file} lists no images. Add a row with a path and a label for each.")
    paths = manifest_paths(table)
    refuse_repeats(table, paths)
    classes, labels = manifest_labels(table, paths, settings)
    others = {
        name: [row[place] for row in table.rows]
        for place, name in enumerate(table.header)
        if name.casefold() not in ("path", "label")
    }
    refuse_other_names_in_data(file, paths, labels, others, classes, settings)
    return Dataset(file, os.path.dirname(file), paths, np.array(labels, np.int64), classes, table)


def _check_every_class_has_images(data: Dataset) -> None:
    names, sizes = data.classes.names, np.bincount(data.labels, minlength=len(data.classes))
    if not len(data):
        raise CrackQAError(f"{data.source} holds no images. Check the path.")
    if empty := [names[index] for index in data.classes.tested if not sizes[index]]:
        raise CrackQAError(
            f"{data.source} has no images of the class {listing(empty)}. Add some or, to go "
            f"without knowingly, set untested = {toml_value(empty[:20])}. If a folder is no "
            "class, move it out of the set."
        )
    if filled := [names[index] for index in data.classes.untested if sizes[index]]:
        raise CrackQAError(
            f"`untested` is for classes without images, but {data.source} has images of "
            f"{listing(filled)}. Take it out of `untested`."
        )
