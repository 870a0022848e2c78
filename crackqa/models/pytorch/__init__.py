"""What the PyTorch formats share. Nothing here imports PyTorch until a model is loaded."""

TORCH = ("torch", "torchvision", "timm", "transformers", "ultralytics")
EXTRA = ("torch", "torch")
