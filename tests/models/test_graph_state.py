import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from crackqa.models.model import Model
from crackqa.settings.schema import Graph

import kit

pytestmark = pytest.mark.filterwarnings("ignore")


def is_thread_safe(path):
    return Model(path, Graph(), 5, trusted=False).is_thread_safe()


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("on_the_way", [False, True])
def test_a_graph_that_writes_on_the_way_to_its_scores(on_the_way, resource, tmp_path):
    def build(v1):
        x = v1.placeholder("float32", [None, 8, 8, 3], "x")
        last = v1.Variable(np.zeros(3, "float32"), use_resource=resource)
        write = v1.assign(last, x[0, 0, 0])
        with tf.control_dependencies([write] * on_the_way):
            v1.identity(kit.logits_of(x + 0 * last), "logits_eval")

    assert is_thread_safe(kit.save_checkpoint(tmp_path / "m", build)) != on_the_way


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
@pytest.mark.parametrize("name", ["m.keras", "saved"])
@pytest.mark.parametrize("stateful", [False, True])
def test_state_inside_a_function(stateful, name, library, tmp_path):
    layers = library.layers
    image = library.Input((8, 8, 3), batch_size=2)
    rows = layers.Reshape((8, 24))(layers.Dropout(0.5)(layers.BatchNormalization()(image)))
    model = library.Model(image, layers.SimpleRNN(5, stateful=stateful)(rows))
    (model.export if name == "saved" else model.save)(str(tmp_path / name))
    assert is_thread_safe(tmp_path / name) != stateful
