import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackqa import CrackQAError, evaluate
from crackqa.samples.classes import Classes
from crackqa.scoring.decisions import DecisionRule

import kit

SMALL = {"size": 8, "resize": "skimage"}
SURE = np.eye(5).repeat(30, axis=0) * 0.95 + 0.01
CRACK = {"crack": kit.NAMES[:4]}


def changed(rows, scores):
    result = SURE.copy()
    result[rows] = scores
    return result


@given(st.integers(0, 10**6), st.floats(0.01, 0.99), st.integers(0, 4))
def test_the_rule_as_one_would_write_it(seed, limit, no_crack):
    logits = np.random.RandomState(seed).normal(0, 2, (20, 5))
    rule = DecisionRule(Classes(tuple("abcde"), ("",) * 5), limit, limit, no_crack)
    for row, predicted, to_review in zip(logits, *rule.decide(logits, "logits"), strict=True):
        p = np.exp(row) / np.exp(row).sum()
        kind = max(set(range(5)) - {no_crack}, key=p.__getitem__)
        assert predicted == (kind if 1 - p[no_crack] > limit else no_crack)
        assert to_review == (p.max() < limit)


@pytest.mark.parametrize(("sound", "found"), [("1", "0"), ("0", "1")])
def test_a_threshold_replaces_a_half_for_a_lone_sigmoid(sound, found, tmp_path):
    data = kit.make_set(tmp_path, [[2, 0], [0, 2]])

    def model(batch):
        of_crack = np.where(kit.nearest_colour(batch).argmax(axis=1) == int(found), 0.3, 0.1)
        return of_crack if found == "1" else 1 - of_crack

    def accuracy(**production):
        return evaluate(model, data, no_crack=sound, production=production).matrix.accuracy

    assert [accuracy(), accuracy(crack_threshold=0.2), accuracy(crack_threshold=0.3)] == [
        0.5,
        1,
        0.5,
    ]


def test_merged_kinds_add_up_and_survive_predictions_csv(good, tmp_path):
    file = kit.scores_csv(tmp_path / "p.csv", good, changed(slice(0, 2), [0.15] * 4 + [0.4]))
    assert evaluate(file, good, labels=CRACK).matrix.counts.tolist() == [[118, 2], [0, 30]]
    settings = {"labels": CRACK, "production": {"crack_threshold": 0.55}}
    first = evaluate(file, good, **settings)
    first.write_reports(tmp_path / "out")
    again = evaluate(tmp_path / "out/predictions.csv", good, **settings)
    assert first.matrix.counts.tolist() == again.matrix.counts.tolist() == [[120, 0], [0, 30]]
    with pytest.raises(CrackQAError, match=r"was decided with crack_threshold = 0\.55"):
        evaluate(tmp_path / "out/predictions.csv", good, labels=CRACK)


@pytest.mark.parametrize(
    ("scores", "words"), [(SURE / 2, "add up to between 0.50"), (SURE * 100, "like percentages")]
)
@pytest.mark.parametrize("key", ["crack_threshold", "review_below"])
def test_a_rule_needs_probabilities(scores, words, key, good, tmp_path):
    file = kit.scores_csv(tmp_path / "p.csv", good, scores)
    assert "tradeoff" not in evaluate(file, good).record.details
    with pytest.raises(CrackQAError, match=f"`{key}` needs probabilities.*{words}"):
        evaluate(file, good, production={key: 0.6})
    with pytest.raises(CrackQAError, match="has no scores"):
        evaluate(kit.answers_csv(file, good), good, production={key: 0.6})


def test_a_threshold_needs_the_sound_class(good):
    with pytest.raises(CrackQAError, match='no_crack = "e"'):
        evaluate(
            kit.nearest_colour, good, classes=list("abcde"), production={"crack_threshold": 0.5}
        )


def test_the_baseline_shares_the_rule_or_has_its_own(good, tmp_path):
    file = kit.scores_csv(tmp_path / "p.csv", good, changed(slice(0, 9), [0.7, 0, 0, 0, 0.3]))

    def turned_wrong(**own):
        settings = {"production": {"crack_threshold": 0.8}, "baseline": {"model": file, **own}}
        return len(evaluate(file, good, **settings).record.baseline.turned_wrong)

    assert turned_wrong() == 0
    assert turned_wrong(crack_threshold=0.6) == turned_wrong(crack_threshold=False) == 9


def test_field_tests_use_the_rule(good):
    def doubts_in_the_dark(batch):
        brightest = batch.mean(axis=(1, 2)).max(axis=1, keepdims=True)
        answers = np.eye(5)[kit.nearest_colour(batch).argmax(axis=1)]
        return np.where(brightest < 0.72, 0.7 * answers + 0.3 * np.eye(5)[4], answers)

    settings = {"preprocess": SMALL, "robustness": {"darker": {"limit": 0.1, "strength": 0.12}}}
    assert evaluate(doubts_in_the_dark, good, **settings)
    strict = evaluate(doubts_in_the_dark, good, production={"crack_threshold": 0.8}, **settings)
    assert kit.failed(strict) == ["robustness[darker]"]


def test_review_must_hold_under_another_resize(good):
    def doubts_rough_pixels(batch):
        is_rough = np.abs(np.diff(batch, axis=1)).mean(axis=(1, 2, 3)) > 0.07
        return np.where(is_rough, 0.01, 9)[:, None] * kit.nearest_colour(batch)

    settings = {"production": {"review_below": 0.6}}
    assert evaluate(doubts_rough_pixels, good, preprocess=SMALL, **settings)
    with pytest.raises(CrackQAError, match="depends on the resize"):
        evaluate(doubts_rough_pixels, good, preprocess={"size": 8}, **settings)
