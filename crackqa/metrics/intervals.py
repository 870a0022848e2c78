"""Confidence bounds that treat units (images, or groups of them) as independent.

Where each unit is simply right or wrong, a share gets Clopper-Pearson's exact bound. Everything
else gets the bound that generalises it (Gaffke's): weigh the units at random with exponential
weights, add one imagined unit that is as heavy as the heaviest and wholly wrong (or, for the upper
bound, wholly right), and take a quantile. The imagined unit keeps the bound sound when there are
no mistakes or few groups, where a bootstrap claims certainty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.definitions import Metric, Ratios, Tally, combine
from crackqa.metrics.special import beta_quantile

_DRAWS = 10_000
_FEWEST_DRAWS = 2_000
_WEIGHTS_AT_ONCE = 2_000_000
_MOST_DENSE_CLASSES = 50


def clopper_pearson_lower(hits: float, total: float, confidence: float) -> float:
    return beta_quantile(float(hits), float(total - hits + 1), 1 - confidence) if hits > 0 else 0.0


def _table(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    """Sums by row and column; sparse where there are many classes, since a unit touches few."""
    if shape[1] > _MOST_DENSE_CLASSES:
        from scipy import sparse

        return cast(Array, sparse.csr_array((values, (rows, columns)), shape))
    table = np.zeros(shape, np.int64)
    np.add.at(table, (rows, columns), values)
    return table


def _dense_kinds(sides: list[Array]) -> tuple[Array, Array, Array]:
    """Side by side: which rows hold anything, the different ones sorted, and which is which."""
    table = np.hstack(sides)
    used = np.asarray(table.any(axis=1))
    return used, *np.unique(table[used], axis=0, return_inverse=True)


def _sparse_kinds(sides: list[Array]) -> tuple[Array, Array, Array]:
    from scipy import sparse

    table = sparse.hstack([sparse.csr_array(side) for side in sides], "csr")
    table.eliminate_zeros()
    table.sort_indices()
    used = np.diff(table.indptr) > 0
    table = table[used]
    entries = np.stack([table.indices, table.data], axis=1).astype(">i8")
    keys = np.array([row.tobytes() for row in np.split(entries, table.indptr[1:-1])], object)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return used, table[first], kind


@dataclass(frozen=True)
class Units:
    """Tallies of the independent units, one row for each kind, and how many are of that kind."""

    tally: Tally
    count: Array

    @classmethod
    def of(cls, true: Array, predicted: Array, unit: Array, classes: int) -> Self:
        """`unit` numbers each image's unit."""
        alone = np.bincount(unit)[unit] == 1
        # Lone images differ only in their cell of the matrix, which keeps the rows few.
        cells, count = np.unique(true[alone] * classes + predicted[alone], return_counts=True)
        groups, group = np.unique(unit[~alone], return_inverse=True)
        row = np.concatenate([np.arange(len(cells)), len(cells) + group])
        true = np.concatenate([cells // classes, true[~alone]])
        predicted = np.concatenate([cells % classes, predicted[~alone]])
        shape = (len(cells) + len(groups), classes)
        ones = np.ones(len(row), np.int64)
        entries = [(ones * (true == predicted), true), (ones, true), (ones, predicted)]
        tally = Tally(*(_table(values, row, column, shape) for values, column in entries))
        return cls(tally, np.concatenate([count, np.ones(len(groups), np.int64)]))

    def evidence(self, metric: Metric) -> Evidence:
        return Evidence.of(metric.parts(self.tally), self.count)


@dataclass(frozen=True)
class Evidence:
    """What the units say about one metric."""

    parts: list[Ratios]
    count: Array
    formula: Callable[[list[Ratios]], Array] = combine
    """It must rise with each ratio."""

    @classmethod
    def of_shares(cls, shares: Sequence[tuple[Array, Array]], unit: Array) -> Self:
        """Each share is two masks over the images: its hits, and all that it is a share of."""
        unit = np.unique(unit, return_inverse=True)[1]
        sums = [[np.bincount(unit, mask)[:, None] for mask in share] for share in shares]
        return cls.of([(hits, totals) for hits, totals in sums], np.ones(unit.max() + 1))

    @classmethod
    def of(cls, parts: list[Ratios], count: Array) -> Self:
        # Merged and sorted, the units give the same draws whatever their names or order.
        sides = [side for part in parts for side in part]
        is_dense = all(isinstance(side, np.ndarray) for side in sides)
        used, kinds, kind = (_dense_kinds if is_dense else _sparse_kinds)(sides)
        width = kinds.shape[1] // len(sides)
        sides = [kinds[:, i * width : (i + 1) * width].astype(float) for i in range(len(sides))]
        merged = np.bincount(kind.reshape(-1), count[used], kinds.shape[0])
        return cls(list(zip(sides[::2], sides[1::2], strict=True)), merged)

    @property
    def units(self) -> int:
        return round(float(self.count.sum()))

    @cached_property
    def trials(self) -> tuple[float, float] | None:
        """(right, all), if the units are equal and each is wholly right or wholly wrong."""
        hits, totals = self.parts[0]
        if len(self.parts) > 1 or hits.shape[1] > 1 or len(np.unique(totals)) > 1:
            return None
        if ((hits > 0) & (hits < totals)).any():
            return None
        return float(self.count[hits[:, 0] > 0].sum()), float(self.count.sum())

    def lower(self, confidence: float) -> float:
        """The one-sided lower bound."""
        if self.trials:
            return clopper_pearson_lower(*self.trials, confidence)
        return float(np.quantile(self._draws[0], 1 - confidence))

    def upper(self, confidence: float) -> float:
        if self.trials:
            right, total = self.trials
            return 1 - clopper_pearson_lower(total - right, total, confidence)
        return float(np.quantile(self._draws[1], confidence))

    def interval(self) -> tuple[float, float]:
        """Two-sided, 95%."""
        return self.lower(0.975), self.upper(0.975)

    def growth_needed(self, threshold: float, confidence: float) -> float | None:
        """How many times as much of the same evidence lifts the bound over `threshold`."""

        def enough(factor: float) -> bool:
            return replace(self, count=self.count * factor).lower(confidence) > threshold

        low, high = 1.0, 2.0
        while not enough(high):
            low, high = high, high * 4
            if high > 1e5:
                return None
        while high > low * 1.01:
            middle = (low * high) ** 0.5
            low, high = (low, middle) if enough(middle) else (middle, high)
        return high

    @cached_property
    def _draws(self) -> tuple[Array, Array]:
        random = np.random.RandomState(0)  # NumPy promises never to change this stream
        at_once = max(1, min(_DRAWS, _WEIGHTS_AT_ONCE // max(self.parts[0][0].shape)))
        heaviest = [self._heaviest(totals) for _, totals in self.parts]
        lows, highs = [], []
        for _ in range(-(-_FEWEST_DRAWS // at_once)):
            weights = random.standard_gamma(self.count, (at_once, len(self.count)))
            imagined = random.standard_exponential((at_once, 1))
            low, high = [], []
            for (hits, totals), unit in zip(self.parts, heaviest, strict=True):
                right, extra = weights @ hits, imagined * unit
                total = weights @ totals + extra
                low.append((right, total))
                high.append((right + extra, total))
            lows.append(self.formula(low))
            highs.append(self.formula(high))
        return np.concatenate(lows), np.concatenate(highs)

    def _heaviest(self, totals: Array) -> Array:
        sums = self.count @ totals
        row = (totals @ (1 / np.maximum(sums, 1))).argmax()
        heaviest = (np.arange(totals.shape[0]) == row) @ totals
        return np.where(sums == 0, 1, heaviest)  # a ratio of nothing could be anything
