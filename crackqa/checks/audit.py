"""Findings about the validation set itself. They inform a reviewer, and fail no gate."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.checking import wiring
from crackqa.checking.check import Check, CheckResult
from crackqa.checking.context import CheckContext
from crackqa.i18n import _, joined
from crackqa.matching.groups import members_by_key
from crackqa.matching.twins import best_turns, is_sideways
from crackqa.record import Finding
from crackqa.scoring.scored_model import Scored, ScoredModel
from crackqa.settings.keys import Table
from crackqa.text import counted

_CONFIDENT = 0.8
_CREDIBLE = 0.7


class AuditCheck(Check[Table]):
    """Copies, clashing labels, blank frames, suspect labels and ignored files."""

    name, uses_predictions = "audit", False

    def run(self, context: CheckContext) -> CheckResult:
        data, image_stats, findings = context.data, context.scored.image_stats, []

        def report(kind: str, message: str, sets: Sequence[Array], **shown: Any) -> None:
            paths = [[data.paths[index] for index in group] for group in sets]
            if files := [path for group in paths for path in group]:
                findings.append(replace(Finding(kind, message, files, paths), **shown))

        is_empty = image_stats["is_blank"]
        repeats = _shared(context.picture, ~is_empty)
        alike = _shared(context.places.by_fingerprint.picture, ~is_empty)
        clashes = [
            one for one in alike if _clash(data.labels[one], image_stats["fingerprint"][one])
        ]
        blank, suspects = np.flatnonzero(is_empty), _suspects(context.scored)
        message = _(
            "{pictures} more than once, or nearly so, in {files:,} files. Copies weigh on the "
            "figures, so the gates were also judged with each counted once; keep one of each.",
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
            by_reason = Counter(reason for _path, reason in data.ignored)
            reasons = joined("; ", *(joined(" ", f"{n:,}", why) for why, n in by_reason.items()))
            entries = counted(len(data.ignored), "entry was", "entries were")
            message = _("{entries} ignored: {reasons}.", entries=entries, reasons=reasons)
            paths = [path for path, _reason in data.ignored]
            findings.append(Finding("ignored", message, paths, shown_as="names", most_shown=20))
        return CheckResult(findings=findings)


def _shared(keys: Array, counts: Array) -> list[Array]:
    """The groups of several images, the largest first."""
    kind, sizes = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    linked = np.flatnonzero(counts & (sizes[kind] > 1))
    groups = (linked[members] for members in members_by_key(keys[linked]).values())
    return sorted(groups, key=lambda group: (-len(group), group[0]))


def _clash(labels: Array, fingerprints: Array) -> bool:
    """A quarter turn may rightly change the label."""
    if (labels == labels[0]).all():
        return False
    sideways = is_sideways(best_turns(fingerprints[np.zeros_like(labels)], fingerprints)[1])
    return any(len(set(labels[sideways == side].tolist())) > 1 for side in (False, True))


def _suspects(scored: Scored) -> Array:
    """A model that is miswired, weak or unrepeatable is no witness against a label."""
    predictions = scored.predictions
    first, probabilities = predictions.mistakes, predictions.probabilities
    is_weak = predictions.matrix.accuracy < _CREDIBLE or wiring.symptom(predictions)
    if (
        probabilities is None
        or is_weak
        or (isinstance(scored, ScoredModel) and scored.repetition.unstable)
    ):
        return first[:0]
    return np.asarray(first[probabilities[first, predictions.predicted[first]] >= _CONFIDENT])


CHECK = AuditCheck
