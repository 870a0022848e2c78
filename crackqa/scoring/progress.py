"""A progress bar, for a terminal only and only once the work has proved long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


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
