"""List the validation set, from any of its forms. That decodes no photograph and loads no model."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from crackqa.errors import CrackQAError
from crackqa.i18n import _
from crackqa.samples.class_names import refuse_other_names_in_data
from crackqa.samples.columns import with_labels, with_paths
from crackqa.samples.corrections import corrected
from crackqa.samples.dataset import Dataset
from crackqa.samples.folders import Listing, list_folder, splits_among
from crackqa.samples.formats import read_label_file
from crackqa.samples.frames import find_frames
from crackqa.samples.frames.masks import frames_with_masks, mask_column
from crackqa.samples.frames.parts import parts_of_frames
from crackqa.samples.label_map import classes_for
from crackqa.samples.manifest import manifest_labels, manifest_paths, refuse_repeats
from crackqa.settings.advice import advise
from crackqa.settings.schema import Settings
from crackqa.text import listing, toml_value

_ROBOFLOW_LABELS = "_classes.csv"


def list_dataset(settings: Settings, stated: Sequence[str] = ()) -> Dataset:
    """`stated` are the class names that the model carries."""
    source = settings.data
    if source is None:
        raise CrackQAError(
            "No validation data was given. Name it with `crackqa run MODEL DATA`, "
            '--crackqa-data=DATA, or data = "validation/" in crackqa.toml.'
        )
    require_set(source, "validation")
    found = list_folder(source) if os.path.isdir(source) else None
    file = os.path.join(source, _ROBOFLOW_LABELS) if found else source
    if frames := find_frames(source, found, settings):
        data = parts_of_frames(source, frames, settings, stated)
    elif found is None or (os.path.isfile(file) and not found.folders):
        data = _from_label_file(source, file, settings, stated)
    else:
        _refuse_tiles(source, settings)
        data = _from_folders(source, found, settings, stated)
    if settings.corrections is not None:
        data = corrected(data, settings.corrections)
    if settings.group is not None:
        data.column(settings.group, may_be_blank=False)
    _check_every_class_has_images(data)
    return data


def require_set(source: str, role: str) -> None:
    if not os.path.exists(source):
        raise CrackQAError(
            f"The {role} set {source} does not exist. Name a folder of images or a label file."
        )


def _refuse_tiles(source: str, settings: Settings) -> None:
    if settings.tiles:
        raise CrackQAError(
            f"[tiles] needs frames with masks or boxes, but {source} has none, or labels whole "
            "images. Name a CSV with the columns path,mask; a folder with masks/ in it; a YOLO "
            ".yaml; a COCO .json; or a Pascal VOC folder. Convert any other form to one of these."
        )


def _from_folders(root: str, found: Listing, settings: Settings, stated: Sequence[str]) -> Dataset:
    if settings.images:
        raise CrackQAError(
            f"`images` is for a label file, but {root} has class folders. Remove it, or set "
            "`data` to the label file."
        )
    if not found.folders:
        raise CrackQAError(
            f"{root} has no class folders. Put each class's images in a subfolder of their own, "
            "or name a label file with a path and a label for each image."
        )
    _refuse_splits(root, found.folders, settings)
    classes, index = classes_for(found.folders, settings, root, stated)
    inner = [(path, path.partition("/")[0]) for path in found.images if "/" in path]
    kept = sorted((pair for pair in inner if pair[1] in index), key=lambda pair: index[pair[1]])
    loose = [(path, _("outside any class folder")) for path in found.images if "/" not in path]
    paths, labels = (
        [path for path, _word in kept],
        np.array([index[word] for _path, word in kept], np.int64),
    )
    refuse_other_names_in_data(root, paths, labels.tolist(), {}, classes, settings)
    left_out = Counter(word for _path, word in inner if word not in index)
    ignored = found.ignored + loose
    return Dataset(root, root, paths, labels, classes, None, ignored, settings.labels, {**left_out})


def _refuse_splits(root: str, folders: list[str], settings: Settings) -> None:
    splits = splits_among(folders)
    if len(splits) < 2 or (settings.classes and set(splits.values()) <= set(settings.classes)):
        return
    lines = {"data": splits.get("validation") or splits["test"], "train": splits.get("train")}
    paths = {key: Path(root, folder).as_posix() for key, folder in lines.items() if folder}
    advice = advise(settings.config, {"": paths})
    search = ", and the training images to search for leaks" if "train" in paths else ""
    raise CrackQAError(
        f"{root} holds the splits {listing(splits.values())}, which are not classes. Name the one "
        f"to judge{search}: on the command line, or {advice.where}:\n\n{advice.toml}"
    )


def _from_label_file(source: str, file: str, settings: Settings, stated: Sequence[str]) -> Dataset:
    table = read_label_file(file, settings)
    if not table.rows:
        raise CrackQAError(f"{file} lists no images. Add a row with a path and a label for each.")
    table = with_paths(table, settings)
    for name, cells in zip(table.header, zip(*table.rows, strict=True), strict=True):
        if "train" in (splits := splits_among(set(cells))) and len(splits) > 1:
            raise CrackQAError(
                f'In {file}, the column "{name}" has {listing(sorted(splits.values()))}, so '
                "training images would be judged too. Save each split's rows as a file of its own, "
                "and name those as `data` and `train`."
            )
    if mask_column(table, settings):
        return parts_of_frames(source, frames_with_masks(table, settings), settings, stated)
    _refuse_tiles(source, settings)
    table = with_labels(table, settings)
    paths = manifest_paths(table, settings.images)
    refuse_repeats(table, paths)
    classes, every, words = manifest_labels(table, paths, settings, stated)
    labels, is_kept = [one for one in every if one is not None], [one is not None for one in every]
    left_out = Counter(word for word, kept in zip(words, is_kept, strict=True) if not kept)
    paths, rows = [*compress(paths, is_kept)], [*compress(table.rows, is_kept)]
    table = replace(table, rows=rows, lines=[*compress(table.lines, is_kept)])
    others = {
        name: [row[place] for row in table.rows]
        for place, name in enumerate(table.header)
        if name.casefold() not in ("path", "label")
    }
    refuse_other_names_in_data(file, paths, labels, others, classes, settings)
    root, indices = settings.images or os.path.dirname(file), np.array(labels, np.int64)
    return Dataset(source, root, paths, indices, classes, table, [], settings.labels, {**left_out})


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
