"""What is cached of each image: its statistics, its resized pictures, and a model's scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels.decode import Decoding
from crackqa.pixels.loader import SampleImage
from crackqa.scoring.cache import Cache, cache_key
from crackqa.scoring.view import View


@dataclass(frozen=True)
class ImageCache:
    """Each method takes or gives values by the images' hashes."""

    cache: Cache
    model_key: str | None = None
    """None where scores are not to be cached."""

    def stats(self, decoding: Decoding, hashes: Sequence[str]) -> dict[str, bytes]:
        return self.cache.results.get(cache_key("stats", decoding=decoding), hashes)

    def put_stats(self, decoding: Decoding, stats: Mapping[str, bytes]) -> None:
        self.cache.results.put(cache_key("stats", decoding=decoding), stats)

    def pictures(self, view: View, hashes: Sequence[str]) -> dict[str, Array]:
        if (size := view.pipeline.size) is None:
            return {}
        found = self.cache.pixels.get(view.picture_key, hashes)
        return {key: np.frombuffer(found[key], np.float32).reshape(*size, -1) for key in found}

    def put_pictures(self, images: Iterable[SampleImage]) -> None:
        by_key: dict[str, dict[str, bytes]] = defaultdict(dict)
        for image in images:
            for key, picture in image.worth_caching.items():
                by_key[key][image.sha256] = picture.tobytes()
        for key, entries in by_key.items():
            self.cache.pixels.put(key, entries)

    def scores(self, view: View, hashes: Sequence[str]) -> dict[str, Array]:
        if not (self.model_key and view.input_key):
            return {}
        found = self.cache.results.get(self.model_key + view.input_key, hashes)
        return {key: np.frombuffer(row, np.float32) for key, row in found.items()}

    def put_scores(self, view: View, hashes: Sequence[str], scores: Array) -> None:
        if self.model_key and view.input_key and self.cache.results.enabled:
            rows = {digest: row.tobytes() for digest, row in zip(hashes, scores, strict=True)}
            self.cache.results.put(self.model_key + view.input_key, rows)
