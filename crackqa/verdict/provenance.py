"""When, where and with what a run was made."""

import os
import subprocess
from datetime import UTC, datetime
from typing import Any

from crackqa.models.formats import FORMATS
from crackqa.scoring.versions import library_versions


def provenance() -> dict[str, Any]:
    return {
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "git_commit": _git_commit(),
        "ci_job_url": _ci_job_url(),
        "versions": library_versions(*(name for one in FORMATS.values() for name in one.libraries)),
    }


def _git_commit() -> str | None:
    try:
        command = ["git", "rev-parse", "--verify", "HEAD"]
        commit = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout.strip()
    except OSError, subprocess.TimeoutExpired:
        commit = ""
    return commit or os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA")


def _ci_job_url() -> str | None:
    parts = ("SERVER_URL", "REPOSITORY", "RUN_ID")
    server, repository, run = (os.environ.get(f"GITHUB_{part}") for part in parts)
    if server and repository and run:
        return f"{server}/{repository}/actions/runs/{run}"
    names = ("CI_JOB_URL", "BUILD_URL", "CIRCLE_BUILD_URL", "BUILDKITE_BUILD_URL")
    return next(filter(None, map(os.environ.get, names)), None)
