import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackqa.matching import twins
from crackqa.pixels.decode import Decoded
from crackqa.pixels.fingerprint import image_stats, thumbnail

import kit


def stats_of(pictures):
    return image_stats([thumbnail(Decoded(picture)) for picture in pictures])


@pytest.mark.parametrize("turn", range(8))
def test_a_turn_s_transform_moves_points_as_it_moves_pixels(turn):
    picture = np.zeros((10, 20))
    picture[2, 5] = 1
    moved = twins.turned(picture, turn)
    x, y, _ = twins.transform_of(turn) @ [5.5 / 20, 2.5 / 10, 1]
    assert moved[int(y * moved.shape[0]), int(x * moved.shape[1])] == 1


@given(st.integers(0, 7), st.integers(0, 39), st.sampled_from([32, 40]))
def test_the_closest_picture_is_found_under_every_turn(turn, source, side):
    pictures = [kit.picture(0, seed) for seed in range(40)]
    training = [kit.picture(0, 99, (side, side)), twins.turned(pictures[source], turn)]
    [match] = twins.closest(stats_of(pictures), stats_of(training))
    assert match == (source, 1, pytest.approx(1, abs=1e-3), turn)


@pytest.mark.parametrize("turn", range(8))
@pytest.mark.parametrize("turned_first", [True, False])
def test_an_aliased_resize_is_known_under_every_turn(turn, turned_first):
    large = kit.picture(4, 0, (160, 160))
    small = (
        twins.turned(large, turn)[::4, ::4] if turned_first else twins.turned(large[::4, ::4], turn)
    )
    assert twins.similarity_if_aliased(large, small, turn) > 0.99


def test_copies_are_grouped_under_every_turn_and_with_noise():
    pictures, random = [kit.picture(4, seed) for seed in range(400)], np.random.RandomState(0)
    noisy = [one + random.randint(0, 12, one.shape).astype("uint8") for one in pictures]
    turned = [twins.turned(one, number % 8) for number, one in enumerate(noisy)]
    group = twins.copies(stats_of(pictures + turned), np.arange(800))
    assert (len(set(group)), group[:400].tolist()) == (400, group[400:].tolist())
