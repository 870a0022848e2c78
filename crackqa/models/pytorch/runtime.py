"""Run an `nn.Module`, in eval mode."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.base import Runtime, choose, refuse_unused
from crackqa.models.devices import CPU
from crackqa.models.pytorch import cuda
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph

USUAL = {"resize": "pillow-bilinear", "scale": "imagenet"}
"""torchvision's preprocessing, which is assumed where a model says nothing."""
_USUAL_SIDE = 224


def module_runtime(
    module: Any, settings: Graph, info: ModelInfo | None = None, *, is_borrowed: bool = False
) -> Runtime:
    """A borrowed module is the caller's own: it is neither moved nor run on two threads."""
    import torch

    refuse_unused(settings, "input", "signature", "feeds")
    weights = [one for one in module.parameters() if one.is_floating_point()]
    kernels = (one.shape[1] for one in weights if one.ndim == 4 and one.shape[1] in (1, 3))
    info = info or ModelInfo()
    likely = info.likely_preprocess or timm_preprocess(getattr(module, "pretrained_cfg", None))
    shape = info.shape or (None, next(kernels, 3), None, None)
    usual = USUAL if shape[1] != 1 else {"resize": USUAL["resize"]}
    info = replace(info, shape=shape, likely_preprocess=likely or usual)

    def first_weight() -> Any:
        return next((one for one in module.parameters() if one.is_floating_point()), torch.zeros(0))

    def scores(given: Any) -> Any:
        given = given.to(first_weight())
        with torch.inference_mode(), _in_eval_mode(module), cuda.without_tf32(given):
            return _scores(module(given), settings.output).float().cpu()

    if weights and not is_borrowed:
        sides = (info.preprocess or info.likely_preprocess).get("size", _USUAL_SIDE)
        trial = [side or int(np.max(sides)) for side in shape[1:]]
        cuda.move_if_it_runs(module, lambda: scores(torch.zeros(shape[0] or 1, *trial)))
    place, threads = first_weight().device, ThreadpoolController()
    device = torch.cuda.get_device_name(place) if place.type == "cuda" else CPU

    @cache
    def takes_channels_last(shape: tuple[int, ...]) -> bool:
        """It is a third quicker on a CPU, but a `view` in the model may refuse it."""
        trial = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        with suppress(RuntimeError):
            other = scores(trial.contiguous(memory_format=torch.channels_last))
            return bool(torch.allclose(scores(trial), other, rtol=1e-3, atol=1e-4))
        return False

    def run(batch: Array) -> object:
        given = torch.tensor(batch)
        is_tried = (
            device == CPU and given.ndim == 4 and given.is_floating_point() and not is_borrowed
        )
        if is_tried and takes_channels_last((shape[0] or 1, *given.shape[1:])):
            given = given.contiguous(memory_format=torch.channels_last)
        if threading.current_thread() is threading.main_thread() or is_borrowed:
            return scores(given).numpy()
        # Another batch runs beside this one. The limit is this thread's alone.
        with threads.limit(limits=max(1, torch.get_num_threads() // 2), user_api="openmp"):
            return scores(given).numpy()

    return Runtime(replace(info, device=device), run, lambda: device == CPU and not is_borrowed)


def timm_preprocess(config: Mapping[str, Any] | None) -> dict[str, Any]:
    """What timm's evaluation does by a `pretrained_cfg`; nothing if [preprocess] cannot say it."""
    if not config or "input_size" not in config:
        return {}
    depth, *size = config["input_size"]
    share, mode = config.get("crop_pct") or 0.875, config.get("crop_mode") or "center"
    steps = {"size": size, "resize": f"pillow-{config.get('interpolation', 'bicubic')}"}
    if mode == "center" and size[0] == size[1]:
        steps["short_side"] = math.floor(size[0] / share)
    elif (mode, share) != ("squash", 1):
        return {}
    colours = {
        key: list(config[key]) for key in ("mean", "std") if len(config.get(key, ())) == depth
    }
    return steps | {"scale": "0..1", **colours}


@contextmanager
def _in_eval_mode(module: Any) -> Iterator[None]:
    """A module from Python may be in the middle of its training."""
    training = [part for part in module.modules() if getattr(part, "training", False)]
    if training:
        module.eval()
    try:
        yield
    finally:
        for part in training:
            part.training = True


def _scores(result: Any, wanted: str | None) -> Any:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, list | tuple):
        result = {str(number): one for number, one in enumerate(result)}
    if not isinstance(result, Mapping):
        if wanted is not None:
            raise CrackQAError("[graph] `output` would have no effect on this model. Remove it.")
        return result
    names = [name for name, one in result.items() if hasattr(one, "shape")]
    return result[choose("output", wanted, names, [*{"logits"} & {*names}])]
