"""The wording that the terminal, the page and the Markdown share."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Sequence

from crackqa.checking import wording
from crackqa.checks import CHECKS
from crackqa.i18n import _, joined
from crackqa.metrics.definitions import NAMES
from crackqa.record import Finding, Gate, Record
from crackqa.report.priorities import first_lines
from crackqa.text import counted, listing, percent, plain_percent

DEMO = _("This is a demo on generated images; it says nothing about any model of yours.")
HEADLINES = {
    "accepted": _("Accepted"),
    "incomplete": _("Incomplete"),
    "rejected": _("Rejected"),
    "error": _("Error"),
}
_FINDINGS = {
    "blank": _("Blank frames"),
    "conflicting_labels": _("Conflicting labels"),
    "duplicate": _("Duplicates"),
    "ignored": _("Ignored files"),
    "leak": _("Leaks"),
    "never_predicted": _("Never predicted"),
    "no_cure": _("A terrible score"),
    "shortcut": _("Shortcut"),
    "squashed": _("Squashed images"),
    "suspect_label": _("Suspect labels"),
    "unfamiliar": _("Unfamiliar images"),
    "weak_spot": _("Weak spot"),
    "wiring": _("Wiring"),
}


def reason(record: Record) -> str:
    """What follows the verdict's name, with anything that made the run easier."""
    ran = sum(gate.passed is not None for gate in record.gates)
    gates, due = counted(ran, "gate"), counted(len(record.missing), "required gate")
    clauses = {
        "accepted": _("all {ran} gates passed", ran=ran),
        "rejected": _("{failed} of {gates} failed", failed=len(record.failed), gates=gates),
        "incomplete": _("{gates} did not report", gates=due),
        "error": _("the model could not be judged"),
    }
    parts: list[str | None] = [clauses[record.verdict]]
    if record.eased:
        parts.append(_("easier than the default: {eased}", eased=listing(record.eased, 12)))
    parts += (check.caveat(record) for check in CHECKS)
    if left_out := sum(record.data.left_out.values()):
        parts.append(_("{images} not judged", images=counted(left_out, "image")))
    if record.untested:
        parts.append(_("untested: {names}", names=listing(record.untested)))
    if record.metrics and not record.model.examined:
        parts.append(_("no model was examined, only its predictions"))
    if record.demo:
        parts.append(_("demo on generated images"))
    return joined("; ", *parts)


def verdict_line(record: Record) -> str:
    return joined(": ", wording.VERDICTS[record.verdict], reason(record))


def missing(record: Record) -> str:
    return _(
        "Did not report: {names}. Run the whole suite (`from crackqa.suite import *`) to its end, "
        "with no -k, --lf, skip, xfail or test of the same name in its place, and check that each "
        "name in `require` is a test that is collected. To run only your other tests and leave the "
        'verdict alone, use -m "not crackqa".',
        names=listing(record.missing, 12),
    )


def mistakes(record: Record) -> int:
    return sum(sum(row) - row[index] for index, row in enumerate(record.confusion_matrix))


def settings_file(record: Record) -> str:
    return record.config or _("no file, so the defaults")


def judged_model(record: Record) -> str | None:
    """Down to the checkpoint, where a folder was named."""
    return record.model.file or record.model.path


def inputs(record: Record) -> dict[str, str]:
    return {label: line for check in CHECKS for label, line in check.inputs(record).items()}


def summaries(record: Record) -> list[str]:
    return list(filter(None, [_crack_view(record), *(check.summary(record) for check in CHECKS)]))


def findings(record: Record) -> list[Finding]:
    """Those that neither a gate nor the first lines have already told of."""
    told = {concern.problem for concern in first_lines(record)}
    return [one for one in record.findings if one.role != "detail" and one.message not in told]


def finding_title(kind: str) -> str:
    return _FINDINGS.get(kind) or kind.replace("_", " ").capitalize()


