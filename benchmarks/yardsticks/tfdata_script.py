"""An expert's script: tf.data and scikit-learn, with no anti-aliasing. SAVEDMODEL DATA OUT"""

import sys

import keras
import numpy as np
import tensorflow as tf
from drawing import save_charts
from sklearn import metrics

saved_model, data, out = sys.argv[1:]
dataset = keras.utils.image_dataset_from_directory(data, shuffle=False, image_size=(100, 100))
restored = tf.saved_model.load(saved_model)
signature, kept = restored.signatures["serving_default"], []
for pictures, labels in dataset.prefetch(tf.data.AUTOTUNE):
    [logits] = signature(pictures / 255).values()
    kept.append((labels.numpy(), logits.numpy().argmax(axis=1)))

truth, answers = np.hstack(kept)
print(metrics.classification_report(truth, answers, zero_division=0))
save_charts(metrics.confusion_matrix(truth, answers), out)
