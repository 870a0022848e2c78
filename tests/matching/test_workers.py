import os
import subprocess
import sys

import numpy as np
import pytest

from crackqa import CrackQAError
from crackqa.matching import images
from crackqa.matching.workers import in_a_worker
from crackqa.pixels.decode import Decoding
from crackqa.samples.dataset import Sample

from pavements import save, tile


def test_workers_find_the_same_levels(tmp_path, monkeypatch):
    sides = [160, 20, 300, 96, 1700]  # with one too small for any, and one too large to send
    save(tmp_path, {number: tile(number).resize((side, side)) for number, side in enumerate(sides)})
    files = sorted(file for file in tmp_path.iterdir() if file.is_file())
    batch = [images.Image(Sample(str(f)), "", (s, s)) for f, s in zip(files, sides, strict=True)]
    reader, sent = images.LevelReader(Decoding(), images.QUICK, 1000), []
    monkeypatch.setattr(images, "cores", lambda: 2)
    monkeypatch.setattr(images, "in_a_worker", lambda jobs: sent.extend(jobs) or in_a_worker(jobs))
    here, there = (reader.levels(batch, among, both_ways=True) for among in (5, 5000))
    assert len(sent) == 3
    assert [bool(levels) for levels in there] == [True, False, True, True, True]
    np.testing.assert_equal(
        *(
            [[(one.detail, one.to_picture, *one.keypoints) for one in levels] for levels in found]
            for found in (here, there)
        )
    )
    assert np.shares_memory(there[0][0].detail, there[0][1].detail)


def test_a_worker_does_not_run_the_users_script_again(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os\nfrom crackqa.matching.workers import in_a_worker\n"
        "print(in_a_worker([os.getpid]) != [os.getpid()])"
    )
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("True\n", "")


def test_a_worker_that_dies_is_an_error_and_is_replaced():
    with pytest.raises(CrackQAError, match="A worker process failed"):
        in_a_worker([lambda: os._exit(1)])
    assert in_a_worker([lambda: 1, lambda: 2]) == [1, 2]
