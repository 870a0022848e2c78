"""PyTorch weights, which `architecture` says how to build; or a whole pickled module."""

from collections.abc import Mapping
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime
from crackqa.models.pytorch import EXTRA, TORCH, weights
from crackqa.models.pytorch.runtime import USUAL, module_runtime
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph

_TORCHVISION = {"size": [224, 224], "short_side": 256, **USUAL}


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    saved, architecture = weights.read_checkpoint(files.path, trusted), files.architecture
    if not isinstance(saved, Mapping):
        if architecture is None:
            return module_runtime(saved.eval(), settings)
        saved = saved.state_dict()
    if architecture is None and Path(files.path).with_name("config.json").is_file():
        raise CrackQAError("It holds only weights. Name its folder, whose config.json says more.")
    if architecture is None:
        raise CrackQAError(f"It holds only weights. {weights.suggestion_for(dict(saved))}")
    module = weights.filled(weights.build(architecture), dict(saved), architecture)
    likely = _TORCHVISION if str(architecture).startswith("torchvision:") else {}
    return module_runtime(module, settings, ModelInfo(likely_preprocess=likely))


FORMAT = Format(
    "PyTorch weights",
    load,
    TORCH,
    suffixes=(".pt", ".pth", ".ckpt", ".safetensors"),
    # An archive, or the pickle of PyTorch before 1.6.
    begins=lambda head: (
        (head[:2] == b"PK" and b"data.pkl" in head) or head[:5] == b"\x80\x02\x8a\nl"
    ),
    extra=EXTRA,
    takes_architecture=True,
)
