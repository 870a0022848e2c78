import gettext
import html
import io
import pickle
import re
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib import font_manager
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.i18n import translated
from crackqa.report import chart_process, charts, markdown
from crackqa.report.gallery import GalleryBuilder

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


def spec(names, language="en"):
    return {
        "counts": np.eye(len(names), dtype=int).tolist(),
        "names": names,
        "plain_names": [f"class {index}" for index in range(len(names))],
        "thresholds": [0.9] * len(names),
        "words": {key: translated(text, language) for key, text in chart_process._WORDS.items()},
        "plain_words": chart_process._WORDS,
    }


@pytest.mark.parametrize("has_font", [True, False])
def test_no_chart_has_an_empty_box(has_font, monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    if not has_font:
        monkeypatch.setattr(charts, "bundled_font", lambda: None)
    names = ["龟裂裂纹", "ひび割れ", "$\\nonsense$"]
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each missing glyph
        drawn = charts.draw(spec(names, "zh"))
    assert drawn["labels"] == (names if has_font else ["class 0", "class 1", names[2]])


@pytest.mark.parametrize("classes", [2, 40])
def test_the_links_lie_on_the_cells(classes):
    drawn = charts.draw(spec([f"name {i}" for i in range(classes)]))
    left, top, width, height = drawn["box"]
    picture = Image.open(io.BytesIO(bytes.fromhex(drawn["pictures"][0]))).convert("L")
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
    assert len(result.pictures._resized) == 3
    [group] = GalleryBuilder(result.record, result.pictures, 10**6).groups()
    assert [card.given is not None for card in group.cards] == [True] * 3
    result.pictures._resized.clear()
    assert GalleryBuilder(result.record, result.pictures, 10**6).groups() == [group]


def test_the_library_writes_the_command_s_files(cli, checkpoint, weak, tmp_path):
    cli("run", checkpoint, weak)
    ours, theirs = tmp_path / "library", tmp_path / "reports"
    evaluate(checkpoint, weak).write_reports(ours)
    assert {file.name for file in ours.iterdir()} == {file.name for file in theirs.iterdir()}
    for name in ("summary.md", "predictions.csv", "confusion_matrix.png", "stacked_bars.png"):
        assert (ours / name).read_bytes() == (theirs / name).read_bytes()
    assert kit.read_verdict(ours)["gates"] == kit.read_verdict(theirs)["gates"]
    assert "block taken for longitudinal" in (ours / "report.html").read_text()
    with pytest.raises(CrackQAError, match="would overwrite"):
        evaluate(checkpoint, weak, baseline=ours / "predictions.csv").write_reports(ours)


def test_a_gate_s_sentence_is_translated_but_not_the_user_s_words(weak, tmp_path, monkeypatch):
    class Capitals(gettext.NullTranslations):
        def gettext(self, message):
            return re.sub(r"(^|\})[^{]*", lambda found: found[0].upper(), message)

    monkeypatch.setattr("crackqa.i18n.catalogue", lambda language: Capitals())
    result = evaluate(kit.nearest_colour, weak, classes=["a", "b", "{c}", "d", "e"])
    pickle.loads(pickle.dumps(result)).write_reports(tmp_path)
    for name in ("report.html", "summary.md"):
        assert "{c}: RECALL 90.0% (27/30) DOES NOT EXCEED 90%" in (tmp_path / name).read_text()
    assert "{c}: recall 90.0% (27/30) does not" in (tmp_path / "verdict.json").read_text()


def test_an_incomplete_page_shows_code_as_code(good, tmp_path):
    evaluate(kit.nearest_colour, good, require=["<b>"]).write_reports(tmp_path)
    body = (tmp_path / "report.html").read_text("utf-8").partition("<script>")[0]
    assert "<code>from crackqa.suite import *</code>" in body
    assert "`" not in body
    assert "Did not report: &lt;b&gt;." in body
