"""Processes for work that is many short NumPy calls, at which threads would only take turns.

The usual pools run the user's script again, cannot start inside another pool, or outlive a killed
run. These end when their input does, and one that fails costs only time.
"""

import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import PIPE, Popen

from crackqa.pixels.memory import cores
from crackqa.processes import start_module

_JOBS_BEFORE_WORKERS = 250  # done in the time that the processes would take to start
_READY = b"ready\n"
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Or glibc hands back each freed array, and asking for it again adds half to the work.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}


class Workers:
    """One for each thread that is asking, once there has been enough work."""

    def __init__(self) -> None:
        self._lock, self._jobs = threading.Lock(), 0
        self._is_usable = cores() > 1
        self._started: list[Popen[bytes]] = []
        self._idle: list[Popen[bytes]] = []

    def results[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        with self._lock:
            self._jobs += len(jobs)
        if jobs and self._is_usable and self._jobs > _JOBS_BEFORE_WORKERS:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return self._sent(jobs)
            self._is_usable = False
        return [job() for job in jobs]

    def close(self) -> None:
        for process in self._started:
            with suppress(OSError), process:
                process.kill()

    def _sent[Result](self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        process = idle or self._start()
        assert process.stdin and process.stdout
        pickle.dump(jobs, process.stdin)
        process.stdin.flush()
        results: list[Result] = pickle.load(process.stdout)
        self._idle.append(process)
        return results

    def _start(self) -> Popen[bytes]:
        self._started.append(process := start_module(__name__, PIPE, PIPE, **_ENVIRONMENT))
        assert process.stdout
        for line in process.stdout:  # a site's own start-up may print something first
            if line.endswith(_READY):
                break
        return process


if __name__ == "__main__":
    sys.stdout.flush()
    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    channel.write(_READY)
    while True:
        channel.flush()
        pickle.dump([job() for job in pickle.load(sys.stdin.buffer)], channel)
