"""Two special functions. SciPy has both, but importing it takes a fifth of a cached run."""

import math
from functools import cache
from itertools import count

import numpy as np

from crackqa.arrays import Array

_MOST_STEPS = 200
_PRECISION = 1e-13


def log_ways(total: int, chosen: Array | int) -> Array:
    """The logarithm of the binomial coefficient; minus infinity where there is no way."""
    table, within = _log_factorials(int(total).bit_length()), np.clip(chosen, 0, total)
    return np.where(within == chosen, table[total] - table[within] - table[total - within], -np.inf)


@cache
def _log_factorials(bits: int) -> Array:
    return np.array([math.lgamma(number + 1) for number in range(2**bits)])


def beta_quantile(a: float, b: float, chance: float) -> float:
    """By Newton's method, or by bisection where that would leave the bracket."""
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    low, high, x = 0.0, 1.0, a / (a + b)
    for _ in range(_MOST_STEPS):
        weight = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
        if x < (a + 1) / (a + b + 2):
            below = weight / (a * _continued_fraction(a, b, x))
        else:
            below = 1 - weight / (b * _continued_fraction(b, a, 1 - x))
        low, high = (x, high) if below < chance else (low, x)
        step = (chance - below) * x * (1 - x) / weight if weight else math.inf
        if min(abs(step), high - low) <= _PRECISION * x:
            break
        x = x + step if low < x + step < high else (low + high) / 2
    return x


def _continued_fraction(a: float, b: float, x: float) -> float:
    """Of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for place in count(1):
        m = place // 2
        term = -(a + m) * (a + b + m) if place % 2 else m * (b - m)
        term *= x / ((a + place - 1) * (a + place))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        value *= upper * lower
        if place % 2 and not abs(upper * lower - 1) > _PRECISION / 100:
            break
    return value
