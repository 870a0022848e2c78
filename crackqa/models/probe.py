"""Learn what a model's outputs are by showing it noise, which works alike for every format."""

import dataclasses
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from crackqa.arrays import Array
from crackqa.models.base import Runtime, choose, fits_scores
from crackqa.record import Shape

Shapes = dict[str, Shape | None]
Build = Callable[[str], Runtime]


def scores_runtime(wanted: str | None, shapes: Shapes, classes: int, build: Build) -> Runtime:
    """Build the runtime for that one of a model's declared outputs which holds the scores."""
    fitting = [name for name, shape in shapes.items() if fits_scores(shape, classes)]
    # Beside a score for each of two classes, a lone number is something else.
    fitting = [name for name in fitting if (shapes[name] or (None,))[-1] == classes] or fitting
    if wanted is None and len(fitting) == 2:  # logits beside their own softmax are no real choice
        pair = [build(name) for name in fitting]
        first, second = (_answer(runtime, 1) for runtime in pair)
        for runtime, logits, probabilities in ((pair[1], first, second), (pair[0], second, first)):
            if _is_softmax_of(logits, probabilities):
                return runtime
    return build(choose("output", wanted, list(shapes), fitting))


def is_unbounded(runtime: Runtime) -> bool:
    """Whether extreme inputs drive the scores out of 0..1, as they never could a sigmoid's."""
    scored = (_answer(runtime, loudness) for loudness in (0, 1e4, -1e4))
    return any(((scores < -1e-3) | (scores > 1.001)).any() for scores in scored)


def with_true_batch(runtime: Runtime) -> Runtime:
    """Exporters may declare an open batch, though a reshape inside is fixed to one image."""
    shape = runtime.info.shape
    if shape and shape[0] is None:
        alone, in_pair = (len(_answer_in_batch(runtime, 1, batch)) for batch in (1, 2))
        if alone and in_pair != alone:
            return dataclasses.replace(runtime, info=replace(runtime.info, shape=(1, *shape[1:])))
    return runtime


def _answer(runtime: Runtime, loudness: float) -> Array:
    """The scores for one picture of noise; none if the model will not take the size guessed."""
    fixed = runtime.info.shape[0] if runtime.info.shape else None
    scores = _answer_in_batch(runtime, loudness, fixed or 2)  # oneDNN is slow on a lone image
    return scores if len(scores) or fixed else _answer_in_batch(runtime, loudness, 1)


def _answer_in_batch(runtime: Runtime, loudness: float, batch: int) -> Array:
    _, *sides = runtime.info.shape or (1, None, None, 3)
    shape = (batch, *(side or 96 for side in sides))
    if runtime.info.dtype == "string":
        return np.zeros(0)
    noise, dtype = np.random.RandomState(0).rand(*shape) * loudness, np.dtype(runtime.info.dtype)
    if dtype.kind in "iu":
        noise = (noise * 127).clip(0, min(255, np.iinfo(dtype).max))
    try:
        return np.ravel(np.array(runtime.run(noise.astype(dtype)), np.float64)[0])
    except Exception:
        return np.zeros(0)


def _is_softmax_of(logits: Array, probabilities: Array) -> bool:
    """Compared as logarithms, since two different heads can round to the same certainty."""
    usable = probabilities > 1e-30
    if logits.shape != probabilities.shape or usable.sum() < 2 or not np.ptp(logits):
        return False
    expected = logits - np.logaddexp.reduce(logits)
    return bool(np.allclose(expected[usable], np.log(probabilities[usable]), rtol=1e-3, atol=1e-3))
