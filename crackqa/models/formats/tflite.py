"""A TFLite model, on LiteRT, one image at a time as a device runs it."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles, Runtime, choose, open_shape, refuse_unused
from crackqa.models.metadata import names_in, packed_metadata, ultralytics_preprocess
from crackqa.models.probe import scores_runtime
from crackqa.models.tflite_metadata import normalisation
from crackqa.pixels.preprocess import SCALES
from crackqa.record import ModelInfo
from crackqa.settings.schema import Graph
from crackqa.text import listing

Tensors = dict[str, dict[str, Any]]
Invoke = Callable[[Array, str], Array]


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    refuse_unused(settings, "feeds")
    from ai_edge_litert import interpreter as litert

    interpreter = litert.Interpreter(model_path=files.path, num_threads=min(4, os.cpu_count() or 1))
    keys = sorted(interpreter.get_signature_list())
    if keys or settings.signature:
        key = choose("signature", settings.signature, keys, [*{"serving_default"} & {*keys}])
        inputs, outputs, invoke = _signature(interpreter.get_signature_runner(key))
    else:
        inputs, outputs, invoke = _main_graph(interpreter)
    if len(inputs) != 1:
        raise CrackQAError(
            f"It takes {listing(inputs)}. Convert a model that takes only the image."
        )
    [source] = inputs.values()
    step, zero = source["quantization"]

    def run(output: str, batch: Array) -> object:
        if step:
            limits = np.iinfo(source["dtype"])
            batch = np.rint(batch / step + zero).clip(limits.min, limits.max)
        scores = invoke(batch.astype(source["dtype"], copy=False), output).astype(np.float32)
        output_step, output_zero = outputs[output]["quantization"]
        return (scores - output_zero) * output_step if output_step else scores

    def build(output: str) -> Runtime:
        scale, is_certain = _scale_of(source) if step else (None, False)
        steps = ultralytics_preprocess(packed_metadata(files.path))
        if source["dtype"] == np.float32:  # for a quantised input, its own range says more
            steps = steps or normalisation(files.path)
        info = ModelInfo(
            shape=(int(source["shape"][0]), *open_shape(source["shape_signature"].tolist()[1:])),
            dtype="float32" if step else np.dtype(source["dtype"]).name,
            input=source["name"],
            output=output,
            scale=scale if is_certain else None,
            likely_scale=scale,
            preprocess=steps,
        )
        return Runtime(info, partial(run, output))

    shapes = {
        name: open_shape(tensor["shape"].tolist())
        for name, tensor in outputs.items()
        if np.dtype(tensor["dtype"]).name not in ("int32", "int64", "bool")
    }
    by_tensor = {tensor["name"]: name for name, tensor in outputs.items()}
    wanted = by_tensor.get(settings.output, settings.output)
    return scores_runtime(wanted, dict(shapes), classes, build)


def _signature(runner: Any) -> tuple[Tensors, Tensors, Invoke]:
    inputs = runner.get_input_details()

    def invoke(batch: Array, output: str) -> Array:
        return np.asarray(runner(**dict.fromkeys(inputs, batch))[output])

    return inputs, runner.get_output_details(), invoke


def _main_graph(interpreter: Any) -> tuple[Tensors, Tensors, Invoke]:
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    by_name = {tensor["name"]: tensor for tensor in outputs}
    allocated = None

    def invoke(batch: Array, output: str) -> Array:
        nonlocal allocated
        if batch.shape != allocated:
            interpreter.resize_tensor_input(inputs[0]["index"], batch.shape)
            interpreter.allocate_tensors()
            allocated = batch.shape
        interpreter.set_tensor(inputs[0]["index"], batch)
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(by_name[output]["index"]))

    return {tensor["name"]: tensor for tensor in inputs}, by_name, invoke


def _scale_of(source: dict[str, Any]) -> tuple[str | None, bool]:
    """The scale that holds the input's real range, and whether only that one could have given it.

    Calibration may have seen only a part of the range. A symmetric range says nothing of its lower
    end, and 16-bit inputs always have one.
    """
    (step, zero), limits = source["quantization"], np.iinfo(source["dtype"])
    low, high = (limits.min - zero) * step, (limits.max - zero) * step
    is_symmetric = zero == 0 and limits.min < 0
    ranges = {name: scale.range for name, scale in SCALES.items() if scale.channels is None}
    for name, (least, most) in ranges.items():
        start, span = (least if is_symmetric and limits.bits > 8 else low), most - least
        if least - 0.02 * span <= start and high <= most + 0.02 * span and high >= 0.3 * most:
            return name, not is_symmetric and high - low >= 0.9 * span
    return None, False


FORMAT = Format(
    "TFLite",
    load,
    ("ai-edge-litert",),
    suffixes=(".tflite", ".lite"),
    begins=lambda head: head[4:8] == b"TFL3",
    extra=("ai_edge_litert.interpreter", "tflite"),
    class_names=lambda files, trusted: names_in(packed_metadata(files.path)),
)
