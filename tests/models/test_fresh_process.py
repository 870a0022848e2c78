"""The command starts only a part of TensorFlow, which a test's own process never does."""

import subprocess
import sys

import keras
import pytest
import tensorflow as tf
import tf2onnx
import tf_keras

from crackqa.models.tensorflow_core import ONEDNN

import kit


def python(script, *arguments):
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).strip()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("formats"), kit.keras_model(keras)
    kit.save_checkpoint(folder / "checkpoint/model")
    model.save(folder / "m.keras")
    kit.keras_model(tf_keras).save(folder / "m.h5")
    model.export(folder / "saved", verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "saved"))
    (folder / "m.tflite").write_bytes(converter.convert())
    with tf.Graph().as_default() as graph:
        pixels = tf.compat.v1.placeholder("float32", [None, 8, 8, 3], "x")
        tf.identity(tf.reduce_mean(pixels, [1, 2]) @ kit.WEIGHTS + kit.BIAS, "logits_eval")
    (folder / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    names = {"input_names": ["x:0"], "output_names": ["logits_eval:0"]}
    tf2onnx.convert.from_graph_def(graph.as_graph_def(), **names, output_path=f"{folder}/m.onnx")
    return folder


@pytest.mark.parametrize(
    "name", ["checkpoint", "m.pb", "saved", "m.keras", "m.h5", "m.tflite", "m.onnx"]
)
def test_each_format_through_the_command(name, models, cli, weak, tmp_path):
    result = cli("run", models / name, weak, "--no-cache")
    matrix = kit.read_verdict(tmp_path / "reports")["confusion_matrix"]
    assert (matrix, result.stderr) == (kit.with_mistakes(2, 0, 3).tolist(), "")


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("name", ["checkpoint", "saved"])
def test_a_private_module_may_move(name, moved, models, good):
    script = (
        "import sys, crackqa; from crackqa.models.tensorflow_core import _PRIVATE_HOMES as homes;"
        f"homes['Graph'] = homes['Graph'].replace('ops', 'moved' if {moved} else 'ops');"
        "print(crackqa.evaluate(*sys.argv[1:], cache=False).verdict, 'tensorflow' in sys.modules)"
    )
    assert python(script, models / name, good) == f"accepted {moved}"


def test_debugging_shows_the_traceback(cli, good, tmp_path):
    (tmp_path / "m.pb").write_bytes(b"\xff" * 100)
    assert "Traceback" not in cli("run", "m.pb", good).stdout
    shown = cli("run", "m.pb", good, CRACKQA_DEBUG="1").stdout
    assert ("Traceback" in shown, "DecodeError" in shown) == (True, True)


@pytest.mark.parametrize("name", ["checkpoint", "m.onnx"])
def test_a_plain_run_spares_importing_scipy(name, models, good):
    script = "import sys, crackqa; crackqa.evaluate(*sys.argv[1:]); print('scipy' in sys.modules)"
    assert python(script, models / name, good) == "False"


@pytest.mark.parametrize(
    ("batch", "settings", "expected"),
    [
        (None, {}, "1"),
        (1, {}, "None"),
        (None, {"batch_size": 1}, "None"),
        (None, {"production": {"max_latency_ms": 1000}}, "None"),
    ],
)
def test_onednn_is_turned_on_only_for_batches(batch, settings, expected, good, tmp_path):
    def build(v1):
        x = v1.placeholder("float32", [batch, kit.SIZE, kit.SIZE, 3], "x")
        v1.identity(kit.logits_of(x), "logits_eval")

    script = (
        f"import os, sys, crackqa; os.environ.pop({ONEDNN!r}, None);"
        f"result = crackqa.evaluate(*sys.argv[1:], cache=False, **{settings});"
        f"print(result.verdict, os.environ.get({ONEDNN!r}))"
    )
    model = kit.save_checkpoint(tmp_path / "model", build)
    assert python(script, model, good) == f"accepted {expected}"


@pytest.mark.parametrize("route", ["baseline", "compare", "own gate"])
def test_no_earlier_model_turns_onednn_on_for_the_timed_one(route, models, cli, good, tmp_path):
    (tmp_path / "crackqa.toml").write_text("[production]\nmax_latency_ms = 1000")
    (tmp_path / "sitecustomize.py").write_text(
        f"import atexit, os; os.environ.pop({ONEDNN!r}, None)\n"
        f"atexit.register(lambda: open('seen', 'a').write(os.environ.get({ONEDNN!r}, '-')))"
    )
    fresh = {"PYTHONPATH": str(tmp_path), "CRACKQA_CACHE": str(tmp_path / "cache")}
    words = ["run", models / "checkpoint", good]
    if route == "baseline":
        cli(*words, **fresh)  # the candidate is then cached, and the baseline is restored first
        words += ["--baseline", models / "m.pb"]
    elif route == "compare":
        words = ["compare", models / "checkpoint", models / "m.pb", "--data", good]
    else:
        (tmp_path / "test_a.py").write_text("def test_a(crackqa_model): assert crackqa_model.info")
    assert cli(*words, **fresh).returncode == 0
    assert set((tmp_path / "seen").read_text()) == {"-"}


def test_what_keras_is_spared_can_be_imported_by_another_thread_and_later():
    script = """
from concurrent.futures import ThreadPoolExecutor
import sys
from crackqa.models.tensorflow_core import skip_keras_extras, without_keras_extras
skip_keras_extras()
with without_keras_extras():
    import keras
    print("scipy" in sys.modules, ThreadPoolExecutor().submit(__import__, "cv2").result().__name__)
print(__import__("scipy").__name__)
"""
    assert python(script).split() == ["False", "cv2", "scipy"]
