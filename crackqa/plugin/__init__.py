"""The pytest plugin. Until a run uses the gate, it changes nothing and imports nothing heavy."""

import pytest

from crackqa.gate_files import gate_files
from crackqa.options import OPTIONS, Request, reports_named
from crackqa.plugin.detector import (
    DETECTOR,
    MARKER,
    GateDetector,
    leaves_gates_out,
    only_looking,
    request_of,
)
from crackqa.plugin.fixtures import (
    crackqa_data,
    crackqa_evaluation,
    crackqa_gate,
    crackqa_model,
    crackqa_predictions,
)

__all__ = [
    "crackqa_data",
    "crackqa_evaluation",
    "crackqa_gate",
    "crackqa_model",
    "crackqa_predictions",
]


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("crackqa", "release gate for crack classifiers")
    for option in OPTIONS:
        group.addoption(f"--crackqa-{option.name}", **option.arguments())
    # No later hook is called if pytest refuses an option's value.
    config = pluginmanager.get_plugin("pytestconfig")
    if isinstance(config, pytest.Config):
        config.add_cleanup(lambda: _withdraw_unless_begun(config))


def _withdraw_unless_begun(config: pytest.Config) -> None:
    """A gate run that pytest refuses, for a bad argument or conftest.py, leaves no old verdict."""
    detector, words = config.stash.get(DETECTOR, None), config.invocation_params.args
    arguments, cwd = getattr(config, "known_args_namespace", None), config.invocation_params.dir
    if detector and (detector.wanted or detector.ran_to_the_end):
        return
    if only_looking(arguments) or leaves_gates_out(arguments):
        return
    options = reports_named("--crackqa-reports", words) | request_of(arguments, config).options
    request = Request(options, cwd)
    # A path that does not exist is mistyped, or is the value of a mistyped option.
    paths = [cwd / word.partition("::")[0] for word in getattr(arguments, "file_or_dir", ())]
    searched = paths if paths and all(path.exists() for path in paths) else [cwd]
    has_option = options or any(word.startswith("--crackqa") for word in words)
    if (request.reports / "verdict.json").is_file() and (
        has_option or any(map(gate_files, searched))
    ):
        from crackqa.gate_run import GateRun

        GateRun(request, None, None).withdraw_verdict()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f'{MARKER}: a gate; -m "not {MARKER}" leaves them out')
    config.stash[DETECTOR] = GateDetector(config)
    config.pluginmanager.register(config.stash[DETECTOR], "crackqa-lookout")
