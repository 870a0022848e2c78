import shutil
import sys
import zipfile
from contextlib import nullcontext

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from onnx import helper, numpy_helper

from crackqa import CrackQAError, evaluate

import kit

pytestmark = pytest.mark.filterwarnings("ignore")


def gives_the_known_matrix(model, weak, **settings):
    result = evaluate(model, weak, **settings)
    assert (result.matrix.counts == kit.with_mistakes(2, 0, 3)).all()
    assert kit.failed(result) == ["recall[block]"]
    return result.record.model


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_each_file_is_read_by_the_keras_that_wrote_it(library, suffix, tmp_path, weak):
    # Keras 2 gives this layer a `groups` argument that Keras 3 refuses.
    keep = library.layers.DepthwiseConv2D(1, depthwise_initializer="ones")
    model = kit.keras_model(library, [keep])
    model.compile(loss=lambda true, predicted: predicted)  # could not be loaded again
    model.save(tmp_path / f"m{suffix}")
    renamed = shutil.move(tmp_path / f"m{suffix}", tmp_path / "model.bin")
    assert gives_the_known_matrix(renamed, weak).assumed == ("resize", "scale", "channels")


def test_a_keras_model_object_and_its_saved_model(tmp_path, weak):
    model = kit.keras_model(keras, [keras.layers.Dropout(0.5)])
    model.export(tmp_path / "1", verbose=False)
    assert gives_the_known_matrix(model, weak).preprocess["size"] == [8, 8]
    assert gives_the_known_matrix(tmp_path, weak).format == "SavedModel"


def test_a_leading_rescaling_settles_the_scale(tmp_path, weak):
    front = keras.Sequential([keras.layers.RandomFlip(), keras.layers.Rescaling(1 / 255)])
    kit.keras_model(keras, [front]).save(tmp_path / "m.keras")
    model = gives_the_known_matrix(tmp_path / "m.keras", weak)
    assert (model.preprocess["scale"], model.assumed) == ("0..255", ("resize", "channels"))


@pytest.mark.parametrize(
    ("library", "name"), [(keras, "m.keras"), (keras, "m.h5"), (tf_keras, "m.h5")]
)
def test_python_code_is_refused_unless_trusted(library, name, tmp_path, weak):
    kit.keras_model(library, [library.layers.Lambda(lambda x: x * 1, (8, 8, 3))]).save(
        tmp_path / name
    )
    gives_the_known_matrix(tmp_path / name, weak, trust_model_code=True)
    with pytest.raises(CrackQAError, match=r"Lambda layer.*trust_model_code = true"):
        evaluate(tmp_path / name, weak)


def test_weights_alone_are_named(tmp_path, weak):
    kit.keras_model(keras).save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(CrackQAError, match="only weights"):
        evaluate(tmp_path / "m.weights.h5", weak)


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_one_grey_output_means_two_classes(activation, tmp_path):
    data = kit.make_set(tmp_path / "set", [[29, 1], [2, 28]])
    dense = keras.layers.Dense(1, activation=activation)
    model = keras.Sequential([keras.Input((6, 9, 1)), keras.layers.GlobalAveragePooling2D(), dense])
    dense.set_weights(
        [np.array([[4.0]]), np.array([-4 * 122 / 255])]
    )  # the greens are the brighter
    model.save(tmp_path / "m.keras")
    assert evaluate(tmp_path / "m.keras", data).matrix.counts.tolist() == [[29, 1], [2, 28]]


@pytest.mark.parametrize(
    ("dtype", "top", "scale"),
    [
        (None, 1, "0..1"),
        (tf.int8, 1, "0..1"),
        (tf.uint8, 255, "0..255"),
        (tf.int16, 1, "0..1"),
        (tf.int16, 255, "0..255"),
    ],
)
def test_tflite(dtype, top, scale, tmp_path, weak):
    @tf.function(input_signature=[tf.TensorSpec([1, 8, 8, 3])])
    def model(x):
        colour = tf.reduce_mean(x, [1, 2])
        return colour, tf.nn.softmax(colour @ (kit.WEIGHTS / top) + kit.BIAS), colour * 2

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()])
    if dtype:
        pictures = [kit.picture(c, c, (8, 8)) / 255 for c in range(5)] + [
            np.zeros((8, 8, 3)),
            np.ones((8, 8, 3)),
        ]
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            [(top * p[None]).astype("float32")] for p in pictures
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        if dtype == tf.int16:
            converter.target_spec.supported_ops = [
                tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
            ]
        converter.inference_input_type = converter.inference_output_type = dtype
    (tmp_path / "m.lite").write_bytes(converter.convert())
    model = gives_the_known_matrix(tmp_path / "m.lite", weak)
    assert (model.preprocess["scale"], "scale" in model.assumed) == (
        scale,
        dtype in (None, tf.int16),
    )


