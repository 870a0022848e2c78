"""Judge a paired change against its limit and its test, in words."""

from fractions import Fraction

from msgspec.structs import replace

from crackqa.checking import wording
from crackqa.checking.check import PlannedGate
from crackqa.checking.wording import sentence
from crackqa.i18n import _
from crackqa.metrics.paired import Paired
from crackqa.record import Gate
from crackqa.text import exact, percent, points

LEVEL = 0.05


def regression_gate(
    planned: PlannedGate,
    pair: Paired,
    p: float,
    other_ps: list[float],
    before: Fraction,
    interval: tuple[float, float],
) -> Gate:
    limit, drop, (low, high) = planned.threshold, pair.drop, interval
    figures = {
        "before": percent(before),
        "after": percent(before - drop),
    }
    figures |= {"change": points(-float(drop)), "low": points(-high), "high": points(-low)}
    change = _(
        "{subject} went from {before} to {after} ({change} points, 95% interval {low} to {high}; "
        "{turned_right} turned right, {turned_wrong} turned wrong)",
        **figures | vars(pair),
        subject=planned.subject,
    )
    clauses = [change]
    if p <= LEVEL:
        clauses.append(_("the drop is real (p = {p:.2g})", p=p))
    if drop > exact(limit):
        figures["drop"] = wording.amount(planned.result(float(drop)))
        figures["limit"] = wording.limit(limit, planned.unit)
        clauses.append(_("the drop of {drop} is over the limit of {limit}", **figures))
    margin = pair.margin(exact(limit), LEVEL, other_ps)
    gate = planned.result(float(drop), len(clauses) == 1, interval=(low, high), margin=margin)
    reading = reading_of(gate, p) if gate.passed else None
    distance = wording.margin(margin, is_exact=False)
    return replace(gate, message=sentence(*clauses, reading, distance))


def reading_of(gate: Gate, p: float) -> str:
    if not gate.passed:
        words = _("really worse") if p <= LEVEL else _("over the limit")
    elif (gate.value or 0) > 0:
        words = _("not shown to be worse")
    else:
        return _("better") if gate.interval and gate.interval[1] < 0 else _("no drop")
    return _("{words} (p = {p:.2g})", words=words, p=p)
