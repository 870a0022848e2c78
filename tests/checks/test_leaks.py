import shutil

import pytest
from PIL import Image, ImageEnhance, ImageOps

from crackqa import CrackQAError, evaluate
from crackqa.demo import DEMO_CONFIG
from crackqa.matching import twin_search, twins
from demo_source.generator import pavement

import kit

DEMO = DEMO_CONFIG.parent
EDITS = {
    "resaved": lambda image: image,
    "smaller": lambda image: image.resize((64, 64)),
    "stretched": lambda image: image.resize((900, 600)),
    "mirrored": ImageOps.mirror,
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "grey": lambda image: ImageOps.mirror(image).convert("L").resize((100, 100)),
}


def test_every_planted_twin_is_found_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(twin_search, "_TRAINING_AT_ONCE", 128)
    monkeypatch.setattr(twins, "_ROWS_AT_ONCE", 64)
    for seed in range(300):  # the same lane lines and crack patterns, on other asphalt
        Image.fromarray(pavement(seed % 5, 5000 + seed)).save(tmp_path / f"other{seed}.jpg")
    assert evaluate(DEMO / "model", DEMO / "images", train=tmp_path).gate("no_leakage").passed
    planted = set()
    for number, file in enumerate(sorted(DEMO.glob("images/*/*.jpg"))[::8]):
        how = list(EDITS)[number % len(EDITS)]
        EDITS[how](Image.open(file)).save(tmp_path / f"{how}{number}.jpg", quality=70)
        planted.add(
            (f"{file.parent.name}/{file.name}", f"{how}{number}.jpg", how in ("mirrored", "grey"))
        )
    result = evaluate(DEMO / "model", DEMO / "images", train=tmp_path)
    found = kit.finding(result, "leak")
    assert kit.failed(result) == ["no_leakage"]
    assert {(twin.file, twin.twin, twin.mirrored) for twin in found.twins} == planted
    assert sorted(found.files) == sorted(file for file, *_ in planted)


def test_a_training_set_that_cannot_be_searched_is_an_error(good, tmp_path):
    with pytest.raises(CrackQAError, match="holds no images"):
        evaluate(kit.nearest_colour, good, train=tmp_path)
    (tmp_path / "part2.zip").write_bytes(b"PK")
    with pytest.raises(CrackQAError, match=r"part2\.zip, whose pictures cannot be searched"):
        evaluate(lambda batch: pytest.fail("scored before refusing"), good, train=tmp_path)
    (tmp_path / "part2.zip").unlink()
    (tmp_path / "cut.jpg").touch()
    with pytest.raises(CrackQAError, match=r"cut\.jpg is empty"):
        evaluate(kit.nearest_colour, good, train=tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "x.npy",
        "x.h5",
        "x.parquet",
        "x.pt",
        "drive.mkv",
        "data_batch_1",
        ".aug/a.png",
        "x.csv",
    ],
)
def test_only_harmless_files_are_passed_over_in_a_training_set(name, good, tmp_path):
    train = kit.make_set(tmp_path, kit.diagonal(1), seed=500)
    for harmless in ("0/000.txt", "0/000.xml", "labels.csv", "README", ".DS_Store", "0/Thumbs.db"):
        (train / harmless).write_text("0,0.5,0.5")
    assert evaluate(kit.nearest_colour, good, train=train)
    (train / name).parent.mkdir(exist_ok=True)
    (train / name).write_text("17," * 784)
    with pytest.raises(CrackQAError, match="cannot be searched"):
        evaluate(kit.nearest_colour, good, train=train)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x_train.txt", "1.7e+01 " * 784),
        ("labelme.json", '{"imageData": "/9j/4AAQ"}'),
        ("train.txt", "../elsewhere.png 0"),
        ("more.dvc", ""),
    ],
    ids=lambda value: value[:12],
)
def test_a_text_file_may_hold_or_list_training_images(name, text, good, tmp_path):
    train = kit.make_set(tmp_path / "train", kit.diagonal(1), seed=500)
    shutil.copy(good / "0/001.png", tmp_path / "elsewhere.png")
    (train / name).write_text(text)
    with pytest.raises(CrackQAError, match="cannot be searched"):
        evaluate(kit.nearest_colour, good, train=train)


def test_max_leaked_is_an_easing_and_the_parts_are_measured(tmp_path):
    data = kit.make_set(tmp_path / "data", kit.with_mistakes(1, 0, 2, 40))
    train = shutil.copytree(data / "1", tmp_path / "train", ignore=lambda _, n: sorted(n)[10:])
    strict, exact, over = (
        evaluate(kit.nearest_colour, data, train=train, max_leaked=share)
        for share in (0, 0.05, 0.049)
    )
    assert [one.accepted for one in (strict, exact, over)] == [False, True, False]
    assert (strict.gate("no_leakage").value, exact.gate("no_leakage").value) == (10, 0.05)
    assert (strict.record.eased, exact.record.eased) == ([], ["no_leakage 5% (max_leaked)"])
    leaked, rest = exact.record.train.leaked, exact.record.train.rest
    assert (leaked.images, leaked.recall, rest.images, rest.accuracy) == (
        10,
        {"transverse": 0.8},
        190,
        1,
    )
    assert "accuracy 80.0% and macro recall 80.0% on those" in kit.finding(exact, "leak").message
    with pytest.raises(CrackQAError, match=r"Write 0\.05 for 5%"):
        evaluate(kit.nearest_colour, data, train=train, max_leaked=5)


def test_copies_do_not_dilute_max_leaked(tmp_path):
    data = kit.make_set(tmp_path / "data")
    for number in range(200):
        shutil.copy(data / "0/000.png", data / f"0/copy{number}.png")
    result = evaluate(
        kit.nearest_colour, data, train=shutil.copytree(data / "1", tmp_path / "t"), max_leaked=0.1
    )
    message = result.gate("no_leakage").message
    assert kit.failed(result) == ["no_leakage"]
    assert "20.0% (30/150), over the limit of 10%" in message
    assert "380 images were too small to be compared but as a whole" in message
