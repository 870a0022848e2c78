"""signoff.html: one printed page for a client, with no path, setting or id on it."""

from pathlib import PurePath

from crackqa.checking.concerns import lacks_evidence
from crackqa.checks import CHECKS
from crackqa.checks.corrections import has_other_gates
from crackqa.i18n import _, joined, translated
from crackqa.record import Gate, Record
from crackqa.report import priorities, words
from crackqa.report.chart_process import Charts
from crackqa.report.templating import document, environment, styled
from crackqa.text import counted, listing

_MOST_GATES = 14
_MOST_LIMITS = 24
_LINES_OF_ROOM = 26  # for the gates and the limits together, beside charts that can be read
_LONGEST_NAME = 56


def signoff(record: Record, charts: Charts | None) -> str:
    passed = [gate for gate in record.gates if gate.passed]
    gates = [*priorities.failed_gates(record), *passed] if record.metrics else []
    limits = [translated(line, record.language) for line in _limits(record)]
    lines = sum(1 + len(line) // 110 for line in limits[:_MOST_LIMITS])
    shown = max(3, min(_MOST_GATES, _LINES_OF_ROOM - lines))
    body = (
        environment(record.language, record=record)
        .get_template("signoff.html")
        .render(
            charts=charts,
            lacks_evidence=lacks_evidence,
            model=_model_name(record),
            data=PurePath(record.data.path or "").name,
            gates=[
                (_clipped(translated(_name(gate), record.language)), gate) for gate in gates[:shown]
            ],
            other_gates=gates[shown:],
            limits=[_clipped(line, 300) for line in limits[:_MOST_LIMITS]],
            is_crowded=lines > 16,
            other_limits=len(limits[_MOST_LIMITS:]),
        )
    )
    title = translated(_("Acceptance record"), record.language)
    return document(title, styled(body, "signoff.css"), record.language)


def _model_name(record: Record) -> str:
    names = (PurePath(path).name for path in (record.model.path, record.model.file) if path)
    return (
        " / ".join(dict.fromkeys(names))
        if record.model.sha256 or not record.metrics
        else _("a model given as a program")
    )


def _clipped(words: str, most: int = _LONGEST_NAME) -> str:
    plain = words.replace("_", " ")
    return plain if len(plain) <= most else f"{plain[: most // 2]}…{plain[-most // 2 :]}"


def _name(gate: Gate) -> str:
    if gate.kind != "own":
        return gate.subject
    test = gate.subject.rpartition("::")[2].partition("[")[0]
    return test.removeprefix("test").strip("_")


def _limits(record: Record) -> list[str]:
    """What weighs most comes first, in case not all fit."""
    lines: list[str | None] = []
    if record.demo:
        lines.append(_("This is a demonstration on generated images."))
    if record.metrics and not record.model.examined:
        lines.append(_("The model itself was not run: a file of its answers was checked."))
    hints = {name: hint for check in CHECKS for name, hint in check.plain_hints.items()}
    if untested := [hints[name] for name in record.not_checked if name in hints]:
        lines.append(_("Not tested: {what}.", what=joined("; ", *untested)))
    if record.untested:
        lines.append(_("There were no images of {classes}.", classes=listing(record.untested)))
    if any("::" in name or name.endswith(".py") for name in record.not_checked):
        lines.append(_("Some of the project's own tests were not run."))
    if left_out := sum(record.data.left_out.values()):
        lines.append(
            _("{clause}.", clause=_("{images} not judged", images=counted(left_out, "image")))
        )
    caveats = filter(None, (check.caveat(record) for check in CHECKS))
    lines += [_("{clause}.", clause=clause) for clause in caveats]
    plain = record.data.uncorrected
    is_partial = plain and (has_other_gates(record) or not plain.has_baseline)
    if plain and plain.verdict == "accepted" and is_partial:
        lines.append(_("Without those corrections, only some of the requirements were tested."))
    elif plain:
        verdict = words.HEADLINES[plain.verdict]
        lines.append(_("The result without those corrections: {verdict}.", verdict=verdict))
    if any(finding.kind == "shortcut" for finding in record.findings):
        lines.append(_("Something other than the pavement gives away the images' classes."))
    return [*filter(None, lines), *record.eased_in_plain_words[::-1]]
