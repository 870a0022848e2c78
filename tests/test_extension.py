"""A new check and a new model format are each one file and one line of a list."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crackqa

import kit

CHECK = """
from typing import Annotated

import numpy as np

from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.settings.keys import Table, Verify


class Options(Table, frozen=True):
    max_ms: Annotated[float | None, Verify.IN_GATES] = None
    board: str = "A"


class ToySettings(Table, frozen=True):
    toy: Options = Options()


class ToyCheck(Check[ToySettings]):
    name, settings_type, title = "toy", ToySettings, "Toy timing"
    section = "<p>Timed on board {{ details.board }}.</p>"
    tests = {"delay": "The answer comes soon enough."}
    hints = {"delay": "delay (set max_ms)"}

    def plan(self):
        if (limit := self.settings.toy.max_ms) is not None:
            yield PlannedGate("delay", "delay", "median", "delay", limit, "ms", True, default=50)

    def run(self, context):
        gates = [gate.result(np.median([34, 36])) for gate in self.planned]
        return CheckResult(gates, details={"board": self.settings.toy.board})


CHECK = ToyCheck
"""
FORMAT = """
import numpy as np

from crackqa.models.base import Format, Runtime
from crackqa.record import ModelInfo


def load(files, graph, classes, trusted):
    *weights, bias = np.loadtxt(files.path)
    return Runtime(ModelInfo((None, 8, 8, 3)), lambda x: x.mean(axis=(1, 2)) @ weights + bias)


FORMAT = Format("toy", load, ("toy-runtime",), suffixes=(".toy",))
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(crackqa.__file__).parent, root / "crackqa")
    for folder, source in (("checks", CHECK), ("models/formats", FORMAT)):
        (root / "crackqa" / folder / "toy.py").write_text(source)
        registry = root / "crackqa" / folder / "__init__.py"
        registry.write_text(registry.read_text().replace("_MODULES = (", '_MODULES = (\n"toy",'))
    return root


@pytest.fixture
def python(package, good, tmp_path):
    np.savetxt(tmp_path / "model.toy", [*kit.WEIGHTS, kit.BIAS])
    (tmp_path / "test_gate.py").write_text("from crackqa.suite import *")

    def run(toy, *words):
        settings = f'model = "model.toy"\ndata = "{good.as_posix()}"\n[toy]\n{toy}'
        (tmp_path / "crackqa.toml").write_text(settings)
        environment = {**os.environ, "PYTHONPATH": f"{package}{os.pathsep}{tmp_path}"}
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, " ".join(done.stdout.split())

    return run


def test_under_pytest(python):
    status, shown = python("max_ms = 30", "-m", "pytest", "-v")
    assert (status, "test_delay[median] FAILED" in shown) == (1, True)
    assert "delay: 35 ms, over the limit of 30 ms" in shown
    assert "delay 35 ms <= 30 ms FAIL" in shown


def test_the_command_the_page_and_verify(python, tmp_path):
    run, verify = ("-m", "crackqa", "run"), ("-m", "crackqa", "verify", "reports/verdict.json", ".")
    assert "delay (set max_ms)" in python("", *run)[1]
    assert 'Did you mean "max_ms"' in python("max_s = 1", *run)[1]
    status, shown = python("max_ms = 60", *run)
    assert (status, "11 gates passed; easier than the default: delay 60 ms" in shown) == (0, True)
    page = (tmp_path / "reports/report.html").read_text()
    for words in ('href="#toy-timing"', "Timed on board A.", "<td>35 ms</td><td>≤ 60 ms</td>"):
        assert words in page
    assert python("max_ms = 60", *verify)[0] == 0
    assert "held delay to 60 ms, not 40 ms" in python("max_ms = 40", *verify)[1]
    assert "toy.board was A, not B" in python('board = "B"', *verify)[1]


def test_evaluate_and_the_cache(python, tmp_path):
    script = (
        "import crackqa; result = crackqa.evaluate(config='crackqa.toml', toy={'max_ms': 30});"
        "print(result.verdict, result.gate('delay').unit, result.record.cache['scores_reused'] > 0)"
    )
    for _ in range(2):  # with no version to go by, nothing is cached
        assert python("", "-c", script) == (0, "rejected ms False")
    (tmp_path / "toy_runtime.dist-info").mkdir()
    for version, reused in (("1", False), ("1", True), ("2", False)):
        metadata = f"Name: toy-runtime\nVersion: {version}"
        (tmp_path / "toy_runtime.dist-info/METADATA").write_text(metadata)
        assert python("", "-c", script) == (0, f"rejected ms {reused}")
