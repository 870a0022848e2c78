"""Known answers of production's settings, through `evaluate`, the command and pytest."""

import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageFilter

from crackqa import evaluate

import kit

CRACK = f"[labels]\ncrack = {kit.NAMES[:4]}\n"
TILES = f"{CRACK}[tiles]\nsize = 160\nregion = [192, 310, 832, 630]"


@pytest.fixture(params=["evaluate", "command", "pytest"])
def judge(request, roads, tmp_path, cli):
    def run(data, toml="", survey=None):
        model, config = roads / "models/honest", tmp_path / "crackqa.toml"
        config.write_text(toml)
        if request.param == "evaluate":
            evaluate(model, data, config=config, survey=survey).write_reports(tmp_path / "reports")
        elif request.param == "command":
            assert (
                cli("run", model, data, *(["--survey", survey] if survey else [])).returncode == 1
            )
        else:
            (tmp_path / "test_gate.py").write_text("from crackqa.suite import *")
            given = {"model": model, "data": data, "survey": survey}
            options = [f"--crackqa-{key}={value}" for key, value in given.items() if value]
            command = [sys.executable, "-m", "pytest", *options]
            assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 1
        verdict = kit.read_verdict(tmp_path / "reports")
        return verdict | {"gates": {gate["id"]: gate for gate in verdict["gates"]}}

    return run


@pytest.mark.parametrize(
    ("rule", "found", "passed", "real"),
    [("", 386, 92, 0.388), ("crack_threshold = 0.9", 369, 98, 0.708)],
)
def test_prevalence_and_threshold(rule, found, passed, real, judge, roads):
    toml = f"[thresholds]\nalarm_precision = 0.5\n[production]\nprevalence = 0.05\n{rule}"
    verdict = judge(roads / "validation", toml)
    view, gate = verdict["metrics"]["crack"], verdict["gates"]["alarm_precision"]
    assert (view["true_positives"], view["true_negatives"]) == (found, passed)
    assert (round(gate["value"], 3), gate["passed"]) == (real, real > 0.5)
    assert round(verdict["details"]["tradeoff"]["auc"], 4) == 0.9904


def test_review(judge, roads):
    gates = judge(roads / "validation", "[production]\nreview_below = 0.7")["gates"]
    assert (gates["review_share"]["tally"], gates["review_share"]["passed"]) == ([101, 500], False)
    assert gates["accuracy"]["tally"] == [370, 399]


def test_tiles_from_masks(judge, highways):
    verdict = judge(highways / "frames.csv", TILES)
    assert verdict["confusion_matrix"] == [[67, 16], [52, 154]]
    assert verdict["data"]["left_out"] == {"unclear": 31}


def test_boxes(judge, roads):
    toml = 'untested = ["block", "no_crack"]\n[labels]\nD40 = []\nRepair = []\n'
    toml += 'D00 = "longitudinal"\nD10 = "transverse"\nD20 = "alligator"'
    verdict = judge(roads / "frames/dataset.yaml", toml)
    assert list(map(sum, verdict["confusion_matrix"])) == [59, 22, 0, 5, 0]
    assert verdict["data"]["left_out"] == {"D40": 5, "Repair": 13}


def test_surveys(judge, roads, highways):
    for survey, passed in ((roads / "train-sample", True), (highways / "tiles", False)):
        assert (
            judge(roads / "validation", survey=survey)["gates"]["covers_survey"]["passed"] is passed
        )


@pytest.mark.parametrize("word", ["darker", "blurred", "sound"])
def test_how_a_survey_differs(word, roads, tmp_path):
    for file in roads.glob(f"train-sample/{'4' if word == 'sound' else '*'}/*"):
        image = Image.open(file).convert("RGB")
        changed = {
            "darker": image.point(lambda value: value * 0.6),
            "blurred": image.filter(ImageFilter.GaussianBlur(1.5)),
        }
        changed.get(word, image).save(tmp_path / f"{file.parent.name}{file.stem}.png")
    gate = evaluate(roads / "models/honest", roads / "validation", survey=tmp_path).gate(
        "covers_survey"
    )
    assert (
        gate.passed if word == "sound" else gate.value > 0.95 and f"mostly: {word}" in gate.message
    )


def test_tiles_of_a_training_frame_leak_and_a_survey_is_cut_too(roads, highways, tmp_path):
    (tmp_path / "train").mkdir()
    shutil.copy(highways / "frames/1052123.jpg", tmp_path / "train")
    (tmp_path / "crackqa.toml").write_text(f'train = "train"\n{TILES}')
    (tmp_path / "survey").mkdir()
    for file in sorted(highways.glob("frames/*"))[:3]:
        Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
            tmp_path / "survey" / file.name
        )
    settings = {"config": tmp_path / "crackqa.toml", "survey": tmp_path / "survey"}
    result = evaluate(roads / "models/honest", highways / "frames.csv", **settings)
    own = [path for path in result.predictions.paths if "1052123" in path]
    assert sorted(kit.finding(result, "leak").files) == sorted(own)
    assert result.gate("covers_survey").tally[1] == 24
    result.write_reports(tmp_path / "reports")
