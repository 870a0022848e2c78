import shutil

import numpy as np
import pytest

from crackqa import CrackQAError, evaluate

import kit


def on(root, counts, **settings):
    return evaluate(kit.nearest_colour, kit.make_set(root, counts), **settings)


def test_the_wording_of_a_failure(tmp_path):
    counts = kit.diagonal(100)
    counts[2] = [19, 10, 68, 1, 2]
    assert on(tmp_path, counts).gate("recall[block]").message == (
        "block: recall 68.0% (68/100) does not exceed 90%; 23 more correct would pass; "
        "most often taken for longitudinal (19)"
    )


def test_the_threshold_itself_fails_and_an_eased_one_is_named(weak):
    assert kit.failed(evaluate(kit.nearest_colour, weak)) == ["recall[block]"]
    eased = evaluate(
        kit.nearest_colour, weak, thresholds={"class": {"2": {"recall": 0}}, "accuracy": 0.95}
    )
    assert eased.accepted
    assert eased.record.eased == ["recall[block] 0%"]


def test_unequal_sizes_are_named_as_the_cause(tmp_path):
    counts = kit.diagonal()
    counts[4] = [20, 20, 0, 0, 460]
    result = on(tmp_path, counts)
    assert kit.failed(result) == ["macro_precision"]
    assert result.gate("macro_precision").message.endswith(
        "unequal class sizes (30 to 500 images) drag precision down: class-balanced, it "
        "would be 98.5%"
    )


def test_copies_are_no_evidence(tmp_path):
    root = kit.make_set(tmp_path, np.diag([30, 29, 30, 30, 30]))
    shutil.copy(root / "1/000.png", root / "1/copy.png")
    result = evaluate(kit.nearest_colour, root)
    assert kit.failed(result) == ["recall[transverse]"]
    assert "want of evidence: only 29 distinct images" in result.gate("recall[transverse]").message
    assert evaluate(kit.nearest_colour, root, min_images=29).record.eased == ["min_images 29"]


def test_a_bad_score_on_few_images_is_no_want_of_evidence(tmp_path):
    counts = kit.diagonal()
    counts[2] = [16, 0, 2, 0, 0]
    assert on(tmp_path, counts).gate("recall[block]").message == (
        "block: recall 11.1% (2/18) does not exceed 90%; most often taken for longitudinal (16); "
        "it also has only 18 distinct images, and min_images is 30"
    )


def test_a_missed_crack_can_be_gated(tmp_path):
    counts = kit.with_mistakes(2, 4, 2) + kit.with_mistakes(0, 1, 2)
    result = on(
        tmp_path, counts, thresholds={"crack_sensitivity": 0.995, "crack_specificity": 0.99}
    )
    assert kit.failed(result) == ["crack_sensitivity"]
    assert result.gate("crack_sensitivity").value == result.metrics.crack.sensitivity == 238 / 240


def test_an_untested_class_stays_out_of_the_averages(tmp_path):
    result = on(tmp_path, kit.with_mistakes(0, 4, 1)[:4], untested=["no_crack"])
    assert result.accepted
    assert (result.metrics.macro_precision, result.metrics.accuracy) == (1, 119 / 120)
    assert "recall[no_crack]" in result.record.not_checked


def test_a_class_that_is_never_predicted(tmp_path):
    result = on(tmp_path, kit.with_mistakes(4, 0, 30))
    assert result.metrics.per_class["no_crack"]["precision"] == 0
    assert "no_crack is never predicted" in kit.finding(result, "never_predicted").message


def test_confidence_gates_on_the_bound(tmp_path):
    result = on(tmp_path, kit.with_mistakes(0, 1, 6, 100), confidence=0.95)
    gate = result.gate("recall[longitudinal]")
    assert kit.failed(result) == [gate.id]
    assert (gate.value, round(gate.lower_bound, 3), gate.margin) == (0.94, 0.885, -2)
    assert f"want of evidence: at this rate, about {gate.images_needed} images" in gate.message


@pytest.fixture
def manifest(weak, tmp_path):
    rows = [
        (weak / p, p[0], f"{p[0]}-{int(p[2:5]) // 10}", "far" if p[0] == "2" else "near")
        for p in kit.relative_paths(weak)
    ]
    rows[-1] = (*rows[-1][:3], "")
    return kit.write_csv(tmp_path / "set.csv", [("path", "label", "scene", "distance"), *rows])


def test_few_scenes_fail_for_want_of_evidence(manifest):
    alone, grouped = (
        evaluate(kit.nearest_colour, manifest, confidence=0.95, group=g) for g in (None, "scene")
    )
    assert alone.gate("recall[alligator]").passed
    assert "from about 29 scene groups (now 3)" in grouped.gate("recall[alligator]").message


def test_slices_come_worst_first_and_never_pass_by_default(manifest):
    assert [
        (s.value, s.images)
        for s in evaluate(kit.nearest_colour, manifest, slices=["distance"]).record.slices
    ] == [
        ("far", 30),
        ("(blank)", 1),
        ("near", 119),
    ]
    limits = {"slice": {"distance": 0.85, "scene": {"9-9": 0}}, "recall": 0.8}
    assert kit.failed(evaluate(kit.nearest_colour, manifest, thresholds=limits)) == [
        "slice[distance=(blank)]",
        "slice[scene=9-9]",
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"thresholds": {"class": {"blok": {"recall": 0.5}}}}, 'Did you mean "block"'),
        ({"classes": list("abcde"), "thresholds": {"crack_sensitivity": 0.9}}, "no_crack = "),
        ({"no_crack": "sound"}, "not a class"),
        ({"data_sha256": "0" * 64}, "not the pinned"),
    ],
)
def test_settings_that_cannot_be_honoured(settings, words, good):
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.nearest_colour, good, **settings)
