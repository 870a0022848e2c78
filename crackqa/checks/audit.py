"""Findings about the validation set itself. They inform a reviewer, and fail no gate."""

from collections import Counter

import numpy as np

from crackqa.analysis import wiring
from crackqa.analysis.groups import Links
from crackqa.arrays import Array
from crackqa.checks.base import CheckContext, CheckResult, Finding, PlannedGate, Scope
from crackqa.pixels.fingerprint import SIDE, is_blank, unit_vectors
from crackqa.text import counted

_DUPLICATE = 0.9
_SIGNS_APART = 0.2 * SIDE * SIDE
_AT_ONCE = 2048
_CONFIDENT = 0.8
_CREDIBLE = 0.7
_MOST_SUSPECTS = 10


def plan(scope: Scope) -> list[PlannedGate]:
    return []


def run(context: CheckContext) -> CheckResult:
    data, image_stats, findings = context.data, context.scored.image_stats, []

    def report(kind: str, message: str, groups: list[Array], *, grouped: bool = True) -> None:
        paths = [[data.paths[index] for index in group] for group in groups]
        if files := [path for group in paths for path in group]:
            findings.append(Finding(kind, message, files, paths if grouped else []))

    alike = look_alikes(image_stats)
    repeats = [group for group in alike if not np.ptp(data.labels[group])]
    clashes = [group for group in alike if np.ptp(data.labels[group])]
    blank, suspects = np.flatnonzero(is_blank(image_stats)), _suspects(context)
    report(
        "duplicate",
        f"{counted(len(repeats), 'picture occurs', 'pictures occur')} more than once, or "
        "nearly so, in "
        f"{sum(map(len, repeats)):,} files. Duplicates weigh on the metrics; keep one of each.",
        repeats,
    )
    report(
        "conflicting_labels",
        f"{counted(len(clashes), 'picture occurs', 'pictures occur')}, or nearly so, under "
        "two labels. "
        "Look at each, and keep the label that is right.",
        clashes,
    )
    report(
        "blank",
        f"{counted(len(blank), 'frame is', 'frames are')} blank, and can test nothing. Remove "
        "or replace them.",
        [blank],
        grouped=False,
    )
    report(
        "suspect_label",
        f"{counted(len(suspects), 'confident mistake')} may have the wrong label, and deserve"
        f"{'s' * (len(suspects) == 1)} a second look.",
        [suspects],
        grouped=False,
    )
    if data.ignored:
        reasons = "; ".join(
            f"{count:,} {reason}" for reason, count in Counter(r for _, r in data.ignored).items()
        )
        message = f"{counted(len(data.ignored), 'entry was', 'entries were')} ignored: {reasons}."
        findings.append(Finding("ignored", message, [path for path, _ in data.ignored]))
    return CheckResult(findings=findings)


def look_alikes(image_stats: Array) -> list[Array]:
    """Groups of identical or nearly identical pictures, without comparing every pair.

    Sorting by the signs in one row of the prints brings near-copies side by side, and each of the
    32 rows gives them another chance to meet.
    """
    fingerprints, links = image_stats["fingerprint"], Links(len(image_stats))
    links.join_equal(image_stats["pixels"])
    chunks = range(0, len(image_stats), _AT_ONCE)
    signs = np.concatenate(
        [np.packbits(fingerprints[i : i + _AT_ONCE] > 0, axis=2) for i in chunks]
    )
    rows, words = signs.view(">u4")[:, :, 0], signs.reshape(len(image_stats), -1).view(np.uint64)
    for row in range(SIDE):
        order = np.argsort(rows[:, row], kind="stable")
        left, right = order[:-1], order[1:]
        close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= _SIGNS_APART
        candidates = np.flatnonzero(close & (links.root[left] != links.root[right]))
        for start in range(0, len(candidates), _AT_ONCE):
            some = candidates[start : start + _AT_ONCE]
            vectors = (
                unit_vectors(fingerprints[left[some]]),
                unit_vectors(fingerprints[right[some]]),
            )
            same = some[np.einsum("nij,nij->n", *vectors) >= _DUPLICATE]
            links.join(left[same], right[same])
    return links.groups()


def _suspects(context: CheckContext) -> Array:
    predictions = context.predictions
    first = predictions.mistakes[:_MOST_SUSPECTS]
    repetition = context.scored.repetition
    # A model that is miswired or weak is no witness against a label.
    is_credible = predictions.matrix.accuracy >= _CREDIBLE and not wiring.symptom(predictions)
    if predictions.probabilities is None or not is_credible or (repetition and repetition.unstable):
        return first[:0]
    return np.asarray(
        first[predictions.probabilities[first, predictions.predicted[first]] >= _CONFIDENT]
    )
