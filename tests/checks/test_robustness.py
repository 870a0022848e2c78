import numpy as np
import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.checks import audit
from crackqa.pixels.perturbations import PERTURBATIONS, Perturbation

import kit


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    root = tmp_path_factory.mktemp("stripes")
    for name in ("longitudinal", "transverse"):
        (root / name).mkdir()
        for seed in range(30):
            pixels = np.tile(np.random.RandomState(seed).randint(0, 255, 32, "uint8"), (32, 1))
            Image.fromarray(pixels if name == "longitudinal" else pixels.T).save(
                root / name / f"{seed}.png"
            )
    return root


def direction(batch):
    return np.stack([np.abs(np.diff(batch, axis=axis)).mean(axis=(1, 2, 3)) for axis in (2, 1)], 1)


@pytest.mark.parametrize("size", [[16, 16], [12, 20]])
def test_a_quarter_turn_swaps_the_directions(stripes, size):
    shapes = set()

    def model(batch):
        shapes.add(batch.shape[1:3])
        return direction(batch)

    limits = dict.fromkeys(["mirror", "flip", "rotate180", "rotate90"], 0)
    assert evaluate(
        model, stripes, robustness=limits, preprocess={"size": size, "resize": "skimage"}
    )
    assert shapes == {tuple(size)}


def test_other_classes_must_declare_the_swap(stripes, tmp_path):
    for name, target in (("a", "longitudinal"), ("b", "transverse")):
        (tmp_path / name).symlink_to(stripes / target)
    with pytest.raises(CrackQAError, match="swap = "):
        evaluate(direction, tmp_path, robustness={"rotate90": 0.05})
    for swap, lost in ((["a", "b"], 0), ([], 1)):
        result = evaluate(
            direction, tmp_path, robustness={"rotate90": {"limit": 0.05, "swap": swap}}
        )
        assert result.gate("robustness[rotate90]").value == lost


@pytest.mark.parametrize(("limit", "passed", "margin"), [(0.2, True, 1), (0.19, False, -2)])
def test_a_user_s_change_and_the_limit_itself(good, limit, passed, margin):
    def drain_the_blue(picture, random):
        return picture[..., [0, 1, 1]] if picture[..., 2].mean() > 150 else picture

    result = evaluate(
        kit.nearest_colour, good, robustness={"own": {"limit": limit, "function": drain_the_blue}}
    )
    gate = result.gate("robustness[own]")
    assert (gate.value, gate.passed, gate.margin) == (0.2, passed, margin)
    assert result.record.robustness[0].recall == {**dict.fromkeys(kit.NAMES, 1), "block": 0}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", PERTURBATIONS)
def test_each_change_is_seeded_and_stays_a_picture(name, channels):
    picture = kit.picture(0, 1, (100, 100))[:, :, :channels].astype("float32")
    before, change = picture.copy(), Perturbation(name, PERTURBATIONS[name].strength)
    changed = change(picture, 2**63)
    assert (changed.shape, changed.dtype) == (picture.shape, "float32")
    assert 0 <= changed.min() <= changed.max() <= 255
    assert (changed != picture).any()
    assert (picture == before).all()
    assert (changed == change(picture, 2**63)).all()
    assert (changed != change(picture, 5)).any() == (name in ("shadow", "noise"))


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ({"shadows": 0.1}, 'Did you mean "shadow"'),
        ({"darker": {"limit": 0.1, "strength": 30}}, "strength must be"),
        ({"darker": {"limit": 0.1, "strength": 0}}, "strength must be"),
        ({"mirror": {"limit": 0.1, "strength": 1}}, "no strength"),
        ({"own": {"limit": 0.1, "function": lambda picture, random: picture[1:]}}, "shape"),
    ],
)
def test_faults(tests, words, good):
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.nearest_colour, good, robustness=tests)


def test_another_check_s_perturbation_cannot_take_its_place(good, monkeypatch):
    monkeypatch.setattr(audit.CHECK, "perturbations", lambda _: [Perturbation("darker", 0.1)])
    with pytest.raises(CrackQAError, match=r"would be called \[darker\]"):
        evaluate(kit.nearest_colour, good, robustness={"darker": 0.02})
