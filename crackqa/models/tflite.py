"""A TFLite model, on LiteRT, one image at a time as a device runs it."""

import os
from functools import partial
from typing import Any

import numpy as np

from crackqa.errors import CrackQAError, import_extra
from crackqa.metrics.definitions import Array
from crackqa.models.base import ModelFiles, ModelInfo, Runtime, open_shape
from crackqa.models.probe import scores_runtime
from crackqa.settings import Graph
from crackqa.text import listing

# The real range that each scale fills.
_RANGES = {"0..1": (0, 1), "0..255": (0, 255), "-1..1": (-1, 1), "imagenet": (-2.12, 2.64)}


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    litert = import_extra("ai_edge_litert.interpreter", "tflite", "A TFLite model")
    interpreter = litert.Interpreter(model_path=files.path, num_threads=min(4, os.cpu_count() or 1))
    inputs = interpreter.get_input_details()
    if len(inputs) != 1:
        raise CrackQAError(
            f"It takes {listing(tensor['name'] for tensor in inputs)}. Convert a model that takes "
            "only the image."
        )
    [source] = inputs
    details = interpreter.get_output_details()
    named = {tensor["name"]: tensor for tensor in details}
    if len(details) > 1 and len(interpreter.get_signature_list()) == 1:  # its keys say more
        named = interpreter.get_signature_runner().get_output_details()
    outputs = {
        name: tensor
        for name, tensor in named.items()
        if np.dtype(tensor["dtype"]).name not in ("int32", "int64", "bool")
    }
    step, zero = source["quantization"]
    allocated = None

    def run(output: dict[str, Any], batch: Array) -> object:
        nonlocal allocated
        if batch.shape != allocated:
            interpreter.resize_tensor_input(source["index"], batch.shape)
            interpreter.allocate_tensors()
            allocated = batch.shape
        if step:
            limits = np.iinfo(source["dtype"])
            batch = np.rint(batch / step + zero).clip(limits.min, limits.max)
        interpreter.set_tensor(source["index"], batch.astype(source["dtype"], copy=False))
        interpreter.invoke()
        scores = interpreter.get_tensor(output["index"]).astype(np.float32)
        output_step, output_zero = output["quantization"]
        return (scores - output_zero) * output_step if output_step else scores

    def build(name: str) -> Runtime:
        info = ModelInfo(
            shape=(int(source["shape"][0]), *open_shape(source["shape_signature"].tolist()[1:])),
            dtype="float32" if step else np.dtype(source["dtype"]).name,
            input=source["name"],
            output=name,
            scale=_settled_scale(source) if step else None,
        )
        return Runtime(info, partial(run, outputs[name]))

    shapes = {name: open_shape(tensor["shape"].tolist()) for name, tensor in outputs.items()}
    return scores_runtime(settings.output, dict(shapes), classes, build)


def _settled_scale(source: dict[str, Any]) -> str | None:
    """The scale whose range holds the input's real range. Calibration may have seen only part."""
    (step, zero), limits = source["quantization"], np.iinfo(source["dtype"])
    low, high = (limits.min - zero) * step, (limits.max - zero) * step
    for name, (least, most) in _RANGES.items():
        span = most - least
        inside = least - 0.02 * span <= low and high <= most + 0.02 * span
        if inside and high - low >= 0.4 * span:
            return name
    return None
