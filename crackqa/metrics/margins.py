"""How many images stand between a metric and its threshold."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.definitions import Metric, Tally, harmonic


def margin(metric: Metric, counts: Array, slack: Callable[[Array], Fraction | float]) -> int | None:
    """The mistakes that would fail a passing gate or, negative, the corrections that would pass.

    `slack(counts)` is positive while the gate passes. Each image is moved where it counts most,
    which is exact for a share of a fixed total and a close estimate for the other metrics.
    None if no number of images would change the outcome.
    """
    counts, passing, moved = counts.copy(), slack(counts) > 0, 0
    while ((left := slack(counts)) > 0) == passing:
        true, other, effect = _best_moves(metric, counts, -1 if passing else 1)
        if not len(effect):
            return None
        # Far from the threshold move many at once, but never so many as to overshoot.
        movable = counts[true, true if passing else other]
        budget = abs(float(left)) / 4 - (np.cumsum(effect * movable) - effect * movable)
        step = np.clip(budget / effect, 0, movable).astype(np.int64)
        step[0] = max(step[0], 1)
        np.add.at(counts, (true, true), -step if passing else step)
        counts[true, other] += step if passing else -step
        moved += int(step.sum())
    return moved if passing else -moved


def _best_moves(metric: Metric, counts: Array, sign: int) -> tuple[Array, Array, Array]:
    """Cells [true, other], best first, and how far one image leaving (+1) or entering each gets."""
    own, other = (sign * np.clip(side, -1, 1) for side in _effects(metric, Tally.of(counts), sign))
    if sign > 0:
        rows, columns = np.nonzero(counts)
    else:  # each class takes its wrong images from one other, since more would count for less
        rows = np.argsort(-own, kind="stable")
        rows = rows[counts.diagonal()[rows] > 0]
        columns = np.argsort(-other, kind="stable")
        if len(rows) and rows[0] == columns[0]:
            keeps_row = len(rows) == 1 or own[rows[0]] - own[rows[1]] >= np.ptp(other[columns[:2]])
            (columns if keeps_row else rows)[:2] = (columns if keeps_row else rows)[1::-1].copy()
        columns = columns[: len(rows)]
    effect = np.where(rows == columns, 0, own[rows] + other[columns])
    order = np.argsort(-effect, kind="stable")[: np.count_nonzero(effect > 0)]
    return rows[order], columns[order], effect[order]


def _effects(metric: Metric, tally: Tally, sign: int) -> tuple[Array, Array]:
    """By class: the change if it gains a right answer, and if it loses a wrong one (times `sign`).

    A class's ratio depends on its own counts alone, so all classes can be shifted at once.
    """
    right, true, predicted = tally
    if metric.name == "accuracy":
        return np.full(len(true), sign / true.sum()), np.zeros(len(true))

    def ratios(shifted: Tally) -> list[Array]:
        return [hits / np.maximum(totals, 1) for hits, totals in metric.parts(shifted)]

    before, effects = ratios(tally), np.zeros((2, len(true)))
    gained, lost = Tally(right + sign, true, predicted + sign), Tally(right, true, predicted - sign)
    for effect, shifted in zip(effects, (gained, lost), strict=True):
        pairs = zip(before, ratios(shifted), strict=True)
        means = [old.mean() + (new - old) / len(old) for old, new in pairs]
        effect[list(metric.over)] = harmonic(means) - harmonic(
            [old.mean(keepdims=True) for old in before]
        )
    return effects[0], effects[1]
