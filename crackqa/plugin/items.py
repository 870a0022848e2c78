"""What a pytest item is to the gate."""

from pathlib import Path
from typing import NamedTuple

import pytest

from crackqa.run.gate_files import FIXTURES

MARKER = "crackqa"


class GateName(NamedTuple):
    """The parameter of one of the suite's tests."""

    id: str
    label: str


class Collected(NamedTuple):
    """A test, as xdist's controller can know it."""

    node: str
    suite_gate: str | None
    is_gate: bool
    selected: bool
    file: Path


def is_gate(item: object) -> bool:
    takes_fixture = not FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
    return takes_fixture or bool(isinstance(item, pytest.Item) and item.get_closest_marker(MARKER))


def parameters(item: object) -> dict[str, object]:
    return getattr(getattr(item, "callspec", None), "params", {})


def suite_gate(item: object) -> str | None:
    """The id of the gate that it asserts, if it is one of the suite's."""
    name = parameters(item).get("crackqa_gate")
    return name.id if isinstance(name, GateName) else None
