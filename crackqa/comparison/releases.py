"""Stored verdicts in the order of time, and where the exam changed between them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from crackqa.checks import TABLES
from crackqa.i18n import _
from crackqa.record import Record, Verdict
from crackqa.settings.load import validated
from crackqa.verdict.verify import read_record


class Release(Struct, frozen=True):
    """One row of compare.json."""

    file: str
    time: str
    model: str | None
    verdict: Verdict
    accuracy: float | None
    worst_class: str | None
    worst_recall: float | None
    exam_changed: list[str]
    """Since the last release that was judged. Figures across a change cannot be compared."""
    eased: list[str]


class History(Struct, frozen=True):
    """All of compare.json."""

    releases: list[Release]


def history(files: Sequence[Path]) -> History:
    records = sorted(((read_record(file), file) for file in files), key=lambda pair: pair[0].time)
    judged = [(record, file) for record, file in records if record.metrics]
    changes = {file: _changes(old, new) for (old, _file), (new, file) in pairwise(judged)}
    releases = []
    for record, file in records:
        per_class = record.metrics.per_class if record.metrics else {}
        recalls = {name: own["recall"] for name, own in per_class.items()}
        worst, recall = min(recalls.items(), key=lambda item: item[1], default=(None, 0.0))
        run = str(file), record.time, record.model.path, record.verdict
        accuracy = record.metrics.accuracy if record.metrics else None
        releases.append(
            Release(
                *run,
                accuracy,
                worst,
                recall if worst else None,
                changes.get(file, []),
                record.eased,
            )
        )
    return History(releases)


def _changes(old: Record, new: Record) -> list[str]:
    before, after = _exam(old), _exam(new)
    return [part for part in before if before[part] != after[part]]


def _exam(record: Record) -> dict[str, object]:
    settings = validated(TABLES, record.settings)
    return {
        _("the images or labels"): record.data.sha256,
        _("the gates"): sorted((str(one.threshold), _stem(one.id, record)) for one in record.gates),
        _("the decision rule"): settings.production,
        _("the evidence required"): (settings.confidence, settings.group, settings.min_images),
    }


def _stem(gate_id: str, record: Record) -> str:
    """With a class by its number, since the language names it."""
    metric, _bracket, label = gate_id.partition("[")
    return (
        f"{metric}[{record.classes.index(label[:-1])}]" if label[:-1] in record.classes else gate_id
    )
