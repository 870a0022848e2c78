"""A gate in words, from its subject, unit and direction."""

from typing import NamedTuple

from crackqa.i18n import _, joined
from crackqa.record import LOSS, SHARE, Gate
from crackqa.text import counted, percent, plain_percent, points

VERDICTS = {
    "accepted": _("ACCEPTED"),
    "incomplete": _("INCOMPLETE"),
    "rejected": _("REJECTED"),
    "error": _("ERROR"),
}


class Row(NamedTuple):
    """A gate's cells in a table."""

    gate: str
    value: str
    needs: str
    interval: str
    result: str


def sentence(*clauses: str | None) -> str:
    return joined("; ", *clauses)


def limit(threshold: float, unit: str) -> str:
    if unit == LOSS:
        return _("{n} points", n=plain_percent(threshold).removesuffix("%"))
    return plain_percent(threshold) if unit == SHARE else joined(" ", f"{threshold:,.15g}", unit)


def amount(gate: Gate) -> str:
    assert gate.value is not None
    if gate.unit == LOSS:
        return _("{n} points", n=percent(gate.value, gate.threshold).removesuffix("%"))
    if gate.unit == SHARE:
        tally = " ({}/{})".format(*gate.tally) if gate.tally else ""
        return percent(gate.value, gate.threshold) + tally
    if gate.tally:
        return _("{tally[0]:,} of {tally[1]:,} {unit}", tally=gate.tally, unit=gate.unit)
    shown = round(gate.value) if abs(gate.value) > 1e5 else float(f"{gate.value:g}")
    # Never rounded onto its threshold, or across it.
    is_safe = (shown - (gate.threshold or 0)) * (gate.value - (gate.threshold or 0)) > 0
    return limit(shown if is_safe else gate.value, gate.unit)


def standing(gate: Gate, confidence: float | None = None) -> str:
    """Its value against its threshold."""
    assert gate.threshold is not None
    value = amount(gate)
    if gate.lower_bound is not None and confidence is not None:
        bound = {
            "bound": percent(gate.lower_bound, gate.threshold),
            "at": plain_percent(confidence),
        }
        value = _("{value}, lower bound {bound} at {at} confidence,", value=value, **bound)
    parts = {"subject": gate.subject, "value": value, "limit": limit(gate.threshold, gate.unit)}
    if gate.unit == LOSS:
        parts["value"] = _("a loss of {points}", points=value)
    if gate.at_most and gate.passed:
        return _("{subject}: {value}, within the limit of {limit}", **parts)
    if gate.at_most:
        return _("{subject}: {value}, over the limit of {limit}", **parts)
    if gate.passed:
        return _("{subject} {value} exceeds {limit}", **parts)
    return _("{subject} {value} does not exceed {limit}", **parts)


def margin(images: int | None, *, is_exact: bool = True) -> str:
    if images is None:
        return ""
    if images > 0:
        words = _("{mistakes} would fail this", mistakes=counted(images, "more mistake"))
    else:
        words = _("{images:,} more correct would pass", images=-images)
    return words if is_exact else _("about {margin}", margin=words)


def row(gate: Gate) -> Row:
    result = {True: _("pass"), False: _("FAIL"), None: _("not run")}[gate.passed]
    value, threshold = gate.value, gate.threshold
    # An id is English, so another language may put the subject beside it.
    name = gate.subject if gate.kind == "own" else _("{id}", id=gate.id, subject=gate.subject)
    if threshold is None or value is None:
        return Row(name, "", "", "", result)
    if gate.unit == LOSS:  # shown as the change that it is
        low, high = gate.interval or (value, value)
        change = ("+" if value < 0 else "") + percent(-value + 0.0, -threshold).removesuffix("%")
        needs = f">= {plain_percent(-threshold + 0.0).removesuffix('%')}"
        interval: str = _("{low} to {high}", low=points(-high), high=points(-low))
        return Row(name, _("{n} points", n=change), needs, interval, result)
    needs = joined(" ", "<=" if gate.at_most else ">", limit(threshold, gate.unit))
    ends = [percent(end) if gate.unit == SHARE else f"{end:g}" for end in gate.interval or ()]
    interval = _("{low} to {high}", low=ends[0], high=ends[1]) if ends else ""
    if gate.lower_bound is not None:
        interval = _("at least {bound}", bound=percent(gate.lower_bound, threshold))
    shown, none = percent(value, threshold) if gate.unit == SHARE else amount(gate), _("none")
    return Row(name, shown, needs if threshold or not gate.at_most else none, interval, result)
