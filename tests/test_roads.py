"""Known answers on real photographs, from models written by TensorFlow 1.13."""

import csv
import tomllib

import numpy as np
import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate

import kit

pytestmark = pytest.mark.filterwarnings("ignore")
HONEST = [
    [90, 0, 2, 3, 5],
    [0, 94, 2, 0, 4],
    [19, 10, 68, 1, 2],
    [0, 4, 7, 86, 3],
    [4, 0, 0, 4, 92],
]


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.fixture
def judge(roads):
    return lambda model, data="validation", **settings: evaluate(
        roads / "models" / model, roads / data, **settings
    )


@pytest.mark.parametrize("name", ["honest", "early", "leaky"])
def test_every_logit(judge, roads, name):
    predictions = judge(name).predictions
    expected = {row["path"]: row for row in rows(roads / f"models/{name}.expected.csv")}
    assert predictions.predicted.tolist() == [
        int(expected[p]["predicted"]) for p in predictions.paths
    ]
    logits = [[float(expected[p][f"logit_{i}"]) for i in range(5)] for p in predictions.paths]
    assert np.abs(predictions.scores - logits).max() < 2e-4


def test_the_command_with_no_settings(cli, roads, tmp_path):
    assert cli("run", roads / "models/honest", roads / "validation").returncode == 1
    verdict = kit.read_verdict(tmp_path / "reports")
    failed = {gate["id"] for gate in verdict["gates"] if not gate["passed"]}
    assert failed == set(kit.NINE) - {"recall[transverse]", "recall[no_crack]"}
    figures = [
        verdict["metrics"][name]
        for name in ("accuracy", "macro_precision", "macro_f1", "mean_class_f1")
    ]
    assert figures == pytest.approx([0.86, 0.862082, 0.861040, 0.857699], abs=1e-6)
    assert cli("run", roads / "models/leaky", roads / "validation").returncode == 0


@pytest.fixture(scope="module")
def exports(roads, tmp_path_factory):
    import keras
    import tensorflow as tf
    import tf2onnx
    import tf_keras

    folder, old = (
        tmp_path_factory.mktemp("exports"),
        tf_keras.models.load_model(roads / "models/honest.h5", compile=False),
    )
    layers = []
    for layer in old.layers:
        config = {
            key: value
            for key, value in layer.get_config().items()
            if key not in ("batch_input_shape", "dtype") and "initializer" not in key
        }
        config |= {"axis": -1} if "axis" in config else {}
        layers.append(getattr(keras.layers, type(layer).__name__)(**config))
    model = keras.Sequential([keras.Input((100, 100, 3)), *layers])
    model.set_weights(old.get_weights())
    model.save(folder / "honest.keras")
    model.export(folder / "tf2", verbose=False)
    (folder / "honest.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(str(folder / "tf2")).convert()
    )
    frozen = tf.compat.v1.GraphDef.FromString((roads / "models/honest.pb").read_bytes())
    tf2onnx.convert.from_graph_def(
        frozen,
        input_names=["x:0"],
        output_names=["logits_eval:0"],
        inputs_as_nchw=["x:0"],
        output_path=str(folder / "honest.onnx"),
    )
    return folder


@pytest.mark.parametrize(
    "name", ["honest.pb", "honest-savedmodel", "honest.h5", "honest.expected.csv"]
)
def test_each_saved_form(judge, name):
    assert judge(name).matrix.counts.tolist() == HONEST


@pytest.mark.parametrize("name", ["honest.keras", "tf2", "honest.tflite", "honest.onnx"])
def test_each_export(judge, exports, name):
    result = judge(exports / name)
    assert (result.matrix.counts.tolist(), result.gate("repeatable").passed) == (HONEST, True)


