"""Which images of one set show the same place, or are even the same picture."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.matching import twins
from crackqa.matching.groups import components, equal_pairs
from crackqa.matching.images import QUICK, Image, KeptLevels, LevelReader, sha256_of
from crackqa.matching.joining import join
from crackqa.matching.levels import SHORTEST_SIDE
from crackqa.pixels.decode import Decoding
from crackqa.samples.dataset import Dataset
from crackqa.scoring.cache import cache_key
from crackqa.scoring.scorer import ScoringContext


class Grouping(NamedTuple):
    """For each image, a number that it shares with its copies, and one for its place."""

    picture: Array
    place: Array


class Places:
    """Copies are known at once, by fingerprint. Keypoints are searched only as far as asked."""

    def __init__(
        self,
        images: Sequence[Image],
        image_stats: Array,
        data: Dataset,
        decoding: Decoding,
        scoring: ScoringContext,
    ) -> None:
        self.images, self.image_stats, self._scoring = images, image_stats, scoring
        self._labels, self._tiling = data.labels, data.tiling
        self._sampler = LevelReader(decoding, QUICK)
        self.kept = KeptLevels()
        self._found: dict[tuple[str, str], Array] = {}

    @cached_property
    def by_fingerprint(self) -> Grouping:
        """Only identical pixels make one place here."""
        return Grouping(
            twins.copies(self.image_stats, self._labels), equal_pairs(self.image_stats["pixels"])[1]
        )

    @cached_property
    def rank(self) -> Array:
        """Each image's turn in a random order that depends on content alone."""
        order = sorted(range(len(self.images)), key=lambda index: self.images[index].sha256)
        return np.argsort(order)

    def by_keypoints(self, *, quick: bool = False) -> Grouping:
        chosen, known = self._distinct(np.arange(len(self.images))), self.by_fingerprint.picture
        reader = self._sampler.for_area(self._sampler.area(self.images[index] for index in chosen))
        rows = self._search(chosen, self._sampler if quick else reader)
        links = ([equal_pairs(known), np.stack([chosen, chosen[joined]])] for joined in rows)
        return Grouping(*(components(len(known), pairs) for pairs in links))

    def pictures(self, among: Array) -> int:
        """How many different ones their fingerprints show, blank frames apart."""
        return len(self._from_each_frame(among))

    def count(self, among: Array, enough: int) -> int:
        """How many different places they show, or at least `enough`."""
        chosen, size = self._from_each_frame(among), enough + enough // 6
        while True:
            places = len(np.unique(self._search(chosen[:size], self._sampler)[1]))
            if places >= enough or size >= len(chosen):
                return places
            size = max(size + enough // 2, size * enough // places)

    def has_further_copies(self, share: float) -> bool:
        """Whether a sample of that share holds copies that their fingerprints do not show."""
        chosen = self._distinct(np.arange(len(self.images)))
        pictures = self._search(chosen[: round(share * len(chosen))], self._sampler)[0]
        return len(np.unique(pictures)) < len(pictures)

    def one_of_each(self, keys: Array, among: Array) -> Array:
        """Of the images `among`, the first by `rank` for each key, in that order."""
        ranked = among[np.argsort(self.rank[among])]
        return np.asarray(ranked[np.sort(np.unique(keys[ranked], return_index=True)[1])])

    def _distinct(self, among: Array) -> Array:
        return self.one_of_each(
            self.by_fingerprint.picture, among[~self.image_stats["is_blank"][among]]
        )

    def _from_each_frame(self, among: Array) -> Array:
        chosen = self._distinct(among)
        return self.one_of_each(self._tiling.frame, chosen) if self._tiling else chosen

    def _search(self, chosen: Array, reader: LevelReader) -> Array:
        """Two rows: for each, the first of `chosen` with its picture, and with its place."""
        images = [self.images[index] for index in chosen]
        if not any(min(image.size) >= SHORTEST_SIDE for image in images):
            return np.tile(np.arange(len(images)), (2, 1))
        store, topic = self._scoring.cache.results, cache_key("places", reader=reader)
        if (topic, key := sha256_of(images)) not in self._found:
            work = partial(join, images, reader, self.kept, self._scoring.terminal)
            self._found[topic, key] = np.array(store.once(topic, key, list[list[int]], work))
        return self._found[topic, key]
