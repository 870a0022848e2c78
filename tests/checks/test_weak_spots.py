import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import fisher_exact

from crackqa import evaluate
from crackqa.checks.weak_spots import Spot, weakest
from crackqa.metrics.stratified import Excess

import kit

LABELS = np.arange(500) % 5
RATES = np.array([0.10, 0.06, 0.32, 0.14, 0.08])[LABELS]


def spots(random):
    """Fifths of eight figures, one of which goes with the weak class, and 50 small groups."""
    figures = random.randn(8, 500)
    figures[1] += 2 * (LABELS == 2)
    orders = np.argsort(figures)
    fifths = [end for order in orders for end in (order[:100], order[-100:])]
    return [
        Spot(str(n), one) for n, one in enumerate([*fifths, *np.split(random.permutation(500), 50)])
    ]


@pytest.mark.parametrize("rates", [RATES, RATES / 8])
def test_mistakes_at_random_are_seldom_a_finding(rates):
    random = np.random.RandomState(0)
    found = [weakest(spots(random), random.rand(500) < rates, LABELS) for _ in range(400)]
    assert sum(map(bool, found)) < 0.05 * 400


def test_a_gap_of_25_points_on_a_fifth_is_found():
    random, found = np.random.RandomState(0), 0
    for _ in range(200):
        every = spots(random)
        rates = RATES + 0.25 * np.isin(np.arange(500), every[0].inside)
        found += weakest(every, random.rand(500) < rates, LABELS) is every[0]
    assert found >= 0.9 * 200


@given(st.integers(0, 10**6))
def test_with_one_class_it_is_fisher_s_test(seed):
    wrong, inside = np.random.RandomState(seed).rand(2, 60) < [[0.7], [0.4]]
    table = [[(a & b).sum() for b in (wrong, ~wrong)] for a in (inside, ~inside)]
    ours = Excess.of(wrong, np.zeros(60, int), np.flatnonzero(inside)).p_value
    assert ours == pytest.approx(fisher_exact(table, "greater").pvalue)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("dark", "the darkest fifth: 50% right of 40, against 100% elsewhere"),
        ("large", "the largest images: 50% right of 40"),
        ("folder", "the folder */night/: 50% right of 40"),
        ("column", "weather = rain: 50% right of 40"),
    ],
)
def test_what_a_weak_spot_may_be(cause, words, tmp_path):
    rows, answers = [("path", "label", "weather")], [("path", "predicted")]
    for number in range(200):
        label, spot = number % 5, cause if number < 40 else None
        pixels = kit.picture(0, number, (40, 40) if spot == "large" else (32, 32))
        path = f"{label}/{'night' if spot == 'folder' else 'day'}/{number}.png"
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels // 2 if spot == "dark" else pixels).save(tmp_path / path)
        rows.append((path, label, "rain" if spot == "column" else "dry"))
        answers.append((path, (label + (number < 20)) % 5))
    result = evaluate(
        kit.write_csv(tmp_path / "p.csv", answers), kit.write_csv(tmp_path / "set.csv", rows)
    )
    [found] = [one for one in result.findings if one.kind == "weak_spot"]
    assert (words in found.message, len(found.files)) == (True, 20)


def test_a_weak_class_is_no_weak_spot(tmp_path):
    data = kit.make_set(tmp_path / "set")
    answers = kit.answers_csv(tmp_path / "p.csv", data, kit.relative_paths(data)[120:140])
    assert kit.finding(evaluate(answers, data), "weak_spot") is None
