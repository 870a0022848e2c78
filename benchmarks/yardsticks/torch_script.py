"""An expert's script for ResNet-18 weights: a DataLoader with workers. WEIGHTS DATA OUT"""

import sys

import torch
from drawing import save_charts
from sklearn import metrics
from torchvision import datasets, models, transforms

file, data, out = sys.argv[1:]
model = models.resnet18(num_classes=2).eval()
model.load_state_dict(torch.load(file))
normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
steps = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), normalise])
dataset = datasets.ImageFolder(data, steps)
with torch.inference_mode():
    batches = torch.utils.data.DataLoader(
        dataset, batch_size=32, num_workers=2, multiprocessing_context="fork"
    )
    answers = torch.cat([model(pictures).argmax(dim=1) for pictures, _ in batches]).numpy()
print(metrics.classification_report(dataset.targets, answers, zero_division=0))
save_charts(metrics.confusion_matrix(dataset.targets, answers), out)
