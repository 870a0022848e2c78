"""Time a whole process, and watch the memory of it and its children."""

import argparse
import compileall
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from workloads import DEMO_MODEL

import crackqa

CRACKQA = (sys.executable, "-m", "crackqa")


class Run(NamedTuple):
    seconds: float
    megabytes: float


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "work",
        type=lambda text: Path(text).resolve(),
        help="a folder for the sets; those already in it are used",
    )
    options.add_argument("--checkpoint", type=lambda text: Path(text).resolve(), default=DEMO_MODEL)
    options.add_argument("--repeats", type=int, default=3)
    options.add_argument("--only", default="", help="only the rows whose name matches this pattern")
    compileall.compile_dir(Path(crackqa.__file__).parent, quiet=1)
    return options


def timed(work: Path, *command: object, exits: tuple[int, ...] = (0, 1)) -> Run:
    environment = {**os.environ, "CRACKQA_CACHE": str(work / "cache")}
    peak, finished = 0, threading.Event()

    def watch(process: psutil.Popen) -> None:
        nonlocal peak
        while not finished.wait(0.2):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))

    start, piped = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen([*map(str, command)], cwd=work, env=environment, text=True, **piped) as run:
        threading.Thread(target=watch, args=(run,), daemon=True).start()
        printed = run.communicate()[0]
    finished.set()
    if run.returncode not in exits or "Traceback" in printed:
        sys.exit(f"{command} failed:\n{printed}")
    return Run(time.perf_counter() - start, peak / 1e6)
