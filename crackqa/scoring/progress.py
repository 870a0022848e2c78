"""A progress bar, for a terminal only and only once the work has proved long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import W_OK, access

_QUIET_SECONDS = 1.0
_LOOK = {"unit": " images", "leave": False, "ncols": 79}


@contextmanager
def progress(terminal: str | None, what: str, total: int) -> Iterator[Callable[[int], None]]:
    if terminal is None or not (terminal == "CON" or access(terminal, W_OK)):
        yield lambda count: None
        return
    from tqdm import tqdm

    with (
        open(terminal, "w", errors="replace") as stream,
        tqdm(desc=what, total=total, file=stream, delay=_QUIET_SECONDS, **_LOOK) as bar,
    ):
        yield bar.update
