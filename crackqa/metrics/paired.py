"""Two sets of answers on the same images.

The test and the interval are one method. A change is the share of the images that moved, times
the balance of their direction. The sign-flip test, tilted, gives the direction's confidence
distribution, Gaffke's draws give the share's, and the two are melded. For lone images that is
Fay and Lumbard's interval for the exact McNemar test.
"""

import bisect
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.special import log_ways

_TAIL = 0.025
_TAIL_OF_BETTER = 0.02  # beside a test for worse at 0.05, this keeps the coverage at 93% or more
_DRAWS = 4000


@dataclass(frozen=True)
class Paired:
    """How the answers changed from the first set to the second."""

    turned_right: int
    turned_wrong: int
    net: Array
    """For each unit, the images that turned right less those that turned wrong."""
    size: Array

    @classmethod
    def of(cls, was_right: Array, is_right: Array, unit: Array) -> Self:
        change = is_right.astype(np.int64) - was_right
        _, unit, size = np.unique(unit, return_inverse=True, return_counts=True)
        net = np.bincount(unit, change).astype(np.int64)
        return cls(int((change > 0).sum()), int((change < 0).sum()), net, size)

    @property
    def images(self) -> int:
        return int(self.size.sum())

    @property
    def drop(self) -> Fraction:
        return Fraction(self.turned_wrong - self.turned_right, self.images)

    def drop_interval(self, level: float = _TAIL) -> tuple[float, float]:
        """95%. It lies above zero if, and only if, `p_worse` is within `level`."""
        tested, cautious = _drops(self.net, self.size)
        low, is_real = np.quantile(cautious, _TAIL), self.p_worse() <= level
        if (low > 0) != is_real:  # near zero, the test's own level decides
            low = np.quantile(tested, level).clip(*((1e-9, 1) if is_real else (-1, 0)))
        high = -np.quantile(_drops(-self.net, self.size)[1], _TAIL_OF_BETTER)
        return max(float(low), -1.0), min(float(high), 1.0)

    def p_worse(self) -> float:
        return sign_flip_p(self.net)

    def margin(self, limit: Fraction, level: float, other_ps: list[float]) -> int:
        """The mistakes that would put the drop over `limit`, or make it significant beside
        `other_ps`; negative, the corrections that would undo that.
        """

        def fails(images: int) -> bool:
            net = _moved(self.net, images)
            is_over = Fraction(-int(net.sum()), self.images) > limit
            return is_over or holm([sign_flip_p(net), *other_ps])[0] <= level

        step = 1 if fails(0) else -1

        def flips(images: int) -> bool:
            return fails(step * images) == (step < 0)

        reach = next(2**power for power in range(64) if flips(2**power))
        return -step * bisect.bisect_left(range(reach + 1), True, reach // 2, key=flips)


def _moved(net: Array, images: int) -> Array:
    """With that many more images right, mending the losses first; negative, with more wrong."""
    net = np.sort(net[net != 0])
    if images < 0:
        return np.concatenate([net, np.full(-images, -1)])
    losses = -np.minimum(net, 0)
    mended = np.diff(np.minimum(losses.cumsum(), images), prepend=0)
    return np.concatenate([net + mended, np.ones(images - mended.sum(), np.int64)])


def _drops(net: Array, size: Array) -> tuple[Array, Array]:
    """Draws of the least that the drop may be. Of the first, the share up to 0 is the p-value.

    The second allow for an unseen unit of the mean size that wholly turns right.
    """
    moved = np.abs(net)
    chances = np.zeros(1)
    if (net < 0).any():
        seen, spread = -net[net < 0].sum() / moved.sum(), np.linalg.norm(net) / moved.sum()
        chances = np.union1d((seen + spread * np.linspace(-4, 2, 61)).clip(0, 1), [0, 0.5, 1])
    below = np.maximum.accumulate(_tilted_p(net, chances))
    direction = 2 * np.interp((np.arange(_DRAWS) + 0.5) / _DRAWS, below, chances) - 1
    kinds, count = np.unique(np.stack([moved, size], axis=1), axis=0, return_counts=True)
    random = np.random.RandomState(0)
    weights = random.standard_gamma(count, (_DRAWS, len(count)))
    unseen = random.standard_exponential(_DRAWS)
    total = weights @ kinds[:, 1] + unseen * size.mean()
    tested = direction * (weights @ kinds[:, 0] + unseen * (direction < 0)) / total
    return tested, tested - unseen * (size.mean() - 1) / total


def sign_flip_p(net: Array) -> float:
    """The chance of so low a sum if each unit's net change could as well have had the other sign.

    With one image to a unit, this is the one-sided exact McNemar test.
    """
    return float(_tilted_p(net, np.array([0.5]))[0])


def _tilted_p(net: Array, chances: Array) -> Array:
    """The same, for each of the `chances` that a unit's change is a loss."""
    from scipy.special import xlogy

    most = net[net > 0].sum() + 1
    sums, loss = np.ones((len(chances), 1)), chances[:, None]  # the chance of each sum of gains
    for size, units in zip(*np.unique(np.abs(net[net != 0]), return_counts=True), strict=True):
        gains = np.arange(units + 1)
        ways = log_ways(units, gains)
        binomial = np.zeros((len(chances), size * units + 1))
        binomial[:, ::size] = np.exp(ways + xlogy(gains, 1 - loss) + xlogy(units - gains, loss))
        sums = np.array(
            [row[:most] for row in map(np.convolve, sums, binomial[:, :most], strict=True)]
        )
    return np.asarray(np.minimum(1.0, sums.sum(axis=1)))


def holm_levels(p_values: list[float], level: float) -> list[float]:
    """What each must be within for `holm` to reject it."""
    left = sum(p > level for p in holm(p_values))
    return [level / (left + (p <= level)) for p in holm(p_values)]


def holm(p_values: list[float]) -> list[float]:
    """Adjust p-values so that the chance of any false alarm among them stays at the level."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(stepped[rank])) for rank in np.argsort(order)]
