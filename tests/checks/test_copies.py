import pytest
from PIL import Image, ImageEnhance

from crackqa import evaluate
from crackqa.matching import images

import kit
from pavements import judge, noisy, save, shifted, tile, window

COPIES = {
    "identical": lambda image, n: image,
    "noisy": lambda image, n: noisy(image, n),
    "noisy and smooth": lambda image, n: noisy(ImageEnhance.Contrast(image).enhance(0.45), n, 6),
    "cropped": lambda image, n: window(image, n * 11 % 48, n * 17 % 48, 112).resize(image.size),
    "flipped": lambda image, n: noisy(image.transpose(n % 7), n, 1),
    "shifted": lambda image, n: shifted(image, n % 7 * 3 - 9, n // 7 * 3 - 9),
    "rotated": lambda image, n: image.rotate(n * 7.3, Image.Resampling.BILINEAR),
}
WRONG = {f"real{n}" for n in range(0, 12, 2)}


def real(count=80):
    return {f"{n % 2}/real{n}": tile(n) for n in range(count)}


@pytest.mark.parametrize("how", COPIES)
def test_copies_of_a_right_answer_do_not_carry_a_gate(how, tmp_path):
    parked = {f"0/parked{n}": COPIES[how](tile(500), n) for n in range(49)}
    result = judge(save(tmp_path / "data", real() | parked), WRONG)
    gate = result.gate("recall[0]")
    assert (kit.failed(result), gate.tally, gate.margin) == (["recall[0]"], (83, 89), -2)
    assert "85.4% (35/41) does not exceed 90%" in gate.message
    assert "each picture counted once, and only copies make it 93.3%" in gate.message
    assert len(kit.finding(result, "duplicate").groups[0]) == 49


def test_a_few_shifted_copies_do_not_tip_a_narrow_gate(tmp_path):
    more = {f"0/copy{n}": shifted(tile(20 + 2 * n), 9, 6) for n in range(2)}
    result = judge(save(tmp_path / "data", real() | more), {"real0", "real2", "real4", "real6"})
    assert (kit.failed(result), result.gate("recall[0]").tally) == (["recall[0]"], (38, 42))


def test_harmless_copies_leave_the_figures_and_narrow_the_margin(tmp_path):
    data = save(tmp_path / "data", real() | {f"0/parked{n}": tile(500) for n in range(60)})
    result = judge(data)
    gate = result.gate("recall[0]")
    assert (result.accepted, gate.tally, gate.margin) == (True, (100, 100), 5)


def test_copies_hide_no_regression_no_slice_and_no_field_test(tmp_path):
    root = kit.make_set(tmp_path / "data", kit.with_mistakes(0, 1, 3, 40))
    for number in range(100):
        Image.open(root / "0/000.png").save(root / f"0/copy{number}.png")
    rows = [(f"data/{path}", path[0], path[0]) for path in kit.relative_paths(root)]
    manifest = kit.write_csv(tmp_path / "set.csv", [("path", "label", "road"), *rows])
    sound = [kit.picture(4, 40_000 + number) for number in range(5)]

    def spoil(picture, random):
        return picture * 0 + kit.COLOURS[0] if any((picture == s).all() for s in sound) else picture

    result = evaluate(
        kit.nearest_colour,
        manifest,
        baseline=kit.answers_csv(tmp_path / "old.csv", root),
        thresholds={"slice": {"road": {"0": 0.95}}},
        robustness={"spoil": {"limit": 0.02, "function": spoil}},
    )
    assert kit.failed(result) == [
        "no_regression[longitudinal]",
        "slice[road=0]",
        "robustness[spoil]",
    ]
    assert all("each picture counted once" in gate.message for gate in result.record.failed)


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("settings", [{}, {"confidence": 0.95}], ids=["default", "confidence"])
def test_a_few_pictures_many_times_are_too_few(how, settings, tmp_path):
    few = {f"{n % 2}/{n}-{k}": COPIES[how](tile(n), 3 * k) for n in range(8) for k in range(10)}
    result = judge(save(tmp_path / "data", few), **settings)
    assert not result.gate("recall[0]").passed
    assert "only 4 distinct images among 40" in result.gate("recall[1]").message


@pytest.mark.parametrize("noise", [0, 3, 6])
def test_blank_frames_are_no_evidence(noise, tmp_path):
    even = (Image.new("RGB", (160, 160), (12 + n,) * 3) for n in range(80))
    frames = {f"{n % 2}/{n}": noisy(one, n, noise) for n, one in enumerate(even)}
    result = judge(save(tmp_path / "data", frames))
    assert "only 0 distinct images among 40" in result.gate("recall[0]").message
    assert not result.accepted


@pytest.mark.parametrize("shard", [25, 11_000])
def test_overlapping_tiles_are_one_place_and_a_drive_is_many(shard, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_AREA_A_SHARD", shard)
    pairs = {f"0/{n}-{k}": window(tile(n, 320), 80 * k, 50) for n in range(20) for k in range(2)}
    road = Image.new("RGB", (320 * 12, 320))
    for number in range(12):
        road.paste(tile(100 + number, 320), (320 * number, 0))
    drive = {f"1/{n}": window(road, 80 * n, 50) for n in range(45)}
    data = save(tmp_path / "data", pairs | drive)
    assert "only 20 distinct images" in judge(data).gate("recall[0]").message
    assert judge(data, min_images=15).accepted
    bound = judge(data, confidence=0.95, min_images=15).gate("recall[0]").lower_bound
    assert bound == pytest.approx(0.05 ** (1 / 20))  # 20 units, none wrong


def test_places_are_joined_with_groups(tmp_path):
    views = {
        f"{n % 2}/{n}-{k}": window(tile(n, 320), 70 * k, 0) for n in range(8) for k in range(2)
    }
    data = save(tmp_path / "data", views)
    # A scene holds one view of each of two places, so two places and their scenes make one unit.
    rows = [(f"data/{v}.jpg", v[0], f"{v[0]}{int(v[2]) // 4}{v[-1]}") for v in views]
    manifest = kit.write_csv(tmp_path / "set.csv", [("path", "label", "scene"), *rows])
    judge(data)
    result = evaluate(tmp_path / "answers.csv", manifest, group="scene", confidence=0.95)
    assert result.gate("recall[0]").lower_bound == pytest.approx(0.05 ** (1 / 2))
