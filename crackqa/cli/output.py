"""Redirected output is UTF-8, and a reader that leaves early changes nothing."""

import errno
import io
import sys
from typing import Any


class _Pipe(io.FileIO):
    """After `| head` has ended, the run still finishes and gives its exit code."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if not (isinstance(error, BrokenPipeError) or error.errno == errno.EINVAL):  # Windows
                raise
            return len(content)


def protect_output() -> None:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None and not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            setattr(
                sys, name, io.TextIOWrapper(pipe, "utf-8", "backslashreplace", line_buffering=True)
            )
