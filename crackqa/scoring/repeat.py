"""Score a sample again, in another order and batch size, and see whether the answers hold."""

from dataclasses import dataclass, replace

import numpy as np

from crackqa.arrays import Array
from crackqa.i18n import _
from crackqa.scoring.decisions import output_scores
from crackqa.scoring.predictions import Predictions, sample
from crackqa.scoring.scorer import Scorer

_SAMPLE = 24
_CLOSE_CALLS = 8


@dataclass(frozen=True)
class Repetition:
    """How a sample's scores moved when it was scored again."""

    images: int
    unstable: list[str]
    flipped: int
    largest_shift: float

    @property
    def fault(self) -> str:
        return _(
            "not repeatable: scored again in another order and batch size, {moved} of {images} "
            "images got other scores (by up to {largest_shift:.3g}) and {flipped} another class; "
            "dropout or batch norm is probably in training mode, so export the model for inference "
            "or set its switch under [graph.feeds]",
            **vars(self),
            moved=len(self.unstable),
        )


def repeat(scorer: Scorer, first: Predictions) -> Repetition:
    assert first.scores is not None
    # Saturated probabilities hide a wobble, so the closest calls are scored again too.
    top_two = np.partition(first.scores, -2, axis=1)[:, -2:]
    closest = np.argsort(top_two[:, 1] - top_two[:, 0], kind="stable")[:_CLOSE_CALLS]
    spread = sample(first, -(-_SAMPLE // len(first.data.classes)))
    chosen = sorted({*closest.tolist(), *spread.tolist()}, key=first.hashes.__getitem__)[::-1]
    samples = first.data.samples(chosen)
    batch_size = 3 if scorer.batch_size in (4, 5) else 5  # a larger one would take more memory
    [raw] = scorer.score_sample(samples, [replace(scorer.plain, again=True)], batch_size)
    before, after = first.scores[chosen], output_scores(raw, first.kind)
    shift = np.abs(after - before)
    moved = ~(shift <= _rounding(before, first)).all(axis=1)
    unstable = [first.paths[index] for index in np.array(chosen)[moved]]
    flipped = int((after.argmax(axis=1) != before.argmax(axis=1))[moved].sum())
    return Repetition(len(chosen), unstable, flipped, float(np.nan_to_num(shift).max()))


def _rounding(scores: Array, first: Predictions) -> Array:
    """How far each score may move by rounding alone, even in half precision or 8 bits."""
    assert first.scores is not None
    # Scaled by how much the scores vary, not by their size: one may be masked, or all offset.
    top_two = np.partition(scores, -2, axis=1)[:, -2:]
    spread = np.minimum(
        np.ptp(np.quantile(scores, [0.05, 0.95], axis=0), axis=0),
        20 * np.median(np.ptp(top_two, axis=1)),
    )
    if first.kind == "probabilities":
        allowed = np.minimum(1e-4 + 0.05 * np.minimum(scores, 1 - scores), 0.025 * spread)
    else:
        allowed = np.zeros(scores.shape) + 5e-3 * spread
    allowed += 1e-5 * np.median(np.abs(top_two[:, 1])) + 2 * _precision(scores) * np.abs(scores)
    levels = np.unique(first.scores[:2000])
    if len(levels) > 1:
        steps = np.diff(levels) / np.diff(levels).min()
        if steps.sum() <= 256.5 and np.allclose(steps, np.rint(steps), atol=0.02):
            allowed += min(2.01 * np.diff(levels).min(), 0.02 * np.ptp(levels))
    return np.asarray(allowed)


def _precision(scores: Array) -> float:
    """The relative step of the coarsest floats that hold them all: bfloat16, float16 or float32."""
    bits = np.bitwise_or.reduce(scores.astype(np.float32).view(np.uint32), axis=None)
    return next(2.0 ** (unused - 23) for unused in (16, 13, 0) if not int(bits) % 2**unused)
