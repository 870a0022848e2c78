import tomllib

import numpy as np
import pytest
from PIL import Image

from crackqa import evaluate
from crackqa.cli import main

import kit

SMALL = {"size": 8, "resize": "skimage"}


def cure(result):
    assert result.verdict == "rejected"
    return tomllib.loads(kit.finding(result, "wiring").toml)


def test_sorted_folder_names_get_their_order(checkpoint, tmp_path):
    data = kit.make_set(tmp_path, folders=kit.NAMES)
    found = cure(evaluate(checkpoint, data))
    assert found == {"classes": kit.NAMES}
    assert evaluate(checkpoint, data, **found)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda batch: kit.nearest_colour(batch / 255), {"scale": "0..255"}),
        (lambda batch: kit.nearest_colour(batch[..., ::-1]), {"channels": "bgr"}),
        (
            lambda batch: kit.nearest_colour(batch[..., ::-1] / 255),
            {"scale": "0..255", "channels": "bgr"},
        ),
    ],
)
def test_the_pasted_cure_works(model, expected, good):
    found = cure(evaluate(model, good, preprocess=SMALL))
    assert found == {"preprocess": expected}
    assert evaluate(model, good, preprocess=SMALL | expected)


def test_a_normalisation_too_many(good):
    found = cure(evaluate(kit.nearest_colour, good, preprocess=SMALL | {"mean": 0.9, "std": 0.5}))
    assert evaluate(kit.nearest_colour, good, preprocess=SMALL | found["preprocess"])


def test_a_weak_or_hopeless_model_gets_no_false_cure(weak):
    assert not evaluate(kit.nearest_colour, weak).findings[0].kind.startswith(("wiring", "no_cure"))
    hopeless = evaluate(lambda batch: np.ones((len(batch), 5)), weak)
    assert kit.finding(hopeless, "no_cure")
    assert not kit.finding(hopeless, "wiring")


def test_a_wrong_resize(good):
    def model(batch):
        rough = np.abs(np.diff(batch, axis=1)).mean(axis=(1, 2, 3)) > 0.07
        return np.where(rough[:, None], -1, 1) * kit.nearest_colour(batch)

    wrong = evaluate(model, good, preprocess={"size": 8, "resize": "pillow-nearest"})
    assert cure(wrong) == {"preprocess": {"resize": "skimage"}}


def scrambling(batch):
    """Any change of its input gives other answers, none of which means anything."""
    return np.sin(batch[:, :3, 0, 0] * 1e4 + batch[:, :3, 1, 2] * 7e3)


def noise(root, sizes, seed):
    random = np.random.RandomState(seed)
    for label, size in enumerate(sizes):
        (root / str(label)).mkdir(parents=True)
        for number in range(size):
            pixels = random.randint(0, 256, (12, 12, 3), "uint8")
            Image.fromarray(pixels).save(root / f"{label}/{number}.bmp")
    return root


@pytest.mark.parametrize("sizes", [(3, 3, 3), (12, 12, 12), (60, 6, 6)], ids=str)
def test_labels_at_random_seldom_get_a_cure(sizes, tmp_path):
    results = [
        evaluate(
            scrambling, noise(tmp_path / str(seed), sizes, seed), preprocess=SMALL, cache=False
        )
        for seed in range(40)
    ]
    assert sum(bool(kit.finding(result, "wiring")) for result in results) < 2
    if sum(sizes) == 9:
        said = [found.message for result in results if (found := kit.finding(result, "no_cure"))]
        assert said
        assert all("too few images to tell" in message for message in said)


def test_a_clear_gain_is_shown_though_the_score_stays_poor(tmp_path, capsys):
    def wants_255(v1):
        x = v1.placeholder("float32", [None, 8, 8, 3], "x")
        shifted = v1.where(v1.reduce_max(x, [1, 2, 3]) > 2, x / 255, x[..., ::-1] * [1, 0.9, 0.6])
        v1.identity(kit.logits_of(shifted), "logits_eval")

    counts = (
        kit.diagonal(19) + 12 * np.roll(np.eye(5, dtype=int), 1, 1) + 9 * np.eye(5, dtype=int)[::-1]
    )
    model, data = (
        kit.save_checkpoint(tmp_path / "m", wants_255),
        kit.make_set(tmp_path / "s", counts),
    )
    assert main(["doctor", str(model), str(data)]) == 0
    shown = capsys.readouterr().out
    assert 'scale = "0..255"' in shown.rpartition("This looks like wiring")[2]
    assert "still poor" in shown


@pytest.mark.parametrize(
    ("name", "text", "where", "header"),
    [
        ("own.toml", '\n[preprocess]\nscale = "0..1"', "`scale` in place of line 3", "preprocess"),
        ("own.toml", "[preprocess]\nsize = 8", "under the [preprocess] of line 1", "preprocess"),
        ("pyproject.toml", "[tool.crackqa]", "pyproject.toml:", "tool.crackqa.preprocess"),
    ],
)
def test_a_cure_names_the_file_and_the_line(name, text, where, header, good, tmp_path):
    (tmp_path / name).write_text(text)
    result = evaluate(lambda batch: kit.nearest_colour(batch / 255), good, config=tmp_path / name)
    found = kit.finding(result, "wiring")
    assert f"put this in {tmp_path / name}" in found.message
    assert where in found.message
    assert found.toml == f'[{header}]\nscale = "0..255"'


def test_a_failure_in_the_diagnosis_leaves_the_verdict(good):
    def model(batch):
        assert batch.max() <= 1
        return -kit.nearest_colour(batch)

    result = evaluate(model, good)
    assert result.verdict == "rejected"
    assert "search for a wiring fault failed" in kit.finding(result, "no_cure").message


def test_a_miswired_model_suggests_no_label_changes(checkpoint, tmp_path):
    result = evaluate(checkpoint, kit.make_set(tmp_path, folders=kit.NAMES))
    assert [found.kind for found in result.findings] == ["wiring"]


def test_squashed_frames_are_mentioned(weak):
    result = evaluate(kit.nearest_colour, weak, preprocess={"size": 3})
    assert "32x32, are squashed 11-fold" in kit.finding(result, "squashed").message
