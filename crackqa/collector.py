"""Importing makes very many objects and no garbage, so the collector's walks are wasted on it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            if not gc.get_freeze_count():  # this ages them at once; collecting would walk them all
                gc.freeze()
                gc.unfreeze()
            gc.enable()
