"""Stream files through a model in constant memory: threads decode ahead of the scoring."""

import math
import os
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice

import numpy as np
from threadpoolctl import ThreadpoolController

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.pixels.fingerprint import IMAGE_STATS
from crackqa.pixels.loader import Source
from crackqa.pixels.memory import cores
from crackqa.samples.dataset import Sample
from crackqa.scoring.reader import Reader, Reading
from crackqa.scoring.view import View
from crackqa.text import counted, itemised

Predict = Callable[[Sequence[Array]], Array]
"""From inputs of one shape to a row of scores for each."""

_FILE_BYTES_AT_ONCE = 2_000_000
_BYTES_A_BATCH = 100_000_000
_IMAGES_A_PIECE, _PIXELS_A_PIECE = 32, 820_000


@dataclass
class RawScores:
    """The results for a run of files, in their order."""

    hashes: list[str]
    image_stats: Array
    scores: list[Array]
    """For each view, the model's raw outputs."""
    fresh: list[Array]
    """For each view, which files the model scored just now."""
    problems: dict[int, str] = field(default_factory=dict)
    pictures_reused: int = 0


def prefetch_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result]:
    """`map` on threads, never more than a few results ahead of the consumer."""
    # The threads already fill the cores; the linear algebra library's own would only fight them.
    with ThreadpoolController().limit(limits=1, user_api="blas"):
        yield from _on_threads(work, items, cores(), lead=2 * cores())


def _on_threads[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, lead: int
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(threads, "crackqa")
    try:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > lead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def pieces(sources: Iterable[Source], most: int) -> Iterator[list[Source]]:
    """What one thread reads at a time. Large files go a few at a time, so all end together."""
    piece: list[Source] = []
    size = usual = 0
    for file, regions in groupby(sources, lambda one: one.file):
        # Asking gives up the interpreter's lock, so a small file speaks for the rest of its piece.
        if isinstance(file, str) and (not piece or usual > _FILE_BYTES_AT_ONCE // most):
            with suppress(OSError):  # reading it will say why
                usual = os.path.getsize(file)
        piece += regions
        size += usual
        if len(piece) >= most or size > _FILE_BYTES_AT_ONCE:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def stream(
    sources: Iterable[Source],
    reader: Reader,
    predict: Predict | None,
    batch_size: int,
    is_thread_safe: Callable[[], bool] = lambda: False,
) -> Iterator[RawScores]:
    """Two batches at once, if `predict` allows: one alone leaves cores idle between its layers."""
    views = range(len(reader.views))
    share = max(reader.bytes_an_image, _BYTES_A_BATCH // batch_size)
    reader = replace(reader, bytes_an_image=share)

    def score(job: tuple[list[Reading], bool]) -> RawScores:
        batch, failed = job
        return RawScores(
            hashes=[one.sha256 for one in batch],
            image_stats=np.frombuffer(b"".join(one.image_stats for one in batch), IMAGE_STATS),
            scores=[_scores(batch, view, predict) for view in views if predict and not failed],
            fresh=[np.array([view in one.inputs for one in batch]) for view in views],
            problems={place: one.problem for place, one in enumerate(batch) if one.problem},
            pictures_reused=sum(one.picture_reused for one in batch),
        )

    a_piece = max(-(-batch_size // 2), _images_a_piece(reader.views))
    with closing(prefetch_map(reader.read, pieces(sources, a_piece))) as read:
        jobs = _batches(chain.from_iterable(read), batch_size)
        for job in jobs:
            yield (scored := score(job))
            # The model is restored and first run on this thread, which an interrupt can reach.
            if np.any(scored.fresh) and cores() > 1 and is_thread_safe():
                yield from _on_threads(score, jobs, threads=2, lead=2)


def _images_a_piece(views: Sequence[View]) -> int:
    """However small the batch: each piece asks the cache, and computes its statistics, once."""
    pixels = sum(math.prod(view.pipeline.size or [_PIXELS_A_PIECE]) for view in views)
    return min(_IMAGES_A_PIECE, _PIXELS_A_PIECE // max(1, pixels))


def _batches(readings: Iterator[Reading], size: int) -> Iterator[tuple[list[Reading], bool]]:
    """Each, and whether an image has failed: that leaves no verdict, but all must be named."""
    failed = False
    while batch := list(islice(readings, size)):
        failed = failed or any(one.problem for one in batch)
        yield batch, failed


def _scores(batch: list[Reading], view: int, predict: Predict) -> Array:
    by_shape: dict[tuple[int, ...], list[tuple[Reading, Array]]] = defaultdict(list)

    def score_waiting() -> None:
        while by_shape:
            readings, inputs = zip(*by_shape.popitem()[1], strict=True)
            for reading, row in zip(readings, predict(inputs), strict=True):
                reading.scores[view] = row

    late_bytes = 0
    for reading in batch:
        if (given := reading.inputs.get(view)) is not None:
            numbers = given() if callable(given) else given
            by_shape[numbers.shape].append((reading, numbers))
            late_bytes += numbers.nbytes if callable(given) else 0
        if late_bytes > _BYTES_A_BATCH:
            score_waiting()
            late_bytes = 0
    score_waiting()
    return np.stack([reading.scores[view] for reading in batch])


def gather(
    parts: Iterable[RawScores], samples: Sequence[Sample], advance: Callable[[int], None]
) -> RawScores:
    whole = RawScores([], np.zeros(0, IMAGE_STATS), [], [])
    scores, fresh = [], []
    for part in parts:
        start = len(whole.hashes)
        if len(part.image_stats):
            if not len(whole.image_stats):
                whole.image_stats = np.zeros(len(samples), IMAGE_STATS)
            whole.image_stats[start : start + len(part.image_stats)] = part.image_stats
        whole.hashes += part.hashes
        whole.problems |= {start + place: reason for place, reason in part.problems.items()}
        whole.pictures_reused += part.pictures_reused
        scores.append(part.scores)
        fresh.append(part.fresh)
        advance(len(part.hashes))
    if not whole.problems:
        whole.scores = [np.concatenate(view) for view in zip(*scores, strict=True)]
        whole.fresh = [np.concatenate(view) for view in zip(*fresh, strict=True)]
    return whole


def refuse_unreadable(problems: dict[int, str], samples: Sequence[Sample]) -> None:
    if problems:
        raise CrackQAError(
            f"{counted(len(problems), 'image')} cannot be read, and a smaller set is not judged "
            "in their place. Mend or remove each:"
            + itemised(f"{samples[place]} {reason}" for place, reason in sorted(problems.items()))
        )
