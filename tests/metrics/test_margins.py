from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric
from crackqa.metrics.margins import margin


@given(st.integers(0, 5000), st.integers(1, 500), st.integers(0, 99))
def test_the_margin_of_a_share_is_exact(right, wrong, percent):
    threshold, metric = Fraction(percent, 100), Metric("recall", (0,))
    found = margin(
        metric, np.array([[right, wrong], [0, 9]]), lambda m: metric.exact(m) - threshold
    )
    most_failing = int(threshold * (right + wrong))
    assert found == (right - most_failing if right > most_failing else right - most_failing - 1)


def fewest_moves(metric, counts, threshold):
    passing, frontier, moves = metric.exact(counts) > threshold, [counts], 0
    while all((metric.exact(matrix) > threshold) == passing for matrix in frontier):
        following = {}
        for matrix in frontier:
            for true, other in zip(*np.nonzero(1 - np.eye(3)), strict=True):
                moved = matrix.copy()
                moved[true, true] += -1 if passing else 1
                moved[true, other] += 1 if passing else -1
                if moved.min() >= 0:
                    following[moved.tobytes()] = moved
        frontier, moves = list(following.values()), moves + 1
    return moves if passing else -moves


@pytest.mark.parametrize("name", [*OVERALL, *PER_CLASS])
@pytest.mark.parametrize("threshold", [Fraction(80, 100), Fraction(90, 100)])
def test_every_margin_matches_an_exhaustive_search(name, threshold):
    counts = np.array([[17, 2, 1], [3, 25, 0], [0, 3, 12]])
    metric = Metric(name, (0,) if name in PER_CLASS else (0, 1, 2))
    found = margin(metric, counts, lambda matrix: metric.exact(matrix) - threshold)
    assert found == fewest_moves(metric, counts, threshold)


@pytest.mark.parametrize("name", OVERALL)
@pytest.mark.parametrize("accuracy", [0.5, 0.99])
def test_a_thousand_classes_take_few_steps(name, accuracy):
    random, true = np.random.RandomState(0), np.arange(30_000) % 1000
    predicted = np.where(random.rand(30_000) < accuracy, true, random.randint(0, 1000, 30_000))
    counts = np.bincount(true * 1000 + predicted, minlength=10**6).reshape(1000, 1000)
    metric, steps = Metric(name, tuple(range(1000))), []
    found = margin(metric, counts, lambda m: steps.append(1) or metric.exact(m) - Fraction(9, 10))
    assert len(steps) < 100
    if name == "accuracy":
        assert found == counts.trace() - 27_000 - (accuracy < 0.9)
    assert 0.2 < found / (counts.trace() - 27_000) < 1.1
