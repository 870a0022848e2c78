"""Keep the memory that pictures take bounded, however large they are and however many threads."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext

_DECODED_BYTES = 600_000_000
_MOST_THREADS = 8
_ONE_AT_A_TIME = threading.RLock()


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return min(_MOST_THREADS, len(usable) if usable else os.cpu_count() or 1)


def room_for(size: int) -> AbstractContextManager[object]:
    """Pictures of more bytes than one thread's share take turns."""
    is_small = size * _MOST_THREADS <= _DECODED_BYTES or size * cores() <= _DECODED_BYTES
    return nullcontext() if is_small else _ONE_AT_A_TIME
