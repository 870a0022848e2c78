import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

MANUAL = (Path(__file__).parents[1] / "docs/ci.md").read_text()
GITHUB, GITLAB = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="put actionlint on the PATH")
def test_actionlint_accepts_the_github_recipe():
    linted = subprocess.run(["actionlint", "-"], input=GITHUB, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_github_saves_the_cache_after_a_rejection():
    steps = yaml.safe_load(GITHUB)["jobs"]["gate"]["steps"]
    later = steps[steps.index({"run": "crackqa run"}) + 1 :]
    assert [step["if"] for step in later if "cache/save" in step["uses"]] == ["${{ !cancelled() }}"]


def test_gitlab_deploys_only_the_protected_default_branch():
    [rule] = yaml.safe_load(GITLAB)["deploy"]["rules"]
    assert rule["if"].split(" && ") == [
        "$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH",
        '$CI_COMMIT_REF_PROTECTED == "true"',
    ]
