"""What a Hugging Face image processor does, as keys of [preprocess]."""

from typing import Any

import numpy as np
from PIL import Image

from crackqa.pixels.preprocess import Pipeline

_RESIZES = {0: "pillow-nearest", 1: "pillow-lanczos", 2: "pillow-bilinear", 3: "pillow-bicubic"}
_LEVELS_APART = 2.5  # its torchvision backend rounds otherwise than Pillow


def processor_preprocess(processor: Any) -> dict[str, Any]:
    """Nothing, unless those keys give the processor's own result on a trial picture."""
    config = {key: one for key, one in processor.to_dict().items() if one is not None}
    size, crop = config.get("size", {}), config.get("crop_size", {})
    steps: dict[str, Any] = {"resize": _RESIZES.get(config.get("resample", 2), _RESIZES[2])}
    if (side := size.get("shortest_edge")) and not config.get("do_center_crop"):
        steps["size"] = (side, side)
        if side < 384:  # as ConvNeXt's and ResNet's processors have it
            steps["short_side"] = int(side / config.get("crop_pct", 1))
    elif side:
        steps |= {"short_side": side, "size": (crop.get("height"), crop.get("width"))}
    else:
        steps["size"] = (size.get("height"), size.get("width"))
    if "short_side" in steps:
        steps["rounds_crop_down"] = True
    steps["scale"] = "0..1" if config.get("do_rescale", True) else "0..255"
    if config.get("do_normalize"):
        steps |= {key: tuple(np.ravel(config[f"image_{key}"]).tolist()) for key in ("mean", "std")}
    return steps if all(steps["size"]) and _agrees(Pipeline(**steps), processor) else {}


def _agrees(pipeline: Pipeline, processor: Any) -> bool:
    blots = np.random.RandomState(0).randint(40, 216, (30, 43, 3)).astype(np.uint8)
    picture = Image.fromarray(blots).resize((431, 300), Image.Resampling.BILINEAR)
    theirs = np.asarray(processor(picture)["pixel_values"][0]).transpose(1, 2, 0)
    ours = pipeline.numbers(pipeline.picture(np.asarray(picture)))
    one_level = float(np.ptp(ours) / np.ptp(blots))
    return (
        ours.shape == theirs.shape
        and float(np.abs(ours - theirs).max()) < _LEVELS_APART * one_level
    )
