import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from crackqa import CrackQAError, evaluate
from crackqa.checks import TABLES, load_settings
from crackqa.settings.load import validated
from crackqa.verdict.verify import objections, read_record

import kit

STORED = Path(__file__).with_name("format_1")


def against(record, model, **settings):
    return " ".join(objections(record, str(model), load_settings(None, settings, Path.cwd())))


def test_a_moved_and_renamed_model_is_the_same_but_not_with_one_byte_changed(
    cli, checkpoint, good, tmp_path
):
    assert cli("run", checkpoint, good).returncode == 0
    (tmp_path / "moved").mkdir()
    for file in checkpoint.glob("model.*"):
        shutil.copy(file, tmp_path / "moved" / file.name.replace("model", "v2"))
    script = (
        "import sys; from crackqa.cli import main; status = main(sys.argv[1:]);"
        "assert not {'tensorflow', 'scipy', 'matplotlib'} & set(sys.modules); sys.exit(status)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script, "verify", "reports/verdict.json", "moved"], cwd=tmp_path
        ).returncode
        == 0
    )
    for file in sorted((tmp_path / "moved").iterdir()):
        content = file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        result = cli("verify", "reports/verdict.json", "moved")
        assert (result.returncode, "not the model that was judged" in result.stdout) == (1, True)
        file.write_bytes(content)


def test_only_a_complete_real_run_counts(checkpoint, good, weak, tmp_path):
    answers = kit.answers_csv(tmp_path / "p.csv", good)
    assert "rejected (recall[block])" in against(evaluate(checkpoint, weak).record, checkpoint)
    assert "incomplete" in against(
        evaluate(checkpoint, good, require=["test_own"]).record, checkpoint
    )
    assert "demo" in against(evaluate(checkpoint, good, demo=True).record, checkpoint)
    assert "no model file" in against(evaluate(answers, good).record, answers)
    assert "no model file" in against(evaluate(kit.nearest_colour, good).record, checkpoint)


@pytest.mark.parametrize(
    ("ran", "wanted", "words"),
    [
        ({}, {}, ""),
        (
            {"thresholds": {"recall": 0.95}, "robustness": {"flip": 0}},
            {"robustness": {"flip": 0.1}},
            "",
        ),
        ({"language": "zh"}, {"thresholds": {"class": {"block": {"recall": 0.9}}}}, ""),
        ({"classes": list("abcde")}, {"classes": list("abcde")}, ""),
        ({}, {"preprocess": {"resize": "skimage"}, "graph": {"output": "logits_eval:0"}}, ""),
        ({"thresholds": {"recall": 0.8}}, {}, "held recall[longitudinal] to 80%, not 90%"),
        ({}, {"thresholds": {"crack_sensitivity": 0.9}}, "did not include crack_sensitivity"),
        ({}, {"train": "train"}, "did not include no_leakage"),
        ({}, {"baseline": "old"}, "did not include no_regression[accuracy]"),
        (
            {"robustness": {"flip": 0.5}},
            {"robustness": {"flip": 0.1}},
            "held robustness[flip] to 50 points",
        ),
        (
            {"robustness": {"noise": {"limit": 0.1, "strength": 0.001}}},
            {"robustness": {"noise": 0.1}},
            "strength",
        ),
        ({}, {"confidence": 0.95}, "confidence"),
        ({"min_images": 2}, {}, "min_images"),
        ({}, {"group": "scene"}, "group"),
        ({}, {"slices": ["road"]}, "no slices by road"),
        ({}, {"require": ["test_own"]}, "test_own"),
        ({}, {"data_sha256": "0" * 64}, "pinned"),
        ({}, {"classes": list("10234")}, "classes"),
        ({"classes": list("abcde")}, {}, "classes"),
        ({}, {"preprocess": {"resize": "pillow-bilinear"}}, "resize = skimage"),
        ({"preprocess": {"crop": 0.9}}, {}, "crop"),
        ({"graph": {"output": "add:0"}}, {}, "[graph] output"),
    ],
)
def test_an_easier_exam_does_not_count(ran, wanted, words, checkpoint, good):
    found = against(evaluate(checkpoint, good, **ran).record, checkpoint, **wanted)
    assert words in found
    assert bool(found) == bool(words)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"verdict": "accepted"}', '{"format": 2}', '{"format": 1}']
)
def test_what_is_no_verdict(content, tmp_path):
    (tmp_path / "v.json").write_text(content)
    with pytest.raises(CrackQAError, match=r"v\.json"):
        read_record(tmp_path / "v.json")


def test_the_data_hash_covers_images_and_labels_but_not_names(good, tmp_path):
    data = shutil.copytree(good, tmp_path / "set")
    pinned = evaluate(kit.nearest_colour, data).record.data.sha256
    (data / "0/000.png").rename(data / "0/renamed.png")
    assert evaluate(kit.nearest_colour, data, data_sha256=pinned)
    (data / "0/renamed.png").rename(data / "1/renamed.png")
    with pytest.raises(CrackQAError, match="not the pinned"):
        evaluate(kit.nearest_colour, data, data_sha256=pinned)


def test_the_pin_covers_the_groups(good, tmp_path):
    def manifest(scene):
        rows = [(good / path, path[0], scene(path)) for path in kit.relative_paths(good)]
        return kit.write_csv(tmp_path / "set.csv", [("path", "label", "scene"), *rows])

    pinned = evaluate(kit.nearest_colour, manifest(len), group="scene").record.data.sha256
    with pytest.raises(CrackQAError, match="not the pinned"):
        evaluate(kit.nearest_colour, manifest(str), group="scene", data_sha256=pinned)


