import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from crackqa.plugin.detector import DETECTOR

import kit

# The acceptance suite also loads this file, and must run without the development tools.
with suppress(ImportError):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
    settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory, pytestconfig):
    """Our own tests leave the user's cache and CI summary alone; a gate run uses them."""
    is_gate_run = pytestconfig.stash[DETECTOR].is_gate_run
    with pytest.MonkeyPatch.context() as patch:
        if not is_gate_run:
            patch.setenv("CRACKQA_CACHE", str(tmp_path_factory.mktemp("cache")))
            patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        yield


@pytest.fixture(scope="session")
def good(tmp_path_factory):
    """Five classes of 30 images, all of which the kit's models get right."""
    return kit.make_set(tmp_path_factory.mktemp("good"))


@pytest.fixture(scope="session")
def weak(tmp_path_factory):
    """Block's recall is exactly 90%, and every other gate passes."""
    return kit.make_set(tmp_path_factory.mktemp("weak"), kit.with_mistakes(2, 0, 3))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return kit.save_checkpoint(tmp_path_factory.mktemp("checkpoint") / "model")


def _photographs(variable):
    if variable not in os.environ:
        pytest.skip(f"set {variable} to those photographs; see docs/development.md")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def roads():
    return _photographs("CRACKQA_ROADS")


@pytest.fixture(scope="session")
def highways():
    return _photographs("CRACKQA_HIGHWAYS")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`."""

    def run(*words, **environment):
        return subprocess.run(
            [sys.executable, "-m", "crackqa", *map(str, words)],
            cwd=tmp_path,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run
