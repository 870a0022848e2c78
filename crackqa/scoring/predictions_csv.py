"""predictions.csv: written by every run, and read in place of a model."""

import csv
import posixpath
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any, TextIO

import numpy as np
from msgspec import structs

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.record import ScoreKind
from crackqa.samples.classes import Classes
from crackqa.samples.dataset import Dataset
from crackqa.samples.manifest import refuse_repeats
from crackqa.samples.table import Table, as_text, plain_path, read_table
from crackqa.scoring.csv_naming import FIXED, REVIEW, THRESHOLD, Naming
from crackqa.scoring.decisions import DecisionRule, kind_of, output_scores
from crackqa.scoring.predictions import Predictions
from crackqa.text import counted, listing


def write_predictions(predictions: Predictions, stream: TextIO) -> None:
    classes, scores, rule = predictions.data.classes, predictions.scores, predictions.rule
    cells = [as_text(name) for name in classes.names]
    outputs = () if scores is None else classes.output_names or classes.names
    of_rule: dict[str, list[Any]] = {}
    if rule.crack_threshold is not None:
        of_rule[THRESHOLD] = [rule.crack_threshold] * len(predictions)
    if rule.review_below is not None:
        of_rule[REVIEW] = predictions.to_review.astype(int).tolist()
    writer = csv.writer(stream, lineterminator="\r\n")
    writer.writerow([*FIXED, *(f"score_{name}" for name in outputs), *of_rule])
    for index, path in enumerate(predictions.paths):
        label, predicted = cells[predictions.labels[index]], cells[predictions.predicted[index]]
        row = [*(() if scores is None else scores[index]), *(c[index] for c in of_rule.values())]
        writer.writerow([as_text(path), label, predicted, predictions.hashes[index], *row])


def read_predictions(
    file: str, data: Dataset, hashes: list[str], stated: ScoreKind | None, rule: DecisionRule
) -> Predictions:
    """The file must cover exactly the images of `data`, whose own hashes are `hashes`."""
    table = _without_excluded(read_table(file), data)
    rows = _rows_of(table, data, hashes)
    naming = Naming(table, data.classes)
    if table.has("label"):
        naming = naming.confirmed_by_labels(data, rows)
    outputs = Classes(data.classes.output_names, data.classes.output_names)
    by_output = Naming(table, outputs).score_columns() if outputs.names else []
    merged = structs.replace(data.classes, output_names=(), of_output=())
    rule = replace(rule, classes=data.classes if by_output else merged)
    raw = _scores(table, by_output or naming.score_columns())
    if raw is None:
        rule.require_probabilities(file, None, "probabilities")
        predicted = naming.column("predicted")[rows]
        return Predictions(data, hashes, predicted, np.zeros(len(rows), bool), rule)
    kind = kind_of(raw, stated)
    scores = output_scores(raw, kind)
    rule.require_probabilities(file, scores, kind)
    predicted, to_review = rule.decide(scores, kind)
    if table.has("predicted"):
        given = naming.column("predicted")
        is_highest = _require_agreement(table, given, scores, kind, rule)
        if rule.crack_threshold is None:  # a tie may have been broken otherwise
            predicted = np.where(is_highest, given, predicted)
    return Predictions(data, hashes, predicted[rows], to_review[rows], rule, scores[rows], kind)


def _without_excluded(table: Table, data: Dataset) -> Table:
    """It may have been written before they were."""
    excluded = {row.path: row.sha256 for row in data.corrections if row.exclude}
    if not (excluded := {path: excluded[path] for path in excluded.keys() - set(data.paths)}):
        return table
    paths = [plain_path(cell) for cell in table.column("path")]
    hashes = table.column("sha256") if table.has("sha256") else [""] * len(paths)
    dropped: set[int] = set()
    for path, sha256 in excluded.items():
        same = (row for row, other in enumerate(hashes) if other == sha256 and row not in dropped)
        if path in paths:
            dropped.add(paths.index(path))
        elif len(paths) - len(dropped) > len(data):  # it names its images otherwise
            dropped |= set(islice(same, 1))
    kept = [row for row in range(len(paths)) if row not in dropped]
    return replace(table, rows=[table.rows[r] for r in kept], lines=[table.lines[r] for r in kept])


