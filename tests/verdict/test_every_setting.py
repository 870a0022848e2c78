"""Every setting is compared by `verify`, or is declared irrelevant."""

from pathlib import Path

import keras
import pytest
from msgspec.structs import replace

from crackqa import evaluate
from crackqa.checks import load_settings
from crackqa.settings.keys import Verify
from crackqa.settings.schema import merged
from crackqa.verdict.verify import objections

import kit

KEYS = load_settings(None, {}, Path()).keys()
IRRELEVANT = {path for path, rule in KEYS.rules() if rule is Verify.IRRELEVANT}
LEAVES = [path for path, key in KEYS.walk() if not key.inner and path not in IRRELEVANT]
# By a setting's last name: a value that asks for more than, or for other than, the run had.
STRICTER = {
    **dict.fromkeys(["recall", "precision", "specificity", "f1", "accuracy", "confidence"], 0.99),
    **dict.fromkeys(["macro_precision", "macro_recall", "macro_f1", "mean_class_f1"], 0.99),
    **dict.fromkeys(["crack_accuracy", "crack_sensitivity", "crack_specificity"], 0.99),
    **dict.fromkeys(["data", "train", "model", "input", "output", "signature", "group"], "other"),
    **dict.fromkeys(["images", "path", "label"], "other"),
    "architecture": "timm:resnet18",
    "encoding": "gbk",
    "labels": {"other": []},
    "short_side": 9,
    **dict.fromkeys(["max_drop", "max_class_drop", "max_leaked", "limit"], 0),
    **dict.fromkeys(["strength", "crop", "mean", "std"], 0.25),
    "data_sha256": "0" * 64,
    "classes": list("abcde"),
    "require": ["test_own"],
    "no_crack": 0,
    "min_images": 31,
    "scores": "logits",
    "feeds": {"keep": 1},
    "resize": "tf-bilinear",
    "scale": "0..255",
    "channels": "bgr",
    "size": 9,
    "grey": True,
    "layout": "nchw",
    "exif": False,
    "bits": 12,
    "function": abs,
    "slices": ["road"],
    "slice": {"road": 0.5},
    "swap": [0, 1],
    "survey": "other",
    "corrections": "other",
    "alarm_precision": 0.99,
    **dict.fromkeys(["prevalence", "crack_threshold", "review_below", "min_cover"], 0.25),
    **dict.fromkeys(["max_review", "max_size_mb", "max_latency_ms"], 0.001),
    "stride": 3,
    "region": [0, 0, 20, 20],
}
# These ease a run, so it is the run that must have had them.
EASIER = {"untested": ["no_crack"], "demo": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory, good):
    folder = tmp_path_factory.mktemp("run")
    kit.keras_model(keras).save(folder / "m.keras")
    settings = {
        "train": kit.make_set(folder / "train", kit.diagonal(1), seed=500),
        "max_leaked": 0.1,
        "baseline": {"model": folder / "m.keras"},
        "robustness": {"darker": {"limit": 0.9}},
        "thresholds": {"crack_accuracy": 0.5},
        "production": {"prevalence": 0.1, "review_below": 0.1},
    }
    return evaluate(folder / "m.keras", good, **settings).record, settings


def found(record, settings):
    return objections(record, record.model.path, load_settings(None, settings, Path.cwd()))


def test_what_is_irrelevant_changes_no_gate():
    assert {".".join(path) for path in IRRELEVANT} == {
        *("model", "language", "trust_model_code", "batch_size", "cache", "cache_mb", "cluster")
    }


@pytest.mark.parametrize("path", LEAVES, ids=".".join)
def test_verify_compares(path, run, checkpoint, tmp_path):
    record, settings = run
    assert found(record, settings) == []
    if (name := path[-1]) in EASIER:
        data = kit.make_set(tmp_path, kit.diagonal()[: 4 if name == "untested" else 5])
        easier = evaluate(checkpoint, data, **{name: EASIER[name]})
        assert easier.accepted
        assert found(easier.record, {})
        return
    value = STRICTER[name]
    for step in reversed(path):
        value = {step.replace("NAME", "darker" if path[0] == "robustness" else "block"): value}
    if path[0] == "tiles":
        settings = settings | {"tiles": {"size": 8}}
        record = replace(record, settings=record.settings | {"tiles": {"size": 8}})
        assert found(record, settings) == []
    assert found(record, merged(settings, value))
