"""The pytest plugin. Until a run uses the gate, it changes nothing and imports nothing heavy."""

import pytest

from crackqa.options import OPTIONS
from crackqa.plugin.collection import GateCollection
from crackqa.plugin.detector import DETECTOR, GateDetector, withdraw_if_refused
from crackqa.plugin.fixtures import *  # noqa: F403
from crackqa.plugin.gate_tests import GateTests
from crackqa.plugin.items import MARKER


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("crackqa", "release gate for crack classifiers")
    for option in OPTIONS:
        group.addoption(f"--crackqa-{option.name}", **option.arguments())
    # No later hook is called if pytest refuses an option's value.
    config = pluginmanager.get_plugin("pytestconfig")
    if isinstance(config, pytest.Config):
        config.add_cleanup(lambda: withdraw_if_refused(config))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f'{MARKER}: a gate; -m "not {MARKER}" leaves them out')
    detector = config.stash[DETECTOR] = GateDetector(config)
    for hooks in (detector, GateCollection(detector), GateTests(detector)):
        config.pluginmanager.register(hooks)
