import tomllib

import numpy as np
import pytest

from crackqa import CrackQAError, evaluate

import kit

SMALL = {"size": 8, "resize": "skimage"}


def cure(result):
    assert result.verdict == "rejected"
    return tomllib.loads(kit.finding(result, "wiring").toml)


def test_sorted_folder_names_get_their_order(checkpoint, tmp_path):
    data = kit.make_set(tmp_path, folders=kit.NAMES)
    found = cure(evaluate(checkpoint, data))
    assert found == {"classes": kit.NAMES}
    assert evaluate(checkpoint, data, **found)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda batch: kit.nearest_colour(batch / 255), {"scale": "0..255"}),
        (lambda batch: kit.nearest_colour(batch[..., ::-1]), {"channels": "bgr"}),
        (
            lambda batch: kit.nearest_colour(batch[..., ::-1] / 255),
            {"scale": "0..255", "channels": "bgr"},
        ),
    ],
)
def test_the_pasted_cure_works(model, expected, good):
    found = cure(evaluate(model, good, preprocess=SMALL))
    assert found == {"preprocess": expected}
    assert evaluate(model, good, preprocess=SMALL | expected)


def test_a_normalisation_too_many(good):
    found = cure(evaluate(kit.nearest_colour, good, preprocess=SMALL | {"mean": 0.9, "std": 0.5}))
    assert evaluate(kit.nearest_colour, good, preprocess=SMALL | found["preprocess"])


def test_a_weak_or_hopeless_model_gets_no_false_cure(weak):
    assert not evaluate(kit.nearest_colour, weak).findings[0].kind.startswith(("wiring", "no_cure"))
    hopeless = evaluate(lambda batch: np.ones((len(batch), 5)), weak)
    assert kit.finding(hopeless, "no_cure")
    assert not kit.finding(hopeless, "wiring")


def needs_smooth_pixels(batch):
    rough = np.abs(np.diff(batch, axis=1)).mean(axis=(1, 2, 3)) > 0.07
    return np.where(rough[:, None], -1, 1) * kit.nearest_colour(batch)


def test_an_assumed_resize_may_not_decide_the_verdict(good):
    with pytest.raises(
        CrackQAError, match=r"(?s)pillow-nearest: 0%.*Which resize does production use"
    ):
        evaluate(needs_smooth_pixels, good, preprocess={"size": 8})
    assert evaluate(needs_smooth_pixels, good, preprocess=SMALL)
    assert evaluate(kit.nearest_colour, good, preprocess={"size": 8})
    wrong = evaluate(needs_smooth_pixels, good, preprocess={"size": 8, "resize": "pillow-nearest"})
    assert cure(wrong) == {"preprocess": {"resize": "skimage"}}
