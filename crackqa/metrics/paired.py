"""Two sets of answers on the same images."""

import bisect
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from crackqa.arrays import Array
from crackqa.metrics.intervals import Evidence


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

    def drop_interval(self) -> tuple[float, float]:
        """Two-sided, 95%: the drop, from -1 to 1, is rescaled to a share and bounded as one."""
        parts = [((self.size - self.net)[:, None], 2 * self.size[:, None])]
        low, high = Evidence.of(parts, np.ones(len(self.size))).interval()
        return 2 * low - 1, 2 * high - 1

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


def sign_flip_p(net: Array) -> float:
    """The chance of so low a sum if each unit's net change could as well have had the other sign.

    With one image to a unit, this is the one-sided exact McNemar test.
    """
    from scipy.special import gammaln

    chances = np.ones(1)  # of each possible sum of the gains
    for size, units in zip(*np.unique(np.abs(net[net != 0]), return_counts=True), strict=True):
        gains = np.arange(units + 1)
        ways = gammaln(units + 1) - gammaln(gains + 1) - gammaln(units - gains + 1)
        binomial = np.zeros(size * units + 1)
        binomial[::size] = np.exp(ways - units * np.log(2))
        chances = np.convolve(chances, binomial)
    return min(1.0, float(chances[: net[net > 0].sum() + 1].sum()))


def holm(p_values: list[float]) -> list[float]:
    """Adjust p-values so that the chance of any false alarm among them stays at the level."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(stepped[rank])) for rank in np.argsort(order)]
