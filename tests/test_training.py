import keras
import numpy as np
import pytest

from crackqa import ConfusionMatrix
from crackqa.training import ConfusionMonitor


def test_a_hand_written_loop_logs_and_starts_again():
    lines = []
    monitor = ConfusionMonitor(3, positive=1, every=2, log=lines.append)
    for true, predicted in [([1, 1], [1, 0]), ([0, 2], [0, 1]), ([0], [0]), ([2], [2]), ([1], [1])]:
        monitor.update(true, predicted)
    assert lines == [
        (
            "step 2: accuracy 0.500, sensitivity 0.500, specificity 0.500 (positive: class "
            "1; 4 images)"
        ),
        "step 4: accuracy 1.000, sensitivity n/a, specificity 1.000 (positive: class 1; 2 images)",
    ]
    assert monitor.matrix.counts.sum() == 1


def frozen_model(outputs, activation):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(outputs, activation=activation)])


@pytest.mark.parametrize("form", ["sparse", "one-hot", "sigmoid", "logit"])
def test_keras_windows_cross_epochs_and_leave_out_validation(form, tmp_path):
    classes = 3 if form in ("sparse", "one-hot") else 2
    model = frozen_model(
        3 if classes == 3 else 1, {"sigmoid": "sigmoid", "logit": None}.get(form, "softmax")
    )
    random = np.random.RandomState(0)
    x, true = random.randn(30, 4), random.randint(0, classes, 30)
    y = np.eye(3)[true] if form == "one-hot" else true
    loss = {"sparse": "sparse_categorical_crossentropy", "one-hot": "categorical_crossentropy"}
    monitor = ConfusionMonitor(classes, positive=1, every=4, from_logits=form == "logit")
    model.compile(keras.optimizers.SGD(0.0), loss.get(form, "mse"), metrics=[monitor.metric])
    model.fit(x, y, 10, 3, 0, [monitor], validation_data=(x[:7], y[:7]), shuffle=False)

    scores = model.predict(x, verbose=0)
    scores = scores > 0 if form == "logit" else scores
    seen = np.arange(90) % 30
    for (step, window), start in zip(monitor.history, (0, 40), strict=True):
        part = seen[start : start + 40]
        assert step == start // 10 + 4
        assert (
            window.counts == ConfusionMatrix(classes).update(true[part], scores[part]).counts
        ).all()
    model.save(tmp_path / "model.keras")
    assert keras.models.load_model(tmp_path / "model.keras").built


def test_a_callback_without_its_metric_says_so():
    model = frozen_model(1, "sigmoid")
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"metrics=\[monitor.metric\]"):
        model.fit(
            np.ones((4, 4)), np.ones(4), verbose=0, callbacks=[ConfusionMonitor(2, positive=1)]
        )


@pytest.mark.parametrize(
    ("classes", "labels"),
    [(3, [0, 3]), (3, [0, -1]), (3, [0, 0.5]), (3, [[1, 0, 0], [0, 0, 0]]), (2, [1, 2])],
    ids=str,
)
def test_a_label_out_of_range_is_not_dropped(classes, labels):
    model, monitor = frozen_model(classes, "softmax"), ConfusionMonitor(classes, positive=1)
    model.compile("sgd", lambda _, scores: scores[:, 0], metrics=[monitor.metric])
    with pytest.raises(ValueError, match="1 labels of this batch name no class"):
        model.fit(np.ones((2, 4)), np.array(labels), verbose=0, callbacks=[monitor])


def test_it_compiles_with_xla_and_has_no_variable_that_a_gpu_cannot_hold():
    model, monitor = frozen_model(3, "softmax"), ConfusionMonitor(3, positive=1)
    model.compile("sgd", "mse", metrics=[monitor.metric], jit_compile=True)
    model.fit(np.ones((3, 4)), np.eye(3), verbose=0, callbacks=[monitor])
    assert monitor.matrix.counts.sum(axis=1).tolist() == [1, 1, 1]
    assert monitor.metric.counts.value.dtype.name == "int64"
