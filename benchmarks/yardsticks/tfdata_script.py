"""An expert's script: tf.data and scikit-learn, with no anti-aliasing. SAVEDMODEL DATA OUT"""

import sys

import tensorflow as tf
from drawing import save_charts
from sklearn import metrics

saved_model, data, out = sys.argv[1:]
restored = tf.saved_model.load(saved_model)
dataset = tf.keras.utils.image_dataset_from_directory(data, shuffle=False, image_size=(100, 100))
truth, answers = [], []
for pictures, labels in dataset.prefetch(tf.data.AUTOTUNE):
    outputs = restored.signatures["serving_default"](pictures / 255)
    answers += next(iter(outputs.values())).numpy().argmax(axis=1).tolist()
    truth += labels.numpy().tolist()

print(metrics.classification_report(truth, answers, zero_division=0))
save_charts(metrics.confusion_matrix(truth, answers), out)
