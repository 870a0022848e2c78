import html
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib import font_manager
from PIL import Image

from crackqa import evaluate
from crackqa.report import charts, markdown
from crackqa.report.page import gallery_for

import kit

PIECES = [*"\\`*_[]()<>#!|~&$@:-+. a1", "<b>", "&amp;", "http://", "www.", "![a](b)"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_markdown_shows_text_as_it_is(plain):
    table = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(f"| x {markdown.text(plain)} |\n|---|")
    )
    [cell] = re.findall(r"<th>(.*)</th>", table)
    assert "<" not in cell
    assert html.unescape(cell).replace("\u2060", "").split() == ["x", *plain.split()]


def spec(names, tmp_path, language="en"):
    return {
        "counts": np.eye(len(names), dtype=int).tolist(),
        "names": names,
        "plain_names": [f"class {index}" for index in range(len(names))],
        "thresholds": [0.9] * len(names),
        "language": language,
        "demo": False,
        "matrix_file": tmp_path / "matrix.png",
        "bars_file": tmp_path / "bars.png",
    }


@pytest.mark.parametrize("has_font", [True, False])
def test_no_chart_has_an_empty_box(has_font, tmp_path, monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    if not has_font:
        monkeypatch.setattr(charts, "bundled_font", lambda: None)
    names = ["龟裂裂纹", "ひび割れ", "$\\nonsense$"]
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        drawn = charts.draw(spec(names, tmp_path, "zh"))
    assert drawn["labels"] == (names if has_font else ["class 0", "class 1", names[2]])


@pytest.mark.parametrize("classes", [2, 40])
def test_the_links_lie_on_the_cells(classes, tmp_path):
    left, top, width, height = charts.draw(spec([f"name {i}" for i in range(classes)], tmp_path))[
        "box"
    ]
    picture = Image.open(tmp_path / "matrix.png").convert("L")
    assert width * picture.width / classes >= 24
    for row, column in [(0, 0), (classes - 1, classes - 1), (0, classes - 1)]:
        x, y = left + width * (column + 0.15) / classes, top + height * (row + 0.15) / classes
        assert (picture.getpixel((int(x * picture.width), int(y * picture.height))) < 100) == (
            row == column
        )


def test_a_hundred_classes_of_noisy_mistakes_stay_under_5_mb(cli, tmp_path):
    random, rows = np.random.RandomState(0), [("path", "predicted")]
    for label in range(100):
        (tmp_path / f"set/{label}").mkdir(parents=True)
        for number in range(8):
            Image.fromarray(random.randint(0, 255, (200, 200), "uint8")).save(
                tmp_path / f"set/{label}/{number}.jpg"
            )
            rows.append((f"{label}/{number}.jpg", random.randint(100)))
    kit.write_csv(tmp_path / "p.csv", rows)
    assert cli("run", "p.csv", "set", "--baseline", "p.csv", "--train", "set").returncode == 1
    page = tmp_path / "reports/report.html"
    assert page.stat().st_size < 5_000_000
    assert "the rest are left out here" in page.read_text()
    assert (tmp_path / "reports/summary.md").stat().st_size < 60_000


@pytest.mark.parametrize("cache", [True, False])
def test_a_card_is_the_same_from_a_picture_at_hand(cache, checkpoint, weak):
    result = evaluate(checkpoint, weak, cache=cache)
    assert len(result.given) == 3
    [group] = gallery_for(result).groups
    assert [card.given is not None for card in group.cards] == [True] * 3
    assert gallery_for(replace(result, given={})).groups == [group]
