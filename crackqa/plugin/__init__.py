"""The pytest plugin. Until a run uses the gate, it changes nothing and imports nothing heavy."""

import pytest

from crackqa.options import OPTIONS
from crackqa.plugin.fixtures import (
    crackqa_data,
    crackqa_evaluation,
    crackqa_gate,
    crackqa_model,
    crackqa_predictions,
)
from crackqa.plugin.lookout import LOOKOUT, MARKER, Lookout

__all__ = [
    "crackqa_data",
    "crackqa_evaluation",
    "crackqa_gate",
    "crackqa_model",
    "crackqa_predictions",
]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("crackqa", "release gate for crack classifiers")
    for option in OPTIONS:
        group.addoption(f"--crackqa-{option.name}", **option.arguments())


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(test): one of crackqa.suite's gates")
    config.stash[LOOKOUT] = Lookout(config)
    config.pluginmanager.register(config.stash[LOOKOUT], "crackqa-lookout")
