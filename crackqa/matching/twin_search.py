"""Read the training set, and compare each fingerprint with those of the validation set."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from crackqa.arrays import Array
from crackqa.matching import twins
from crackqa.matching.images import Image, images_of, sha256_of
from crackqa.matching.places import Places
from crackqa.matching.twins import Match
from crackqa.pixels.decode import Decoding, pixels_of
from crackqa.samples.dataset import Sample
from crackqa.scoring.cache import cache_key
from crackqa.scoring.progress import progress
from crackqa.scoring.scored_model import ask_for_bits
from crackqa.scoring.scorer import ScoringContext
from crackqa.scoring.stream import gather, prefetch_map, refuse_unreadable

_TRAINING_AT_ONCE = 4096
_STACK = "holds several frames, which cannot be searched; save each as a file"


def find_twins(
    places: Places, files: Sequence[Sample], decoding: Decoding, scoring: ScoringContext
) -> tuple[list[Image], list[Match]]:
    """The training images, and those pairs that are the same whole picture."""
    store, validation = scoring.cache.results, places.images
    topic = partial(cache_key, decoding=decoding, validation=sha256_of(validation))
    training: list[Image] = []
    found: list[Match] = []
    doubtful: dict[int, Match] = {}
    for images, image_stats in _read(files, decoding, scoring):
        compare = partial(twins.closest, places.image_stats, image_stats)
        for near in store.once(topic("twins"), sha256_of(images), list[Match], compare):
            match = near._replace(training=len(training) + near.training)
            is_resized = sorted(validation[near.validation].size) != sorted(
                images[near.training].size
            )
            if match.similarity >= twins.SAME_PICTURE:
                found.append(match)
            elif (
                is_resized
                and match.similarity > doubtful.setdefault(near.validation, match).similarity
            ):
                doubtful[near.validation] = match
        training += images

    def second_look(match: Match) -> Match:
        with (
            pixels_of(validation[match.validation].sample, decoding) as one,
            pixels_of(training[match.training].sample, decoding) as other,
        ):
            return match._replace(similarity=twins.similarity_if_aliased(one, other, match.turn))

    def aliased() -> list[Match]:
        looked = prefetch_map(second_look, doubtful.values())
        return [match for match in looked if match.similarity >= twins.SAME_PICTURE]

    return training, found + store.once(topic("aliased"), sha256_of(training), list[Match], aliased)


def _read(
    files: Sequence[Sample], decoding: Decoding, scoring: ScoringContext
) -> Iterator[tuple[list[Image], Array]]:
    """Some at a time, with their `IMAGE_STATS`. All that cannot be searched are named last."""
    problems: dict[int, str] = {}
    with progress(scoring.terminal, "reading the training set", len(files)) as advance:
        for start in range(0, len(files), _TRAINING_AT_ONCE):
            some = files[start : start + _TRAINING_AT_ONCE]
            read = gather(scoring.survey(some, decoding), some, advance)
            problems |= {start + place: reason for place, reason in read.problems.items()}
            if not read.problems:
                ask_for_bits(read.image_stats, some, scoring.settings.config)
                stacks = np.flatnonzero(read.image_stats["has_more_frames"])
                problems |= dict.fromkeys((start + stacks).tolist(), _STACK)
            if not problems:
                yield images_of(some, read.hashes, read.image_stats), read.image_stats
    refuse_unreadable(problems, files)
