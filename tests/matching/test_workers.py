import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pytest

from crackqa.matching import images, workers
from crackqa.matching.workers import Workers
from crackqa.pixels.decode import Decoding
from crackqa.samples.dataset import Sample

from pavements import save, tile

SCRIPT = """
import multiprocessing, os
from crackqa.matching import workers

multiprocessing.current_process().daemon = True  # as in a pool of the user's
workers.cores = lambda: 2
pool = workers.Workers()
print(pool.results([os.getpid] * 1000)[0], flush=True)
input()
"""


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    with closing(Workers()) as made:
        yield made


def start(pool):
    return pool.results([os.getpid] * 1000)[0]


def test_a_process_starts_only_for_enough_work_and_ends_with_it(pool):
    assert pool.results([os.getpid] * 10) == [os.getpid()] * 10
    assert (worker := start(pool)) == start(pool) != os.getpid()
    pool.close()
    assert not psutil.pid_exists(worker)


def test_workers_find_the_same_levels(pool, tmp_path):
    sides = [160, 20, 300, 96, 1700]  # with one too small for any, and one too large to send
    save(tmp_path, {number: tile(number).resize((side, side)) for number, side in enumerate(sides)})
    files = sorted(file for file in tmp_path.iterdir() if file.is_file())
    batch = [images.Image(Sample(str(f)), "", (s, s)) for f, s in zip(files, sides, strict=True)]
    read = partial(images.LevelReader(Decoding(), images.QUICK, 1000).levels, both_ways=True)
    here, worker, there = read(batch, pool), start(pool), read(batch, pool)
    assert start(pool) == worker != os.getpid()
    assert [bool(levels) for levels in there] == [True, False, True, True, True]
    np.testing.assert_equal(
        *(
            [[(one.detail, one.to_picture, *one.keypoints) for one in levels] for levels in found]
            for found in (here, there)
        )
    )
    assert np.shares_memory(there[0][0].detail, there[0][1].detail)


def test_a_worker_that_fails_changes_no_result(pool):
    psutil.Process(start(pool)).kill()
    assert pool.results([partial(abs, -1), partial(abs, -2)]) == [1, 2]


def test_an_error_in_a_job_is_raised_here(pool):
    start(pool)
    with pytest.raises(ValueError, match="crack"):
        pool.results([partial(int, "crack")])


def test_workers_run_nothing_of_the_users_and_end_with_a_killed_run(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("print('hello', end='')")
    (site / "script.py").write_text(SCRIPT)
    (tmp_path / "pickle.py").write_text("raise SystemExit")
    with subprocess.Popen(
        [sys.executable, "site/script.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as run:
        worker = psutil.Process(int(run.stdout.readline().removeprefix(b"hello")))
        assert worker.ppid() == run.pid
        run.kill()
    psutil.wait_procs([worker], timeout=5)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