def test_an_easier_comparison_does_not_count(checkpoint, good, tmp_path):
    train = kit.make_set(tmp_path, seed=500)
    ran = {"train": train / "0", "baseline": {"model": checkpoint, "preprocess": {"crop": 0.5}}}
    record = evaluate(checkpoint, good, **ran).record
    assert against(record, checkpoint, **ran) == ""
    assert "other files" in against(record, checkpoint, train=train)
    assert "baseline's preprocessing had crop" in against(record, checkpoint, baseline=checkpoint)
    assert "with itself" in against(record, checkpoint, baseline="absent")


def test_with_no_settings_the_defaults_are_required(cli, checkpoint, weak, tmp_path):
    (tmp_path / "easy.toml").write_text("[thresholds]\nrecall = 0")
    assert cli("run", checkpoint, weak, "--config", "easy.toml").returncode == 0
    result = cli("verify", "reports/verdict.json", checkpoint)
    assert (result.returncode, "easier than the default (recall" in result.stdout) == (1, True)
    allowed = cli("verify", "reports/verdict.json", checkpoint, "--config", "easy.toml")
    assert (allowed.returncode, f"met {tmp_path}/easy.toml" in allowed.stdout) == (0, True)


def test_a_run_on_other_data_than_the_settings_name(checkpoint, good, weak, tmp_path):
    record, copy = evaluate(checkpoint, good).record, shutil.copytree(good, tmp_path / "copy")
    assert against(record, checkpoint, data=copy) == ""
    assert "other data" in against(record, checkpoint, data=weak)
    assert "other data" in against(record, checkpoint, data=tmp_path / "not_at_hand")
    (copy / "0/000.png").rename(copy / "1/relabelled.png")
    assert "other data" in against(record, checkpoint, data=copy)


@pytest.mark.parametrize("key", ["data", "train", "baseline"])
def test_what_is_not_at_hand_must_have_the_same_place(key, checkpoint, good, tmp_path):
    gate, deploy = tmp_path / "gate", tmp_path / "deploy"
    shutil.copytree(good, gate / "data")
    kit.make_set(gate / "train", kit.diagonal(2), seed=500)
    kit.answers_csv(gate / "baseline.csv", good)
    text = 'data = "data"\ntrain = "train"\nbaseline = "baseline.csv"'
    (gate / "crackqa.toml").write_text(text)
    record = evaluate(checkpoint, config=gate / "crackqa.toml").record
    deploy.mkdir()
    for written, refused in ((text, False), (text.replace(f'"{key}', '"other'), True)):
        (deploy / "crackqa.toml").write_text(written)
        wanted = load_settings(deploy / "crackqa.toml", {}, deploy)
        assert bool(objections(record, str(checkpoint), wanted)) == refused


@pytest.mark.parametrize("edited", ["own_steps/__init__.py", "own_steps/shrink.py"])
@pytest.mark.parametrize("function", ["own_steps:load", "lib/prep.py:load"])
def test_a_function_whose_source_has_changed(function, edited, cli, checkpoint, good, tmp_path):
    (tmp_path / "own_steps").mkdir()
    (tmp_path / "own_steps/__init__.py").write_text("from .shrink import load")
    (tmp_path / "own_steps/shrink.py").write_text("load = lambda rgb: rgb[::4, ::4] / 255")
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/prep.py").write_text("from own_steps import load")
    (tmp_path / "own.toml").write_text(f'[preprocess]\nfunction = "{function}"')
    assert cli("run", checkpoint, good, "--config=own.toml").returncode == 0
    for expected in (0, 1):
        for options in ([], ["--config=own.toml"]):
            result = cli("verify", "reports/verdict.json", checkpoint, *options, PYTHONSAFEPATH="1")
            assert result.returncode == expected
        with (tmp_path / edited).open("a") as source:
            source.write("\nload = abs")


@pytest.mark.parametrize(
    "gained", ["model-9.index", "best.pth.tar", "a/b/c/1/saved_model.pb", "earlier.index"]
)
def test_a_folder_that_has_gained_a_model(gained, checkpoint, good, tmp_path):
    folder = shutil.copytree(checkpoint, tmp_path / "model")
    (folder / "earlier.index").touch()
    record = evaluate(folder, good).record
    assert (record.model.file, *record.model.others) == (str(folder / "model"), "earlier.index")
    (folder / "README.md").touch()
    assert against(record, folder) == ""
    (folder / gained).parent.mkdir(parents=True, exist_ok=True)
    (folder / gained).write_bytes(b"new")
    assert "has gained another model" in against(record, folder)
    assert against(record, folder / "model") == ""


def only_keys_of(stored, opened):
    if not isinstance(stored, dict):
        is_list = isinstance(stored, list) and len(stored) == len(opened)
        return list(map(only_keys_of, stored, opened, strict=True)) if is_list else opened
    return {key: only_keys_of(stored[key], opened[key]) for key in stored}


def test_files_of_format_1_open_whole(tmp_path):
    stored = json.loads((STORED / "verdict.json").read_text())
    opened = json.loads(msgspec.json.encode(read_record(STORED / "verdict.json")))
    assert only_keys_of(stored, opened) == stored
    settings = load_settings(STORED / "crackqa.toml", {}, tmp_path).as_dict()
    assert settings["thresholds"]["class"]["block"]["recall"] == 0.5
    again = validated(TABLES, stored["settings"]).as_dict()
    assert only_keys_of(stored["settings"], json.loads(json.dumps(again))) == stored["settings"]
    assert (
        evaluate(STORED / "predictions.csv", STORED / "set").matrix.counts.tolist()
        == stored["confusion_matrix"]
    )
