"""The same scoring, in shards on a Dask cluster whose workers see the same files."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from crackqa.errors import CrackQAError, explained, import_extra
from crackqa.models.model import Model
from crackqa.samples.dataset import Sample
from crackqa.scoring.cache import Cache
from crackqa.scoring.image_cache import ImageCache
from crackqa.scoring.input_spec import InputSpec
from crackqa.scoring.reader import Reader
from crackqa.scoring.stream import RawScores, gather, stream
from crackqa.scoring.versions import library_versions, scoring_code_sha256
from crackqa.scoring.view import View

Shard = Callable[[], RawScores]

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 30
_SHARDS_AHEAD = 1000
# A shard fills the cores, and a model need not be thread-safe.
_ONE_SHARD_AT_A_TIME = threading.Lock()
_restored: dict[str, Model] = {}


def _software(model: Model) -> dict[str, str]:
    return {**library_versions(*model.libraries), "crackqa's code": scoring_code_sha256()[:12]}


@dataclass(frozen=True)
class Job:
    """What every shard of one run has in common."""

    model: Model
    input_spec: InputSpec
    views: Sequence[View]
    batch_size: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    software: dict[str, str] = field(default_factory=dict)


def score_shard(job: Job, samples: Sequence[Sample]) -> RawScores:
    """Runs on a worker, which keeps the model for the job's other shards."""
    for name, version in _software(job.model).items():
        if job.software.get(name, version) != version:
            raise CrackQAError(
                f"A cluster worker has {name} {version}, but this machine has "
                f"{job.software[name]}. Install the same versions everywhere."
            )
    with _ONE_SHARD_AT_A_TIME:
        if job.token not in _restored:
            # One more is kept, for a run that shares the cluster.
            for token in list(_restored)[:-1]:
                del _restored[token]
            _restored[job.token] = job.model
        model = _restored[job.token]
        reader = Reader(job.views, job.input_spec.pipeline.decoding, ImageCache(Cache()))
        parts = stream(
            samples,
            reader,
            lambda inputs: model.predict(
                job.input_spec.batch_of(inputs), may_repeat=job.batch_size > 1
            ),
            job.batch_size,
            model.is_thread_safe,
        )
        return gather(parts, samples, lambda _: None)


def on_cluster(address: str, job: Job, samples: Sequence[Sample]) -> Iterator[RawScores]:
    job.software.update(_software(job.model))
    distributed = import_extra("distributed", "cluster", "--cluster")
    with (
        explained(
            f"Scoring on the cluster {address} failed",
            "Check that the scheduler runs, and that its workers have crackqa and see the model "
            "and the images under the same paths.",
        ),
        distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client,
    ):
        # Whole batches, so that every image meets the same neighbours as in a local run.
        workers = max(1, len(client.nthreads()))
        batches = max(1, min(32, len(samples) // job.batch_size // (8 * workers)))
        step = batches * job.batch_size
        waiting: deque[tuple[Any, Shard]] = deque()
        for start in range(0, len(samples), step):
            # Bound and named, or Dask would walk and hash every argument.
            shard = partial(score_shard, job, samples[start : start + step])
            waiting.append((client.submit(shard, key=f"crackqa-{job.token}-{start}"), shard))
            if len(waiting) > _SHARDS_AHEAD:
                yield _result(*waiting.popleft(), client)
        while waiting:
            yield _result(*waiting.popleft(), client)


def _result(future: Any, shard: Shard, client: Any) -> RawScores:
    """Dask runs a lost worker's shard elsewhere, but waits for ever for one that has paused."""
    last_seen, paused = time.monotonic(), []
    while time.monotonic() - last_seen < _PATIENCE_SECONDS:
        with suppress(TimeoutError):
            scored: RawScores = future.result(timeout=2)
            return scored
        workers = client.scheduler_info(n_workers=-1)["workers"]
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        if len(paused) < len(workers):
            last_seen = time.monotonic()
            if paused and any(future.key in keys for keys in client.processing(paused).values()):
                future = client.submit(shard, key=f"{future.key}+")
    if paused:
        raise CrackQAError(
            f"Every worker of the cluster has been paused at its memory limit for "
            f"{_PATIENCE_SECONDS} seconds. Dask divides a machine's memory by its threads, so "
            "start them with: dask worker ADDRESS --nworkers 1 --nthreads 1 --memory-limit 0"
        )
    raise TimeoutError(f"it has had no worker for {_PATIENCE_SECONDS} seconds")
