import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from crackqa.metrics import intervals
from crackqa.metrics.paired import Paired, holm, sign_flip_p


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


@pytest.mark.parametrize(("units", "size"), [(100, 1), (8, 12), (40, 5)])
@pytest.mark.parametrize(("worse", "better"), [(0.03, 0), (0.1, 0.05), (0.05, 0.05)])
def test_the_interval_covers_the_true_drop(units, size, worse, better, monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 2000)
    random, unit, covered = np.random.RandomState(0), np.repeat(range(units), size), 0
    for _ in range(300):
        fate = random.rand(units)[unit]
        low, high = Paired.of(fate < 1 - better, fate >= worse, unit).drop_interval()
        covered += low <= worse - better <= high
    assert covered >= stats.binom.ppf(0.001, 300, 0.95)
