"""An Ultralytics classification checkpoint, through the user's own copy of that library."""

import os
from importlib.util import find_spec
from typing import Any

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime
from crackqa.models.metadata import names_in, ultralytics_preprocess
from crackqa.models.pytorch import EXTRA, TORCH
from crackqa.models.pytorch.files import finder, require_trust
from crackqa.models.pytorch.runtime import module_runtime
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    saved, module = _read(files, trusted)
    module = module.float().eval().fuse(verbose=False)
    module.model[-1].export = True  # then it gives the probabilities alone
    size = (saved.get("train_args") or {}).get("imgsz", 224)
    steps = ultralytics_preprocess({"task": "classify", "imgsz": size})
    for step in getattr(getattr(module, "transforms", None), "transforms", ()):
        if hasattr(step, "std"):  # early versions normalised
            steps |= {key: [float(one) for one in getattr(step, key)] for key in ("mean", "std")}
    return module_runtime(module, settings, ModelInfo(preprocess=steps))


def _read(files: ModelFiles, trusted: bool) -> tuple[dict[str, Any], Any]:
    require_trust(trusted, "an Ultralytics checkpoint")
    if find_spec("ultralytics") is None:
        raise CrackQAError(
            "It needs the library that wrote it, which has the AGPL and is no part of crackqa. "
            "Install it yourself (pip install ultralytics), or export the model to ONNX."
        )
    os.environ.setdefault("YOLO_OFFLINE", "true")
    os.environ.setdefault("YOLO_AUTOINSTALL", "false")
    os.environ.setdefault("YOLO_VERBOSE", "false")
    import torch

    saved = torch.load(files.path, "cpu", weights_only=False)
    module = saved.get("ema") or saved["model"]
    if type(module.model[-1]).__name__ != "Classify":
        raise CrackQAError("It is a detector or a segmenter. Name a classifier (a -cls model).")
    return saved, module


FORMAT = Format(
    "Ultralytics",
    load,
    TORCH,
    find=finder(r"data\.pkl", b"ultralytics.nn"),
    extra=EXTRA,
    class_names=lambda files, trusted: names_in({"names": _read(files, trusted)[1].names}),
)
