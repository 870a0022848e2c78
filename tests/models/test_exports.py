"""Models as other tools export them: what they say of themselves, and their odd forms."""

import shutil
import zipfile

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from onnx import TensorProto, helper, numpy_helper

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.verdict.verify import objections

import kit

pytestmark = pytest.mark.filterwarnings("ignore")
WEAK = kit.with_mistakes(2, 0, 3).tolist()


def save_onnx(file, rows=-1, order=slice(None), zipped=None, **metadata):
    constants = {"w": kit.WEIGHTS[:, order], "b": kit.BIAS[order], "shape": np.array([rows, 3])}
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["pooled"]),
        helper.make_node("Reshape", ["pooled", "shape"], ["mean"]),
        helper.make_node("Gemm", ["mean", "w", "b"], ["y"]),
    ]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 5])
    if zipped:
        is_text = isinstance(zipped[0], str)
        keys = {"classlabels_strings" if is_text else "classlabels_int64s": zipped}
        nodes.append(helper.make_node("ZipMap", ["y"], ["z"], domain="ai.onnx.ml", **keys))
        one = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
        row = helper.make_map_type_proto(TensorProto.STRING if is_text else TensorProto.INT64, one)
        output = helper.make_value_info("z", helper.make_sequence_type_proto(row))
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 8, 8])
    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "g", [source], [output], stored)
    model = helper.make_model(graph, opset_imports=sets, ir_version=9, domain="x")
    helper.set_model_props(model, metadata)
    file.write_bytes(model.SerializeToString())
    onnx.checker.check_model(model)
    return file


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("one_at_a_time.onnx", {"rows": 1}),
        ("numbered.onnx", {"zipped": [0, 1, 2, 3, 4]}),
        ("named.onnx", {"zipped": kit.NAMES}),
        ("located.onnx", {"location": "Shanghai"}),
        *((f"m.{suffix}", {}) for suffix in ("bin", "ort", "pb", "model")),
    ],
)
def test_odd_onnx_files(name, how, weak, tmp_path):
    assert evaluate(save_onnx(tmp_path / name, **how), weak).record.confusion_matrix == WEAK


def test_a_model_s_names_match_the_folders(tmp_path):
    data = kit.make_set(
        tmp_path / "set", folders=[name.replace("_", " ").title() for name in kit.NAMES]
    )
    model = save_onnx(tmp_path / "m.onnx", names=str(dict(enumerate(kit.NAMES))))
    record = evaluate(model, data).record
    assert (record.verdict, record.classes[2:]) == ("accepted", ("Block", "Alligator", "No Crack"))
    assert objections(record, str(model), load_settings(None, {"data": data}, tmp_path)) == []


def test_a_baseline_has_its_own_order(checkpoint, good, tmp_path):
    backwards = slice(None, None, -1)
    silent = save_onnx(tmp_path / "silent.onnx", order=backwards)
    telling = save_onnx(tmp_path / "telling.onnx", order=backwards, names=str(kit.NAMES[::-1]))
    with pytest.raises(CrackQAError, match=r"as `classes` under \[baseline\]"):
        evaluate(checkpoint, good, baseline=silent)
    for baseline in ({"model": silent, "classes": kit.NAMES[::-1]}, telling):
        old = evaluate(checkpoint, good, baseline=baseline).record.baseline
        assert old.confusion_matrix == kit.diagonal().tolist()
    with pytest.raises(CrackQAError, match="calls its output 0"):
        evaluate(checkpoint, good, baseline={"model": telling, "classes": kit.NAMES})


def test_teachable_machine(tmp_path):
    data = kit.make_set(tmp_path / "set", folders=list("edcba"))
    rescale = tf_keras.layers.Rescaling(0.5, 0.5)
    kit.keras_model(tf_keras, [rescale], (224, 224, 3)).save(tmp_path / "keras_model.h5")
    accepted = None
    for names, verdict in (("edcba", "accepted"), ("decba", "rejected")):
        (tmp_path / "labels.txt").write_text("".join(f"{n} {one}\n" for n, one in enumerate(names)))
        result = evaluate(tmp_path / "keras_model.h5", data, preprocess={"resize": "tf-bilinear"})
        assert (result.verdict, result.record.classes) == (verdict, tuple(names))
        accepted = result.record if result else accepted
        found = objections(accepted, str(tmp_path / "keras_model.h5"), None)
        assert ["labels.txt" in one for one in found] == ([] if result else [True])


