"""`crackqa run` and `crackqa demo`: the suite and the project's own gates, under pytest."""

import os
import re
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crackqa.collector import without_collecting
from crackqa.demo import DEMO_CONFIG
from crackqa.options import OPTIONS, Request
from crackqa.report.chart_process import ChartProcess

_SUITE = Path(__file__).parent.parent / "suite"
_OWN_PLUGINS = ("crackqa.plugin", "pytest_html.plugin", "pytest_metadata.plugin")
_WHOLE_SUITE = re.compile(rb"^from crackqa\.suite import \*", re.M)


@dataclass(eq=False)
class _Launch:
    """A plugin that only hands these over to ours."""

    crackqa_command: str
    crackqa_charts: ChartProcess
    has_started: bool = False

    def pytest_sessionstart(self, session: Any) -> None:
        self.has_started = True


def run(request: Request, pytest_args: list[str], command: str, *, demo: bool) -> int:
    options = {"reports": "reports", **request.options, **({"config": DEMO_CONFIG} if demo else {})}
    request = Request(options, request.cwd)
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        os.environ.pop(name, None)
    with closing(ChartProcess()) as charts:
        with without_collecting():
            import pytest

            from crackqa.models.tensorflow_core import skip_keras_extras
            from crackqa.run.gate_run import GateRun

        project = GateRun(request)  # the run under pytest reports faulty settings
        gates, required = project.attempt(project.own_files) or ([], [])
        arguments = [
            f"--crackqa-{option.name}" + (f"={value}" if option.value else "")
            for option in OPTIONS
            for value in request.values(option.key)
        ]
        arguments += _what_to_run(request, list(dict.fromkeys(gates + required)), pytest_args)
        if not (gates or required or pytest_args):
            skip_keras_extras()
        launch = _Launch(command, charts)
        status = int(pytest.main(arguments, [launch]))
    if status and not launch.has_started:
        project.withdraw_verdict()
    return status


def _what_to_run(request: Request, own: list[Path], pytest_args: list[str]) -> list[str]:
    """Without tests of the user's own, no surrounding pytest setting or plugin takes part."""
    shown = ["-q", "--tb=short"] if pytest_args else ["-q", "--tb=no", "-rN"]
    quick = ["-p", "no:unraisableexception"]  # it would collect garbage twice, through TensorFlow
    alone = ["-c", str(_SUITE / "pytest.ini"), f"--confcutdir={_SUITE}", str(_SUITE)]
    if not own and not pytest_args:
        quick += ["--disable-plugin-autoload", "--assert=plain"]
        quick += ["-p", "no:cacheprovider", "-p", "no:debugging"]
        return [*shown, *quick, *(word for name in _OWN_PLUGINS for word in ("-p", name)), *alone]
    root = os.path.commonpath([request.cwd, *own])
    common = [*shown, *quick, f"--rootdir={root}", "-o", "cache_dir=.pytest_cache"]
    if not own:
        return [*common, *alone, *pytest_args]
    if len({file.name for file in own}) < len(own):
        common.append("--import-mode=importlib")
    has_suite = any(_WHOLE_SUITE.search(file.read_bytes()) for file in own)
    files = own if has_suite else [*own, _SUITE]
    return [*common, "-o", "addopts=", *map(str, files), *pytest_args]
