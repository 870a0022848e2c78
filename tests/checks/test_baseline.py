import pytest

from crackqa import CrackQAError, evaluate

import kit


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return kit.make_set(tmp_path_factory.mktemp("large"), kit.diagonal(100))


def compare(data, tmp_path, old_wrong, new_wrong, **limits):
    def answers(name, wrong):
        paths = {
            f"{label}/{number:03}.png" for label, numbers in wrong.items() for number in numbers
        }
        return kit.answers_csv(tmp_path / name, data, paths)

    baseline = {"model": answers("old.csv", old_wrong), **limits}
    return evaluate(
        answers("new.csv", new_wrong), data, baseline=baseline, thresholds={"recall": 0.8}
    )


def test_a_small_drop_is_not_shown_to_be_worse(large, tmp_path):
    result = compare(large, tmp_path, {0: [0]}, {0: [1, 2, 3]})
    assert result.accepted
    assert "not shown to be worse" in result.gate("no_regression[longitudinal]").message
    assert result.record.baseline.turned_right == ["0/000.png"]
    assert result.record.baseline.metrics["accuracy"].change == pytest.approx(-0.004)


def test_a_real_drop_fails_within_the_limit_and_holm_spares_the_class(large, tmp_path):
    result = compare(large, tmp_path, {}, {0: range(5)})  # p = 1/32, and 5/32 after Holm
    assert kit.failed(result) == ["no_regression[accuracy]"]
    assert result.gate("no_regression[accuracy]").margin == -1
    assert result.gate("no_regression[longitudinal]").margin == 1


def test_a_drop_over_the_limit_fails_though_it_is_not_significant(large, tmp_path):
    changes = {1: range(6)}, {1: range(6, 18)}
    assert kit.failed(compare(large, tmp_path, *changes)) == ["no_regression[transverse]"]
    eased = compare(large, tmp_path, *changes, max_class_drop=0.06)
    assert eased.accepted
    assert "no_regression[block] 6 points" in eased.record.eased


def test_a_miswired_baseline_is_no_easy_win(good):
    def in_service(batch):
        return kit.nearest_colour(batch / 255)

    with pytest.raises(CrackQAError, match=r'\[baseline.preprocess\]\nscale = "0..255"'):
        evaluate(kit.nearest_colour, good, baseline=in_service)
    assert evaluate(
        kit.nearest_colour, good, baseline={"model": in_service, "preprocess": {"scale": "0..255"}}
    )


def test_a_baseline_of_other_images_is_an_error(good, large, tmp_path):
    with pytest.raises(CrackQAError, match=r"The baseline: .* other images"):
        evaluate(kit.nearest_colour, good, baseline=kit.answers_csv(tmp_path / "old.csv", large))


def test_the_words_agree_with_the_interval(large, tmp_path):
    barely = compare(large, tmp_path, {}, {0: range(5)})  # real overall, but not after Holm
    overall, own = (barely.gate(f"no_regression[{name}]") for name in ("accuracy", "longitudinal"))
    assert (overall.interval[0] > 0, own.interval[0] > 0) == (True, False)
    gain = compare(large, tmp_path, {0: range(15), 1: [0]}, {}).record.baseline.metrics
    assert [gain[f"recall[{name}]"].reading for name in kit.NAMES[:2]] == ["better", "no drop"]
