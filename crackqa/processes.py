"""Run one of our modules in another process."""

import os
import subprocess
import sys
from typing import IO


def start_module(
    name: str, stdin: int | IO[bytes], stdout: int, **environment: str
) -> subprocess.Popen[bytes]:
    """It finds its imports where this process does, and its complaints go unseen."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", name],
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), **environment},
    )
