"""The wording that the terminal, the page and the Markdown share."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from crackqa.checks.base import Gate, margin_words
from crackqa.record import Record
from crackqa.text import counted, listing, percent, plain_percent, points

DEMO = "This is a demo on generated images; it says nothing about any model of yours."
_COUNTS = ("repeatable", "no_leakage")
_FILE_OF_TEST = re.compile(r"^[^\[]*?\.py::")
_HOW_TO_CHECK = {
    "leakage": "leakage (give --train)",
    "baseline": "baseline (give --baseline)",
    "robustness": "robustness (add [robustness])",
}


class Row(NamedTuple):
    gate: str
    value: str
    needs: str
    interval: str
    result: str


def reason(record: Record) -> str:
    """What follows the verdict's name, with anything that made the exam easier."""
    ran = [gate for gate in record.gates if gate.passed is not None]
    clauses = {
        "accepted": f"all {len(ran)} gates passed",
        "rejected": f"{len(record.failed)} of {counted(len(ran), 'gate')} failed",
        "incomplete": f"{counted(len(record.missing), 'required gate')} did not report",
        "error": "the model could not be judged",
    }
    parts = [clauses[record.verdict]]
    if record.eased:
        parts.append(f"easier than the default: {listing(record.eased, 12)}")
    if record.untested:
        parts.append(f"untested: {listing(record.untested)}")
    if record.metrics and not record.model.examined:
        parts.append("no model was examined, only its predictions")
    if record.demo:
        parts.append("demo on generated images")
    return "; ".join(parts)


def missing(record: Record) -> str:
    names = sorted(record.missing, key=lambda name: "failed to load" not in name)
    return (
        f"Did not report: {listing(names, 12)}. Run the whole suite (`from crackqa.suite "
        "import *`) to its end, with no -k, --lf, skip, xfail or test of the same name in its "
        "place, and check that each name in `require` is a test that is collected. To run only "
        'your other tests and leave the verdict alone, use -m "not crackqa".'
    )


def settings_file(record: Record) -> str:
    return record.config or "no file, so the defaults"


def judged_model(record: Record) -> str | None:
    """Down to the checkpoint, where a folder was named."""
    return record.model.file or record.model.path


def not_checked(record: Record) -> str:
    return listing((_HOW_TO_CHECK.get(name, name) for name in record.not_checked), 12) or "nothing"


def assumed(record: Record) -> str:
    model = record.model
    values = {**model.preprocess, "scores": model.scores}
    return ", ".join(
        f"{key} = {str(values.get(key, 'as stored')).lower()}" for key in model.assumed
    )


def mapping(record: Record) -> list[str]:
    return [
        f"{index} = {name}" + (f" ({folder}/)" if folder not in ("", name, str(index)) else "")
        for index, (name, folder) in enumerate(zip(record.classes, record.folders, strict=True))
    ]


def next_step(record: Record) -> str | None:
    has_cure = any(finding.kind == "wiring" for finding in record.findings)
    if record.verdict != "rejected" or has_cure or not (record.model.sha256 and record.data.path):
        return None
    config = ["--config", record.config] if record.config else []
    return shlex.join(["crackqa", "doctor", record.model.path or "", record.data.path, *config])


def row(gate: Gate) -> Row:
    result = {True: "pass", False: "FAIL", None: "not run"}[gate.passed]
    if gate.threshold is None or gate.value is None:
        return Row(_FILE_OF_TEST.sub("", gate.id), "", "", "", result)
    if gate.id in _COUNTS:
        return Row(gate.id, counted(int(gate.value), "image"), "none", "", result)
    if gate.at_most:  # a loss, shown as the change that it is
        low, high = gate.interval or (gate.value, gate.value)
        change = percent(-gate.value + 0.0, -gate.threshold).removesuffix("%")
        needs = f">= {plain_percent(-gate.threshold + 0.0).removesuffix('%')}"
        interval = f"{points(-high)} to {points(-low)}"
        return Row(gate.id, f"{'+' * (gate.value < 0)}{change} points", needs, interval, result)
    interval = " to ".join(map(percent, gate.interval or ()))
    if gate.lower_bound is not None:
        interval = f"at least {percent(gate.lower_bound, gate.threshold)}"
    needs = f"> {plain_percent(gate.threshold)}"
    return Row(gate.id, percent(gate.value, gate.threshold), needs, interval, result)


def interval_heading(record: Record) -> str:
    confidence = record.settings.get("confidence")
    return f"Bound at {plain_percent(confidence)}" if confidence else "95% interval"


def most_telling(gates: Sequence[Gate], most: int) -> list[Gate]:
    """In their own order; if there are too many, the failed ones are kept first."""
    ranked = sorted(gates, key=lambda gate: (gate.passed is not False, "[" in gate.id))
    kept = {gate.id for gate in ranked[:most]}
    return [gate for gate in gates if gate.id in kept]


def crack_view(record: Record) -> str | None:
    view = record.metrics and record.metrics.crack
    if not view:
        return None
    cracks = view.true_positives + view.false_negatives
    return (
        f"Crack or no crack (positive: crack): {view.false_negatives:,} of {cracks:,} "
        "cracks missed; "
        f"sensitivity {percent(view.sensitivity)}, specificity {percent(view.specificity)}, "
        f"accuracy {percent(view.accuracy)}"
    )


def comparison(record: Record) -> str | None:
    if record.baseline is None:
        return None
    return (
        f"Against the baseline, {len(record.baseline.turned_right):,} turned right and "
        f"{len(record.baseline.turned_wrong):,} turned wrong"
    )


def leak_search(record: Record) -> str | None:
    if record.train is None:
        return None
    ignored = record.train["ignored"]
    passed_over = f"; no images, so passed over: {listing(ignored, 3)}" if ignored else ""
    return f"{record.train['path']} ({counted(record.train['images'], 'image')}{passed_over})"


def reuse(record: Record) -> str:
    if not record.cache:
        return "nothing reused"
    return (
        f"{counted(record.cache['scores_reused'], 'score')} and "
        f"{counted(record.cache['pictures_reused'], 'resized picture')} reused; "
        f"{counted(record.cache['scores_computed'], 'score')} computed"
    )


def shortened(message: str, lines: int) -> str:
    whole = [line if len(line) < 1500 else f"{line[:1500]}…" for line in message.splitlines()]
    rest = f"\n… and {len(whole) - lines:,} more lines, in verdict.json" * (len(whole) > lines)
    return "\n".join(whole[:lines]) + rest


def margin(gate: Gate) -> str:
    if gate.images_needed is not None:
        return f"needs about {counted(gate.images_needed, 'image')}"
    return margin_words(gate.margin)


def figure(record: Record, gate_id: str, value: float) -> str:
    """A metric, never rounded across the threshold that it may have."""
    return percent(value, next((g.threshold for g in record.gates if g.id == gate_id), None))
