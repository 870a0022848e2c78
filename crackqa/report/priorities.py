"""The order in which every output tells what is wrong: the worst first."""

from crackqa.checking.concerns import Concern, Tier, concern_of
from crackqa.checks import CHECKS
from crackqa.i18n import _
from crackqa.record import Gate, Record
from crackqa.text import listing

_LINES = 5
_LONGEST_OWN = 300


def concerns(record: Record) -> list[Concern]:
    found = [
        Concern(
            Tier.VOIDS_METRICS,
            1 + bool(one.toml),
            one.message,
            "",
            f"finding-{one.kind}",
            (),
            one.toml,
        )
        for one in record.findings
        if one.role == "cause"
    ]
    found += [concern for check in CHECKS for concern in check.concerns(record)]
    for gate in (gate for gate in record.failed if gate.kind == "own"):
        concern = concern_of([gate], "gates")
        if gate.value is None:  # an assertion may run to many lines
            concern = concern._replace(problem=gate.message.partition("\n")[0][:_LONGEST_OWN])
        found.append(concern)
    return sorted(found, key=lambda concern: (concern.tier, -concern.severity))


def first_lines(record: Record) -> list[Concern]:
    """At most five. Where there are more failures, the last line names them."""
    ranked = concerns(record)
    if len(ranked) <= _LINES or ranked[_LINES].tier is Tier.LEAD:
        return ranked[:_LINES]
    rest = [gate.subject for one in ranked[_LINES - 1 :] for gate in one.gates]
    if not rest:
        return ranked[:_LINES]
    words = _("Also failed: {gates}.", gates=listing((_("“{name}”", name=one) for one in rest), 5))
    return [*ranked[: _LINES - 1], Concern(Tier.FAILURE, 0, words, "", "gates")]


def failed_gates(record: Record) -> list[Gate]:
    return [gate for concern in concerns(record) for gate in concern.gates]


def heading(record: Record) -> str:
    return _("What to do first") if record.failed else _("Worth a look")
