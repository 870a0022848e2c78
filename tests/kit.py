"""Tiny sets and real, tiny models. A picture's colour says which class a model will see in it."""

import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image

NAMES = ["longitudinal", "transverse", "block", "alligator", "no_crack"]
COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200], [190, 190, 60], [70, 70, 70]])
# The nearest colour, as a linear layer on the mean colour in 0..1.
WEIGHTS = (20 * COLOURS.T / 255).astype("float32")
BIAS = (-10 * ((COLOURS / 255) ** 2).sum(axis=1)).astype("float32")
SIZE = 8
NINE = [f"recall[{name}]" for name in NAMES] + [
    "macro_precision",
    "macro_recall",
    "macro_f1",
    "accuracy",
]


def picture(looks_like, seed, size=(32, 32)):
    noise = np.random.RandomState(seed).randint(-40, 41, (*size, 1))
    return (COLOURS[looks_like] + noise).astype("uint8")


def diagonal(images=30, classes=5):
    return np.eye(classes, dtype=int) * images


def with_mistakes(true, predicted, mistakes, images=30):
    counts = diagonal(images)
    counts[true, true] -= mistakes
    counts[true, predicted] += mistakes
    return counts


def make_set(root, counts=None, folders=None, seed=0):
    """Class folders on which the kit's models give exactly the matrix `counts`."""
    counts = diagonal() if counts is None else np.array(counts)
    for true, row in enumerate(counts):
        folder = Path(root) / (folders[true] if folders else str(true))
        folder.mkdir(parents=True)
        for number, looks_like in enumerate(np.repeat(range(len(row)), row)):
            pixels = picture(looks_like, seed + 10_000 * true + number)
            Image.fromarray(pixels).save(folder / f"{number:03}.png")
    return Path(root)


def relative_paths(root):
    return sorted(file.relative_to(root).as_posix() for file in Path(root).glob("*/*.png"))


def write_csv(file, rows):
    with open(file, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return file


def answers_csv(file, root, wrong=()):
    """A predictions.csv that is right on all but the paths in `wrong`."""
    rows = [(path, (int(path[0]) + (path in wrong)) % 5) for path in relative_paths(root)]
    return write_csv(file, [("path", "predicted"), *rows])


def scores_csv(file, root, scores, names=NAMES):
    """A predictions.csv with a row of `scores` for each image, in the order of their paths."""
    rows = ([path, *row] for path, row in zip(relative_paths(root), scores, strict=True))
    return write_csv(file, [["path", *(f"score_{name}" for name in names)], *rows])


def nearest_colour(batch):
    return batch.mean(axis=(1, 2)) @ WEIGHTS + BIAS


def logits_of(images):
    import tensorflow as tf

    weights = tf.compat.v1.Variable(WEIGHTS, use_resource=False, name="weights")
    return tf.matmul(tf.reduce_mean(images, [1, 2]), weights) + BIAS


def conventional(v1):
    x = v1.placeholder("float32", [None, SIZE, SIZE, 3], "x")
    return v1.identity(logits_of(x), "logits_eval")


def save_checkpoint(prefix, build=conventional):
    import tensorflow as tf

    v1 = tf.compat.v1
    with tf.Graph().as_default():
        build(v1)
        with v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, str(prefix))
    return Path(prefix).parent


def keras_model(keras, before=(), shape=(SIZE, SIZE, 3), activation="softmax", **pooling):
    dense = keras.layers.Dense(5, activation=activation)
    pool = keras.layers.GlobalAveragePooling2D(**pooling)
    model = keras.Sequential([keras.Input(shape), *before, pool, dense])
    dense.set_weights([WEIGHTS, BIAS])
    return model


def failed(evaluation):
    return [gate.id for gate in evaluation.gates if not gate.passed]


def finding(evaluation, kind):
    return next((found for found in evaluation.findings if found.kind == kind), None)


def read_verdict(reports):
    return json.loads((Path(reports) / "verdict.json").read_text(encoding="utf-8"))