def metric_name(name: str) -> str:
    """Of "accuracy", or "recall[block]"."""
    metric, _bracket, label = name.partition("[")
    return joined(": ", label[:-1], NAMES[metric])


def not_checked(record: Record) -> str:
    hints = {name: hint for check in CHECKS for name, hint in check.hints.items()}
    return listing((hints.get(name, name) for name in record.not_checked), 12) or _("nothing")


def assumed(record: Record) -> str:
    model = record.model
    values = {
        key: str(one).lower() for key, one in {**model.preprocess, "scores": model.scores}.items()
    }
    return joined(", ", *(joined(" = ", k, values.get(k, _("as stored"))) for k in model.assumed))


def mapping(record: Record) -> list[str]:
    """Each class by the model's output, unless some are merged."""
    labels = record.settings.get("labels") or {}
    if merged := {w: own for w, own in labels.items() if own and not isinstance(own, str)}:
        return [f"{n} = {' + '.join(merged[n])}" if n in merged else n for n in record.classes]
    return [
        f"{index} = {name}" + (f" ({folder}/)" if folder not in ("", name, str(index)) else "")
        for index, (name, folder) in enumerate(zip(record.classes, record.folders, strict=True))
    ]


def next_step(record: Record) -> str | None:
    has_cure = any(finding.toml for finding in record.findings)
    if record.verdict != "rejected" or has_cure or not (record.model.sha256 and record.data.path):
        return None
    config = ["--config", record.config] if record.config else []
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quoted(["crackqa", "doctor", record.model.path or "", record.data.path, *config])


def headings(record: Record) -> tuple[str, ...]:
    return _("Gate"), _("Value"), _("Needs"), interval_heading(record), _("Result")


def interval_heading(record: Record) -> str:
    confidence = record.settings.get("confidence")
    return _("Bound at {at}", at=plain_percent(confidence)) if confidence else _("95% interval")


def most_telling(gates: Sequence[Gate], most: int) -> list[Gate]:
    """In their own order. Of too many, the failed are kept first, then those of the rarer kinds."""
    alike = Counter(gate.kind for gate in gates)
    ranked = sorted(gates, key=lambda gate: (gate.passed is not False, alike[gate.kind]))
    kept = {gate.id for gate in ranked[:most]}
    return [gate for gate in gates if gate.id in kept]


def _crack_view(record: Record) -> str | None:
    if not (view := record.metrics and record.metrics.crack):
        return None
    return _(
        "Crack or no crack (positive: crack): {missed:,} of {cracks:,} cracks missed; sensitivity "
        "{sensitivity}, specificity {specificity}, accuracy {accuracy}",
        missed=view.false_negatives,
        cracks=view.true_positives + view.false_negatives,
        **{key: percent(vars(view)[key]) for key in ("sensitivity", "specificity", "accuracy")},
    )


def reuse(record: Record) -> str:
    if not record.cache:
        return _("nothing reused")
    return _(
        "{scores} and {pictures} reused; {computed} computed",
        scores=counted(record.cache["scores_reused"], "score"),
        pictures=counted(record.cache["pictures_reused"], "resized picture"),
        computed=counted(record.cache["scores_computed"], "score"),
    )


def shortened(message: str, lines: int) -> str:
    whole = [line if len(line) < 1500 else f"{line[:1500]}…" for line in message.splitlines()]
    if len(whole) > lines:
        whole[lines:] = [_("… and {n:,} more lines, in verdict.json", n=len(whole) - lines)]
    return joined("\n", *(line or " " for line in whole))


def margin(gate: Gate) -> str:
    if gate.images_needed is not None:
        return _("needs about {images}", images=counted(gate.images_needed, "image"))
    return wording.margin(gate.margin)


def figure(record: Record, gate_id: str | None, value: float) -> str:
    """A metric, never rounded across the threshold that it may have."""
    gate = record.gate(gate_id)
    return percent(value, gate.threshold if gate else None)
