"""An expert's script for a Keras file that rescales its own input. MODEL DATA OUT"""

import sys

import keras
import numpy as np
from drawing import save_charts
from sklearn import metrics

file, data, out = sys.argv[1:]
model = keras.models.load_model(file, compile=False)
size = model.input_shape[1:3]
dataset = keras.utils.image_dataset_from_directory(data, shuffle=False, image_size=size)
answers = (model.predict(dataset, verbose=0)[:, 0] > 0.5).astype(int)
truth = np.unique([path.split("/")[-2] for path in dataset.file_paths], return_inverse=True)[1]
print(metrics.classification_report(truth, answers, zero_division=0))
save_charts(metrics.confusion_matrix(truth, answers), out)
