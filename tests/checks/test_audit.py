import shutil

import numpy as np
from PIL import Image

from crackqa import evaluate

import kit


def test_findings_about_the_set(tmp_path):
    root = kit.make_set(tmp_path, kit.diagonal(40))
    assert evaluate(kit.nearest_colour, root).findings == []
    Image.open(root / "0/001.png").save(root / "0/resaved.jpg", quality=85)
    shutil.copy(root / "1/002.png", root / "2/mislabelled.png")
    Image.fromarray(np.full((32, 32, 3), 70, "uint8")).save(root / "4/lens_cap.png")
    result = evaluate(kit.nearest_colour, root)
    assert result.accepted
    assert {found.kind: found.files for found in result.findings} == {
        "duplicate": ["0/001.png", "0/resaved.jpg"],
        "conflicting_labels": ["1/002.png", "2/mislabelled.png"],
        "blank": ["4/lens_cap.png"],
        "suspect_label": ["2/mislabelled.png"],
    }


def test_a_quarter_turn_may_change_the_label_and_a_flip_may_not(tmp_path):
    root = kit.make_set(tmp_path, kit.diagonal(40))
    Image.open(root / "0/001.png").rotate(90).save(root / "1/turned.png")
    Image.open(root / "0/002.png").rotate(180).save(root / "1/flipped.png")
    found = kit.finding(evaluate(kit.nearest_colour, root), "conflicting_labels")
    assert found.files == ["0/002.png", "1/flipped.png"]