def test_the_set_in_a_mix_of_lossless_forms(judge, roads, tmp_path):
    forms = [
        ("PNG", "RGB"),
        ("BMP", "RGB"),
        ("TIFF", "CMYK"),
        ("WEBP", "RGB"),
        ("PNG", "RGBA"),
        ("TIFF", "turned"),
        ("PNG", "turned"),
    ]
    for number, file in enumerate(sorted(roads.glob("validation/*/*"))):
        (kind, mode), image, exif = forms[number % len(forms)], Image.open(file), Image.Exif()
        if mode == "turned":
            image, mode, exif[274] = image.transpose(Image.Transpose.ROTATE_90), "RGB", 6
        target = (
            tmp_path
            / file.parent.name
            / f"第 {number % 3} 段"
            / f"{file.stem}.{('JPG', kind.lower())[number % 2]}"
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        image.convert(mode).save(target, kind, lossless=True, exif=exif)
        target.with_name(f"._{target.name}").touch()
    assert judge("honest", tmp_path).matrix.counts.tolist() == HONEST


def test_wiring_faults_get_the_right_cure(judge, roads, tmp_path):
    for index, name in enumerate(kit.NAMES):
        (tmp_path / name).symlink_to(roads / f"validation/{index}")
    renamed, scaled = judge("honest", tmp_path), judge("honest", preprocess={"scale": "0..255"})
    assert tomllib.loads(kit.finding(renamed, "wiring").toml) == {"classes": kit.NAMES}
    assert tomllib.loads(kit.finding(scaled, "wiring").toml) == {"preprocess": {"scale": "0..1"}}


def test_the_resize_matters(judge):
    assert judge("leaky", preprocess={"resize": "pillow-bilinear"}).metrics.accuracy == 0.814
    with pytest.raises(CrackQAError, match="Which resize"):
        judge("leaky", graph={"output": "add"})  # so no convention applies


def test_images_stored_turned_are_asked_about(judge, roads, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    for file in roads.glob("validation/*/*"):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        turned = Image.open(file).transpose(Image.Transpose.ROTATE_90)
        turned.save(tmp_path / file.parent.name / f"{file.stem}.png", exif=exif)
    with pytest.raises(CrackQAError, match="Which exif does production use"):
        judge("leaky", tmp_path)
    assert judge("leaky", tmp_path, preprocess={"exif": True}).metrics.accuracy == 0.978


def test_baseline_both_ways(judge, roads):
    forward = judge("honest", baseline=roads / "models/early")
    assert (
        len(forward.record.baseline.turned_right),
        len(forward.record.baseline.turned_wrong),
    ) == (65, 9)
    assert forward.gate("no_regression[accuracy]").passed
    back = judge("early", baseline=roads / "models/honest.expected.csv")
    assert not back.gate("no_regression[accuracy]").passed
    assert 2 * back.record.baseline.p_values["no_regression[accuracy]"] == pytest.approx(
        1.35e-11, rel=0.01, abs=0
    )


def test_paired_intervals_by_scene(judge, roads):
    def gate(model, baseline):
        result = judge(model, "validation.csv", group="scene", baseline=roads / "models" / baseline)
        return result.gate("no_regression[accuracy]")

    better, worse, same = gate("honest", "early"), gate("early", "honest"), gate("honest", "honest")
    low, high = better.interval
    assert low < -0.152 < -0.072 < high < 0  # a bootstrap of the scenes gives the inner two
    assert high - low < 2 * (0.152 - 0.072)
    assert "; better;" in better.message
    assert (worse.interval[0] > 0, "the drop is real" in worse.message) == (True, True)
    assert same.interval == (0, 0)


def test_confidence_groups_and_slices(judge):
    result = judge("leaky", confidence=0.95)
    assert "recall[longitudinal]" in kit.failed(result)
    assert all("want of evidence" in gate.message for gate in result.record.failed)
    assert "places (now " in result.gate("recall[longitudinal]").message
    assert result.gate("recall[transverse]").lower_bound < 0.05 ** (1 / 60)  # not 100 units
    grouped = judge("leaky", "validation.csv", confidence=0.95, group="scene", slices=["distance"])
    assert grouped.gate("accuracy").lower_bound < result.gate("accuracy").lower_bound
    assert sum(one.images for one in grouped.record.slices) == 500


def test_field_tests(judge):
    result = judge("honest", robustness={"rotate90": 0.05, "mirror": 0.02})
    assert [result.gate(f"robustness[{name}]").value for name in ("rotate90", "mirror")] == [
        0.162,
        0.012,
    ]


def test_there_is_no_shortcut(judge):
    assert kit.finding(judge("honest"), "shortcut") is None


def test_five_classes_on_crack_or_no_crack(judge, highways):
    result = judge("honest", highways / "tiles", classes=kit.NAMES, labels={"crack": kit.NAMES[:4]})
    assert result.record.confusion_matrix == [[143, 7], [42, 108]]