def _require_agreement(
    table: Table, given: Array, scores: Array, kind: ScoreKind, rule: DecisionRule
) -> Array:
    """Where `given` has the highest score. Unless a threshold chose it, that is everywhere."""
    is_own = rule.class_of_output == given[:, None]
    is_highest = np.asarray(np.where(is_own, scores, -np.inf).max(axis=1) == scores.max(axis=1))
    if is_highest.all() or (rule.decide(scores, kind).predicted == given).all():
        return is_highest
    if not table.has(THRESHOLD):
        raise CrackQAError(
            f"{table.file}: `predicted` is not the class with the highest score on line "
            f"{listing(table.lines[row] for row in np.flatnonzero(~is_highest))}. Check the order "
            "of the score columns; if you decide by another rule, set `crack_threshold` under "
            "[production], or delete them."
        )
    if rule.crack_threshold is None:
        raise CrackQAError(
            f"{table.file} was decided with crack_threshold = {table.column(THRESHOLD)[0]}. Set "
            "that under [production] or, for a baseline, under [baseline]. To judge it by its "
            "highest scores, delete its `predicted` column."
        )
    return is_highest


def _rows_of(table: Table, data: Dataset, hashes: list[str]) -> list[int]:
    """For each image of the set, its row."""
    paths = [plain_path(cell) for cell in table.column("path")]
    refuse_repeats(table, paths)
    theirs = [cell.lower() for cell in table.column("sha256")] if table.has("sha256") else None
    ours = [plain_path(path).strip() for path in data.paths]
    # A folder's paths and its manifest's differ by the folders above the classes.
    folder, short = _shortened(paths)
    own_folder, own_short = _shortened(ours)
    own_name = posixpath.basename(posixpath.abspath(posixpath.join(data.root, own_folder)))
    # Another split may hold the same names, so without hashes the folder's name must agree.
    if set(short) == set(own_short) and (theirs or posixpath.basename(folder) in ("", own_name)):
        paths, ours = short, own_short
    if set(paths) == set(ours) and len(paths) == len(ours):
        row_of = {path: row for row, path in enumerate(paths)}
        rows = [row_of[path] for path in ours]
        files = zip(ours, rows, hashes, strict=True)
        edited = [path for path, row, digest in files if theirs and theirs[row] != digest]
        if not edited:
            return rows
        faults = [f"{counted(len(edited), 'image')} changed since, by sha256 ({listing(edited)})"]
    elif theirs and Counter(theirs) == Counter(hashes):  # the same images, renamed
        with_hash = defaultdict(list)
        for row, digest in enumerate(theirs):
            with_hash[digest].append(row)
        return [with_hash[digest].pop(0) for digest in hashes]
    else:
        sides = {"missing": set(ours) - set(paths), "not in the set": set(paths) - set(ours)}
        faults = [
            f"{len(some):,} {side} ({listing(sorted(some))})"
            for side, some in sides.items()
            if some
        ]
    raise CrackQAError(
        f"{table.file} was made from other images than {data.source}: {'; '.join(faults)}. "
        "Score exactly this set again."
    )


def _shortened(paths: list[str]) -> tuple[str, list[str]]:
    """The folder that they all lie in, and the paths below it."""
    folder = posixpath.commonprefix(paths).rpartition("/")[0]
    return folder, [path[len(folder) :].lstrip("/") for path in paths]


def _scores(table: Table, names: list[str]) -> Array | None:
    if not names:
        return None
    scores = np.empty((len(table.rows), len(names)), np.float64)
    for place, name in enumerate(names):
        column = table.header.index(name)
        for row, cells in enumerate(table.rows):
            try:
                scores[row, place] = float(cells[column].replace(",", "."))
            except ValueError:
                scores[row, place] = np.nan
    if len(bad := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise CrackQAError(
            f"{table.file}: a score is NaN, empty or not a number on line "
            f"{listing(table.lines[row] for row in bad)}. Score those images again."
        )
    return scores
