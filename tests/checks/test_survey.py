import csv
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.verdict.verify import objections

import kit


@pytest.fixture
def survey(tmp_path):
    def make(change, changed=120, images=120, looks_like=4):
        (folder := tmp_path / "survey").mkdir(exist_ok=True)
        for number in range(images):
            image = Image.fromarray(kit.picture(looks_like, 10**6 + number))
            (change(image) if number < changed else image).save(folder / f"{number}.png")
        return folder

    return make


def darker(image):
    return image.point(lambda value: value // 2)


def test_a_survey_of_sound_pavement_is_covered(survey, checkpoint, good, tmp_path):
    settings = {"survey": survey(darker, changed=10)}
    result = evaluate(checkpoint, good, **settings)
    assert (result.accepted, result.gate("covers_survey").tally) == (True, (10, 120))
    assert sorted(kit.finding(result, "unfamiliar").files) == [f"{n}.png" for n in range(10)]
    wanted = load_settings(None, settings, tmp_path)
    assert objections(result.record, str(checkpoint), wanted) == []
    (settings["survey"] / "7.png").unlink()
    assert "survey had other files" in objections(result.record, str(checkpoint), wanted)[0]


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (darker, "darker"),
        (lambda image: image.point(lambda value: value + 30), None),
        (lambda image: image.filter(ImageFilter.GaussianBlur(1)), None),
    ],
)
def test_over_a_quarter_unlike_fails(change, word, survey, good):
    assert evaluate(kit.nearest_colour, good, survey=survey(change, changed=30))
    result = evaluate(kit.nearest_colour, good, survey=survey(change, changed=31))
    assert kit.failed(result) == ["covers_survey"]
    assert word is None or f"mostly: {word} (100.0%)" in result.gate("covers_survey").message


def test_copies_do_not_dilute_a_survey(survey, good):
    folder = survey(darker, changed=30, images=60)
    for number in range(200):
        shutil.copy(folder / "59.png", folder / f"parked {number}.png")
    assert evaluate(kit.nearest_colour, good, survey=folder).gate("covers_survey").tally == (30, 60)


def test_a_survey_must_be_able_to_show_something(survey, good):
    with pytest.raises(CrackQAError, match="are those of the validation set"):
        evaluate(kit.nearest_colour, good, survey=good)
    result = evaluate(kit.nearest_colour, good, survey=survey(darker, changed=0, images=5))
    assert "want of evidence" in result.gate("covers_survey").message


def test_to_label_is_varied_and_filled_in_labels_are_kept(survey, good, tmp_path):
    result, file = (
        evaluate(kit.nearest_colour, good, survey=survey(darker, 40)),
        tmp_path / "to_label.csv",
    )
    result.write_reports(tmp_path)
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    assert len({row["path"] for row in rows}) == 100
    assert np.array_equal([row["difference"] for row in rows], ["darker"] * 40 + [""] * 60)
    result.write_reports(tmp_path)
    assert not list(tmp_path.glob("labelled-*"))
    file.write_bytes(filled := file.read_bytes().replace(b",,darker", b",block,darker", 1))
    evaluate(kit.nearest_colour, good).write_reports(tmp_path)
    assert [kept.read_bytes() for kept in tmp_path.glob("labelled-*.csv")] == [filled]
    assert not file.exists()
