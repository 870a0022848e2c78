import os
import shutil
import subprocess
import sys

import keras
import psutil
import pytest
import tf_keras

from crackqa import CrackQAError, evaluate
from crackqa.models.model import Model
from crackqa.pixels import loader
from crackqa.scoring import head_start
from crackqa.settings.schema import Graph

import kit


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return kit.make_set(tmp_path_factory.mktemp("many"), kit.with_mistakes(2, 0, 7, images=50))


@pytest.fixture(scope="module")
def misleading(tmp_path_factory):
    def with_a_decoy(v1):
        v1.placeholder("float32", [None, 5, 5, 3], "a_decoy")
        kit.conventional(v1)

    return kit.save_checkpoint(tmp_path_factory.mktemp("misleading") / "model", with_a_decoy)


class Watch:
    """Lets the second process finish, and counts what is left for this one to decode."""

    def __init__(self, patch):
        self.decoded, self.meanwhile = [], lambda made: None
        sources, decode = head_start.HeadStart.sources, loader.decode

        def after_it_ends(start):
            if start._running:
                start._running[0].wait()
                self.meanwhile(start._running[1])
            return sources(start)

        patch.setattr(head_start, "has_started", lambda: False)
        patch.setattr(head_start, "cores", lambda: 2)
        patch.setattr(head_start.HeadStart, "sources", after_it_ends)
        patch.setattr(loader, "decode", lambda *a, **k: self.decoded.append(1) or decode(*a, **k))


@pytest.fixture
def watch(monkeypatch, tmp_path):
    monkeypatch.setenv("CRACKQA_CACHE", str(tmp_path / "cache"))
    return Watch(monkeypatch)


def judged(result):
    predictions = result.predictions
    return result.gates, result.findings, predictions.hashes, predictions.scores.tolist()


def alone(*arguments, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head_start, "has_started", lambda: True)
        return judged(evaluate(*arguments, **settings, cache=False))


@pytest.mark.parametrize("cache", [True, False])
def test_its_work_is_used_and_changes_nothing(cache, watch, checkpoint, many):
    settings = {"robustness": {"noise": 0.5}, "preprocess": {"resize": "pillow-bicubic"}}
    result = evaluate(checkpoint, many, cache=cache, **settings)
    assert not watch.decoded
    assert judged(result) == alone(checkpoint, many, **settings)


def test_what_python_prints_as_it_starts_does_no_harm(
    watch, checkpoint, many, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text("print('proxy settings loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    result = evaluate(checkpoint, many)
    assert not watch.decoded
    assert judged(result) == alone(checkpoint, many)


def test_a_wrong_guess_costs_only_time(watch, misleading, many):
    assert Model(misleading, Graph(), 5, trusted=False).likely_shape() == (None, 5, 5, 3)
    result = evaluate(misleading, many)
    assert len(watch.decoded) >= 250
    assert judged(result) == alone(misleading, many)


@pytest.mark.parametrize("share", [0, 0.37, 0.999999])
def test_output_that_is_cut_short(share, watch, checkpoint, many):
    watch.meanwhile = lambda made: made.truncate(int(os.fstat(made.fileno()).st_size * share))
    result = evaluate(checkpoint, many)
    assert watch.decoded
    assert judged(result) == alone(checkpoint, many)


def test_unreadable_images_are_still_named(watch, checkpoint, many, tmp_path):
    data = shutil.copytree(many, tmp_path / "data")
    (data / "0/003.png").write_bytes(b"")
    (data / "3/IMG.heic").write_bytes(b"not decoded")
    with pytest.raises(CrackQAError, match=r"(?s)2 images.*003.png is empty.*IMG.heic is a HEIC"):
        evaluate(checkpoint, data)


def test_a_file_is_never_scored_under_its_former_hash(watch, misleading, many, tmp_path):
    data = shutil.copytree(many, tmp_path / "data")
    watch.meanwhile = lambda _: shutil.copy(data / "1/000.png", data / "0/000.png")
    with pytest.raises(CrackQAError, match=r"000.png changed during the run"):
        evaluate(misleading, data)


def test_a_model_that_fails_to_load_leaves_no_process(watch, checkpoint, many):
    before = psutil.Process().children()
    with pytest.raises(CrackQAError, match="absent"):
        evaluate(checkpoint, many, graph={"output": "absent"})
    assert psutil.Process().children() == before


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
@pytest.mark.parametrize("name", ["m.keras", "m.h5", "saved"])
@pytest.mark.filterwarnings("ignore")
def test_the_shape_is_guessed_without_starting_the_runtime(library, name, tmp_path):
    model = kit.keras_model(library, shape=(6, 7, 3))
    (model.export if name == "saved" else model.save)(str(tmp_path / name))
    script = (
        "import sys; from crackqa.scoring.head_start import *;"
        "model = Model(sys.argv[1], None, 5, trusted=False);"
        "print(model.likely_shape(), 'tensorflow.python' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / name], text=True)
    assert printed == "(None, 6, 7, 3) False\n"
