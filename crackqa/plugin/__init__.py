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
from crackqa.plugin.gate_files import gate_files
from crackqa.plugin.lookout import (
    LOOKOUT,
    MARKER,
    Lookout,
    leaves_gates_out,
    only_looking,
    request_of,
)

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
        # pytest would refuse a missing value before any hook could withdraw the last verdict.
        may_be_empty = {"nargs": "?", "const": ""} if option.value else {}
        group.addoption(f"--crackqa-{option.name}", **option.arguments(), **may_be_empty)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A gate run that pytest refuses, for a bad argument or conftest.py, leaves no old verdict."""
    arguments = early_config.known_args_namespace
    request = request_of(arguments, early_config)

    def withdraw_unless_begun() -> None:
        lookout = early_config.stash.get(LOOKOUT, None)
        if lookout and (lookout.wanted or lookout.ran_to_the_end):
            return
        if (request.reports / "verdict.json").is_file() and _was_for_the_gate(early_config):
            from crackqa.plugin.work import Work

            Work(request, None, None).withdraw_verdict()

    if not only_looking(arguments) and not leaves_gates_out(arguments):
        early_config.add_cleanup(withdraw_unless_begun)


def _was_for_the_gate(config: pytest.Config) -> bool:
    """A path that does not exist is mistyped, or is the value of a mistyped option."""
    arguments, cwd = config.known_args_namespace, config.invocation_params.dir
    if any(word.startswith("--crackqa") for word in config.invocation_params.args):
        return True
    paths = [cwd / word.partition("::")[0] for word in arguments.file_or_dir]
    searched = paths if paths and all(path.exists() for path in paths) else [cwd]
    return bool(request_of(arguments, config).options) or any(map(gate_files, searched))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f'{MARKER}: a gate; -m "not {MARKER}" leaves them out')
    config.stash[LOOKOUT] = Lookout(config)
    config.pluginmanager.register(config.stash[LOOKOUT], "crackqa-lookout")
