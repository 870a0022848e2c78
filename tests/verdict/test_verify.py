import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from crackqa import CrackQAError, evaluate
from crackqa.settings import load_settings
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
            "held robustness[flip] to 50%",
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


def test_files_of_format_1_open_whole(tmp_path):
    stored = json.loads((STORED / "verdict.json").read_text())
    opened = json.loads(msgspec.json.encode(read_record(STORED / "verdict.json")))
    assert {key: opened[key] for key in stored} == stored
    assert (
        load_settings(STORED / "crackqa.toml", {}, tmp_path).thresholds.per_class["block"].recall
        == 0.5
    )
    assert (
        evaluate(STORED / "predictions.csv", STORED / "set").matrix.counts.tolist()
        == stored["confusion_matrix"]
    )
