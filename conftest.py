"""Point this checkout's bare `pytest` at the demo. The plugin itself knows no demo."""

import pytest

from crackqa.demo import DEMO_CONFIG
from crackqa.settings.files import find_config

pytest_plugins = ["pytester"]


def pytest_configure(config: pytest.Config) -> None:
    here = config.invocation_params.dir
    acceptance = config.rootpath / "tests" / "acceptance"
    only_the_gate = all(
        (here / path.partition("::")[0]).resolve().is_relative_to(acceptance)
        for path in config.args
    )
    # The demo never fills in for a model or data that the user left out.
    names = ("model", "data", "config", "baseline", "train")
    has_own = find_config(here) or any(
        config.getoption(f"crackqa_{name}") is not None for name in names
    )
    if only_the_gate and not has_own:
        config.option.crackqa_config = str(DEMO_CONFIG)
