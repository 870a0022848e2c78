"""Write the models that the benchmarks time. CHECKPOINT FOLDER"""

import sys
from pathlib import Path

import keras
import tensorflow as tf
import tf2onnx
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

checkpoint, folder = map(Path, sys.argv[1:])
v1 = tf.compat.v1

[meta] = checkpoint.glob("*.meta")
with v1.Session(graph=tf.Graph()) as session:
    v1.train.import_meta_graph(str(meta)).restore(session, str(meta.with_suffix("")))
    x, logits = map(session.graph.get_tensor_by_name, ("x:0", "logits_eval:0"))
    v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"logits": logits})

# Untrained, so rejected and then diagnosed: the slowest route through a run.
tf_keras.applications.MobileNetV2(weights=None, classes=5).save(folder / "mobilenet.h5")
model = keras.applications.MobileNetV2(weights=None, classes=5)
model.save(folder / "mobilenet.keras")
model.export(folder / "mobilenet-saved")
lite = tf.lite.TFLiteConverter.from_saved_model(str(folder / "mobilenet-saved")).convert()
(folder / "mobilenet.tflite").write_bytes(lite)
function = tf.function(model).get_concrete_function(tf.TensorSpec([None, 224, 224, 3]))
frozen = convert_variables_to_constants_v2(function)
graph = frozen.graph.as_graph_def()
(folder / "mobilenet.pb").write_bytes(graph.SerializeToString())
tf2onnx.convert.from_graph_def(
    graph,
    input_names=[frozen.inputs[0].name],
    output_names=[frozen.outputs[0].name],
    output_path=str(folder / "mobilenet.onnx"),
)
