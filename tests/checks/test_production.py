"""Prevalence, review, the trade-off, budgets, and thresholds that are switched off."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.stats.proportion import proportion_confint

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.checks.tradeoff import _highest_threshold
from crackqa.metrics.curves import Roc, alarm_precision, reliability
from crackqa.metrics.intervals import Evidence
from crackqa.verdict.verify import objections

import kit

DOUBT = [0.3, 0.4, 0.1, 0.1, 0.1]


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    return kit.make_set(tmp_path_factory.mktemp("forty"), kit.diagonal(40))


@pytest.fixture
def judge(forty, tmp_path):
    def run(*changes, **settings):
        scores = np.eye(5).repeat(40, axis=0) * 0.95 + 0.01
        for rows, row in changes:
            scores[rows] = row
        return evaluate(kit.scores_csv(tmp_path / "p.csv", forty, scores), forty, **settings)

    return run


def test_alarms_at_a_prevalence(judge):
    changes = (slice(0, 2), np.eye(5)[4]), (slice(160, 162), np.eye(5)[0])
    settings = {"production": {"prevalence": 0.05}, "thresholds": {"alarm_precision": 0.5}}
    result = judge(*changes, **settings)
    figures = result.record.details["prevalence"]
    assert figures.alarm_precision.value == pytest.approx(0.05 * 158 / (0.05 * 158 + 0.95 * 8))
    assert figures.missed_per_1000.value == pytest.approx(50 * 2 / 160)
    assert figures.false_alarms_per_1000.interval == pytest.approx(
        950 * np.array(proportion_confint(2, 40, method="beta"))
    )
    assert (result.accepted, result.gate("alarm_precision").margin) == (True, 1)
    assert kit.failed(judge(*changes, (162, np.eye(5)[0]), **settings)) == ["alarm_precision"]
    assert "alarm_precision" in kit.failed(judge(*changes, confidence=0.9, **settings))


@pytest.mark.parametrize(("sensitivity", "specificity"), [(0.96, 0.92), (0.8, 0.995)])
def test_the_interval_of_alarm_precision_covers(sensitivity, specificity):
    random, cracks, covered = np.random.RandomState(0), np.arange(300) < 200, 0
    for _ in range(100):
        right = random.rand(300) < np.where(cracks, sensitivity, specificity)
        shares = [(right & cracks, cracks), (right & ~cracks, ~cracks)]
        evidence = replace(
            Evidence.of_shares(shares, np.arange(300)),
            formula=lambda parts: alarm_precision(0.05, *(a / b for a, b in parts)),
        )
        low, high = evidence.interval()
        covered += low <= alarm_precision(0.05, sensitivity, specificity) <= high
    assert covered >= 93


def test_reviewed_images_leave_the_matrix_and_are_gated(judge, tmp_path):
    assert "recall[longitudinal]" in kit.failed(judge((slice(0, 10), DOUBT)))
    result = judge((slice(0, 10), DOUBT), production={"review_below": 0.5})
    assert (result.accepted, result.matrix.counts.sum()) == (True, 190)
    assert result.record.details["review"]["longitudinal"].would_be_wrong == 10
    result.write_reports(tmp_path / "out")
    line = "review_below 0.5; 5.0% (10/200) of the images left to review"
    assert line in (tmp_path / "out/summary.md").read_text()
    spread = (slice(0, 200, 9), DOUBT)
    assert kit.failed(judge(spread, production={"review_below": 0.5})) == ["review_share"]
    eased = judge(spread, production={"review_below": 0.5, "max_review": 0.2})
    assert (eased.accepted, eased.record.eased[0]) == (True, "review_share 20% (max_review)")


@pytest.mark.parametrize(("rows", "words"), [(15, "only 25 distinct"), (40, "all its images")])
def test_a_class_cannot_hide_in_review(rows, words, judge):
    result = judge((slice(0, rows), DOUBT), production={"review_below": 0.5, "max_review": 0.5})
    assert words in result.gate("recall[longitudinal]").message
    assert not result


def test_a_model_that_decides_nothing_is_rejected(judge, forty, tmp_path):
    old = kit.answers_csv(tmp_path / "old.csv", forty)
    production = {"review_below": 0.99, "max_review": 1, "prevalence": 0.1}
    result = judge(production=production, baseline=old)
    result.write_reports(tmp_path / "out")
    assert kit.failed(result) == kit.NINE


def test_review_does_not_hide_a_regression(judge, forty, tmp_path):
    old = kit.answers_csv(tmp_path / "old.csv", forty)
    result = judge((slice(0, 10), DOUBT), production={"review_below": 0.5}, baseline=old)
    assert kit.failed(result) == ["no_regression[accuracy]", "no_regression[longitudinal]"]


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_curves_agree_with_scikit_learn(seed, decimals):
    random, truth = np.random.RandomState(seed), np.arange(80) < 50
    scores = (random.rand(80) * 0.7 + 0.3 * truth).round(decimals)
    roc = Roc.of(truth, scores)
    assert roc.auc == pytest.approx(roc_auc_score(truth, scores))
    assert np.allclose(roc, roc_curve(truth, scores, drop_intermediate=False)[:2])
    means, shares, _ = zip(*reliability(truth, scores), strict=True)
    assert np.allclose([shares, means], calibration_curve(truth, scores, n_bins=10))


def test_a_threshold_keeps_its_sensitivity_with_its_confidence():
    random, alone = np.random.RandomState(0), np.arange(200)
    limits = np.array([_highest_threshold(random.rand(200), alone, 0.9) for _ in range(1000)])
    assert 0.95 <= (1 - limits > 0.9).mean() < 0.99
    scores = random.rand(200)
    assert _highest_threshold(scores, alone, 0.99) is None
    assert _highest_threshold(scores, alone // 20, 0.9) is None


def test_a_suggested_threshold_gives_what_the_table_says(judge):
    of_crack = np.random.RandomState(1).beta(5, 1, 200)
    of_crack[160:] = 1 - of_crack[160:]
    rows = (slice(None), np.column_stack([of_crack, np.zeros((200, 3)), 1 - of_crack]))
    *shown, beyond = judge(rows).record.details["tradeoff"].choices
    assert (beyond.point, beyond.cracks_needed) == (None, 299)
    for point in (choice.point for choice in shown):
        view = judge(rows, production={"crack_threshold": point.crack_threshold}).metrics.crack
        assert (view.sensitivity, view.specificity) == (point.sensitivity, point.specificity)


def test_size(checkpoint, good):
    megabytes = sum(file.stat().st_size for file in checkpoint.glob("model.*")) / 1e6
    gate = evaluate(checkpoint, good, production={"max_size_mb": 1}).gate("size")
    assert (gate.passed, gate.value) == (True, pytest.approx(megabytes, abs=0.001))
    assert kit.failed(evaluate(checkpoint, good, production={"max_size_mb": 0.001})) == ["size"]


def test_latency_is_the_median_of_warm_calls_on_one_image(good, monkeypatch):
    clock, lone_calls = [0.0], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def model(batch):
        lone_calls.extend([batch.tobytes()] if len(batch) == 1 else [])
        clock[0] += 0.5 if len(lone_calls) <= 3 or len(lone_calls) % 10 == 0 else 1 / 64
        return kit.nearest_colour(batch)

    result = evaluate(model, good, production={"max_latency_ms": 16})
    latency = result.record.details["budgets"]
    assert (result.accepted, latency.median_ms, latency.p95_ms > 100) == (True, 15.63, True)
    assert latency.machine in result.gate("latency").message
    assert len(set(lone_calls)) >= 15
    assert kit.failed(evaluate(model, good, production={"max_latency_ms": 15})) == ["latency"]


def test_latency_is_measured_also_when_every_score_is_cached(checkpoint, good):
    evaluate(checkpoint, good)
    result = evaluate(checkpoint, good, production={"max_latency_ms": 1e-6})
    assert (result.record.cache["scores_computed"], kit.failed(result)) == (0, ["latency"])


def test_a_threshold_that_is_off_is_an_easing(checkpoint, weak, tmp_path):
    settings = {
        "thresholds": {"macro_f1": False, "f1": False, "class": {"block": {"recall": False}}}
    }
    record = evaluate(checkpoint, weak, **settings).record
    assert (record.verdict, record.eased) == ("accepted", ["recall[block] off", "macro_f1 off"])
    assert objections(record, str(checkpoint), load_settings(None, settings, tmp_path)) == []
    assert objections(record, str(checkpoint), None)
    assert objections(record, str(checkpoint), load_settings(None, {}, tmp_path))


def test_min_images_holds_without_the_recall_gates(tmp_path):
    data = kit.make_set(tmp_path, np.diag([40, 40, 2, 40, 40]))
    result = evaluate(kit.nearest_colour, data, thresholds={"recall": False})
    assert "only 2 distinct images" in result.gate("accuracy").message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"thresholds": {"alarm_precision": 0.5}}, "prevalence = 0.05"),
        ({"thresholds": {"accuracy": True}}, "or false; not true"),
        ({"production": {"prevalence": 5}}, "Write 0.05 for 5%"),
        ({"production": {"prevalence": 0}}, "above 0"),
        ({"production": {"max_review": 0.2}}, "without `review_below`"),
        ({"production": {"max_size_mb": 5}}, "is a Python object"),
        ({"crack_threshold": 0.5}, r"belongs under \[production\]"),
    ],
)
def test_settings_that_cannot_be_honoured(settings, words, good):
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.nearest_colour, good, **settings)


def test_something_must_judge_the_answers_on_enough_images(tmp_path):
    data = kit.make_set(tmp_path, np.diag([40, 40, 40, 40, 3]))
    off = dict.fromkeys(["recall", *kit.NINE[5:]], False)
    with pytest.raises(CrackQAError, match="Every threshold is false"):
        evaluate(kit.nearest_colour, data, thresholds=off)
    thresholds = off | {"alarm_precision": 0.5, "class": {"block": {"recall": 0.9}}}
    result = evaluate(
        kit.nearest_colour, data, thresholds=thresholds, production={"prevalence": 0.1}
    )
    assert kit.failed(result) == ["alarm_precision"]