def test_a_tflite_signature_is_chosen(tmp_path, good):
    module, spec = tf.Module(), tf.TensorSpec([1, 8, 8, 3])
    signatures = {
        name: tf.function(
            lambda x, sign=sign: {"y": sign * (tf.reduce_mean(x, [1, 2]) @ kit.WEIGHTS + kit.BIAS)}
        ).get_concrete_function(spec)
        for name, sign in (("first", 1.0), ("second", -1.0))
    }
    tf.saved_model.save(module, tmp_path / "saved", signatures)
    file = tmp_path / "m.tflite"
    file.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert())
    with pytest.raises(CrackQAError, match="choice of signature: first, second"):
        evaluate(file, good)
    assert evaluate(file, good, graph={"signature": "first"})
    assert evaluate(file, good, graph={"signature": "second"}).matrix.accuracy == 0
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "\n".join(sorted(kit.NAMES)))
    with pytest.raises(CrackQAError, match='calls its output 0 "alligator"'):
        evaluate(file, good, graph={"signature": "first"})


@pytest.mark.parametrize("graph", [{"signature": "other"}, {"feeds": {"keep_prob": 1}}], ids=str)
def test_a_graph_setting_is_never_ignored(graph, tmp_path, good):
    for model in (save_onnx(tmp_path / "m.onnx"), kit.keras_model(keras), kit.nearest_colour):
        with pytest.raises(CrackQAError, match=r"no effect|not in the model"):
            evaluate(model, good, graph=graph)


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
def test_arithmetic_before_a_rescaling_settles_nothing(library, tmp_path, weak):
    pixels = library.Input((8, 8, 3))
    backbone = kit.keras_model(library, [library.layers.Rescaling(1 / 255)])
    model = library.Model(pixels, backbone(pixels * 255))
    assert "scale" in gives_the_known_matrix(model, weak).assumed


@pytest.mark.parametrize(
    ("names", "folders", "classes", "agree"),
    [
        ("a b c d e", "a b c d e", None, True),
        ("a b c d e", "a b c d zz", None, False),
        ("a b c d e", "a b c d zz", "a b c d zz", False),
        ("b a c d e", "0_a 1_b 2_c 3_d 4_e", None, False),
        ("a b c d e", "0 1 2 3 4", None, False),
        ("a b c d e", "0 1 2 3 4", "a b c d e", True),
        ("a b c d e", "v w x y z", "v w x y z", True),
        ("0 1 2 3 4", "0 1 2 3 4", None, True),
        ("Longitudinal_crack Transverse Block Alligator No-Crack", "0 1 2 3 4", None, True),
        ("transverse_crack longitudinal_crack c d e", "0 1 2 3 4", " ".join(kit.NAMES), False),
    ],
)
def test_a_model_s_own_class_names(names, folders, classes, agree, tmp_path):
    model = onnx.load(save_onnx(tmp_path / "m.onnx"))
    helper.set_model_props(model, {"names": str(dict(enumerate(names.split())))})
    onnx.save(model, tmp_path / "m.onnx")
    data = kit.make_set(tmp_path / "set", folders=folders.split())
    with nullcontext() if agree else pytest.raises(CrackQAError, match="calls its output"):
        assert evaluate(tmp_path / "m.onnx", data, classes=classes and classes.split())


