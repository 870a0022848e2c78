import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

import kit

NAMES = ["width<3mm", "<b>x", "$a_b$", "块状裂纹", "_ひび割れ"]
HOSTILE_FILE = "<img src=x>.png"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and "CI" not in os.environ:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )


@pytest.fixture(scope="module")
def report(tmp_path_factory, checkpoint):
    """A rejected run with every section, and markup wherever a user's text goes."""
    root = tmp_path_factory.mktemp("run")
    data = kit.make_set(root / "set", kit.with_mistakes(1, 0, 5) + kit.with_mistakes(3, 4, 1, 1))
    (data / "1/000.png").rename(data / "1" / HOSTILE_FILE)
    shutil.copytree(data / "2", root / "train", ignore=lambda _, names: names[2:])
    paths = kit.relative_paths(data)
    kit.write_csv(
        data / "set.csv",
        [("path", "label", "road"), *((p, p[0], "<script>alert(1)</script>") for p in paths)],
    )
    kit.answers_csv(root / "old.csv", data)
    (root / "crackqa.toml").write_text(
        f'classes = {NAMES}\nno_crack = "_ひび割れ"\ntrain = "train"\nbaseline = "old.csv"\n'
        "[thresholds.slice]\nroad = 0.99\n[robustness]\nshadow = 0.5",
        encoding="utf-8",
    )
    command = [sys.executable, "-m", "crackqa", "run", checkpoint, data / "set.csv"]
    assert subprocess.run(command, cwd=root).returncode == 1
    return root / "reports/report.html"


@pytest.fixture
def visit(browser, report):
    faults, contexts = [], []

    def open_page(width=1280, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("data:", report.as_uri())) or faults.append(r.url),
        )
        page.goto(report.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def on_screen(locator):
    return 0 <= locator.bounding_box()["y"] < 800


@pytest.mark.parametrize("scripts", [True, False])
def test_a_cell_leads_to_its_images_and_one_enlarges(visit, scripts):
    page = visit(java_script_enabled=scripts)
    group = page.locator("#cell-1-0")
    assert not on_screen(group)
    page.locator('.matrix a[href="#cell-1-0"]').click()
    assert on_screen(group)
    assert group.locator(".card").count() == 5
    card = group.locator(".card", has_text=HOSTILE_FILE)
    picture, given = card.locator("img").all()
    assert not given.is_visible()
    picture.click()
    assert picture.bounding_box()["height"] > 500
    assert given.bounding_box()["x"] > picture.bounding_box()["x"]
    page.mouse.click(640, 20)
    assert not given.is_visible()
    assert on_screen(card)


def test_the_first_screen_decides(visit):
    page = visit()
    for words in (
        "Rejected",
        "TF1 checkpoint",
        "set.csv",
        "Not checked",
        "<b>x: recall 83.9% (26/31)",
    ):
        assert on_screen(page.locator(".crackqa").get_by_text(words).first)
    matrix, bars = (image.bounding_box() for image in page.locator(".charts img").all())
    assert (matrix["y"], matrix["width"] > 500) == (bars["y"], True)


def test_users_text_stays_text(visit):
    page = visit()
    assert (
        page.locator("img[src=x], .crackqa script, #results-table b, #results-table script").count()
        == 0
    )
    for name in NAMES:
        assert f"test_recall[{name}]" in page.locator("#results-table").inner_text()
    assert "road = <script>alert(1)</script>" in page.locator("#slices").inner_text()
    assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]


def test_no_cjk_text_is_left_to_a_font_that_lacks_it(visit):
    page = visit()
    tools = page.context.new_cdp_session(page)
    tools.send("DOM.enable"), tools.send("CSS.enable")
    root = tools.send("DOM.getDocument")["root"]["nodeId"]
    for selector in ("#gates tbody tr:nth-child(4) th", "#field-tests thead th:nth-child(7)"):
        node = tools.send("DOM.querySelector", {"nodeId": root, "selector": selector})
        fonts = tools.send("CSS.getPlatformFontsForNode", node)["fonts"]
        assert [font["glyphCount"] for font in fonts if font["isCustomFont"]] == [4]


def test_every_section_has_its_pictures_with_alt_text(visit):
    page = visit()
    for section in ("mistakes", "baseline", "field-tests", "findings"):
        assert page.locator(f"#{section} img").count() >= 2
    assert page.eval_on_selector_all(
        ".crackqa img", "all => all.every(i => i.alt && i.naturalWidth)"
    )
    assert page.eval_on_selector_all(
        ".crackqa nav a", "all => all.every(a => document.querySelector(a.hash))"
    )


def test_it_fits_a_narrow_window_and_prints(visit):
    page = visit(width=375)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.set_viewport_size({"width": 700, "height": 800})
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert page.locator("#mistakes img").first.is_visible()
