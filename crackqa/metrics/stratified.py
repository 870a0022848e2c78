"""Whether mistakes gather in some images, beyond what their classes explain."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.special import log_ways


class Excess(NamedTuple):
    """For each stratum, a 2x2 table of the images inside or outside, and wrong or right."""

    images: Array
    wrong: Array
    inside: Array
    wrong_inside: int
    """Summed over the strata."""

    @classmethod
    def of(cls, is_wrong: Array, stratum: Array, inside: Array) -> Excess:
        """`inside` has indices."""
        images, wrong = np.bincount(stratum), np.bincount(stratum, is_wrong).astype(int)
        among = np.bincount(stratum[inside], minlength=len(images))
        return cls(images, wrong, among, int(is_wrong[inside].sum()))

    @property
    def expected(self) -> float:
        """The mistakes inside, if each stratum's fell at random."""
        return float((self.wrong * self.inside / self.images.clip(1)).sum())

    @property
    def z(self) -> float:
        """The Cochran-Mantel-Haenszel statistic."""
        n, share = self.images.clip(2), self.inside / self.images.clip(1)
        variance = (share * (1 - share) * self.wrong * (self.images - self.wrong) / (n - 1)).sum()
        return (self.wrong_inside - self.expected) / math.sqrt(variance) if variance else 0.0

    @property
    def p_value(self) -> float:
        """Exact and one-sided, from the sum of the strata's hypergeometric counts."""

        def chances(images: int, wrong: int, inside: int) -> Array:
            hits = np.arange(min(wrong, inside) + 1)
            logs = log_ways(wrong, hits) + log_ways(images - wrong, inside - hits)
            return np.asarray(np.exp(logs - log_ways(images, inside)))

        each = map(
            chances, self.images.tolist(), self.wrong.tolist(), self.inside.tolist(), strict=True
        )
        return float(reduce(np.convolve, each)[self.wrong_inside :].sum())
