"""Tell whether two files show one picture, among very many."""

from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoded
from crackqa.pixels.fingerprint import SIDE, unit_vectors
from crackqa.pixels.resize import RESIZES, Size

SAME_PICTURE = 0.7
WORTH_A_SECOND_LOOK = 0.25
_VALIDATION_AT_ONCE = 1024


class Match(NamedTuple):
    """Two images, by their indices."""

    validation: int
    training: int
    similarity: float
    mirrored: bool


def closest(validation: Array, training: Array) -> set[Match]:
    """Each image's closest on the other side, if it is close at all. The inputs are `IMAGE_STATS`.

    That names every image involved, and stays short even if all of them look alike.
    """
    even, odd = _halves(training["fingerprint"])
    found: set[Match] = set()
    for_training: dict[int, Match] = {}
    for start in range(0, len(validation), _VALIDATION_AT_ONCE):
        some = validation[start : start + _VALIDATION_AT_ONCE]
        own_even, own_odd = _halves(some["fingerprint"])
        similarity, handed = own_even @ even.T, own_odd @ odd.T
        similarity += np.abs(handed)
        for row in np.flatnonzero(np.isin(some["pixels"], training["pixels"])):
            similarity[row, training["pixels"] == some["pixels"][row]] = 1  # even a blank frame
        rows = np.flatnonzero(similarity.max(axis=1) >= WORTH_A_SECOND_LOOK)
        found.update(_matches(similarity, handed, start, rows, similarity.argmax(axis=1)[rows]))
        columns = np.flatnonzero(similarity.max(axis=0) >= SAME_PICTURE)
        for match in _matches(
            similarity, handed, start, similarity[:, columns].argmax(axis=0), columns
        ):
            if match.similarity > for_training.setdefault(match.training, match).similarity:
                for_training[match.training] = match
    return found | set(for_training.values())


def _matches(
    similarity: Array, handed: Array, start: int, rows: Array, columns: Array
) -> list[Match]:
    cells = (start + rows, columns, similarity[rows, columns], handed[rows, columns] < 0)
    return list(map(Match, *(values.tolist() for values in cells)))


def _halves(fingerprints: Array) -> tuple[Array, Array]:
    """The parts that mirroring keeps and negates: one product of each then covers both ways."""
    vectors = unit_vectors(fingerprints) * np.float32(0.5**0.5)
    left, right = vectors[:, :, : SIDE // 2], vectors[:, :, : SIDE // 2 - 1 : -1]
    return (left + right).reshape(len(vectors), -1), (left - right).reshape(len(vectors), -1)


def similarity_if_aliased(one: Array, other: Array, *, mirrored: bool) -> float:
    """A resize without smoothing scrambles the grain, so shrink the larger in each such way too."""
    small, large = sorted((one, other), key=lambda pixels: pixels.size)
    size = (small.shape[0], small.shape[1])
    shrinks = (RESIZES["pillow-nearest"], RESIZES["tf-bilinear"], _top_left_nearest)
    if mirrored:  # before or after it was shrunk
        tries = [shrink(large[:, ::-1], size) for shrink in shrinks]
        tries += [shrink(large, size)[:, ::-1] for shrink in shrinks]
    else:
        tries = [shrink(large, size) for shrink in shrinks]
    thumbnails = [fingerprint.thumbnail(Decoded(pixels)) for pixels in (small, *tries)]
    fingerprints = fingerprint.image_stats(thumbnails)["fingerprint"]
    first, *rest = unit_vectors(fingerprints)
    return max(float((first * vector).sum()) for vector in rest)


def _top_left_nearest(pixels: Array, size: Size) -> Array:
    """As OpenCV and TensorFlow 1 pick their nearest pixel."""
    rows, columns = (np.arange(size[axis]) * pixels.shape[axis] // size[axis] for axis in (0, 1))
    return np.asarray(pixels[rows[:, None], columns])
