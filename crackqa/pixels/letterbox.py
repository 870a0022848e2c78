"""The picture inside the even bars that pad it to a shape."""

import numpy as np

from crackqa.arrays import Array

_EVEN, _RINGING = 3, 12
_FEWEST_LINES = 8
_POINTS_A_LINE = 64


def inside_bars(greys: Array) -> tuple[slice, slice]:
    """Its rows and its columns."""
    rows = _between(greys)
    return rows, _between(greys[rows].T)


def _between(greys: Array) -> slice:
    lines, start, end = greys[:, :: 1 + greys.shape[1] // _POINTS_A_LINE], 0, len(greys)
    first, last = lines[0].tolist(), lines[-1].tolist()
    if max(first) - min(first) <= _EVEN:
        start = _bar(lines)
    if max(last) - min(last) <= _EVEN:
        end -= _bar(lines[::-1])
    return slice(start, end) if end - start >= _FEWEST_LINES else slice(0, len(greys))


def _bar(lines: Array) -> int:
    """Its thickness, up to the first line that differs by more than JPEG's ringing."""
    apart = np.abs(lines - lines[0].mean()).mean(axis=1)
    edge = int(np.argmax(apart > min(_RINGING, apart.max() / 3)))
    # A smooth surface drifts away from its first line, but a bar ends at once.
    return edge if edge and np.median(apart[:edge]) < 1 else 0
