"""A progress bar, for a terminal only and only once the work has proved long."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_QUIET_SECONDS = 1.0


def terminal_name() -> str | None:
    """The terminal's device: through it a bar gets past pytest's capture, and out of a worker."""
    with suppress(OSError, ValueError, AttributeError):
        if sys.stdout.isatty():
            return "CON" if os.name == "nt" else os.ttyname(sys.stdout.fileno())
    return None


@contextmanager
def progress(terminal: str | None, what: str, total: int) -> Iterator[Callable[[int], None]]:
    started, done = time.monotonic(), 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done, terminal
        done += count
        if bar is not None:
            bar.update(count)
        elif terminal and done < total and time.monotonic() - started > _QUIET_SECONDS:
            from tqdm import tqdm

            try:
                stream = cleanup.enter_context(open(terminal, "w", errors="replace"))  # noqa: SIM115
            except OSError:
                terminal = None
                return
            bar = cleanup.enter_context(
                tqdm(
                    desc=what,
                    total=total,
                    initial=done,
                    unit=" images",
                    file=stream,
                    leave=False,
                    ncols=79,
                )
            )

    with ExitStack() as cleanup:
        yield advance
