"""What is wrong with a run, with the failures that share a cause as one."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from crackqa.checking import wording
from crackqa.i18n import _, joined
from crackqa.record import LOSS, SHARE, Gate
from crackqa.text import counted, listing

_UNMEASURED = 0.05


class Tier(IntEnum):
    """Whatever its size, a concern comes before those of a later tier."""

    VOIDS_METRICS = 0
    FAILURE = 1
    LEAD = 2


class Concern(NamedTuple):
    """One thing to mend."""

    tier: Tier
    severity: float
    problem: str
    advice: str
    anchor: str
    """The id of its evidence on the page."""
    gates: Sequence[Gate] = ()
    """The first is the one that `problem` quotes."""
    toml: str | None = None

    @property
    def line(self) -> str:
        return joined(" ", self.problem, self.advice)


def shortfall(gate: Gate) -> float:
    """By how much it fails, on the scale of a share."""
    if gate.value is None or gate.threshold is None:
        return _UNMEASURED
    excess = max(0.0, (gate.value - gate.threshold) * (1 if gate.at_most else -1))
    if gate.unit in (SHARE, LOSS):
        return excess
    return 0.2 * excess / (abs(gate.threshold) + excess or 1)


def concern_of(
    gates: Sequence[Gate],
    anchor: str,
    advice: str = "",
    *,
    tier: Tier = Tier.FAILURE,
    caused: Sequence[Gate] = (),
    problem: str = "",
) -> Concern:
    """The worst of `gates` speaks for them all. `caused` are others that fail because of them."""
    first, *others = sorted(gates, key=shortfall, reverse=True)
    brief = problem or (wording.standing(first) if _value_shows_why(first) else first.message)
    problem = brief if brief[-1:] in ".?" else _("{clause}.", clause=brief)
    if others:
        also = _("{others} of that kind failed too.", others=counted(len(others), "other gate"))
        problem = joined(" ", problem, also)
    if caused:
        also = _("This also fails {gates}.", gates=listing(gate.subject for gate in caused))
        problem = joined(" ", problem, also)
    return Concern(tier, shortfall(first), problem, advice, anchor, [first, *others, *caused])


def _value_shows_why(gate: Gate) -> bool:
    is_a_count = gate.tally and gate.unit != SHARE
    return gate.value is not None and not is_a_count and not lacks_evidence(gate)


def lacks_evidence(gate: Gate) -> bool:
    """Whether it failed although its value is on the right side of its threshold."""
    if gate.passed or gate.value is None or gate.threshold is None:
        return False
    return gate.value <= gate.threshold if gate.at_most else gate.value > gate.threshold
