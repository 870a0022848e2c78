"""Train the demo classifier. `python -m demo_source.train` rewrites the demo checkpoint."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image
from skimage.transform import resize

from crackqa.demo import DEMO_CONFIG
from demo_source.generator import CLASS_COUNT, pavement, save_jpeg

Pictures = NDArray[np.floating[Any]]
Labels = NDArray[np.int64]
Weights = dict[str, NDArray[np.float32]]

MODEL_FOLDER = DEMO_CONFIG.with_name("model")
# Both lie far above the seeds of the demo set.
TRAINING_SEEDS = range(1_000_000, 1_003_000)
VALIDATION_SEEDS = range(2_000_000, 2_000_400)
INPUT_SIZE = 100
CONVOLUTIONS = ((5, 16, 2), (3, 24, 2), (3, 48, 2), (3, 64, 2), (3, 64, 1))  # kernel, width, stride
BATCH_SIZE = 50
EPOCHS = 16
PEAK_LEARNING_RATE = 2e-3
LABEL_AFTER_QUARTER_TURN = (1, 0, 2, 3, 4)


def _tensorflow() -> Any:
    import tensorflow as tf

    return tf.compat.v1


def make_examples(seeds: range) -> tuple[Pictures, Labels]:
    """Return one picture a class for each seed, compressed and resized like the demo set's."""
    labels = np.tile(np.arange(CLASS_COUNT, dtype=np.int64), len(seeds))
    # The network only looks at brightness, so one half-precision channel saves memory.
    pictures = np.empty((len(labels), INPUT_SIZE, INPUT_SIZE, 1), dtype=np.float16)
    for index, label in enumerate(labels):
        jpeg = io.BytesIO()
        save_jpeg(pavement(int(label), seeds[index // CLASS_COUNT]), jpeg)
        grey = np.asarray(Image.open(jpeg)).mean(axis=-1) / 255
        pictures[index, ..., 0] = resize(grey, (INPUT_SIZE, INPUT_SIZE))
    return pictures, labels


def _soft_shadow(rng: RandomState) -> Pictures:
    axis = np.linspace(-0.5, 0.5, INPUT_SIZE, dtype=np.float32)
    angle = rng.uniform(0, 2 * np.pi)
    position = axis[:, None] * float(np.sin(angle)) + axis * float(np.cos(angle))
    edge = np.tanh((position - rng.uniform(-0.35, 0.35)) / rng.uniform(0.02, 0.25))
    return np.asarray(1 - rng.uniform(0.1, 0.28) * (1 + edge))[..., None]


def augment(rng: RandomState, picture: Pictures, label: int) -> tuple[Pictures, int]:
    """Return a randomly turned, mirrored, relit and noisy copy, with its label."""
    turns = rng.randint(4)
    picture = np.rot90(picture.astype(np.float32), turns)
    if turns % 2:
        label = LABEL_AFTER_QUARTER_TURN[label]
    if rng.rand() < 0.5:
        picture = picture[:, ::-1]
    picture = picture * rng.uniform(0.5, 1.3)
    if rng.rand() < 0.3:
        picture = picture * _soft_shadow(rng)
    if rng.rand() < 0.3:
        picture = picture + rng.normal(0, rng.uniform(0, 0.03), picture.shape)
    return picture.clip(0, 1), label


def _batches(
    rng: RandomState, pictures: Pictures, labels: Labels
) -> Iterator[tuple[Pictures, Labels]]:
    for batch in rng.permutation(len(labels)).reshape(-1, BATCH_SIZE):
        changed, new_labels = zip(
            *(augment(rng, pictures[index], labels[index]) for index in batch), strict=True
        )
        yield np.array(changed, dtype=np.float32), np.array(new_labels)


def _initial_weights(rng: RandomState) -> Weights:
    shapes: dict[str, tuple[int, ...]] = {}
    channels = 1
    for index, (kernel, width, _) in enumerate(CONVOLUTIONS):
        shapes[f"conv{index}"] = (kernel, kernel, channels, width)
        channels = width
    shapes["dense"] = (channels, CLASS_COUNT)
    weights = {}
    for layer, shape in shapes.items():
        he_scale = np.sqrt(2 / np.prod(shape[:-1]))
        weights[f"{layer}/kernel"] = rng.normal(0, he_scale, shape).astype(np.float32)
        weights[f"{layer}/bias"] = np.zeros(shape[-1], dtype=np.float32)
    return weights


def _network(pictures: Any, weights: Weights) -> tuple[Any, dict[str, Any]]:
    """Add the network to the current graph; return its logits and zeroed variables."""
    tf = _tensorflow()
    # Starting from zeros and loading later keeps a second copy of the weights out of the .meta.
    variables = {
        name: tf.get_variable(name, value.shape, initializer=tf.zeros_initializer())
        for name, value in weights.items()
    }
    # Log brightness minus its local mean is nearly the same in sun and in shadow.
    brightness = tf.log(tf.maximum(tf.reduce_mean(pictures, axis=3, keepdims=True), 0.0) + 0.02)
    local_mean = tf.image.resize_bilinear(
        tf.nn.avg_pool2d(brightness, 10, 10, "VALID"),
        (INPUT_SIZE, INPUT_SIZE),
        half_pixel_centers=True,
    )
    features = 5 * (brightness - local_mean)
    for index, (_, _, stride) in enumerate(CONVOLUTIONS):
        features = tf.nn.conv2d(features, variables[f"conv{index}/kernel"], stride, "SAME")
        features = tf.nn.relu(tf.nn.bias_add(features, variables[f"conv{index}/bias"]))
    scores = tf.matmul(tf.reduce_mean(features, axis=(1, 2)), variables["dense/kernel"])
    return tf.add(scores, variables["dense/bias"], name="logits_eval"), variables


def _load(session: Any, variables: dict[str, Any], weights: Weights) -> None:
    for name, variable in variables.items():
        session.run(variable.initializer, {variable.initializer.inputs[1]: weights[name]})


def fit(training: tuple[Pictures, Labels], validation: tuple[Pictures, Labels]) -> Weights:
    """Return the weights after the last epoch; validation accuracy is only printed."""
    tf = _tensorflow()
    rng = RandomState(0)
    weights = _initial_weights(rng)
    step_count = EPOCHS * len(training[1]) // BATCH_SIZE
    rates = iter(np.interp(np.linspace(0, 1, step_count), (0, 0.05, 1), (0, PEAK_LEARNING_RATE, 0)))
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, (None, INPUT_SIZE, INPUT_SIZE, 1))
        y = tf.placeholder(tf.int64, (None,))
        rate = tf.placeholder(tf.float32, ())
        logits, variables = _network(x, weights)
        loss = tf.losses.softmax_cross_entropy(
            tf.one_hot(y, CLASS_COUNT), logits, label_smoothing=0.02
        )
        step = tf.train.AdamOptimizer(rate).minimize(loss)
        session.run(tf.global_variables_initializer())
        _load(session, variables, weights)
        for epoch in range(1, EPOCHS + 1):
            for pictures, labels in _batches(rng, *training):
                session.run(step, {x: pictures, y: labels, rate: next(rates)})
            correct = session.run(logits, {x: validation[0]}).argmax(axis=1) == validation[1]
            print(f"epoch {epoch}/{EPOCHS}: validation accuracy {correct.mean():.4f}", flush=True)
        trained: Weights = session.run(variables)
    return trained


def export(weights: Weights, folder: Path) -> None:
    """Write a TF1 checkpoint from a fresh graph, which has no optimiser in it."""
    tf = _tensorflow()
    folder.mkdir(parents=True, exist_ok=True)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, (None, INPUT_SIZE, INPUT_SIZE, 3), name="x")
        _, variables = _network(x, weights)
        _load(session, variables, weights)
        saver = tf.train.Saver(save_relative_paths=True)
        saver.save(session, str(folder / "model.ckpt"), strip_default_attrs=True)


def main() -> None:
    """Train on generated pictures and replace the demo checkpoint."""
    export(fit(make_examples(TRAINING_SEEDS), make_examples(VALIDATION_SEEDS)), MODEL_FOLDER)


if __name__ == "__main__":
    main()
