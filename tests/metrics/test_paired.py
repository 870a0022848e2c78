import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from crackqa.metrics.paired import Paired, holm, holm_levels, sign_flip_p

RUNS = 200


@given(st.integers(0, 400), st.integers(1, 400))
def test_lone_images_get_the_exact_mcnemar_test(turned_right, turned_wrong):
    was_right = np.arange(turned_right + turned_wrong) < turned_wrong
    ours = Paired.of(was_right, ~was_right, np.arange(len(was_right))).p_worse()
    theirs = stats.binomtest(turned_wrong, len(was_right), alternative="greater").pvalue
    assert ours == pytest.approx(theirs, rel=1e-6)


@given(st.lists(st.integers(-6, 6), min_size=2, max_size=9))
def test_groups_get_the_exact_permutation_test(net):
    theirs = stats.permutation_test(
        [net], np.sum, permutation_type="samples", alternative="less", n_resamples=np.inf
    )
    assert sign_flip_p(np.array(net)) == pytest.approx(theirs.pvalue)


@settings(max_examples=15)  # statsmodels collects garbage on every call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1].tolist())


@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=8))
def test_holm_s_levels_agree_with_its_adjusted_values(p_values):
    levels = holm_levels(p_values, 0.0501)
    assert (np.array(p_values) <= levels).tolist() == [p <= 0.0501 for p in holm(p_values)]


@given(
    st.lists(st.integers(-4, 2), min_size=1, max_size=25),
    st.sampled_from([1, 4, 9]),
    st.sampled_from([0.05, 0.025, 0.01]),
)
def test_the_interval_and_the_test_agree(net, size, level):
    net = np.clip(net, -size, size)
    pair = Paired(net[net > 0].sum(), -net[net < 0].sum(), net, np.full(len(net), size))
    low, high = pair.drop_interval(level)
    assert (low > 0) == (pair.p_worse() <= level)
    assert -1 <= low <= float(pair.drop) <= high <= 1


@pytest.mark.parametrize(("worse", "better", "images"), [(9, 65, 500), (7, 1, 40), (0, 0, 100)])
def test_lone_images_get_the_melded_interval(worse, better, images):
    net = np.repeat([-1, 1, 0], [worse, better, images - worse - better])
    low, _ = Paired(better, worse, net, np.ones(images, int)).drop_interval()
    random, moved = np.random.RandomState(1), worse + better
    direction = 2 * random.beta(worse + 1e-9, better + 1, 10**5) - 1
    share = random.beta(moved + (direction < 0), images - moved + (direction > 0))
    assert low == pytest.approx(np.quantile(direction * share, 0.025), abs=0.006)


@pytest.mark.parametrize(("units", "size"), [(100, 1), (1500, 1), (8, 12), (40, 5), (56, None)])
@pytest.mark.parametrize(("worse", "better"), [(0.03, 0), (0.1, 0.05), (0.05, 0.05)])
@pytest.mark.parametrize("together", ["both", "losses", "neither"])
def test_the_interval_covers_the_true_drop(units, size, worse, better, together):
    """What goes `together` befalls whole units; the rest, single images."""
    random, covered = np.random.RandomState(0), 0
    for _ in range(RUNS):
        unit = np.repeat(range(units), size or random.geometric(1 / 9, units))
        by_unit, by_image = random.rand(units)[unit], random.rand(len(unit))
        lost = (by_image if together == "neither" else by_unit) < worse
        luck = random.rand(units)[unit] if together == "both" else random.rand(len(unit))
        gained = ~lost & (luck < better / (1 - worse))
        low, high = Paired.of(~gained, ~lost, unit).drop_interval(0.05)
        covered += low <= worse - better <= high
    assert covered >= 0.93 * RUNS
