"""A tile that is too small or too plain to be matched has leaked if its frame has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crackqa.matching.images import images_of
from crackqa.matching.leak_search import Found, find_leaks
from crackqa.matching.places import Places
from crackqa.pixels.decode import Decoding
from crackqa.samples.dataset import Dataset, Sample
from crackqa.scoring.scorer import ScoringContext
from crackqa.scoring.stream import gather


def with_frames(
    of_tiles: Found,
    data: Dataset,
    training: Sequence[Sample],
    decoding: Decoding,
    scoring: ScoringContext,
) -> Found:
    tiling = data.tiling
    assert tiling is not None
    used, leaks = np.unique(tiling.frame), dict(of_tiles[0])
    paths = [tiling.frames[frame] for frame in used]
    frames = replace(data, paths=paths, labels=np.zeros_like(used), tiling=None, manifest=None)
    read = gather(scoring.survey(frames.samples(), decoding), frames.samples(), lambda _: None)
    images = images_of(frames.samples(), read.hashes, read.image_stats)
    places = Places(images, read.image_stats, frames, decoding, scoring)
    of_frames, too_small = find_leaks(places, training, decoding, scoring)
    for (frame, other), overlap in of_frames.items():
        scale = np.diag([1 / images[frame].size[1], 1 / images[frame].size[0], 1])
        for tile in np.flatnonzero(tiling.frame == used[frame]).tolist():
            left, top, right, bottom = tiling.regions[tile]
            in_frame = scale @ [[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]]
            *centre, depth = (transform := overlap.transform @ in_frame) @ [0.5, 0.5, 1]
            if all(0 <= place / depth <= 1 for place in centre):
                leaks.setdefault((tile, other), overlap._replace(transform=transform))
    return Found(leaks, too_small)
