import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from crackqa import CrackQAError, evaluate
from crackqa.checking import twins
from crackqa.checks import leaks
from crackqa.demo import DEMO_CONFIG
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
    monkeypatch.setattr(leaks, "_TRAINING_AT_ONCE", 128)
    monkeypatch.setattr(twins, "_VALIDATION_AT_ONCE", 64)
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


def test_findings_about_the_set(tmp_path):
    root = kit.make_set(tmp_path, kit.diagonal(40))
    assert evaluate(kit.nearest_colour, root).findings == []
    Image.open(root / "0/001.png").save(root / "0/resaved.jpg", quality=85)
    shutil.copy(root / "1/002.png", root / "2/mislabelled.png")
    Image.fromarray(np.full((32, 32, 3), 70, "uint8")).save(root / "4/lens_cap.png")
    result = evaluate(kit.nearest_colour, root)
    assert result.accepted
    assert {found.kind: found.files for found in result.findings} == {
        "duplicate": ["0/001.png", "0/resaved.jpg"],
        "conflicting_labels": ["1/002.png", "2/mislabelled.png"],
        "blank": ["4/lens_cap.png"],
        "suspect_label": ["2/mislabelled.png"],
    }
