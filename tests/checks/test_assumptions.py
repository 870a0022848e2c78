import numpy as np
import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.checks.audit import AuditCheck
from crackqa.pixels.perturbations import Perturbation

import kit

SMALL = {"size": 8, "resize": "skimage"}
OPEN = {"size": 8}


def is_rough(batch):
    return np.abs(np.diff(batch, axis=1)).mean(axis=(1, 2, 3)) > 0.07


def needs_smooth_pixels(batch):
    return np.where(is_rough(batch)[:, None], -1, 1) * kit.nearest_colour(batch)


def test_an_assumed_resize_may_not_decide_the_verdict(good):
    with pytest.raises(
        CrackQAError, match=r"(?s)pillow-nearest: 0%.*Which resize does production use"
    ):
        evaluate(needs_smooth_pixels, good, preprocess=OPEN)
    assert evaluate(needs_smooth_pixels, good, preprocess=SMALL)
    assert evaluate(kit.nearest_colour, good, preprocess=OPEN)


@pytest.fixture(scope="module")
def six_grainy(tmp_path_factory):
    """A thousand images, of which only six change with the resize."""
    root, rows = tmp_path_factory.mktemp("grainy"), [("path", "label", "road")]
    for number in range(1000):
        label, is_grainy = number % 5, number < 6
        pixels = kit.picture(label, number)
        if not is_grainy:
            faint = kit.COLOURS[label] + (pixels[:8, :8] - kit.COLOURS[label]) // 20
            pixels = faint.repeat(4, axis=0).repeat(4, axis=1)
        (root / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels.astype("uint8")).save(root / f"{label}/{number}.png")
        rows.append((f"{label}/{number}.png", label, "A1" if number < 40 else "B2"))
    return kit.write_csv(root / "set.csv", rows)


def test_a_resize_is_confirmed_against_every_gate(six_grainy):
    def fails_if_rough_and_dark(batch):
        is_darkened = batch.mean(axis=(1, 2)).max(axis=1) < 0.7
        hit = is_rough(batch) & is_darkened
        return np.where(hit[:, None], -1, 1) * kit.nearest_colour(batch)

    assert evaluate(needs_smooth_pixels, six_grainy, preprocess=OPEN)
    perfect = kit.answers_csv(six_grainy.with_name("old.csv"), six_grainy.parent)
    for model, settings, gate in [
        (needs_smooth_pixels, {"baseline": perfect}, "no_regression"),
        (needs_smooth_pixels, {"thresholds": {"slice": {"road": 0.9}}}, "slice"),
        (needs_smooth_pixels, {"thresholds": {"accuracy": 0.995}}, "accuracy"),
        (
            fails_if_rough_and_dark,
            {"robustness": {"darker": {"limit": 0.002, "strength": 0.15}}},
            "robustness",
        ),
    ]:
        assert evaluate(model, six_grainy, preprocess=SMALL, **settings)
        with pytest.raises(CrackQAError, match=f"depends on the resize.*fails?: {gate}"):
            evaluate(model, six_grainy, preprocess=OPEN, **settings)


def test_two_checks_may_ask_for_one_perturbation(good, monkeypatch):
    def fails_if_dark(batch):
        is_dark = batch.max(axis=(1, 2, 3)) < 0.2
        return np.where(is_dark[:, None], -1, 1) * kit.nearest_colour(batch)

    monkeypatch.setattr(AuditCheck, "perturbations", lambda _: [Perturbation("darker", 0.9)])
    robustness = {"darker": {"limit": 1, "strength": 0.9}}
    assert evaluate(fails_if_dark, good, preprocess=OPEN, robustness=robustness)


def test_wide_margins_need_only_a_sample(six_grainy):
    scored = []

    def model(batch):
        scored.append(len(batch))
        return kit.nearest_colour(batch)

    assert evaluate(model, six_grainy, preprocess=OPEN)
    assert sum(scored) < 1000 + 4 * 400


@pytest.mark.parametrize("key", ["resize", "scale"])
def test_a_baseline_s_assumption_may_not_make_it_easy_to_beat(key, six_grainy):
    def in_service(batch):
        """Right on all, if fed as it was trained."""
        is_as_trained = is_rough(batch) if key == "resize" else batch.max(axis=(1, 2, 3)) > 2
        batch = batch / 255 if batch.max() > 2 else batch
        is_grainy = batch.std(axis=(1, 2)).max(axis=1) > 0.007
        return np.where((is_grainy & ~is_as_trained)[:, None], -1, 1) * kit.nearest_colour(batch)

    wrong = [f"{number % 5}/{number}.png" for number in range(6)]
    candidate = kit.answers_csv(six_grainy.with_name("new.csv"), six_grainy.parent, wrong)
    preprocess = {"size": 8, "resize": "skimage", "scale": "0..1"}
    baseline = {"model": in_service, "preprocess": preprocess}
    assert evaluate(candidate, six_grainy, baseline=baseline)
    del preprocess[key]
    with pytest.raises(CrackQAError, match=rf"(?s)baseline's {key}.*\[baseline.preprocess\]"):
        evaluate(candidate, six_grainy, baseline=baseline)


def top_half(batch):
    return kit.nearest_colour(batch[:, :3])


def test_turned_images_must_pass_both_ways(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    for number in range(150):
        label = number % 5
        pixels = np.vstack([kit.picture((label + 1) % 5, 0, (8, 32)), kit.picture(label, number)])
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"{label}/{number}.png", exif=exif)
    with pytest.raises(CrackQAError, match=r"(?s)With exif = false.*\[preprocess\]\nexif ="):
        evaluate(top_half, tmp_path, preprocess=SMALL)
    assert (
        "exif"
        not in evaluate(top_half, tmp_path, preprocess=SMALL | {"exif": True}).record.model.assumed
    )
    as_stored = evaluate(top_half, tmp_path, preprocess=SMALL | {"exif": False})
    assert kit.finding(as_stored, "wiring").toml == "[preprocess]\nexif = true"
    either_way = evaluate(kit.nearest_colour, tmp_path, preprocess=SMALL)
    assert (either_way.verdict, either_way.record.model.assumed[-1]) == ("accepted", "exif")
