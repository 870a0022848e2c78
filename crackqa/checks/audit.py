"""Findings about the validation set itself. They inform a reviewer, and fail no gate."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.checking import wiring
from crackqa.checking.check import Check, CheckContext, CheckResult
from crackqa.checking.groups import components, equal_pairs, members_by_key
from crackqa.i18n import _
from crackqa.pixels.fingerprint import SIDE, is_blank, unit_vectors
from crackqa.record import Finding
from crackqa.scoring.scored_model import Scored, ScoredModel
from crackqa.settings.keys import Table
from crackqa.text import counted

_DUPLICATE = 0.9
_SIGNS_APART = 0.2 * SIDE * SIDE
_AT_ONCE = 2048
_CONFIDENT = 0.8
_CREDIBLE = 0.7
_MOST_SUSPECTS = 10


class AuditCheck(Check[Table]):
    """Copies, clashing labels, blank frames, suspect labels and ignored files."""

    name, uses_predictions = "audit", False

    def run(self, context: CheckContext) -> CheckResult:
        data, image_stats, findings = context.data, context.scored.image_stats, []

        def report(kind: str, message: str, sets: Sequence[Array], **shown: Any) -> None:
            paths = [[data.paths[index] for index in group] for group in sets]
            if files := [path for group in paths for path in group]:
                findings.append(replace(Finding(kind, message, files, paths), **shown))

        alike = look_alikes(image_stats)
        repeats = [group for group in alike if not np.ptp(data.labels[group])]
        clashes = [group for group in alike if np.ptp(data.labels[group])]
        blank, suspects = np.flatnonzero(is_blank(image_stats)), _suspects(context.scored)
        message = _(
            "{pictures} more than once, or nearly so, in {files:,} files. Duplicates weigh on the "
            "metrics; keep one of each.",
            pictures=counted(len(repeats), "picture occurs", "pictures occur"),
            files=sum(map(len, repeats)),
        )
        report("duplicate", message, repeats)
        message = _(
            "{pictures}, or nearly so, under two labels. Look at each, and keep the label that is "
            "right.",
            pictures=counted(len(clashes), "picture occurs", "pictures occur"),
        )
        report("conflicting_labels", message, clashes)
        frames = counted(len(blank), "frame is", "frames are")
        message = _("{frames} blank, and can test nothing. Remove or replace them.", frames=frames)
        report("blank", message, [blank], groups=[])
        words = counted(
            len(suspects),
            "confident mistake may have the wrong label, and deserves a second look.",
            "confident mistakes may have the wrong label, and deserve a second look.",
        )
        report("suspect_label", words, [suspects], groups=[], shown_as="mistakes", most_shown=10)
        if data.ignored:
            by_reason = Counter(reason for _, reason in data.ignored)
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in by_reason.items())
            entries = counted(len(data.ignored), "entry was", "entries were")
            message = _("{entries} ignored: {reasons}.", entries=entries, reasons=reasons)
            paths = [path for path, _ in data.ignored]
            findings.append(Finding("ignored", message, paths, shown_as="names", most_shown=20))
        return CheckResult(findings=findings)


def look_alikes(image_stats: Array) -> list[Array]:
    """Groups of identical or nearly identical pictures, without comparing every pair.

    Sorting by the signs in one row of the fingerprints brings near-copies side by side, and each
    of the 32 rows gives them another chance to meet.
    """
    fingerprints, pairs = image_stats["fingerprint"], [equal_pairs(image_stats["pixels"])]
    group = components(len(image_stats), pairs)
    chunks = range(0, len(image_stats), _AT_ONCE)
    signs = np.vstack([np.packbits(fingerprints[i : i + _AT_ONCE] > 0, axis=2) for i in chunks])
    rows, words = signs.view(">u4")[:, :, 0], signs.reshape(len(image_stats), -1).view(np.uint64)
    for row in range(SIDE):
        order = np.argsort(rows[:, row], kind="stable")
        left, right = order[:-1], order[1:]
        close = np.bitwise_count(words[left] ^ words[right]).sum(axis=1) <= _SIGNS_APART
        candidates = np.flatnonzero(close & (group[left] != group[right]))
        for start in range(0, len(candidates), _AT_ONCE):
            some = candidates[start : start + _AT_ONCE]
            vectors = (
                unit_vectors(fingerprints[left[some]]),
                unit_vectors(fingerprints[right[some]]),
            )
            same = some[np.einsum("nij,nij->n", *vectors) >= _DUPLICATE]
            pairs.append(np.stack([left[same], right[same]]))
        if len(candidates):
            group = components(len(image_stats), pairs)
    linked = np.flatnonzero(np.bincount(group)[group] > 1)
    return [linked[members] for members in members_by_key(group[linked]).values()]


def _suspects(scored: Scored) -> Array:
    """A model that is miswired, weak or unrepeatable is no witness against a label."""
    predictions = scored.predictions
    first, probabilities = predictions.mistakes[:_MOST_SUSPECTS], predictions.probabilities
    is_weak = predictions.matrix.accuracy < _CREDIBLE or wiring.symptom(predictions)
    if (
        probabilities is None
        or is_weak
        or (isinstance(scored, ScoredModel) and scored.repetition.unstable)
    ):
        return first[:0]
    return np.asarray(first[probabilities[first, predictions.predicted[first]] >= _CONFIDENT])


CHECK = AuditCheck
