"""Validation images that are also in the training set: copied, re-saved, resized or mirrored."""

import os

import numpy as np

from crackqa.checks.base import Exam, Finding, Gate, Outcome, Planned, Scope, Twin
from crackqa.data.dataset import list_training_images
from crackqa.data.fingerprint import SIDE, unit_vectors
from crackqa.metrics.definitions import Array
from crackqa.scoring.progress import progress
from crackqa.scoring.stream import gather, refuse_unreadable
from crackqa.text import counted, listing

SAME_PICTURE = 0.7
_TRAINING_AT_ONCE = 4096
_VALIDATION_AT_ONCE = 1024

Match = tuple[int, int, float, bool]


def plan(scope: Scope) -> list[Planned]:
    wanted = scope.settings.train is not None
    return [Planned("no_leakage", "no_leakage", "train", 0, at_most=True)] * wanted


def run(exam: Exam) -> Outcome:
    if exam.settings.train is None:
        return Outcome()
    root, paths = list_training_images(exam.settings.train)
    files = [os.path.join(root, path) for path in paths]
    found: list[Match] = []
    problems: dict[int, str] = {}
    with progress(exam.workshop.terminal, "looking for leaks", len(files)) as advance:
        for start in range(0, len(files), _TRAINING_AT_ONCE):
            some = files[start : start + _TRAINING_AT_ONCE]
            read = gather(exam.workshop.survey(some, exam.settings.preprocess.exif), some, advance)
            problems |= {start + place: reason for place, reason in read.problems.items()}
            if not problems:
                pairs = matches(exam.answers.facts, read.facts)
                found += [(v, start + t, likeness, flip) for v, t, likeness, flip in pairs]
    refuse_unreadable(problems, files)
    twins = [
        Twin(exam.data.paths[v], paths[t], round(similarity, 3), mirrored)
        for v, t, similarity, mirrored in sorted(
            found, key=lambda match: (match[0], -match[2], match[1])
        )
    ]
    details = {"train": {"path": exam.settings.train, "root": root, "images": len(files)}}
    if not twins:
        message = f"no validation image is among the {counted(len(files), 'training image')}"
        return Outcome([Gate("no_leakage", 0, 0, True, message, True)], [], details)
    leaked = list(dict.fromkeys(twin.file for twin in twins))
    message = (
        f"{counted(len(leaked), 'validation image is', 'validation images are')} also in "
        "the training "
        f"set: {listing((f'{twin.file} = {twin.twin}' for twin in twins), 3)}; take "
        "them out of the "
        "validation set, or retrain without their twins"
    )
    finding = Finding("leak", f"{message}.", leaked, twins=twins)
    return Outcome([Gate("no_leakage", len(leaked), 0, False, message, True)], [finding], details)


def matches(validation: Array, training: Array) -> set[Match]:
    """Each image's closest twin on the other side: (validation, training, similarity, mirrored).

    That names every image involved, and stays short even if all of them look alike.
    """
    even, odd = _halves(training["print"])
    best = np.zeros(len(training), np.float32)
    closest, is_mirrored = np.zeros(len(training), np.intp), np.zeros(len(training), bool)
    found: set[Match] = set()
    for start in range(0, len(validation), _VALIDATION_AT_ONCE):
        some = validation[start : start + _VALIDATION_AT_ONCE]
        own_even, own_odd = _halves(some["print"])
        similarity, handed = own_even @ even.T, own_odd @ odd.T
        similarity += np.abs(handed)
        copies = np.flatnonzero(
            np.isin(some["pixels"], training["pixels"])
        )  # even of a blank frame
        similarity[copies] = np.where(
            some["pixels"][copies, None] == training["pixels"], 1, similarity[copies]
        )
        rows = np.flatnonzero(similarity.max(axis=1) >= SAME_PICTURE)
        if not len(rows):
            continue
        similarity, mirrored = similarity[rows], handed[rows] < 0
        for row, column in enumerate(similarity.argmax(axis=1).tolist()):
            found.add(
                (
                    start + int(rows[row]),
                    column,
                    float(similarity[row, column]),
                    bool(mirrored[row, column]),
                )
            )
        top = similarity.argmax(axis=0)
        better = np.flatnonzero(similarity.max(axis=0) > best)
        best[better], closest[better] = similarity[top[better], better], start + rows[top[better]]
        is_mirrored[better] = mirrored[top[better], better]
    for column in np.flatnonzero(best >= SAME_PICTURE).tolist():
        found.add((int(closest[column]), column, float(best[column]), bool(is_mirrored[column])))
    return found


def _halves(prints: Array) -> tuple[Array, Array]:
    """The parts that mirroring keeps and negates: one product of each then covers both ways."""
    vectors = unit_vectors(prints) * np.float32(0.5**0.5)
    left, right = vectors[:, :, : SIDE // 2], vectors[:, :, : SIDE // 2 - 1 : -1]
    return (left + right).reshape(len(prints), -1), (left - right).reshape(len(prints), -1)