def test_numbers_as_a_model_s_names_are_matched_by_name(tmp_path, good):
    model = onnx.load(save_onnx(tmp_path / "m.onnx"))
    helper.set_model_props(model, {"names": str(dict(enumerate("10234")))})
    onnx.save(model, tmp_path / "m.onnx")
    result = evaluate(tmp_path / "m.onnx", good)
    assert result.record.classes == tuple("10234")
    assert result.matrix.counts[:2, :2].tolist() == [[0, 30], [30, 0]]


def save_onnx(file, batch="n", **options):
    graph = helper.make_graph(
        [
            helper.make_node("GlobalAveragePool", ["image"], ["pooled"]),
            helper.make_node("Flatten", ["pooled"], ["colour"]),
            helper.make_node("Gemm", ["colour", "w", "b"], ["scores"]),
        ],
        "nearest colour",
        [helper.make_tensor_value_info("image", 1, [batch, 3, 8, 8])],
        [
            helper.make_tensor_value_info(name, 1, [batch, size])
            for name, size in (("colour", 3), ("scores", 5))
        ],
        [numpy_helper.from_array(kit.WEIGHTS, "w"), numpy_helper.from_array(kit.BIAS, "b")],
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]),
        file,
        **options,
    )
    return file


@pytest.mark.parametrize("batch", ["n", 1, 4])
def test_onnx_channels_first(batch, tmp_path, weak):
    assert gives_the_known_matrix(save_onnx(tmp_path / "m.onnx", batch), weak).layout == "nchw"


def test_external_weights_are_part_of_the_model(tmp_path, weak):
    file = save_onnx(
        tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    before = gives_the_known_matrix(file, weak).sha256
    (tmp_path / "w.bin").write_bytes(bytes((tmp_path / "w.bin").stat().st_size))
    result = evaluate(file, weak)
    assert (result.record.model.sha256 != before, result.matrix.accuracy) == (True, 0.2)


def test_a_missing_extra_gives_the_install_command(tmp_path, weak, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(CrackQAError, match=r'pip install "crackqa\[onnx\]"'):
        evaluate(save_onnx(tmp_path / "m.onnx"), weak, cache=False)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda batch: kit.nearest_colour(batch)[:, :4], "5 classes, but .* gives 4 outputs"),
        (lambda batch: np.ones((len(batch), 6)), "`untested`"),
        (lambda batch: kit.nearest_colour(batch).argmax(axis=1), "gives 1 output"),
        (lambda batch: kit.nearest_colour(batch)[:-1], "not a row of class scores"),
        (lambda batch: batch, "not a row of class scores"),
        (lambda batch: kit.nearest_colour(batch) * np.nan, "NaN .* 150 images: 0/000.png"),
        (lambda batch: sys.exit(0), "SystemExit"),
    ],
)
def test_answers_that_are_no_scores(model, words, good):
    with pytest.raises(CrackQAError, match=words):
        evaluate(model, good)


def test_an_auxiliary_head_is_a_real_choice(tmp_path, good):
    pixels = keras.Input((8, 8, 3))
    logits = kit.keras_model(keras, activation=None)(pixels)
    for name, other in (("same", logits), ("aux", -logits)):
        outputs = {"logits": logits, "probabilities": keras.layers.Softmax()(other)}
        keras.Model(pixels, outputs).save(tmp_path / f"{name}.keras")
    assert evaluate(tmp_path / "same.keras", good)
    with pytest.raises(CrackQAError, match="choice of output: logits, probabilities"):
        evaluate(tmp_path / "aux.keras", good)
    assert evaluate(tmp_path / "aux.keras", good, graph={"output": "logits"})


def test_a_logit_that_looks_like_a_probability_is_asked_about(tmp_path):
    data, dense = kit.make_set(tmp_path / "set", kit.diagonal(classes=2)), keras.layers.Dense(1)
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.GlobalAveragePooling2D(), dense])
    dense.set_weights([np.array([[0], [1], [0]]), np.zeros(1)])
    model.export(tmp_path / "m", verbose=False)
    with pytest.raises(CrackQAError, match='scores = "logits"'):
        evaluate(tmp_path / "m", data)
    assert evaluate(tmp_path / "m", data, graph={"scores": "probabilities"})
    assert not evaluate(tmp_path / "m", data, graph={"scores": "logits"})
