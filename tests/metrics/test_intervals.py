import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from crackqa.metrics import intervals
from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric
from crackqa.metrics.intervals import Units

ACCURACY = Metric("accuracy")
RUNS = 300
FEWEST_COVERED = stats.binom.ppf(0.001, RUNS, 0.95)


@pytest.fixture(autouse=True)
def _quick_draws(monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 2000)


def of_rights(right, unit=None):
    right = np.asarray(right, int)
    unit = np.arange(len(right)) if unit is None else np.asarray(unit)
    return Units.of(np.zeros_like(right), 1 - right, unit, 2).evidence(ACCURACY)


@given(st.integers(0, 300), st.integers(0, 30))
def test_a_share_gets_clopper_pearson(hits, misses):
    total = hits + misses + 1
    evidence = of_rights(np.arange(total) < hits)
    assert evidence.interval() == pytest.approx(proportion_confint(hits, total, method="beta"))
    one_sided = stats.binomtest(hits, total, alternative="greater").proportion_ci(0.95)
    assert evidence.lower(0.95) == pytest.approx(one_sided.low, abs=1e-9)


def test_the_general_bound_reduces_to_clopper_pearson():
    evidence = of_rights(np.arange(100) < 94)
    lows, highs = evidence._draws
    assert (np.quantile(lows, 0.025), np.quantile(highs, 0.975)) == pytest.approx(
        evidence.interval(), abs=0.004
    )


def test_few_groups_without_mistakes_are_weak_evidence():
    assert of_rights(np.ones(1000), np.arange(1000) // 200).lower(0.95) == pytest.approx(0.05**0.2)
    assert of_rights(np.ones(1000), np.zeros(1000, int)).lower(0.95) == pytest.approx(0.05)


def test_a_mistake_never_raises_the_bound():
    unit = np.arange(200) // 10
    bounds = [
        of_rights(np.arange(200) % 10 + 10 * (unit >= wrong) > 0, unit).lower(0.95)
        for wrong in (0, 1, 5, 20)
    ]
    assert bounds[1] < bounds[0] + 0.005
    assert bounds[3] < bounds[2] < bounds[1]


def test_names_and_order_do_not_matter():
    random = np.random.RandomState(0)
    right, unit, order = random.rand(300) < 0.9, random.randint(0, 30, 300), random.permutation(300)
    assert of_rights(right, unit).interval() == of_rights(right[order], 29 - unit[order]).interval()


def test_the_images_said_to_settle_it_do():
    needed = int(np.ceil(100 * of_rights(np.arange(100) < 94).growth_needed(0.9, 0.95)))
    assert stats.beta.ppf(0.05, 0.94 * needed, 0.06 * needed + 1) > 0.9
    assert stats.beta.ppf(0.05, 0.94 * (needed - 4), 0.06 * (needed - 4) + 1) < 0.9


@pytest.mark.parametrize("name", [*OVERALL, *PER_CLASS])
@pytest.mark.parametrize(
    ("sizes", "recalls"),
    [
        ((60, 60, 60), (0.9, 0.97, 0.8)),
        ((30, 300, 300), (0.8, 0.999, 0.99)),
        ((30, 30, 30), (0.99,) * 3),
    ],
)
def test_coverage_with_independent_images(name, sizes, recalls):
    chances = np.array(
        [[r if i == j else (1 - r) / 2 for j in range(3)] for i, r in enumerate(recalls)]
    )
    metric = Metric(name, (0,) if name in PER_CLASS else (0, 1, 2))
    truth = metric.exact(np.rint(chances * np.array(sizes)[:, None] * 1e6).astype(int))
    true, random, covered = np.repeat(range(3), sizes), np.random.RandomState(1), 0
    for _ in range(RUNS):
        predicted = (random.rand(len(true), 1) > chances[true].cumsum(axis=1)).sum(axis=1)
        low, high = Units.of(true, predicted, np.arange(len(true)), 3).evidence(metric).interval()
        covered += low <= truth <= high
    assert covered >= FEWEST_COVERED


@pytest.mark.parametrize("name", ["accuracy", "macro_recall", "macro_f1"])
@pytest.mark.parametrize("groups", [4, 15, 60])
@pytest.mark.parametrize(("bad_scenes", "stray_mistakes"), [(0.1, 0), (0.08, 0.01), (0, 0.1)])
def test_coverage_when_whole_scenes_go_wrong(name, groups, bad_scenes, stray_mistakes):
    truth, random, covered = (1 - bad_scenes) * (1 - stray_mistakes), np.random.RandomState(2), 0
    for _ in range(RUNS):
        unit = np.repeat(range(groups), random.randint(1, 25, groups))
        true = unit % 2
        wrong = (random.rand(groups) < bad_scenes)[unit] | (random.rand(len(unit)) < stray_mistakes)
        covered += (
            Units.of(true, true ^ wrong, unit, 2).evidence(Metric(name, (0, 1))).lower(0.95)
            <= truth
        )
    assert covered >= FEWEST_COVERED


@pytest.mark.parametrize("name", OVERALL)
def test_many_classes_get_the_same_interval_from_sparse_tallies(name, monkeypatch):
    random = np.random.RandomState(0)
    true, unit = np.arange(1200) % 60, random.randint(0, 900, 1200)
    predicted = np.where(random.rand(1200) < 0.8, true, random.randint(0, 60, 1200))

    def interval():
        return Units.of(true, predicted, unit, 60).evidence(Metric(name, (*range(60),))).interval()

    sparse = interval()
    monkeypatch.setattr(intervals, "_MOST_DENSE_CLASSES", 60)
    assert sparse == pytest.approx(interval(), abs=0.004)


def test_the_manual_s_figure_for_unseen_groups_far_larger_than_those_seen():
    random, truth, missed = np.random.RandomState(0), 49 * 5 / (49 * 5 + 100), 0
    for _ in range(300):
        is_large = random.rand(60) < 1 / 50
        unit = np.repeat(range(60), np.where(is_large, 100, 5))
        units = Units.of(np.zeros_like(unit), is_large[unit].astype(int), unit, 2)
        missed += units.evidence(Metric("accuracy")).lower(0.95) > truth
    assert missed / 300 == pytest.approx(0.30, abs=0.04)
