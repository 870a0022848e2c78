"""Which GPU there is, found without starting a runtime, since a cached run starts none."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache

CPU = "CPU"
CUDA_LIBRARIES = ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
"""Whether a runtime can use the GPU also depends on these."""


def gpu() -> str | None:
    """The name of the NVIDIA GPU that a runtime would take."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    tool = shutil.which("nvidia-smi")
    return _name(tool, first) if tool and first not in ("", "-1") else None


@cache
def _name(tool: str, device: str) -> str | None:
    which = [] if device.startswith("MIG") else [f"--id={device}"]
    command = [tool, "--query-gpu=name", "--format=csv,noheader", *which]
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
        return listed.stdout.strip().partition("\n")[0] or None
    return None
