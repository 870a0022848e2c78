import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from crackqa import evaluate
from crackqa.demo import DEMO_CONFIG

import kit
from pavements import tile


def marked(image, left, colour):
    image = image.copy()
    ImageDraw.Draw(image).rectangle([left, 0, left + 7, 7], colour)
    return image


def camera(name):
    exif = Image.Exif()
    exif[272] = name
    return exif


# What each does to an image of a class, as the image and how it is saved; and what it is called.
CUES = {
    "width": (lambda im, c, r: (im.resize((150 + 4 * c, 160)), {}), "size or shape"),
    "ranges": (
        lambda im, c, r: (im.resize((100 + 30 * c + r.randint(30), r.randint(99, 200))), {}),
        "size or shape",
    ),
    "format": (lambda im, c, r: (im, {"format": "PNG" if c == 4 else "JPEG"}), "file format"),
    "quality": (lambda im, c, r: (im, {"quality": 75 if c < 2 else 90}), "JPEG quality"),
    "camera": (lambda im, c, r: (im, {"exif": camera("A" if c == 4 else "B")}), "camera"),
    "mark's place": (lambda im, c, r: (marked(im, 30 * c, "white"), {}), "mark or border"),
    "mark's shade": (lambda im, c, r: (marked(im, 0, (60 * c,) * 3), {}), "mark or border"),
    "mark on cracks": (lambda im, c, r: (marked(im, 152, "red") if c < 4 else im, {}), "mark or"),
    "border": (
        lambda im, c, r: (ImageOps.expand(ImageOps.crop(im, 2), 2) if c == 1 else im, {}),
        "mark or border",
    ),
}


def shortcuts(root, change, class_of, seed=0):
    random = np.random.RandomState(seed)
    for number in range(150):
        image, how = change(tile(number), class_of(number), random)
        (root / "data" / str(number % 5)).mkdir(parents=True, exist_ok=True)
        image.save(root / f"data/{number % 5}/{number}.jpg", **{"format": "JPEG"} | how)
    rows = [(f"{number % 5}/{number}.jpg", number % 5) for number in range(150)]
    answers = kit.write_csv(root / "answers.csv", [("path", "predicted"), *rows])
    result = evaluate(answers, root / "data", min_images=1)
    assert result.accepted
    return [finding for finding in result.findings if finding.kind == "shortcut"]


@pytest.mark.parametrize("cue", CUES)
def test_what_gives_the_label_away_is_named(cue, tmp_path):
    change, name = CUES[cue]
    [found] = shortcuts(tmp_path, change, lambda number: number % 5)
    assert name in found.message
    assert (found.role, bool(found.files)) == ("cause", True)


@pytest.mark.parametrize("cue", CUES)
@pytest.mark.parametrize("spread", ["at random", "on all"])
def test_the_same_in_every_class_is_no_shortcut(cue, spread, tmp_path):
    classes = np.random.RandomState(1).randint(5, size=150).tolist()
    class_of = classes.__getitem__ if spread == "at random" else lambda number: 1
    assert shortcuts(tmp_path, CUES[cue][0], class_of) == []


def test_the_demo_has_none():
    assert kit.finding(evaluate(config=DEMO_CONFIG), "shortcut") is None
