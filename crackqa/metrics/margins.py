"""How many images stand between a metric and its threshold."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from crackqa.metrics.definitions import Array, Metric, Tally


def margin(metric: Metric, counts: Array, slack: Callable[[Array], Fraction | float]) -> int | None:
    """The mistakes that would fail a passing gate or, negative, the corrections that would pass.

    `slack(counts)` is positive while the gate passes. Each image is moved where it counts most,
    which is exact for a share of a fixed total and a close estimate for the other metrics.
    None if no number of images would change the outcome.
    """
    counts, passing, moved = counts.copy(), slack(counts) > 0, 0
    while ((left := slack(counts)) > 0) == passing:
        movable = np.broadcast_to(counts.diagonal()[:, None], counts.shape) if passing else counts
        effect = _effects(metric, counts, -1 if passing else 1) * (movable > 0)
        true, other = np.unravel_index(effect.argmax(), effect.shape)
        if effect[true, other] <= 0:
            return None
        # Far from the threshold take long steps, but never so long as to overshoot.
        step = int(np.clip(abs(float(left)) / effect[true, other] / 4, 1, movable[true, other]))
        counts[true, true] += -step if passing else step
        counts[true, other] += step if passing else -step
        moved += step
    return moved if passing else -moved


def _effects(metric: Metric, counts: Array, sign: int) -> Array:
    """[t, p]: how far one image of class t moves the metric by leaving (+1) or entering p."""
    right, true, predicted = Tally.of(counts)
    one = sign * np.eye(len(counts), dtype=np.int64)
    right, true = np.broadcast_to(right, one.shape), np.broadcast_to(true, one.shape)
    now = metric.approximate(Tally.of(counts))
    own = metric.approximate(Tally(right + one, true, predicted + one)) - now
    other = metric.approximate(Tally(right, true, predicted - one)) - now
    effect: Array = sign * (np.clip(own, -1, 1)[:, None] + np.clip(other, -1, 1))
    np.fill_diagonal(effect, 0)
    return effect
