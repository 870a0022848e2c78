"""Decode images again for their keypoints, in runs that bound the memory."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.matching.levels import SHORTEST_SIDE, SIDE, Level, levels_of, sizes_of
from crackqa.matching.workers import Workers
from crackqa.pixels.decode import MAX_PIXELS, Decoding, pixels_of
from crackqa.pixels.resize import Size
from crackqa.samples.dataset import Sample
from crackqa.samples.image_files import UnreadableImage
from crackqa.scoring.stream import prefetch_map

# Areas are in squares of `SIDE`.
_AREA_A_SHARD = 11_000
_AREA_A_BATCH = 24
_MOST_AREA_IF_THOROUGH = 4_000
_MOST_PIXELS_FOR_A_WORKER = 2_500_000


class Effort(NamedTuple):
    """How hard a search tries."""

    density: int
    """Of the keypoints."""
    breadth: int
    """Of the index."""
    weak_failures: int
    """How many poorly supported guesses may prove wrong before the rest are dropped."""


QUICK, THOROUGH = Effort(24, 1, 2), Effort(64, 6, 6)


class Image(NamedTuple):
    """A sample that has been read once."""

    sample: Sample
    sha256: str
    size: Size


def images_of(samples: Sequence[Sample], hashes: Sequence[str], image_stats: Array) -> list[Image]:
    sizes = zip(image_stats["height"].tolist(), image_stats["width"].tolist(), strict=True)
    return list(map(Image, samples, hashes, sizes, strict=True))


def sha256_of(images: Iterable[Image]) -> str:
    return hashlib.sha256("".join(image.sha256 for image in images).encode()).hexdigest()


@dataclass(frozen=True)
class LevelReader:
    """Decodes images into their levels."""

    decoding: Decoding
    effort: Effort
    smallest_other: int | None = None
    """The shortest side among the pictures that may be crops of these."""

    def levels(
        self, images: Sequence[Image], workers: Workers, *, both_ways: bool = False
    ) -> list[list[Level]]:
        """Of each image in a batch. A large one is done at once, so that no copy of it waits."""
        found: dict[int, list[Level]] = {}
        jobs = {}
        for number, image in enumerate(images):
            if min(image.size) < SHORTEST_SIDE:
                continue
            smallest = self.for_image(image).smallest_other
            how = self.effort.density, smallest, both_ways
            with self._green_channel(image, is_whole=smallest is not None) as green:
                if green.size <= _MOST_PIXELS_FOR_A_WORKER:
                    jobs[number] = partial(levels_of, green.copy(), *how)
                else:
                    found[number] = levels_of(green, *how)
        found |= zip(jobs, workers.results([*jobs.values()]), strict=True)
        return [found.get(number, []) for number in range(len(images))]

    @contextmanager
    def _green_channel(self, image: Image, *, is_whole: bool) -> Iterator[Array]:
        """It is near enough to grey, and quicker."""
        shrink = next((n for n in (8, 4, 2) if min(image.size) >= 1.5 * SIDE * n), 1)
        preview = MAX_PIXELS if is_whole else -(-max(image.size) // shrink)
        try:
            with pixels_of(image.sample, self.decoding, preview=preview) as pixels:
                yield pixels[:, :, 1]
        except UnreadableImage as problem:
            raise CrackQAError(f"{image.sample} {problem}.") from None

    def for_image(self, image: Image) -> LevelReader:
        """The plainest reader that gives the same levels."""
        has_more = any(is_enlarged for _, is_enlarged in sizes_of(image.size, self.smallest_other))
        return self if has_more else LevelReader(self.decoding, self.effort)

    def area(self, images: Iterable[Image]) -> float:
        levels = (size for one in images for size, _ in sizes_of(one.size, self.smallest_other))
        return sum(map(math.prod, levels)) / SIDE**2

    def for_area(self, area: float) -> LevelReader:
        """A small search can afford to find more of the places that were photographed again."""
        return replace(self, effort=THOROUGH if area <= _MOST_AREA_IF_THOROUGH else QUICK)

    def shards(self, images: Sequence[Image]) -> Iterator[range]:
        """Runs of images that fit in one library."""
        return self._runs(images, _AREA_A_SHARD)

    def batches(self, images: Sequence[Image]) -> Iterator[range]:
        """Runs of images that one thread takes at a time."""
        return self._runs(images, _AREA_A_BATCH)

    def in_batches(self, images: Sequence[Image]) -> Iterator[Sequence[Image]]:
        return (images[run.start : run.stop] for run in self.batches(images))

    def _runs(self, images: Sequence[Image], most: float) -> Iterator[range]:
        start, area = 0, 0.0
        for number, image in enumerate(images):
            area += self.area([image])
            if area >= most or number == len(images) - 1:
                yield range(start, number + 1)
                start, area = number + 1, 0


class KeptLevels:
    """Validation images are indexed more than once, so the levels of a shard's worth are kept."""

    def __init__(self) -> None:
        self._kept: dict[tuple[LevelReader, str], list[Level]] = {}
        self._room = float(_AREA_A_SHARD)

    def read(
        self,
        reader: LevelReader,
        images: Sequence[Image],
        workers: Workers,
        advance: Callable[[int], None],
    ) -> list[list[Level]]:
        """For each image, every level and then its mirror image."""
        keys = [(reader.for_image(image), image.sha256) for image in images]
        found = [self._kept.get(key, []) for key in keys]
        new = [number for number, levels in enumerate(found) if not levels]
        new.sort(key=lambda number: images[number].sample.file)
        advance(len(images) - len(new))
        batches = reader.in_batches([images[number] for number in new])
        read = prefetch_map(partial(reader.levels, workers=workers, both_ways=True), batches)
        for number, levels in zip(new, chain.from_iterable(read), strict=True):
            if self._room > 0 and keys[number] not in self._kept:
                self._kept[keys[number]] = levels
                self._room -= reader.area([images[number]])
            found[number] = levels
            advance(1)
        return found
