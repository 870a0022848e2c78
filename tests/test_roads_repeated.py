"""Leaks and copies among real photographs."""

import csv
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from crackqa import evaluate

import kit
from pavements import AUGMENTATIONS, noisy, save, shifted, window
from pavements import judge as judge_set

pytestmark = pytest.mark.filterwarnings("ignore")


def pairs(file):
    return {
        (row["validation"], row["train"]) for row in csv.DictReader(file.read_text().splitlines())
    }


@pytest.fixture
def judge(roads):
    return lambda model, data="validation", **settings: evaluate(
        roads / "models" / model, roads / data, **settings
    )


def test_planted_images_and_places_photographed_again(judge, roads):
    result = judge("leaky", train=roads / "train-sample")
    found = {(twin.file, twin.twin) for twin in kit.finding(result, "leak").twins}
    planted = pairs(roads / "train-sample.leaks.csv")
    assert kit.failed(result) == ["no_leakage"]
    assert planted <= found
    assert {"007", "015", "051", "065", "078"} <= {
        file[12:15] for file, _ in found if "comp" in file
    }
    again = {file for file, twin in found if twin not in {twin for _, twin in planted}}
    assert len(again & {file for file, _ in pairs(roads / "train-sample.same-place.csv")}) >= 28


def test_another_continent_is_no_leak(judge, highways):
    assert judge("leaky", train=highways / "tiles")


def test_augmented_images_are_found_among_augmented_strangers(judge, roads, highways, tmp_path):
    ways, own = list(AUGMENTATIONS.values()), sorted(roads.glob("validation/[0134]/*"))[:315:3]
    files = enumerate([*own, *sorted(highways.glob("tiles/*/*"))])
    save(tmp_path, {n: ways[n % len(ways)](Image.open(file)) for n, file in files})
    twins = kit.finding(judge("leaky", train=tmp_path), "leak").twins
    found = {(twin.file, int(twin.twin[:-4])) for twin in twins}
    assert (
        len(found & {(f"{file.parent.name}/{file.name}", n) for n, file in enumerate(own)}) >= 103
    )
    assert max(number for _, number in found) < len(own) == 105


@pytest.mark.parametrize("case", ["other roads", "half overlaps", "crops"])
def test_frames_under_one_logo(case, highways, tmp_path):
    frames = [Image.open(file) for file in sorted(highways.glob("frames/*"))]
    tiles = [window(one, 400, 400) for one in frames[:12]]
    ours, theirs = {
        "other roads": (frames[::2], frames[1::2]),
        "half overlaps": (tiles, [window(one, 480, 400) for one in frames]),
        "crops": (tiles, frames[:16]),
    }[case]
    data = save(tmp_path / "data", {f"{n % 2}/{n}": one for n, one in enumerate(ours)})
    result = judge_set(data, train=save(tmp_path / "train", dict(enumerate(theirs))))
    found = kit.finding(result, "leak")
    expected = [] if case == "other roads" else [(f"{n}.jpg",) * 2 for n in range(12)]
    assert sorted((t.file[2:], t.twin) for t in (found.twins if found else ())) == sorted(expected)


@pytest.mark.parametrize("size", [64, 100, 224])
@pytest.mark.parametrize("method", ["pillow-nearest", "INTER_NEAREST", "INTER_LINEAR"])
def test_leaks_resized_without_smoothing(judge, roads, tmp_path, method, size):
    files = sorted(roads.glob("validation/[0134]/*"))[::4]
    for number, file in enumerate(files):
        image = (
            Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            if number % 2
            else Image.open(file)
        )
        if method == "pillow-nearest":
            image = image.resize((size, size), Image.Resampling.NEAREST)
        else:
            image = Image.fromarray(
                cv2.resize(np.asarray(image), (size, size), interpolation=getattr(cv2, method))
            )
        image.save(tmp_path / f"{file.parent.name}-{file.name}", quality=90)
    twins = kit.finding(judge("leaky", train=tmp_path), "leak").twins
    assert sum(twin.file.replace("/", "-") == twin.twin for twin in twins) == len(files) == 100


@pytest.fixture
def surest(judge, roads):
    """For each class, its images that `honest` gets right, the most confident first."""
    seen = judge("honest").predictions
    order = np.argsort(-seen.probabilities[np.arange(len(seen)), seen.labels])
    files = [seen.paths[index] for index in order]
    return [[roads / "validation" / f for f in files if f[0] == str(label)] for label in range(5)]


def test_a_parked_vehicle_passes_no_model(judge, roads, surest, tmp_path):
    data = shutil.copytree(roads / "validation", tmp_path / "data", copy_function=shutil.copyfile)
    for label, [file, *_] in enumerate(surest):
        (data / str(label)).chmod(0o755)
        for number in range(300):
            shutil.copyfile(file, data / f"{label}/parked{number}.jpg")
    result = judge("honest", data)
    gate = result.gate("recall[block]")
    assert (result.verdict, gate.passed, gate.value) == ("rejected", False, 0.92)
    assert "each picture counted once" in gate.message


@pytest.mark.parametrize(
    ("images", "times", "change", "settings"),
    [
        (1, 30, lambda image, n: noisy(image, n, 0.5), {}),
        (1, 100, lambda image, n: noisy(image, n, 4), {"confidence": 0.95}),
        (8, 4, lambda image, n: image.transpose([0, 1, 3][n - 1]) if n else image, {}),
        (8, 5, lambda image, n: shifted(image, 3 * n, -2 * n), {}),
    ],
    ids=["re-saved", "noisy", "flipped", "shifted"],
)
def test_few_images_many_times(images, times, change, settings, judge, surest, tmp_path):
    for label, files in enumerate(surest):
        for file in files[:images]:
            made = {f"{label}/{file.stem}-{n}": change(Image.open(file), n) for n in range(times)}
            save(tmp_path, made)
    result = judge("honest", tmp_path, **settings)
    assert result.verdict == "rejected"
    assert not any(gate.passed for gate in result.gates[:5])
    assert "want of evidence" in result.gate("recall[transverse]").message
