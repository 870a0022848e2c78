"""A progress bar, for a terminal only and only once the work has proved long."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_QUIET_SECONDS = 1.0
_LOOK = {"unit": " images", "leave": False, "ncols": 79}


@contextmanager
def progress(terminal: str | None, what: str, total: int) -> Iterator[Callable[[int], None]]:
    with ExitStack() as opened:
        stream = None
        with suppress(OSError):  # as for a Windows service, which has no console
            stream = terminal and opened.enter_context(open(terminal, "w", errors="replace"))
        if not stream:
            yield lambda count: None
            return
        from tqdm import tqdm

        bar = tqdm(desc=what, total=total, file=stream, delay=_QUIET_SECONDS, **_LOOK)
        yield opened.enter_context(bar).update
