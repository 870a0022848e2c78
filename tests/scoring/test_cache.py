import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from unittest import mock

import pytest
import tensorflow as tf
from PIL import Image

from crackqa import evaluate
from crackqa.report.gallery import GalleryBuilder
from crackqa.scoring import scorer
from crackqa.scoring.cache import Store

import kit


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CRACKQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def computed(*arguments, **settings):
    return evaluate(*arguments, **settings).record.cache["scores_computed"]


def judged(result):
    return result.gates, result.findings, result.predictions.scores.tolist()


def test_a_warm_run_is_the_same_and_imports_no_tensorflow(cache, checkpoint, weak):
    settings = {"robustness": {"shadow": 0.5}}
    cold, warm = evaluate(checkpoint, weak, **settings), evaluate(checkpoint, weak, **settings)
    assert (
        judged(cold) == judged(warm) == judged(evaluate(checkpoint, weak, cache=False, **settings))
    )
    script = (
        "import crackqa, sys; result = crackqa.evaluate(*sys.argv[1:], thresholds={'recall': 0.8});"
        "print(result.verdict, [name for name in sys.modules if 'tensorflow.' in name])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, checkpoint, weak], text=True)
        == "accepted []\n"
    )


def test_content_counts_and_names_and_times_do_not(cache, checkpoint, good, tmp_path):
    evaluate(checkpoint, good)
    data = shutil.copytree(good, tmp_path / "moved")
    assert computed(shutil.copytree(checkpoint, tmp_path / "model"), data) == 0
    file = data / "0/000.png"
    times = file.stat()
    Image.fromarray(kit.picture(1, 77_777)).save(file)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    result = evaluate(checkpoint, data)
    assert result.matrix.counts[0, 1] == 1
    assert 1 <= result.record.cache["scores_computed"] <= 3  # it may enter the repeated sample


def test_settings_and_versions_that_matter_miss(cache, checkpoint, good, monkeypatch):
    evaluate(checkpoint, good)
    assert computed(checkpoint, good, preprocess={"resize": "pillow-nearest"}) >= 150
    assert computed(checkpoint, good, preprocess={"exif": False}) >= 150
    monkeypatch.setattr(scorer, "library_versions", lambda *names: dict.fromkeys(names, "3"))
    assert computed(checkpoint, good) >= 150


def test_a_new_model_reuses_the_pictures(cache, checkpoint, good, tmp_path):
    evaluate(checkpoint, good)
    other = kit.save_checkpoint(tmp_path / "m", lambda v1: [kit.conventional(v1), v1.no_op()])
    warm = evaluate(other, good)
    assert warm.record.cache["pictures_reused"] >= 150
    assert judged(warm) == judged(evaluate(other, good, cache=False))


def test_users_code_and_unrepeatable_models_bypass_it(cache, checkpoint, good, tmp_path):
    def dropout(v1):
        tf.nn.softmax(kit.logits_of(tf.nn.dropout(v1.placeholder("float32", [None, 8, 8, 3]), 0.3)))

    for model, settings in [
        (kit.nearest_colour, {}),
        (checkpoint, {"preprocess": {"function": lambda rgb: rgb[::4, ::4] / 255}}),
        (kit.save_checkpoint(tmp_path / "m", dropout), {}),
    ]:
        evaluate(model, good, **settings)
        assert evaluate(model, good, **settings).record.cache["scores_reused"] == 0


def test_no_cache_writes_nothing(cache, checkpoint, good):
    assert evaluate(checkpoint, good, cache=False)
    assert not cache.exists()


@pytest.mark.parametrize(
    "damage", ["swapped entries", "cut short", "garbage", "locked", "not a folder"]
)
def test_trouble_is_only_a_miss(damage, cache, checkpoint, weak):
    expected = judged(evaluate(checkpoint, weak))
    file = cache / "results.sqlite"
    with closing(sqlite3.connect(file)) as database:
        if damage == "swapped entries":
            database.execute(
                "UPDATE entry SET (value, checksum) = (SELECT value, checksum FROM entry "
                "ORDER BY rowid DESC)"
            )
            database.commit()
        elif damage == "locked":
            database.execute("BEGIN EXCLUSIVE")
        elif damage == "not a folder":
            shutil.rmtree(cache)
            cache.touch()
        else:
            file.write_bytes(file.read_bytes()[:50_000] if damage == "cut short" else b"x" * 9000)
        assert judged(evaluate(checkpoint, weak)) == expected


