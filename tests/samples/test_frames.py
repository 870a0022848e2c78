"""Frames with boxes or masks. Each is 96x64, in tiles of 32 that have their classes' colours."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.pixels import loader
from crackqa.samples.frames.cutting import tiles_of
from crackqa.samples.listing import list_dataset
from crackqa.settings.schema import Tiles
from crackqa.verdict.verify import objections

import kit

# One kind; two kinds; barely touched; left out; and two sound tiles.
BOXES = [
    ("D00", 4, 2, 12, 30),
    ("D00", 34, 2, 50, 30),
    ("D10", 52, 10, 62, 20),
    ("D10", 70, 4, 73, 7),
    ("Repair", 2, 40, 20, 60),
]
WORDS = ["Repair", "D00", "D10"]
LABELS = {"D00": "longitudinal", "D10": "transverse", "Repair": []}
TILED = {"labels": LABELS, "untested": kit.NAMES[1:4], "tiles": {"size": 32}}
MASKED = {"labels": {"crack": kit.NAMES[:4]}, "tiles": {"size": 32}}


def frames(root, count=2, looks=(0, 1, 4, 4, 4, 4), folder="images"):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for n in range(count):
        tiles = [kit.picture(look, 100 * n + place) for place, look in enumerate(looks)]
        pixels = np.vstack([np.hstack(tiles[:3]), np.hstack(tiles[3:])])
        Image.fromarray(pixels).save(root / folder / f"{n}.png")
    return root


def yolo(root, count=2):
    (root / "labels").mkdir()
    lines = (
        f"{WORDS.index(w)} {(a + c) / 192} {(b + d) / 128} {(c - a) / 96} {(d - b) / 64}"
        for w, a, b, c, d in BOXES
    )
    text = "\r\n".join(lines)
    for n in range(count):
        (root / f"labels/{n}.txt").write_text(f"{text}\n\n")
    (root / "data.yaml").write_text(f"path: C:\\old\nval: ../images\nnames: {WORDS}")
    return root / "data.yaml"


def voc(root):
    (root / "xmls").mkdir()
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}.0</xmax>"
    boxes = "".join(f"{box}<ymax>{{}}</ymax></bndbox></object>".format(*one) for one in BOXES)
    size = "<size><width>96</width><height>64</height></size>"
    for n in range(2):
        (root / f"xmls/{n}.xml").write_text(f"<annotation>{size}{boxes}</annotation>", "utf-8-sig")
    return root


def coco(root):
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 96, "height": 64} for n in (0, 1)],
        "categories": [{"id": 7 + n, "name": word} for n, word in enumerate(WORDS)],
        "annotations": [
            {"image_id": n, "category_id": 7 + WORDS.index(w), "bbox": [a, b, c - a, d - b]}
            for n in (0, 1)
            for w, a, b, c, d in BOXES
        ],
    }
    (root / "set.json").write_text(json.dumps(document))
    return root / "set.json"


def masks(root, count=2, values=(255, 255, 0), suffix="png", mode="L"):
    """`values` are those of D00, D10 and Repair."""
    (root / "masks").mkdir(exist_ok=True)
    mask = np.zeros((64, 96), np.uint8)
    for word, left, top, right, bottom in BOXES:
        mask[top:bottom, left:right] = values[WORDS.index(word) - 1]
    for n in range(count):
        Image.fromarray(mask).convert(mode).save(root / f"masks/{n}.{suffix}")
    rows = [(f"images/{n}.png", f"masks\\{n}.{suffix}", n % 2) for n in range(count)]
    return kit.write_csv(root / "set.csv", [("image", "mask", "road"), *rows])


def listed(data, **settings):
    return list_dataset(load_settings(None, {"data": data, **settings}, data.parent))


FORMS = [yolo, voc, coco, lambda root: yolo(root).parent, lambda root: coco(root).parent]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_boxes_labels_tiles_or_is_the_samples(form, tmp_path):
    source = form(frames(tmp_path / "set"))
    data = listed(source, **TILED)
    assert data.labels.tolist() == [0, 0, 4, 4] * 2
    assert data.paths[1] == "images/0.png#xywh=32,0,32,32"
    assert data.tiling.kinds[1].tolist() == [True, True, False, False, False]
    assert data.left_out == {"unclear": 2, "Repair": 2}
    data = listed(source, labels=LABELS, untested=kit.NAMES[2:])
    assert (data.labels.tolist(), data.left_out) == ([0, 0, 1, 1] * 2, {"Repair": 2})
    assert [sample.region for sample in data.samples(range(4))] == [box[1:] for box in BOXES[:4]]


@pytest.mark.parametrize(
    "how",
    [{}, {"values": (1, 1, 0)}, {"suffix": "jpg"}, *({"mode": m} for m in ("1", "P", "RGBA"))],
)
def test_masks_as_they_are_saved(how, tmp_path):
    for source in (masks(frames(tmp_path / "set"), **how), tmp_path / "set"):
        data = listed(source, **MASKED)
        assert (data.labels.tolist(), data.left_out) == ([0, 0, 1, 1, 1] * 2, {"unclear": 2})


def test_a_mask_s_several_values_need_their_classes(tmp_path):
    source = masks(frames(tmp_path), values=(1, 2, 9))
    with pytest.raises(CrackQAError, match=r'values 1, 2, 9.*\n\n\[labels\]\n"1" = '):
        listed(source, **MASKED)
    data = listed(source, **TILED | {"labels": dict(zip("129", LABELS.values(), strict=True))})
    assert (data.labels.tolist(), data.left_out) == ([0, 0, 4, 4] * 2, {"unclear": 2, "9": 2})


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 60), st.integers(0, 60))
def test_tiles_cover_the_region_to_its_edges(size, stride, wider, taller):
    region = (3, 5, 3 + size + wider, 5 + size + taller)
    tiles = np.array(tiles_of("", (200, 200), Tiles(size, stride, region)))
    assert (*tiles.min(axis=0)[:2], *tiles.max(axis=0)[2:]) == region
    assert (tiles[:, 2:] - tiles[:, :2] == size).all()
    assert len(np.unique(tiles, axis=0)) == (1 - -wider // stride) * (1 - -taller // stride)


def resized(root):
    Image.new("RGB", (192, 128)).save(root / "images/1.png")


def turned(root):
    image, exif = Image.open(root / "images/1.png"), Image.Exif()
    exif[274] = 3
    image.copy().save(root / "images/1.png", exif=exif)


@pytest.mark.parametrize(
    ("form", "settings", "spoil", "words"),
    [
        (voc, TILED, resized, "is for 96x64 pixels"),
        (coco, TILED, resized, "is for 96x64 pixels"),
        (masks, MASKED, resized, "is for 96x64 pixels"),
        (masks, MASKED, lambda root: masks(root, values=(0, 0, 0)), "all black"),
        (yolo, TILED, lambda r: (r / "labels/1.txt").rename(r / "labels/a.txt"), "no image.*a.txt"),
        (masks, MASKED, turned, "set exif = true"),
        (masks, MASKED, lambda root: (root / "masks/1.png").unlink(), "Cannot read the mask"),
        (voc, TILED, lambda root: (root / "images/1.png").unlink(), "one image called 1"),
        (yolo, TILED, lambda root: shutil.rmtree(root / "labels"), "has a YOLO label file"),
        (yolo, TILED, lambda root: (root / "labels/1.txt").write_text("1 9 9 4 4"), "line 1"),
        (yolo, TILED, lambda root: (root / "labels/1.txt").write_text("3 .5 .5 1 1"), "no name"),
        (masks, MASKED | {"tiles": {"size": 80}}, str, "too few for the `size`"),
        (masks, MASKED | {"tiles": {"size": 8, "region": [9, 9, 5, 5]}}, str, "left, top, right"),
        (
            lambda root: kit.make_set(root / "x", kit.diagonal(1)),
            {"tiles": {"size": 8}},
            str,
            "labels whole",
        ),
    ],
)
def test_what_would_mislabel_tiles_is_refused(form, settings, spoil, words, tmp_path):
    source = form(frames(tmp_path))
    spoil(tmp_path)
    with pytest.raises(CrackQAError, match=words):
        listed(source, **settings)


def test_a_tile_with_two_kinds_is_right_under_either(tmp_path):
    source = yolo(frames(tmp_path))
    counts = evaluate(kit.nearest_colour, source, **TILED).matrix.counts
    assert counts.tolist() == np.diag([2, 2, 0, 0, 4]).tolist()
    frames(tmp_path, looks=(0, 2, 4, 4, 4, 4))
    assert evaluate(kit.nearest_colour, source, **TILED).matrix.counts[0].tolist() == [
        2,
        0,
        2,
        0,
        0,
    ]


def test_a_frame_is_decoded_once_and_is_one_unit(checkpoint, tmp_path, monkeypatch):
    source, decoded, decode = masks(frames(tmp_path, 20), 20), [], loader.decode
    monkeypatch.setattr(loader, "decode", lambda *a, **k: decoded.append(1) or decode(*a, **k))
    result = evaluate(checkpoint, source, **MASKED, cache=False)
    assert len(decoded) <= 20 + result.gate("repeatable").tally[1]
    assert "only 20 distinct images among 40" in result.gate("recall[crack]").message
    assert result.gate("accuracy").interval[0] == pytest.approx(0.025 ** (1 / 20))


def test_tiles_work_as_files_do(checkpoint, tmp_path):
    source = masks(frames(tmp_path / "set", 30), 30)
    settings = {"data": source, **MASKED, "slices": ["road"]}
    first = evaluate(checkpoint, **settings)
    assert first.accepted
    assert [one.images for one in first.record.slices] == [75, 75]
    first.write_reports(tmp_path / "out")
    again = evaluate(checkpoint, **settings, baseline=tmp_path / "out/predictions.csv")
    assert (again.accepted, again.record.cache["scores_computed"]) == (True, 0)
    wanted = load_settings(None, settings, tmp_path)
    assert objections(first.record, str(checkpoint), wanted) == []
    Image.new("L", (96, 64)).save(tmp_path / "set/masks/3.png")
    assert "other data" in objections(first.record, str(checkpoint), wanted)[0]


def test_the_worst_frames_come_first(tmp_path):
    source = masks(frames(tmp_path, 4), 4)
    frames(tmp_path, 1, looks=(0, 4, 0, 4, 2, 4))
    details = evaluate(kit.nearest_colour, source, **MASKED).record.details["frames"]
    assert (details.cracked, details.cracked_found, details.without_mistake) == (4, 4, 3)
    assert {name: tiles for name, tiles in details.drawn["images/0.png"].items() if tiles} == {
        "hit": [(0, 0, 32, 32)],
        "missed": [(32, 0, 64, 32)],
        "unclear": [(64, 0, 96, 32)],
        "false alarm": [(32, 32, 64, 64)],
        "sound": [(0, 32, 32, 64), (64, 32, 96, 64)],
    }
    assert list(details.drawn) == ["images/0.png"]


def test_faint_or_numbered_marks_are_not_lost(tmp_path):
    source, mask = masks(frames(tmp_path)), np.zeros((64, 96), np.uint8)
    mask[40, 2:22] = np.arange(1, 21)
    Image.fromarray(mask).save(tmp_path / "masks/1.png")
    assert listed(source, **MASKED).labels.tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0, 1, 1]


def test_a_cracked_frame_must_have_marks(tmp_path):
    source = masks(frames(tmp_path))
    Image.new("L", (96, 64)).save(tmp_path / "masks/1.png")
    rows = [(f"images/{n}.png", f"masks/{n}.png", "crack") for n in range(2)]
    with pytest.raises(CrackQAError, match='labelled "crack", but its mask is all black'):
        listed(kit.write_csv(source, [("path", "mask", "label"), *rows]), **MASKED)


def test_training_frames_are_not_judged(tmp_path):
    masks(frames(tmp_path / "a"))
    for name, split in (("0.png", "train"), ("1.png", "val")):
        (tmp_path / "a/images" / split).mkdir()
        (tmp_path / "a/images" / name).rename(tmp_path / "a/images" / split / name)
    with pytest.raises(CrackQAError, match="holds the splits train, val"):
        listed(tmp_path / "a", **MASKED)
    (lists := voc(frames(tmp_path / "b")) / "ImageSets/Main").mkdir(parents=True)
    (lists / "val.txt").write_text("1\n")
    assert listed(tmp_path / "b", **TILED).tiling.frames == ["images/1.png"]


def test_small_tiles_leak_with_their_frame(tmp_path):
    source = masks(frames(tmp_path / "set"))
    (tmp_path / "train").mkdir()
    shutil.copy(tmp_path / "set/images/1.png", tmp_path / "train")
    result = evaluate(kit.nearest_colour, source, **MASKED, train=tmp_path / "train")
    assert kit.finding(result, "leak").files == result.predictions.paths[5:]
