"""Generated sets and models for the benchmarks. Each is built once and kept in the work folder."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import openpyxl
from PIL import Image
from threadpoolctl import threadpool_limits

from crackqa.demo import DEMO_CONFIG
from demo_source.generator import pavement

DEMO_MODEL = DEMO_CONFIG.parent / "model"
# Images in all, their size (None: each its own), their suffix, and the first seed.
SETS = {
    "small": (500, (160, 160), "jpg", 10**7),
    "many": (10_000, (160, 160), "jpg", 2 * 10**7),
    "hd": (500, (1920, 1080), "jpg", 3 * 10**7),
    "png": (500, (640, 480), "png", 4 * 10**7),
    "phone": (150, (4000, 3000), "jpg", 5 * 10**7),
    "mixed": (500, None, "jpg", 6 * 10**7),
    "concrete": (2_000, (227, 227), "jpg", 8 * 10**7),
    "concrete /10": (200, (227, 227), "jpg", 11 * 10**7),
    "small x10": (5_000, (160, 160), "jpg", 9 * 10**7),
    "huge": (100_000, (160, 160), "jpg", 7 * 10**7),
}


def _once(target: Path, build: Callable[[Path], object]) -> Path:
    if not target.exists():
        draft = target.with_name(f"{target.name}.part")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        build(draft)
        draft.rename(target)
    return target


@lru_cache(5)
def _scene(label: int, seed: int) -> np.ndarray:
    return pavement(label, seed, 160)


def _write(folder: Path, name: str, number: int) -> None:
    _, size, suffix, first_seed = SETS[name]
    random = np.random.default_rng(first_seed + number)
    size = size or tuple(random.integers(200, 1400, 2).tolist())
    # Generating is slow, so the largest set holds each scene 20 times, shifted.
    scene = number // 100 if name == "huge" else number
    label, class_folder = number % 5, str(number % 5)
    if name.startswith("concrete"):
        label, class_folder = ((4, "Negative"), (3, "Positive"))[number % 2]
    pixels = _scene(label, first_seed + scene)
    image = Image.fromarray(
        np.roll(pixels, random.integers(160, size=2) * (name == "huge"), (0, 1))
    )
    if size != image.size:  # fine grain, or a large picture would decode unrealistically fast
        grain = random.integers(-12, 13, (size[1], size[0], 1), np.int16)
        enlarged = np.asarray(image.resize(size, Image.Resampling.BICUBIC))
        image = Image.fromarray((enlarged + grain).clip(0, 255).astype(np.uint8))
    (folder / class_folder).mkdir(exist_ok=True)
    image.save(folder / f"{class_folder}/{number:06}.{suffix}", quality=85, compress_level=1)


def image_set(work: Path, name: str) -> Path:
    def build(folder: Path) -> None:
        with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
            list(
                pool.map(
                    partial(_write, folder, name),
                    range(SETS[name][0]),
                    chunksize=max(10, SETS[name][0] // 500),
                )
            )

    return _once(work / name, build)


def frame_set(work: Path, count: int = 200) -> Path:
    """Full-HD frames with masks, each a mosaic of 84 tiles of which a tenth are cracked."""

    def build(folder: Path) -> None:
        random, is_cracked = np.random.default_rng(0), np.arange(600) % 10 == 0
        tiles = np.array(
            [pavement(n % 4 if c else 4, 10**8 + n, 160) for n, c in enumerate(is_cracked)]
        )
        marks = np.zeros((600, 160, 160), np.uint8)
        marks[is_cracked, 70:80] = 255
        (folder / "frames").mkdir(), (folder / "masks").mkdir()
        for number in range(count):
            chosen = random.integers(600, size=(7, 12))
            shifted = [
                [
                    np.roll(tiles[n], random.integers(160, size=2) * ~is_cracked[n], (0, 1))
                    for n in row
                ]
                for row in chosen
            ]
            frame, mask = (
                np.vstack([*map(np.hstack, one)])[:1080] for one in (shifted, marks[chosen])
            )
            Image.fromarray(frame).save(folder / f"frames/{number:04}.jpg", quality=85)
            Image.fromarray(mask).save(folder / f"masks/{number:04}.png")

    return _once(work / f"frames-{count}", build)


def _made_by(script: str, given: Path, target: Path) -> Path:
    def build(folder: Path) -> None:
        command = [sys.executable, Path(__file__).with_name(script), given, folder]
        subprocess.run(command, check=True, capture_output=True)

    return _once(target, build)


def exports(work: Path, checkpoint: Path) -> Path:
    """The checkpoint as a SavedModel, and a MobileNetV2 in every format."""
    return _made_by("exports.py", checkpoint, work / f"exports-{checkpoint.name}")


def concrete_models(work: Path) -> Path:
    return _made_by("concrete_models.py", image_set(work, "concrete"), work / "concrete-models")


def torch_forms(work: Path) -> Path:
    return _made_by("torch_forms.py", concrete_models(work) / "resnet18.pth", work / "torch-forms")


def label_files(work: Path, count: int) -> Path:
    """The same labels in each form. The images are empty, since only the listing is timed."""

    def build(folder: Path) -> None:
        rows = [(f"photos/{n % 100}/{n:06}.jpg", n % 5) for n in range(count)]
        for path, _ in rows:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).touch()
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [("path", "label"), *rows]:
            sheet.append(row)
        book.save(folder / "labels.xlsx")
        forms = {
            "labels.csv": ["path,label", *(f"{path},{label}" for path, label in rows)],
            "labels.txt": [f"{path} {label}" for path, label in rows],
            "names.csv": ["id,class", *(f"{Path(path).stem},{label}" for path, label in rows)],
        }
        for name, lines in forms.items():
            (folder / name).write_text("\n".join(lines))

    return _once(work / f"labels-{count}", build)


def as_new_model(checkpoint: Path, target: Path, number: int) -> Path:
    """The same network under another hash: protobuf skips the unknown field that is added."""
    target.mkdir(parents=True, exist_ok=True)
    for file in checkpoint.iterdir():
        extra = bytes([0xF8, 0x07, number % 128]) if file.suffix == ".meta" else b""
        (target / file.name).write_bytes(file.read_bytes() + extra)
    return target
