import contextlib
import os
import threading
import time
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.evaluation import scoring_context
from crackqa.models.model import Model
from crackqa.pixels import loader, memory
from crackqa.samples.classes import Classes
from crackqa.samples.dataset import Sample
from crackqa.scoring import progress, stream
from crackqa.scoring.scorer import Scorer
from crackqa.settings.schema import Graph, Preprocess, Settings

import kit


def peak_megabytes(root, images):
    kit.make_set(root, kit.diagonal(images))
    tracemalloc.start()
    evaluate(kit.nearest_colour, root, preprocess={"size": 100, "resize": "skimage"}, batch_size=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def test_memory_grows_only_by_the_results(tmp_path):
    # The extra 1,000 inputs alone would take 120 MB.
    assert peak_megabytes(tmp_path / "b", 250) - peak_megabytes(tmp_path / "a", 50) < 15


def photos(root, side, count):
    """Flat ones, which are small on disk."""
    for number in range(count):
        (root / str(number % 2)).mkdir(exist_ok=True)
        Image.new("RGB", (side, side), (number,) * 3).save(root / f"{number % 2}/{number}.jpg")
    return root


def two_ties(batch):
    return batch[:, 0, 0, :2]


def test_diagnosing_large_photos_at_their_own_size_takes_few_at_a_time(tmp_path):
    photos(tmp_path, 2000, 8)
    tracemalloc.start()
    result = evaluate(two_ties, tmp_path, robustness={"mirror": 0})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kit.finding(result, "no_cure")
    assert peak < 48e6 * 16  # one input is 48 MB, and the diagnosis has dozens


def test_huge_pictures_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_DECODED_BYTES", 1000)
    inside, most = set(), []

    def slowly(rgb):
        inside.add(threading.get_ident())
        time.sleep(0.01)
        most.append(len(inside))
        inside.clear()
        return rgb[:8, :8]

    evaluate(two_ties, photos(tmp_path, 64, 40), preprocess={"function": slowly})
    assert set(most) == {1}


def test_decoding_stays_only_a_little_ahead():
    started = []
    for done in stream.prefetch_map(lambda item: started.append(item) or item, range(100)):
        assert len(started) <= done + 2 * stream.cores() + 1
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("crackqa")]


def test_an_image_is_decoded_once_for_all_field_tests(good, monkeypatch):
    decoded, decode = [], loader.decode
    monkeypatch.setattr(
        loader, "decode", lambda *given, **how: decoded.append(1) or decode(*given, **how)
    )
    monkeypatch.setattr(stream, "_FILE_BYTES_AT_ONCE", 10_000)
    result = evaluate(
        kit.nearest_colour, good, robustness={"mirror": 0, "noise": 0, "jpeg": 0}, cache=False
    )
    assert len(decoded) == 150 + int(result.gate("repeatable").message.split()[0])


def test_two_batches_at_once_give_the_scores_of_one_at_a_time(checkpoint, weak, monkeypatch):
    threads, predict = set(), Model.predict
    monkeypatch.setattr(
        Model, "predict", lambda *a, **k: threads.add(threading.get_ident()) or predict(*a, **k)
    )

    def scores(cores):
        monkeypatch.setattr(stream, "cores", lambda: cores)
        return evaluate(checkpoint, weak, batch_size=3, cache=False).predictions.scores.tolist()

    one_at_a_time = scores(1)
    assert threads == {threading.get_ident()}
    assert scores(2) == one_at_a_time
    assert len(threads) > 1


def test_a_callable_stays_on_the_caller_s_thread(good):
    threads = set()

    def model(batch):
        threads.add(threading.get_ident())
        return kit.nearest_colour(batch)

    assert evaluate(model, good, batch_size=3)
    assert threads == {threading.get_ident()}


