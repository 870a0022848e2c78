"""Processes for work that is many short NumPy calls, which threads only take turns at."""

from collections.abc import Callable, Sequence

from crackqa.errors import explained
from crackqa.pixels.memory import cores

_IDLE_SECONDS = 10
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PYTHONSAFEPATH": "1",
    # Or glibc hands back each freed array, and asking for it again takes as long as the work.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}


def in_a_worker[Result](jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Call it from a thread for each core."""
    import loky  # the standard library's workers would run the user's script again

    with explained("A worker process failed", "If memory ran out, free some and run again."):
        pool = loky.get_reusable_executor(cores(), timeout=_IDLE_SECONDS, env=_ENVIRONMENT)
        return list(pool.submit(_results, jobs).result())


def _results[Result](jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    return [job() for job in jobs]
