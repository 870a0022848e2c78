import io
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from demo_source.generator import IMAGES_FOLDER, SET_SEEDS, pavement, save_jpeg, write_set
from demo_source.train import MODEL_FOLDER, TRAINING_SEEDS, VALIDATION_SEEDS

LABELS = range(5)


def read(source):
    with Image.open(source) as picture:
        return np.asarray(picture, dtype=float)


def grain(picture):
    return np.diff(picture.mean(axis=-1)).ravel()


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("label", LABELS)
def test_same_seed_gives_same_picture(label):
    assert np.array_equal(pavement(label, 7), pavement(label, 7))


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("size", [32, 128, 201])
def test_picture_is_uint8_rgb_of_the_size_asked(label, size):
    picture = pavement(label, 0, size)
    assert (picture.shape, picture.dtype) == ((size, size, 3), np.uint8)


def test_no_two_seeds_or_classes_share_a_texture():
    grains = [grain(pavement(label, seed)) for label in LABELS for seed in (0, 1, 2)]
    for first, second in combinations(grains, 2):
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


@pytest.mark.parametrize(
    ("label", "size", "complaint"), [(-1, 128, "label"), (5, 128, "label"), (0, 8, "size")]
)
def test_bad_arguments_are_refused(label, size, complaint):
    with pytest.raises(ValueError, match=complaint):
        pavement(label, 0, size)


def test_write_set_numbers_files_by_label_and_seed(tmp_path):
    write_set(tmp_path, per_class=2, first_seed=40)
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.jpg")}
    assert written == {f"{label}/{label}_0{seed}.jpg" for label in LABELS for seed in (40, 41)}


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("seed", [0, 57, 99])
def test_committed_image_matches_the_generator(label, seed):
    fresh = io.BytesIO()
    save_jpeg(pavement(label, seed), fresh)
    committed = read(IMAGES_FOLDER / str(label) / f"{label}_{seed:03d}.jpg")
    assert np.abs(committed - read(fresh)).mean() < 1  # room for another JPEG library


@pytest.mark.parametrize("label", LABELS)
def test_committed_set_holds_exactly_the_set_seeds(label):
    paths = (IMAGES_FOLDER / str(label)).glob("*.jpg")
    assert sorted(int(path.stem.split("_")[1]) for path in paths) == list(SET_SEEDS)


def test_training_validation_and_set_seeds_are_disjoint():
    for first, second in combinations((TRAINING_SEEDS, VALIDATION_SEEDS, SET_SEEDS), 2):
        assert set(first).isdisjoint(second)


def test_demo_stays_small():
    assert 0 < folder_bytes(MODEL_FOLDER) < 1_000_000
    assert 0 < folder_bytes(IMAGES_FOLDER) < 2_000_000


def test_checkpoint_path_is_relative():
    first_line = (MODEL_FOLDER / "checkpoint").read_text().splitlines()[0]
    assert first_line == 'model_checkpoint_path: "model.ckpt"'
