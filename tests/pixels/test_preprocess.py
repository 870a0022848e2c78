import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import resize

from crackqa import CrackQAError, evaluate
from crackqa.pixels.preprocess import Pipeline
from crackqa.record import ModelInfo
from crackqa.scoring.input_spec import resolve_input
from crackqa.settings.schema import Preprocess

import kit

shapes = st.tuples(st.integers(1, 260), st.integers(1, 260))
large_shapes = st.tuples(st.integers(200, 700), st.integers(420, 700))


def noise(shape):
    return np.random.RandomState(0).randint(0, 256, (*shape, 3), "uint8")


def fed(pixels, size, **given):
    pipeline = resolve_input(Preprocess(**given), ModelInfo((None, *size, 3))).pipeline
    return pipeline.numbers(pipeline.picture(pixels))


@given(shapes | large_shapes, shapes)
def test_the_default_is_scikit_image(shape, size):
    assert np.abs(fed(noise(shape), size) - resize(noise(shape), size)).max() < 1e-5


@pytest.mark.parametrize("shape", [(1080, 1920), (3, 4000), (100, 100)])
def test_the_default_is_scikit_image_on_large_pictures(shape):
    assert np.abs(fed(noise(shape), (100, 100)) - resize(noise(shape), (100, 100))).max() < 1e-5


@given(shapes | large_shapes, shapes)
def test_tf_bilinear(shape, size):
    import tensorflow as tf

    theirs = tf.image.resize(noise(shape), size).numpy() / 255
    assert np.abs(fed(noise(shape), size, resize="tf-bilinear") - theirs).max() < 1e-5


def test_skimage_014_gives_that_release_s_recorded_results():
    pixels = np.random.RandomState(0).randint(60, 200, (7, 9, 3)).astype("uint8")
    for size, theirs in json.loads(
        Path(__file__).with_name("skimage_0.14.2.json").read_text()
    ).items():
        ours = fed(pixels, tuple(map(int, size.split("x"))), resize="skimage-0.14")
        assert np.abs(ours.ravel() - theirs).max() < 1e-5


@pytest.mark.parametrize("size", [(40, 50), (150, 90)])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic", "lanczos", "linear", "area"])
@pytest.mark.parametrize("band", [1000, 10**6])
def test_pillow_and_opencv(method, size, band, monkeypatch):
    monkeypatch.setattr("crackqa.pixels.resize._PIXELS_A_BAND", band)
    pixels = noise((97, 131))
    if method in ("linear", "area"):
        name, theirs = (
            "opencv",
            cv2.resize(pixels, size[::-1], interpolation=getattr(cv2, f"INTER_{method.upper()}")),
        )
    else:
        name, theirs = (
            "pillow",
            Image.fromarray(pixels).resize(size[::-1], Image.Resampling[method.upper()]),
        )
    assert (
        fed(pixels, size, resize=f"{name}-{method}", scale="0..255") == np.asarray(theirs)
    ).all()


@pytest.mark.parametrize(
    ("scale", "mode"), [("-1..1", "tf"), ("imagenet", "torch"), ("caffe", "caffe")]
)
def test_scales_match_keras(scale, mode):
    from keras.applications.imagenet_utils import preprocess_input

    theirs = preprocess_input(noise((9, 9)).astype("float32"), mode=mode)
    assert np.abs(fed(noise((9, 9)), (9, 9), scale=scale) - theirs).max() < 1e-4


def test_mean_and_std_are_in_rgb_order():
    pixels, mean, std = noise((9, 9)), (0.1, 0.2, 0.3), (0.5, 0.25, 2.0)
    ours = fed(pixels, (9, 9), mean=mean, std=std, channels="bgr")
    assert np.allclose(ours, ((pixels / 255 - mean) / std)[..., ::-1], atol=1e-6)


def test_a_crop_is_centred_and_has_the_model_s_shape():
    pixels = noise((40, 100))
    assert (Pipeline((40, 40), crop=1).picture(pixels) == pixels[:, 30:70]).all()
    assert (Pipeline((20, 40), crop=0.5).picture(pixels) == pixels[10:30, 30:70]).all()


def test_a_function_in_a_file_does_all_the_work(checkpoint, good, tmp_path):
    (tmp_path / "prep.py").write_text("def load(rgb):\n    return rgb[::4, ::4] / 255")
    (tmp_path / "crackqa.toml").write_text('[preprocess]\nfunction = "prep.py:load"')
    result = evaluate(checkpoint, good, config=tmp_path / "crackqa.toml")
    assert result.accepted
    assert result.record.model.preprocess["function"].startswith("prep.py:load@")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"resize": "pillow-biliner"}, 'Did you mean "pillow-bilinear"'),
        ({"mean": [124, 117, 104]}, 'Set scale = "0..255"'),
        ({"std": 0}, "above 0"),
        ({"mean": [0.5, 0.5]}, "each channel"),
        ({"size": 9}, "contradicts"),
        ({"function": abs, "scale": "0..1"}, "Remove scale"),
        ({"function": lambda rgb: 1 / 0}, "ZeroDivisionError"),
        ({"function": lambda rgb: None}, "gave no array"),
        ({"function": "missing.py:load"}, "Cannot load the function"),
    ],
)
def test_faults(given, words, checkpoint, good):
    with pytest.raises(CrackQAError, match=words):
        evaluate(checkpoint, good, preprocess=given)


def test_an_open_size_is_the_callable_s_to_handle(good):
    assert evaluate(kit.nearest_colour, good).record.model.assumed == ("scale", "channels", "size")


@pytest.mark.parametrize("shape", [(160, 160), (227, 301), (630, 1023), (333, 100), (64, 70)])
@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_short_side_is_torchvision_s_resize_and_centre_crop(shape, method, torch):
    from torchvision import transforms

    pixels = np.random.RandomState(0).randint(0, 256, (*shape, 3), "uint8")
    resize = transforms.Resize(73, transforms.InterpolationMode(method))
    theirs = transforms.CenterCrop(64)(resize(Image.fromarray(pixels)))
    pipeline = Pipeline((64, 64), short_side=73, resize=f"pillow-{method}")
    assert (pipeline.picture(pixels) == np.asarray(theirs)).all()


@pytest.mark.parametrize("subsampling", [0, 2])
def test_tf_bilinear_gives_what_keras_reads_from_a_folder(subsampling, tmp_path):
    import keras

    for number in range(4):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        pixels = np.random.RandomState(number).randint(0, 256, (70 + number, 90, 3), "uint8")
        file = tmp_path / f"{number % 2}/{number}.jpg"
        Image.fromarray(pixels).save(file, subsampling=subsampling, progressive=number == 3)
    how = {"image_size": (40, 50), "shuffle": False, "verbose": False}
    [(theirs, _)] = keras.utils.image_dataset_from_directory(tmp_path, **how)
    given = []

    def model(batch):
        given.append(batch)
        return np.zeros((len(batch), 2))

    evaluate(
        model, tmp_path, preprocess={"size": (40, 50), "resize": "tf-bilinear", "scale": "0..255"}
    )
    assert np.abs(given[0] - theirs.numpy()).max() < 1e-3


def test_a_function_s_file_is_run_once(good, tmp_path):
    (tmp_path / "slow.py").write_text(
        f"import time\nopen({str(tmp_path / 'runs')!r}, 'a').write('x')\ntime.sleep(0.2)\n"
        "def load(rgb): return rgb / 255"
    )
    evaluate(kit.nearest_colour, good, preprocess={"function": f"{tmp_path}/slow.py:load"})
    assert (tmp_path / "runs").read_text() == "x"
