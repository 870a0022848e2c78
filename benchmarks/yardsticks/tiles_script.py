"""An expert's script for frames and masks: tf.data and extract_patches. SAVEDMODEL DATA OUT"""

import sys
from glob import glob

import numpy as np
import tensorflow as tf
from drawing import save_charts
from sklearn import metrics

saved_model, data, out = sys.argv[1:]
WINDOW = [1, 160, 160, 1]


def tiles(picture, depth):
    rows = tf.concat([picture[:960], picture[-160:]], 0)[None]  # the last row ends at the edge
    patches = tf.image.extract_patches(rows, WINDOW, WINDOW, [1] * 4, "VALID")
    return tf.reshape(patches, [-1, 160, 160, depth])


def read(frame, mask):
    pictures = tf.image.resize(tiles(tf.io.decode_jpeg(tf.io.read_file(frame), 3), 3), (100, 100))
    marked = tf.cast(tiles(tf.io.decode_png(tf.io.read_file(mask), 1), 1) > 0, tf.float32)
    return pictures / 255, tf.reduce_mean(marked, [1, 2, 3])


pairs = tuple(sorted(glob(f"{data}/{folder}/*")) for folder in ("frames", "masks"))
dataset = tf.data.Dataset.from_tensor_slices(pairs).map(read, tf.data.AUTOTUNE)
restored, kept = tf.saved_model.load(saved_model), []
for pictures, cover in dataset.prefetch(tf.data.AUTOTUNE):
    [logits] = restored.signatures["serving_default"](pictures).values()
    kept.append((cover.numpy(), logits.numpy().argmax(axis=1)))

cover, answers = np.hstack(kept)
is_clear = (cover == 0) | (cover >= 0.01)
truth, answers = cover[is_clear] == 0, answers[is_clear] == 4
print(metrics.classification_report(truth, answers, zero_division=0))
save_charts(metrics.confusion_matrix(truth, answers), out)
