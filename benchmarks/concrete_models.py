"""Train the two-class models that the benchmarks time, just well enough to pass. DATA FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import torch
import torchvision
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import nn

data, folder = map(Path, sys.argv[1:])
files = sorted(data.glob("*/*.jpg"))[::3]
labels = np.array([file.parent.name == "Positive" for file in files], np.int64)
keras.utils.set_random_seed(0)
torch.manual_seed(0)


def pictures(side):
    return np.stack([Image.open(f).resize((side, side), Image.Resampling.BILINEAR) for f in files])


def tensors(side):
    scaled = (pictures(side) / np.float32(255) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)


layers = [keras.Input((128, 128, 3)), keras.layers.Rescaling(1 / 127.5, -1)]
for width in (16, 32, 64):
    layers += [keras.layers.Conv2D(width, 3, activation="relu"), keras.layers.MaxPooling2D()]
layers += [keras.layers.GlobalMaxPooling2D(), keras.layers.Dense(1, activation="sigmoid")]
model = keras.Sequential(layers)
model.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy")
as_served = keras.ops.image.resize(
    np.stack([Image.open(f) for f in files]).astype("float32"), (128, 128)
)
model.fit(as_served, labels, batch_size=16, epochs=8, verbose=0)
model.save(folder / "small.keras")

small = nn.Sequential()
for before, width in ((3, 16), (16, 32), (32, 64)):
    small.extend([nn.Conv2d(before, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)])
small.extend([nn.MaxPool2d(16), nn.Flatten(), nn.Linear(64, 2)])
inputs, optimizer = tensors(128), torch.optim.Adam(small.parameters(), 2e-3)
for rows in (rows for _ in range(6) for rows in torch.randperm(len(files)).split(16)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(small(inputs[rows]), torch.tensor(labels)[rows]).backward()
    optimizer.step()
names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": [0], "y": [0]}}
torch.onnx.export(small.eval(), (inputs[:1],), folder / "small.onnx", dynamo=False, **names)

# Only the head is trained; the time is the same whatever the weights.
resnet, inputs = torchvision.models.resnet18(), tensors(224)
resnet.fc = nn.Identity()
with torch.no_grad():
    for rows in torch.randperm(len(files)).split(16):
        resnet(inputs[rows])  # settles the batch norms
    features = torch.cat([resnet.eval()(batch) for batch in inputs.split(16)]).numpy()
head, resnet.fc = LogisticRegression(max_iter=2000).fit(features, labels), nn.Linear(512, 2)
weights = {
    "weight": np.vstack([-head.coef_, head.coef_]),
    "bias": np.r_[-head.intercept_, head.intercept_],
}
resnet.fc.load_state_dict({key: torch.tensor(value / 2) for key, value in weights.items()})
torch.save(resnet.state_dict(), folder / "resnet18.pth")
