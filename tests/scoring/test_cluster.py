import os
import signal
import socket
import time
from contextlib import suppress

import dask
import pytest
from distributed import Client, LocalCluster, Status, get_worker

from crackqa import CrackQAError, evaluate
from crackqa.scoring import cluster as cluster_module

import kit


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local:
        yield local


def test_the_same_result_as_a_local_run(cluster, checkpoint, weak):
    settings = {"robustness": {"noise": 0.1}, "batch_size": 8, "cache": False}
    here = evaluate(checkpoint, weak, **settings)
    there = evaluate(checkpoint, weak, cluster=cluster.scheduler_address, **settings)
    assert (there.gates, there.record.data) == (here.gates, here.record.data)
    assert there.predictions.scores == pytest.approx(here.predictions.scores, abs=1e-5)
    with Client(cluster) as client:
        held = client.run(lambda: len(cluster_module._restored))
    assert max(held.values()) == 1


def test_a_worker_may_be_killed_half_way(cluster, weak, tmp_path):
    weights, bias, client_process = kit.WEIGHTS, kit.BIAS, os.getpid()

    def model(batch):
        colour = batch.mean(axis=(1, 2))
        if (
            os.getpid() != client_process
            and colour[0, 2] > 0.6
            and not (tmp_path / "killed").exists()
        ):
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
        return colour @ weights + bias

    there = evaluate(model, weak, cluster=cluster.scheduler_address, batch_size=4)
    assert (tmp_path / "killed").exists()
    assert there.gates == evaluate(kit.nearest_colour, weak, batch_size=4).gates


def test_unreadable_images_are_named_from_every_shard(cluster, checkpoint, tmp_path):
    data = kit.make_set(tmp_path)
    for path in ("0/000.png", "4/029.png"):
        (data / path).write_bytes(b"")
    with pytest.raises(CrackQAError, match=r"(?s)0/000\.png is empty.*4/029\.png is empty"):
        evaluate(checkpoint, data, cluster=cluster.scheduler_address, batch_size=8)


def test_no_scheduler_is_an_error(checkpoint, good, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(CrackQAError, match="Check that the scheduler runs"):
            evaluate(checkpoint, good, cluster=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_workers_paused_at_their_memory_limit_are_an_error(checkpoint, good, monkeypatch):
    monkeypatch.setattr(cluster_module, "_PATIENCE_SECONDS", 3)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.worker.memory.terminate": False}),
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="50MB", **options) as small,
        pytest.raises(CrackQAError, match=r"paused at its memory limit.*--memory-limit 0"),
    ):
        evaluate(checkpoint, good, cluster=small.scheduler_address)


def test_the_shards_of_a_paused_worker_go_to_another(good, tmp_path):
    weights, bias = kit.WEIGHTS, kit.BIAS

    def model(batch):
        with suppress(FileExistsError, ValueError):  # one worker pauses, and the client is none
            worker = get_worker()
            (tmp_path / "paused").touch(exist_ok=False)
            worker.loop.add_callback(setattr, worker, "status", Status.paused)
        return batch.mean(axis=(1, 2)) @ weights + bias

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as local,
    ):
        assert evaluate(model, good, cluster=local.scheduler_address, batch_size=16)
    assert (tmp_path / "paused").exists()
