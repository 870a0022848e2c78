"""Find the terminal, if there is one."""

import os
import sys
from contextlib import suppress


def terminal_name() -> str | None:
    """The terminal's device: through it a bar gets past pytest's capture, and out of a worker."""
    with suppress(OSError, ValueError, AttributeError):
        if sys.stdout.isatty():
            return "CON" if os.name == "nt" else os.ttyname(sys.stdout.fileno())
    return None
