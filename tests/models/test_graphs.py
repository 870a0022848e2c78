import shutil

import numpy as np
import pytest
import tensorflow as tf

from crackqa import CrackQAError, evaluate
from crackqa.models.model import Model

import kit

v1 = tf.compat.v1


def images(batch=None, name="images"):
    return v1.placeholder("float32", [batch, kit.SIZE, kit.SIZE, 3], name)


def trained(logits):
    """The clutter of a training graph, with its own Softmax and an ArgMax of the labels."""
    labels = v1.placeholder("float32", [None, 5], "labels")
    loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
    v1.train.AdamOptimizer().minimize(loss)
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1)), "float32"))


def old_dropout(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


def with_training_flag(v1):
    logits, flag = kit.logits_of(images()), v1.placeholder_with_default(True, [], "is_training")
    tf.nn.softmax(tf.cond(flag, lambda: tf.nn.dropout(logits, 0.5), lambda: logits))


def on_a_gpu(v1):
    with tf.device("/device:GPU:3"):
        kit.logits_of(images())


def with_a_loss_alone(v1):
    labels = v1.placeholder("int32", [None])
    v1.losses.softmax_cross_entropy(tf.one_hot(labels, 5), kit.logits_of(images()))


def with_a_bottleneck(v1):
    features = tf.tile(kit.logits_of(images()), [1, 20])  # 100 numbers, like a 10x10 picture
    tf.nn.softmax(v1.placeholder_with_default(features, [None, 100])[:, :5])


def with_a_flag_in_a_variable(v1):
    logits, flag = kit.logits_of(images()), v1.get_variable("is_training", initializer=True)
    tf.nn.softmax(
        tf.cond(tf.identity(flag, "on"), lambda: tf.nn.dropout(logits, 0.5), lambda: logits)
    )


GRAPHS = {
    "loss": (with_a_loss_alone, {}),
    "bottleneck": (with_a_bottleneck, {}),
    "flag in a variable": (with_a_flag_in_a_variable, {"on/ReadVariableOp:0": False}),
    "int32": (
        lambda v1: kit.logits_of(
            tf.cast(v1.placeholder("int32", [None, 8, 8, 3]), "float32") / 255
        ),
        {},
    ),
    "softmax": (lambda v1: tf.nn.softmax(kit.logits_of(images())), {}),
    "argmax": (lambda v1: trained(kit.logits_of(images())), {}),
    "one end": (lambda v1: kit.logits_of(images()), {}),
    "fixed batch": (lambda v1: kit.logits_of(images(7)), {}),
    "unbatched": (lambda v1: kit.logits_of(v1.placeholder("float32", [8, 8, 3])[None]), {}),
    "flat": (
        lambda v1: kit.logits_of(tf.reshape(v1.placeholder("float32", [None, 192]), [-1, 8, 8, 3])),
        {},
    ),
    "nchw": (
        lambda v1: kit.logits_of(
            tf.transpose(v1.placeholder("float32", [None, 3, 8, 6]), [0, 2, 3, 1])
        ),
        {},
    ),
    "uint8": (
        lambda v1: kit.logits_of(
            tf.cast(v1.placeholder("uint8", [None, 8, 8, 3]), "float32") / 255
        ),
        {},
    ),
    "gpu": (on_a_gpu, {}),
    "keep_prob": (
        lambda v1: trained(
            old_dropout(kit.logits_of(images()), v1.placeholder("float32", name="keep_prob"))
        ),
        {"keep_prob:0": 1},
    ),
    "const keep_prob": (
        lambda v1: tf.nn.softmax(
            old_dropout(kit.logits_of(images()), tf.constant(0.5, name="dropout/keep_prob"))
        ),
        {"dropout/keep_prob:0": 1},
    ),
    "unnamed keep": (
        lambda v1: tf.nn.softmax(v1.nn.dropout(kit.logits_of(images()), v1.placeholder("float32"))),
        {"Placeholder:0": 1},
    ),
    "unnamed rate": (
        lambda v1: tf.nn.softmax(tf.nn.dropout(kit.logits_of(images()), v1.placeholder("float32"))),
        {"Placeholder:0": 0},
    ),
    "training flag": (with_training_flag, {"is_training:0": False}),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_scores_and_their_feeds_are_found(name, tmp_path, weak):
    build, feeds = GRAPHS[name]
    result = evaluate(kit.save_checkpoint(tmp_path / "model.v1.2.ckpt-40", build), weak)
    assert (result.matrix.counts == kit.with_mistakes(2, 0, 3)).all()
    assert kit.failed(result) == ["recall[block]"]
    assert result.record.model.info.feeds == feeds


def edit_meta(folder, edit):
    [file] = folder.glob("*.meta")
    meta = v1.MetaGraphDef.FromString(file.read_bytes())
    edit(meta)
    file.write_bytes(meta.SerializeToString())
    return folder


@pytest.fixture
def copy(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "模型 copy")


def test_tflearn_s_dangling_collections(copy, good):
    edit_meta(copy, lambda meta: meta.collection_def["train_op"].node_list.value.append("Adam"))
    with tf.Graph().as_default(), pytest.raises(KeyError, match="Adam"):
        v1.train.import_meta_graph(str(copy / "model.meta"))
    assert evaluate(copy, good)


def test_a_contrib_op_is_named(copy, good):
    edit_meta(copy, lambda meta: meta.graph_def.node.add(name="warp", op="Resampler"))
    with pytest.raises(CrackQAError, match=r"Resampler.*tf\.contrib"):
        evaluate(copy, good)


@pytest.mark.parametrize("name", ["", "model", "model.meta", "model.index", "checkpoint"])
def test_any_name_of_a_checkpoint_is_the_same_model(name, copy, checkpoint, good):
    result = evaluate(copy / name, good, cache=False)
    assert result.accepted
    assert result.record.model.sha256 == evaluate(checkpoint, good).record.model.sha256


def test_a_copy_never_reads_the_original_s_weights(copy, checkpoint, good):
    assert str(checkpoint) in (copy / "checkpoint").read_text()
    (copy / "model.data-00000-of-00001").unlink()
    with pytest.raises(CrackQAError, match=r"lacks .*model\.data-00000-of-00001"):
        evaluate(copy, good)


@pytest.mark.parametrize(
    "written", ["d://test//second", r"D:\\训练\\second", r"D:\train\second", None]
)
def test_the_checkpoint_file_chooses_by_name_or_nobody_does(written, copy, good):
    kit.save_checkpoint(copy / "second", lambda v1: tf.nn.softmax(kit.logits_of(images())))
    (copy / "checkpoint").write_text(f'model_checkpoint_path: "{written}"\r\n', encoding="utf-8")
    if written is None:
        with pytest.raises(CrackQAError, match=r"several checkpoints.*model, second"):
            evaluate(copy, good)
    else:
        assert evaluate(copy, good).record.model.info.output == "Softmax:0"


def test_a_real_choice_is_listed_and_can_be_made(tmp_path, good):
    def two_heads(v1):
        logits = kit.logits_of(images())
        tf.nn.softmax(logits, name="main"), tf.nn.softmax(-logits, name="aux")

    folder = kit.save_checkpoint(tmp_path / "m", two_heads)
    with pytest.raises(CrackQAError, match=r"(?s)main:0, aux:0.*\[graph\]"):
        evaluate(folder, good)
    with pytest.raises(CrackQAError, match='Did you mean "main:0"'):
        evaluate(folder, good, graph={"output": "man:0"})
    assert evaluate(folder, good, graph={"output": "main"})
    assert not evaluate(folder, good, graph={"output": "aux:0"})


def test_a_softmax_does_not_hide_the_graph_s_own_decision(tmp_path, good):
    def reweighted(v1):
        tf.argmax(tf.nn.softmax(kit.logits_of(images())) * [1, 1, 1, 1, 9], 1)

    with pytest.raises(CrackQAError, match="choice of output: Softmax:0, mul:0"):
        evaluate(kit.save_checkpoint(tmp_path / "m", reweighted), good)


def test_a_graph_fed_by_a_queue_lists_its_inputs(tmp_path, good):
    def queued(v1):
        batch = v1.train.batch([tf.zeros([8, 8, 3])], 16)
        tf.nn.softmax(tf.reshape(kit.logits_of(batch), [16, 5]))

    folder = kit.save_checkpoint(tmp_path / "m", queued)
    with pytest.raises(CrackQAError, match="Candidates: batch:0"):
        evaluate(folder, good)
    assert evaluate(folder, good, graph={"input": "batch:0"})


def test_an_unknown_feed_is_asked_for(tmp_path, good):
    folder = kit.save_checkpoint(
        tmp_path / "m", lambda v1: kit.logits_of(images()) * v1.placeholder("float32", [], "gain")
    )
    with pytest.raises(CrackQAError, match=r"graph\.feeds"):
        evaluate(folder, good)
    assert evaluate(folder, good, graph={"feeds": {"gain": 2}})


def test_a_feed_can_be_overridden(tmp_path, good):
    folder = kit.save_checkpoint(tmp_path / "m", with_training_flag)
    assert "repeatable" in kit.failed(
        evaluate(folder, good, graph={"feeds": {"is_training": True}})
    )


def test_frozen_and_saved_by_tensorflow_1(tmp_path, good):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = images()
        logits = v1.identity(kit.logits_of(x), "out")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["out"]
        )
        (tmp_path / "frozen").write_bytes(frozen.SerializeToString())
        (tmp_path / "thawed.pb").write_bytes(graph.as_graph_def().SerializeToString())
        outputs = {"scores": logits, "classes": tf.argmax(logits, 1)}
        v1.saved_model.simple_save(session, str(tmp_path / "served/1"), {"in": x}, outputs)
    assert evaluate(tmp_path / "frozen", good)
    assert evaluate(tmp_path / "served", good)
    with pytest.raises(CrackQAError, match="not frozen"):
        evaluate(tmp_path / "thawed.pb", good)
    shutil.rmtree(tmp_path / "served/1/variables")
    with pytest.raises(CrackQAError, match="variables/"):
        evaluate(tmp_path / "served/1/saved_model.pb", good)


def test_the_signature_that_takes_pixels_is_used(tmp_path, good):
    module = tf.Module()
    module.weights = tf.Variable(kit.WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None, None, None, 3])])
    def pixels(x):
        logits = tf.reduce_mean(x, [1, 2]) @ module.weights + kit.BIAS
        return {"logits": logits, "probabilities": tf.nn.softmax(logits), "colour": x[:, 0, 0]}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def files(content):
        return pixels(tf.cast(tf.io.decode_png(content[0], 3), "float32")[None] / 255)

    tf.saved_model.save(module, str(tmp_path), {"serving_default": files, "pixels": pixels})
    with pytest.raises(CrackQAError, match=r"size = \[224, 224\]"):
        evaluate(tmp_path, good)
    result = evaluate(tmp_path, good, preprocess={"size": [10, 12]})
    assert result.accepted
    assert np.allclose(result.predictions.scores.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.pb", b"", "empty"),
        ("m.pb", b"not a graph at all", "Cannot load"),
        ("m.h5", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("m.pt", b"PK\x03\x04archive/data.pkl", "Cannot load.*PyTorch"),
        ("m.tflite", b"nonsense bytes", "Cannot load"),
        ("m.onnx", b"nonsense bytes", "Cannot load"),
        ("m.keras", b"nonsense bytes", "Cannot load"),
    ],
)
def test_what_is_no_model(name, content, words, tmp_path, good):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CrackQAError, match=words):
        evaluate(tmp_path / name, good)


@pytest.mark.parametrize(("batch_size", "smallest"), [(149, 2), (1, 1)])
def test_tensorflow_gets_a_lone_image_only_if_asked(batch_size, smallest, checkpoint, good):
    sizes, run = [], Model._run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "_run", lambda m, batch: sizes.append(len(batch)) or run(m, batch))
        result = evaluate(checkpoint, good, batch_size=batch_size, cache=False)
    assert (result.metrics.accuracy, min(sizes)) == (1, smallest)
