"""The usual script: scikit-image, every image in memory, one batch. CHECKPOINT DATA OUT"""

import sys
from glob import glob

import numpy as np
import tensorflow.compat.v1 as v1
from drawing import save_charts
from skimage.io import imread
from skimage.transform import resize

checkpoint, data, out = sys.argv[1:]
pictures, truth = [], []
for label in range(5):
    for name in glob(f"{data}/{label}/*.jpg"):
        pictures.append(resize(imread(name), (100, 100)).astype("float32"))
        truth.append(label)

[graph_file] = glob(f"{checkpoint}/*.meta")
with v1.Session(graph=v1.Graph()) as session:
    saver = v1.train.import_meta_graph(graph_file)
    saver.restore(session, graph_file.removesuffix(".meta"))
    logits = session.run("logits_eval:0", feed_dict={"x:0": np.stack(pictures)})

counts = np.zeros((5, 5), int)
np.add.at(counts, (truth, logits.argmax(axis=1)), 1)
print(counts)
save_charts(counts, out)
