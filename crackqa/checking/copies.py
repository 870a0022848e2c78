"""Copies are not evidence: a gate must also pass with each picture counted once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult
from crackqa.checking.context import CheckContext
from crackqa.i18n import _
from crackqa.record import Gate

_PAIRS_EXPECTED = 5  # a sample then misses them all less than once in a hundred


def run_checks(checks: Sequence[Check[Any]], context: CheckContext) -> dict[str, CheckResult]:
    results = {check.name: check.run(context) for check in checks}
    once = replace(context, counts_once=True)
    if len(once.rows()) < len(context.data):
        for check in checks:
            own = results[check.name]
            if check.uses_predictions and any(gate.passed for gate in own.gates):
                own.gates = list(map(_stricter, own.gates, check.run(once).gates, strict=True))
    return results


def gates_of(results: dict[str, CheckResult]) -> list[Gate]:
    return [gate for result in results.values() for gate in result.gates]


def for_a_pass(context: CheckContext, gates: Sequence[Gate]) -> CheckContext | None:
    """For a run that passes so far: a context that counts places, and shifted or rotated copies.

    The sample is just large enough to show as many copies as would carry the narrowest gate.
    """
    if context.counts_places or not all(gate.passed for gate in gates):
        return None
    grouping, fewest = context.grouping, min(map(_copies_to_carry, gates), default=1)
    if context.places.has_further_copies(min(1, (_PAIRS_EXPECTED / fewest) ** 0.5)):
        grouping = grouping._replace(picture=context.places.by_keypoints(quick=True).picture)
    return replace(context, grouping=grouping, counts_places=True)


def _copies_to_carry(gate: Gate) -> float:
    if gate.margin is None or gate.threshold is None:
        return float("inf")
    slack_of_one = gate.threshold if gate.at_most else 1 - gate.threshold
    return max(1, (gate.margin - 1) / max(slack_of_one, 1e-3))


def _stricter(plain: Gate, once: Gate) -> Gate:
    if not plain.passed:
        return plain
    if once.passed:
        margins = (gate.margin for gate in (plain, once) if gate.margin is not None)
        return structs.replace(plain, margin=min(margins, default=None))
    message = _(
        "{message}; that is with each picture counted once, and only copies make it {value}; "
        "remove them (see the finding on duplicates)",
        message=once.message,
        value=wording.amount(plain),
    )
    fields = {"margin": once.margin, "images_needed": once.images_needed}
    return structs.replace(plain, passed=False, message=message, **fields)