def test_long_scoring_shows_progress_on_a_terminal(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    screen, terminal = os.openpty()
    with progress.progress(os.ttyname(terminal), "scoring", 10) as advance:
        time.sleep(0.2)  # the bar is redrawn at most ten times a second
        advance(4)
    os.close(terminal)
    shown = b""
    # Writes arrive in pieces, and Linux reports the end of them as an error.
    with contextlib.suppress(OSError):
        while piece := os.read(screen, 1000):
            shown += piece
    assert b"4/10" in shown


RANDOM = np.random.default_rng(0)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def masked(logits):
    return np.where(np.arange(5) == 4, -1e4, logits)


def with_dropout(batch):
    return kit.nearest_colour(batch * (RANDOM.random(batch.shape) > 0.2) / 0.8)


def jitter(batch, size):
    return RANDOM.uniform(-size, size, (len(batch), 5))


@pytest.mark.parametrize(
    ("model", "repeatable"),
    [
        (lambda b: kit.nearest_colour(b) + jitter(b, 1e-3), True),
        (lambda b: softmax(kit.nearest_colour(b) + jitter(b, 2e-3)).astype("float16"), True),
        (
            lambda b: np.rint(softmax(kit.nearest_colour(b)) * 255 + jitter(b, 0.6)).clip(0) / 256,
            True,
        ),
        (lambda b: kit.nearest_colour(b * (RANDOM.random(b.shape) > 0.2) / 0.8), False),
        (lambda b: softmax(kit.nearest_colour(b * (RANDOM.random(b.shape) > 0.2) / 0.8)), False),
        (lambda b: kit.nearest_colour(b - 0.2 * b.mean(axis=0) + 0.1), False),
        (lambda b: np.eye(5)[RANDOM.integers(5, size=len(b))], False),
        (lambda b: masked(kit.nearest_colour(b) + jitter(b, 1e-3)), True),
        (lambda b: masked(with_dropout(b)), False),
        (lambda b: np.where((s := with_dropout(b)) < 0, -1e4, s), False),
        (lambda b: with_dropout(b) + 1000, False),
        (lambda b: softmax(with_dropout(b) / 100), False),
        (lambda b: (kit.nearest_colour(b) + 100 + jitter(b, 0.03)).astype("float16"), True),
    ],
    ids=[
        "rounding",
        "half",
        "quantised",
        "dropout",
        "dropout softmax",
        "batch norm",
        "one-hot",
        "masked",
        "masked dropout",
        "dropout masked where low",
        "offset dropout",
        "faint dropout",
        "offset half",
    ],
)
def test_repeatable(model, repeatable, good):
    gate = evaluate(model, good, preprocess={"size": 8, "resize": "skimage"}).gate("repeatable")
    assert gate.passed == repeatable
    assert ("training mode" in gate.message) != repeatable


def test_regions_of_a_file_are_scored_without_labels_from_one_decoding(tmp_path, monkeypatch):
    decoded, decode = [], loader.decode
    monkeypatch.setattr(loader, "decode", lambda *a, **k: decoded.append(1) or decode(*a, **k))
    Image.fromarray(np.hstack([kit.picture(n % 5, n) for n in range(40)])).save(tmp_path / "f.png")
    tiles = [Sample(str(tmp_path / "f.png"), (32 * n, 0, 32 * n + 32, 32)) for n in range(41)]
    with scoring_context(Settings(batch_size=4), None) as scoring:
        model = Model(kit.nearest_colour, Graph(), 5, trusted=False)
        scorer = Scorer(model, Preprocess(size=8), Classes(kit.NAMES, kit.NAMES), scoring)
        raw = scorer.score_all(tiles[:40], [])
        assert raw.scores[0].argmax(axis=1).tolist() == [0, 1, 2, 3, 4] * 8
        assert (len(decoded), len(set(raw.hashes))) == (1, 40)
        with pytest.raises(CrackQAError, match="not within the picture's 1280x32"):
            scorer.score_all(tiles, [])


def test_a_terminal_that_cannot_be_opened_gets_no_progress_bar(tmp_path):
    with progress.progress(str(tmp_path), "scoring", 3) as advance:
        assert advance(3) is None
