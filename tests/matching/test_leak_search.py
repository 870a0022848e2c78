import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from crackqa.matching import images, leak_search, levels, twins

import kit
from pavements import AUGMENTATIONS, judge, save, shifted, tile, window


@pytest.fixture
def search(tmp_path):
    """Gives the twins of validation images among training images, both by their numbers."""

    def run(validation, training, **settings):
        data = save(tmp_path / "data", {f"{n % 2}/{n}": one for n, one in enumerate(validation)})
        train = save(tmp_path / "train", dict(enumerate(training)))
        found = kit.finding(judge(data, train=train, min_images=1, **settings), "leak")
        return {(int(t.file[2:-4]), int(t.twin[:-4])): t for t in (found.twins if found else ())}

    return run


def each_with_its_own(count):
    return {(number, number) for number in range(count)}


@pytest.mark.parametrize("most_if_thorough", [0, 4000], ids=["quick", "thorough"])
def test_augmented_copies_are_found_and_nothing_else(most_if_thorough, search, monkeypatch):
    monkeypatch.setattr(images, "_MOST_AREA_IF_THOROUGH", most_if_thorough)
    monkeypatch.setattr(images, "_AREA_A_SHARD", 25)
    monkeypatch.setattr(leak_search, "_A_ROUND", 16)
    ways = list(AUGMENTATIONS.values())
    training = [ways[n % len(ways)](tile(n if n < 28 else 100 + n)) for n in range(70)]
    found = search([tile(n) for n in range(40)], training)
    assert found.keys() == each_with_its_own(28)
    assert [found[n, n].mirrored for n in range(7)] == [True, *[False] * 5, True]


def test_tiles_that_overlap_by_half_are_laid_on_each_other(search):
    frames = [tile(n, 320) for n in range(10)]
    found = search(
        [window(one, 20, 90) for one in frames], [window(one, 100, 90) for one in frames]
    )
    assert found.keys() == each_with_its_own(10)
    for twin in found.values():
        x, y, w = np.reshape(twin.transform, (3, 3)) @ [0.75, 0.5, 1]
        assert (x / w, y / w, twin.overlap) == pytest.approx((0.25, 0.5, 0.5), abs=0.02)


@pytest.mark.parametrize("side", [96, 160, 260])
@pytest.mark.parametrize("frames_are_trained_on", [True, False])
def test_a_crop_is_found_in_its_whole_frame(side, frames_are_trained_on, search):
    frames = [tile(n, 640).crop((0, 0, 640, 480)) for n in range(4)]
    crops = [window(one, 200 + 30 * n, 180, side) for n, one in enumerate(frames)]
    crops = [one.resize((160, 160)) if side > 160 else one for one in crops]
    found = search(crops, frames) if frames_are_trained_on else search(frames, crops)
    assert found.keys() == each_with_its_own(4)
    share = 1 if frames_are_trained_on else side**2 / (640 * 480)
    assert [twin.overlap for twin in found.values()] == pytest.approx([share] * 4, abs=0.03)


def test_smooth_concrete_is_known_again_and_not_confused(search):
    def concrete(seed):
        greys = np.asarray(tile(5 * seed + 4).convert("L").filter(ImageFilter.SMOOTH), float)
        return Image.fromarray(
            (190 + 3 * (greys - greys.mean()) / greys.std()).astype("uint8")
        ).convert("RGB")

    training = [concrete(n).transpose(n % 7) for n in range(14)]
    training += [shifted(concrete(n), 30, 20) for n in range(14, 20)]
    training += [concrete(n) for n in range(30, 50)]
    assert search([concrete(n) for n in range(30)], training).keys() == each_with_its_own(20)


@pytest.mark.parametrize("shared", ["logo", "lane lines", "bars"])
def test_what_different_roads_share_is_no_match(shared, search):
    def road(seed):
        image = tile(seed).copy()
        if shared == "logo":
            image.paste(Image.fromarray(kit.picture(0, 0, (10, 22))).resize((110, 50)), (25, 20))
        if shared == "lane lines":
            for left in (30, 90):
                ImageDraw.Draw(image).line([left, 0, left + 30, 160], "white", 14)
        return ImageOps.pad(image.rotate(20), (200, 160)) if shared == "bars" else image

    assert search([road(n) for n in range(20)], [road(n) for n in range(20, 60)]) == {}


@pytest.mark.parametrize(
    "pad",
    [
        lambda image: ImageOps.pad(image.crop((0, 0, 160, 40)), (224, 224)),
        lambda image: ImageOps.pad(image.crop((0, 0, 27, 160)), (224, 224), color=(114, 114, 114)),
        lambda image: ImageOps.pad(image.crop((0, 0, 160, 12)), (224, 224)),
        lambda image: ImageOps.expand(image.resize((90, 90)), 60),
        lambda image: image.rotate(45, expand=True),
        lambda image: image.crop((120, 0, 280, 160)),
    ],
    ids=["4 to 1", "6 to 1", "13 to 1", "surround", "corners", "edge tile"],
)
def test_padding_is_no_match_and_hides_none(pad, search):
    training = [pad(tile(n)) for n in (*range(5), *range(30, 70))]
    assert search([pad(tile(n)) for n in range(30)], training).keys() == each_with_its_own(5)


def test_every_one_of_a_crowd_of_views_is_named(search):
    views = [window(tile(0, 320), n % 12 * 4, n // 12 * 4) for n in range(120)]
    found = search(views, [window(tile(0, 320), 30, 30).rotate(20), tile(1)])
    assert found.keys() == {(number, 0) for number in range(120)}


def test_a_second_run_computes_only_what_is_new(search, monkeypatch, tmp_path):
    monkeypatch.setenv("CRACKQA_CACHE", str(tmp_path / "cache"))
    validation, training = [tile(n) for n in range(6)], [tile(n).rotate(15) for n in range(4)]
    first = search(validation, training)
    assert first.keys() == each_with_its_own(4)
    with monkeypatch.context() as patch:
        patch.setattr(levels, "find_blobs", pytest.fail)
        patch.setattr(twins, "closest", pytest.fail)
        assert search(validation, training) == first
    assert search(validation, [*training, tile(4).rotate(15)]).keys() == each_with_its_own(5)
    assert search(validation[::-1], training).keys() == {(5 - n, n) for n in range(5)}