def digest(number):
    return f"{number:064x}"


def test_it_is_bounded_and_drops_the_least_recently_used(tmp_path):
    for run in range(8):
        with closing(Store(tmp_path / "store", 500_000)) as store:
            store.get("topic", [digest(0)])
            store.put("topic", {digest(10 * run + n): bytes(20_000) for n in range(5)})
        assert (tmp_path / "store").stat().st_size <= 550_000
    with closing(Store(tmp_path / "store", 500_000)) as store:
        assert set(store.get("topic", [digest(0), digest(1), digest(74)])) == {
            digest(0),
            digest(74),
        }


def test_a_full_disk_loses_only_the_new_entries(tmp_path):
    with closing(Store(tmp_path / "store", 10**9)) as store:
        store.put("topic", {digest(0): b"kept"})
        store._connection.execute("PRAGMA max_page_count = 6")  # SQLite then reports a full disk
        store.put("topic", {digest(1): bytes(10**6)})
        assert store.get("topic", [digest(0), digest(1)]) == {digest(0): b"kept"}


def test_writers_may_race_and_be_killed(tmp_path):
    script = (
        "import sys, pathlib, itertools; from crackqa.scoring.cache import Store\n"
        "store = Store(pathlib.Path(sys.argv[1]), 10**8)\n"
        "for n in range(100_000):\n"
        "    store.put('topic', {f'{n % 200:064x}': bytes([n % 200]) * 50_000})\n"
        "    if n == 300: print(flush=True)"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path / "store"], stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    for writer in writers:
        with writer:
            assert writer.stdout.readline().isspace()
            writer.kill()
    with closing(Store(tmp_path / "store", 10**8)) as store:
        found = store.get("topic", [digest(n) for n in range(200)])
    assert found == {digest(n): bytes([n]) * 50_000 for n in range(200)}


def test_scores_are_kept_apart_by_device(checkpoint, good, tmp_path, monkeypatch):
    assert evaluate(checkpoint, good).record.model.info.device == "CPU"
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA T4")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert evaluate(checkpoint, good).record.cache["scores_reused"] == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert evaluate(checkpoint, good).record.cache["scores_computed"] == 0


def pictures_in(result):
    gallery = GalleryBuilder(result.record, pickle.loads(pickle.dumps(result.pictures)), 10**6)
    [group] = gallery.groups()
    gallery.close()
    return [(card.picture, card.given) for card in group.cards]


def test_a_page_reuses_only_the_pictures_that_still_hold(cache, checkpoint, weak, tmp_path):
    data = shutil.copytree(weak, tmp_path / "data")

    def pictures(**settings):
        return pictures_in(evaluate(checkpoint, data, **settings))

    first = pictures()
    with mock.patch("crackqa.report.gallery.embedded", side_effect=AssertionError):
        assert pictures() == first
    Image.fromarray(kit.picture(0, 77_777)).save(data / "2/000.png")
    assert pictures() == pictures(cache=False) != first
    other = {"preprocess": {"resize": "pillow-nearest"}}
    assert pictures() != pictures(**other) == pictures(**other, cache=False)


def test_a_file_that_changes_before_the_page_spoils_no_later_page(
    cache, checkpoint, weak, tmp_path
):
    data = shutil.copytree(weak, tmp_path / "data")
    result = evaluate(checkpoint, data)
    Image.fromarray(kit.picture(0, 77_777)).save(data / "2/000.png")
    pictures_in(result)
    later = (pictures_in(evaluate(checkpoint, data, cache=cache)) for cache in (True, False))
    assert next(later) == next(later)
