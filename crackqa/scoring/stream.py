"""Stream files through a model in constant memory: threads decode ahead, the caller scores."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from crackqa.data.fingerprint import FACTS
from crackqa.errors import CrackQAError
from crackqa.metrics.definitions import Array
from crackqa.scoring.reader import Batch, Reader
from crackqa.text import counted, itemised

Item = TypeVar("Item")
Result = TypeVar("Result")
Predict = Callable[[Array], Array]


@dataclass
class Scored:
    """The results for a run of files, in their order."""

    hashes: list[str]
    facts: Array
    scores: list[Array]
    """For each view, the model's raw outputs."""
    fresh: list[Array]
    """For each view, which files the model scored just now."""
    problems: dict[int, str] = field(default_factory=dict)
    pictures_reused: int = 0


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return min(8, len(usable) if usable else os.cpu_count() or 1)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """`map` on threads, never more than a few results ahead of the consumer."""
    threads = cores()
    # The threads already fill the cores; the linear algebra library's own would only fight them.
    with ThreadpoolController().limit(limits=1, user_api="blas"):
        pool = ThreadPoolExecutor(threads, "crackqa")
        try:
            waiting: deque[Future[Result]] = deque()
            for item in items:
                waiting.append(pool.submit(work, item))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def stream(
    files: Sequence[str], reader: Reader, predict: Predict | None, batch_size: int
) -> Iterator[Scored]:
    batches = (files[start : start + batch_size] for start in range(0, len(files), batch_size))
    failed = False
    for batch in ahead(reader.read, batches):
        # After one unreadable image there can be no verdict, but the rest must still be named.
        failed = failed or bool(batch.problems)
        scores = [] if failed or predict is None else _finish(batch, predict)
        fresh = [
            np.array([p in inputs for p in range(len(batch.hashes))]) for inputs in batch.inputs
        ]
        yield Scored(
            batch.hashes, batch.facts, scores, fresh, batch.problems, batch.pictures_reused
        )


def _finish(batch: Batch, predict: Predict) -> list[Array]:
    for scores, inputs in zip(batch.scores, batch.inputs, strict=True):
        by_shape = defaultdict(list)
        for place, numbers in inputs.items():
            by_shape[numbers.shape].append(place)
        for places in by_shape.values():
            scores.update(zip(places, predict(np.stack([inputs[p] for p in places])), strict=True))
    return [np.stack([scores[place] for place in sorted(scores)]) for scores in batch.scores]


def gather(parts: Iterable[Scored], files: Sequence[str], advance: Callable[[int], None]) -> Scored:
    whole = Scored([], np.zeros(0, FACTS), [], [])
    scores, fresh = [], []
    for part in parts:
        start = len(whole.hashes)
        if len(part.facts):
            if not start:
                whole.facts = np.zeros(len(files), FACTS)
            whole.facts[start : start + len(part.facts)] = part.facts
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


def refuse_unreadable(problems: dict[int, str], files: Sequence[str]) -> None:
    if problems:
        raise CrackQAError(
            f"{counted(len(problems), 'image')} cannot be read, and a smaller set is not judged "
            "in their place. Mend or remove each:"
            + itemised(f"{files[place]} {reason}" for place, reason in sorted(problems.items()))
        )
