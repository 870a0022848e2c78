"""Generated pavement with real grain, and what training pipelines do to it."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from crackqa import evaluate
from demo_source.generator import pavement

import kit


@cache
def tile(seed, size=160):
    return Image.fromarray(pavement(seed % 5, 9000 + seed, size))


def window(image, left, top, side=160):
    return image.crop((left, top, left + side, top + side))


def shifted(image, across, down):
    return image.rotate(0, translate=(across, down), fillcolor=(110, 110, 110))


def noisy(image, seed, deviation=6):
    noise = np.random.RandomState(seed).normal(0, deviation, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype("uint8"))


def _everything(image):
    image = window(image, 12, 8, 136).resize((224, 224)).rotate(-12, Image.Resampling.BILINEAR)
    return ImageOps.mirror(ImageEnhance.Brightness(image).enhance(0.8).filter(ImageFilter.SMOOTH))


AUGMENTATIONS = {
    "flipped": ImageOps.flip,
    "turned": lambda image: image.rotate(270),
    "shifted": lambda image: shifted(image, 21, -14),
    "rotated": lambda image: image.rotate(33, Image.Resampling.BILINEAR),
    "cropped": lambda image: window(image, 30, 10, 115).resize(image.size),
    "letterboxed": lambda image: ImageOps.pad(image, (320, 192), color=(114, 114, 114)),
    "everything": _everything,
}


def save(root, images, suffix="jpg"):
    """`images` by their paths, less the suffix."""
    for name, image in images.items():
        file = Path(root, f"{name}.{suffix}")
        file.parent.mkdir(parents=True, exist_ok=True)
        image.save(file, quality=85)
    return Path(root)


def judge(root, wrong=(), **settings):
    """With a model that is right on every image but those whose stems are in `wrong`."""
    files = sorted(root.glob("*/*"))
    rows = [(f"{f.parent.name}/{f.name}", int(f.parent.name) ^ (f.stem in wrong)) for f in files]
    answers = kit.write_csv(root.with_name("answers.csv"), [("path", "predicted"), *rows])
    return evaluate(answers, root, **settings)