def test_tflite_metadata(tmp_path):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    builder = flatbuffers.Builder()

    def table(fields, size):
        builder.StartObject(size)
        for slot, value in fields.items():
            is_kind = (size, slot) == (2, 0) and value == 1
            (builder.PrependUint8Slot if is_kind else builder.PrependUOffsetTRelativeSlot)(
                slot, value, 0
            )
        return builder.EndObject()

    def holding(inner, slot):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        return table({slot: builder.EndVector()}, slot + 1)

    half = builder.CreateNumpyVector(np.float32([127.5]))
    unit = table({0: 1, 1: table({0: half, 1: half}, 2)}, 2)
    builder.Finish(holding(holding(holding(unit, 4), 2), 3))
    converter = tf.lite.TFLiteConverter.from_keras_model(
        kit.keras_model(tf_keras, [tf_keras.layers.Rescaling(0.5, 0.5)])
    )
    model = schema.ModelT.InitFromPackedBuf(converter.convert())
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(builder.Output(), np.uint8)
    model.metadata[0].name, model.metadata[0].buffer = "TFLITE_METADATA", len(model.buffers) - 1
    whole = flatbuffers.Builder()
    whole.Finish(model.Pack(whole), b"TFL3")
    (tmp_path / "m.tflite").write_bytes(whole.Output())
    with zipfile.ZipFile(tmp_path / "m.tflite", "a") as archive:
        archive.writestr("labels.txt", "\n".join("edcba"))
    record = evaluate(
        tmp_path / "m.tflite", kit.make_set(tmp_path / "set", folders=list("edcba"))
    ).record
    assert (record.verdict, record.model.preprocess["mean"]) == ("accepted", [127.5])
    assert "scale" not in record.model.assumed


@pytest.mark.parametrize("shape", [[None], [], [None, 1]])
@pytest.mark.parametrize("in_base64", [False, True])
def test_a_saved_model_that_takes_files(shape, in_base64, weak, tmp_path):
    def colour(content):
        content = tf.io.decode_base64(content) if in_base64 else content
        return tf.reduce_mean(tf.cast(tf.io.decode_image(content, 3), "float32"), [0, 1]) / 255

    @tf.function(input_signature=[tf.TensorSpec(shape, "string")])
    def serve(files):
        spec = tf.TensorSpec([3])
        colours = tf.map_fn(
            lambda one: tf.reshape(colour(one), [3]),
            tf.reshape(files, [-1]),
            fn_output_signature=spec,
        )
        return {"scores": colours @ kit.WEIGHTS + kit.BIAS}

    tf.saved_model.save(tf.Module(), str(tmp_path / "m"), serve)
    result = evaluate(tmp_path / "m", weak, robustness={"mirror": 0})
    assert (result.record.confusion_matrix, kit.failed(result)) == (WEAK, ["recall[block]"])
    result.write_reports(tmp_path / "out")
    with pytest.raises(CrackQAError, match="does its own preprocessing"):
        evaluate(tmp_path / "m", weak, preprocess={"size": 8})


def test_a_saved_model_with_a_legacy_init_op(weak, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder("float32", [None, 8, 8, 3])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
        scores = kit.logits_of(x) * table.lookup(tf.constant("a"))
        session.run(v1.global_variables_initializer())
        ends = {"x": x}, {"y": scores}
        v1.saved_model.simple_save(session, str(tmp_path / "m"), *ends, v1.tables_initializer())
    assert evaluate(tmp_path / "m", weak).record.confusion_matrix == WEAK


def test_a_checkpoint_in_a_folder_with_brackets(checkpoint, weak, tmp_path):
    assert (
        evaluate(
            shutil.copytree(checkpoint, tmp_path / "run[1]"), weak, cache=False
        ).record.confusion_matrix
        == WEAK
    )


def test_an_unzipped_keras_folder_under_another_backend(cli, good, tmp_path):
    kit.keras_model(keras).save(tmp_path / "m", zipped=False)
    assert cli("run", "m", good, "--no-cache", KERAS_BACKEND="jax").returncode == 0
    doctor = cli("doctor", "m", good, "--no-cache")
    assert (doctor.returncode, doctor.stderr) == (0, "")


@pytest.mark.parametrize(
    ("library", "start", "scale"),
    [
        (
            keras,
            lambda k, x: k.layers.Normalization(mean=[120] * 3, variance=[900] * 3)(x),
            "0..255",
        ),
        (
            keras,
            lambda k, x: k.layers.Normalization(mean=[0.4] * 3, variance=[0.05] * 3)(x),
            "0..1",
        ),
        (keras, lambda k, x: k.layers.Rescaling(1 / 255)(k.layers.RandAugment()(x)), "0..255"),
        *(
            (
                library,
                lambda k, x, name=name: getattr(k.applications, name).preprocess_input(x),
                "0..255",
            )
            for library in (keras, tf_keras)
            for name in ("mobilenet_v2", "resnet50", "densenet")
        ),
        (keras, lambda k, x: x * 2 - 1, None),
    ],
)
def test_the_first_steps_settle_the_scale(library, start, scale, good):
    pixels = library.Input((8, 8, 3))
    pooled = library.layers.GlobalAveragePooling2D()(start(library, pixels))
    model = library.Model(pixels, library.layers.Dense(5)(pooled))
    assert evaluate(model, good).record.model.info.scale == scale
