"""The pytest plugin. Until a run uses the gate, it changes nothing and imports nothing heavy."""

from contextlib import suppress

import pytest

from crackqa.errors import CrackQAError
from crackqa.options import OPTIONS
from crackqa.plugin.fixtures import (
    crackqa_data,
    crackqa_evaluation,
    crackqa_gate,
    crackqa_model,
    crackqa_predictions,
)
from crackqa.plugin.lookout import LOOKOUT, MARKER, Lookout, only_looking, request_of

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


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A gate run that pytest refuses, for a bad argument or conftest.py, leaves no old verdict."""
    arguments = early_config.known_args_namespace
    request = request_of(arguments, early_config)

    def clear_unless_begun() -> None:
        if LOOKOUT not in early_config.stash or not early_config.stash[LOOKOUT].wanted:
            from crackqa.plugin.work import Work

            with suppress(CrackQAError, OSError):
                Work(request, None, None).clear_reports()

    if request.options and not only_looking(arguments):
        early_config.add_cleanup(clear_unless_begun)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(test): one of crackqa.suite's gates")
    config.stash[LOOKOUT] = Lookout(config)
    config.pluginmanager.register(config.stash[LOOKOUT], "crackqa-lookout")
