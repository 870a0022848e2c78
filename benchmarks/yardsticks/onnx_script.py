"""An expert's script for ONNX: Pillow and the session on two threads. MODEL DATA OUT"""

import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import numpy as np
import onnxruntime
from drawing import save_charts
from PIL import Image
from sklearn import metrics

file, data, out = sys.argv[1:]
session, names = onnxruntime.InferenceSession(file), sorted(glob(f"{data}/*/*.jpg"))
given = session.get_inputs()[0]
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def answers_from(start):
    size, some = (given.shape[3], given.shape[2]), names[start : start + 16]
    pixels = [
        Image.open(name).convert("RGB").resize(size, Image.Resampling.BILINEAR) for name in some
    ]
    batch = (np.array(pixels, np.float32) / 255 - MEAN) / STD
    return session.run(None, {given.name: np.moveaxis(batch, 3, 1)})[0].argmax(axis=1)


with ThreadPoolExecutor(2) as threads:
    answers = np.hstack(list(threads.map(answers_from, range(0, len(names), 16))))
truth = np.unique([name.split("/")[-2] for name in names], return_inverse=True)[1]
print(metrics.classification_report(truth, answers, zero_division=0))
save_charts(metrics.confusion_matrix(truth, answers), out)
