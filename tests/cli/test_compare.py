import json
import shutil
from pathlib import Path

import keras
import pytest

from crackqa import evaluate
from crackqa.cli import main
from crackqa.models.locate import models_in
from crackqa.pixels import loader

import kit


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    def run(*words):
        monkeypatch.chdir(tmp_path)
        status, file = main(["compare", *map(str, words)]), tmp_path / "reports/compare.json"
        assert not (tmp_path / "reports/verdict.json").exists()
        return status, file.exists() and json.loads(file.read_text()), "".join(capsys.readouterr())

    return run


def test_known_models(compare, roads):
    models = (roads / "models" / name for name in ("early", "honest", "honest.h5"))
    status, result, text = compare(*models, "--data", roads / "validation")
    rows = [
        (one["accuracy"], one["against_best"], one["worst_class"]) for one in result["candidates"]
    ]
    assert rows == [(0.86, "best", "block"), (0.86, "tied", "block"), (0.748, "worse", "block")]
    assert (status, text.splitlines()[3].split()[:3]) == (0, ["early", "REJECTED", "74.8%"])


def test_the_set_is_decoded_once_for_models_of_any_size(compare, weak, tmp_path, monkeypatch):
    for size in (8, 12, 16):
        kit.keras_model(keras, shape=(size, size, 3)).save(tmp_path / f"m{size}.keras")
    decoded, decode = [], loader.decode
    monkeypatch.setattr(loader, "decode", lambda *a, **k: decoded.append(1) or decode(*a, **k))
    result = compare(".", "--data", weak, "--no-cache")[1]
    assert [one["accuracy"] for one in result["candidates"]] == [0.98] * 3
    assert len(decoded) == 150


def test_a_folder_means_all_its_checkpoints(checkpoint, tmp_path):
    for step in (100, 20):
        for file in checkpoint.glob("model.*"):
            shutil.copy(file, tmp_path / file.name.replace("model", f"model-{step}"))
    assert models_in(str(tmp_path)) == [str(tmp_path / f"model-{step}") for step in (20, 100)]
    assert models_in(str(checkpoint)) == [str(checkpoint)]


def test_more_candidates_need_more_evidence_and_an_error_is_listed(compare, good, tmp_path):
    wrong = kit.relative_paths(good)[::25]
    best, weaker = (kit.answers_csv(tmp_path / f"{n}.csv", good, wrong[:n]) for n in (0, 6))
    assert compare(weaker, best, "--data", good)[1]["candidates"][1]["against_best"] == "worse"
    other = kit.answers_csv(tmp_path / "1.csv", good, wrong[:1])
    status, result, text = compare(weaker, "lost.onnx", "--data", good, other, best)
    assert [one["against_best"] for one in result["candidates"]] == ["best", "tied", "tied", None]
    assert (status, "lost.onnx does not exist" in text) == (4, True)
    assert compare(best, good, "--data", good)[0] == compare(best, "--data", good)[0] == 4


def test_verdicts_are_charted_over_time(compare, checkpoint, good, weak, tmp_path):
    runs = [
        (good, {}),
        (good, {"language": "zh"}),
        (weak, {}),
        (weak, {"thresholds": {"recall": 0.8}}),
    ]
    for day, (data, settings) in enumerate(runs, 1):
        verdict = evaluate(checkpoint, data, **settings).to_dict()
        (tmp_path / f"{9 - day}.json").write_text(
            json.dumps(verdict | {"time": f"2026-03-0{day}T09:00:00Z"})
        )
    releases = compare(*sorted(tmp_path.glob("*.json")))[1]["releases"]
    assert [one["exam_changed"] for one in releases] == [
        [],
        [],
        ["the images or labels"],
        ["the gates"],
    ]
    assert (tmp_path / "reports/compare.html").read_text("utf-8").count("diagonal changed") == 2
    assert "not both" in compare("5.json", checkpoint)[2]


def test_a_verdict_of_the_first_release_is_charted(compare, tmp_path):
    stored = Path(__file__).parents[1] / "verdict/format_1/verdict.json"
    releases = compare(stored, shutil.copy(stored, tmp_path / "again.json"))[1]["releases"]
    assert [one["exam_changed"] for one in releases] == [[], []]
    assert releases[0]["accuracy"] == json.loads(stored.read_text())["metrics"]["accuracy"]
