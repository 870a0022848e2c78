"""Save a ResNet-18 in every PyTorch form, and an untrained YOLO classifier. WEIGHTS FOLDER"""

import sys
from pathlib import Path

import timm
import torch
import transformers
from safetensors.torch import save_file
from ultralytics.nn.tasks import ClassificationModel

weights, folder = map(Path, sys.argv[1:])
names, example = {0: "Negative", 1: "Positive"}, (torch.zeros(2, 3, 224, 224),)

model = timm.create_model("resnet18", num_classes=2).eval()
model.load_state_dict(torch.load(weights))
torch.save(model.state_dict(), folder / "resnet.pth")
save_file(model.state_dict(), folder / "resnet.safetensors")
torch.jit._trace.trace(model, example).save(folder / "resnet.torchscript")
program = torch.export.export(model, example, dynamic_shapes=[{0: torch.export.Dim.AUTO}])
torch.export.save(program, folder / "resnet.pt2")
timm.models._hub.save_for_hf(model, folder / "resnet-timm", safe_serialization=True)

sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
config = transformers.ResNetConfig(**sizes, id2label=names)
transformers.ResNetForImageClassification(config).save_pretrained(folder / "resnet-transformers")
processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 224})
processor.save_pretrained(folder / "resnet-transformers")

yolo = ClassificationModel("yolo11n-cls.yaml", nc=2, verbose=False)
yolo.names, yolo.args = names, {"task": "classify", "imgsz": 224}
torch.save({"model": yolo, "train_args": yolo.args}, folder / "yolo.pt")
