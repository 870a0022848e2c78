import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from crackqa import evaluate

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

    def open_page(width=1280, height=800, name=report.name, **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("data:", report.parent.as_uri())) or faults.append(r.url),
        )
        page.goto(report.with_name(name).as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def on_screen(locator):
    return 0 <= locator.bounding_box()["y"] < 800


def test_without_a_script_a_cell_leads_to_its_images_and_one_enlarges(visit):
    page = visit(java_script_enabled=False)
    group = page.locator("#cell-1-0")
    assert not on_screen(group)
    page.locator('.matrix a[href="#cell-1-0"]').click()
    assert on_screen(group)
    assert group.locator(".card").count() == 5
    picture, given = group.locator(".card", has_text=HOSTILE_FILE).locator("img").all()
    assert not given.is_visible()
    picture.click()
    assert min(picture.bounding_box()["height"], given.bounding_box()["height"]) > 500
    assert not page.locator("#start-review").is_visible()


def test_the_viewer_by_keyboard(visit):
    page = visit()
    first, second = page.locator("#cell-1-0 .open").all()[:2]
    first.focus()
    place, history = page.evaluate("[scrollY, history.length]")
    page.keyboard.press("Enter")
    for key in ["Tab"] * 15 + ["Shift+Tab"] * 20:
        page.keyboard.press(key)
        assert page.evaluate("!!document.activeElement.closest('#viewer')")
    page.locator("#viewer .close").focus()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#viewer-name") == second.locator("img").get_attribute("alt")
    page.keyboard.press("Escape")
    assert not page.locator("#viewer").is_visible()
    expect(second).to_be_focused()
    assert page.evaluate("[scrollY, history.length]") == [place, history]


def swipe(page, across, down):
    tools = page.context.new_cdp_session(page)
    for kind, share in [("touchStart", 0), *(("touchMove", n / 4) for n in range(1, 5))]:
        point = {"x": 250 + share * across, "y": 400 + share * down}
        tools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    tools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_the_viewer_by_touch(visit):
    page = visit(390, 720, has_touch=True, is_mobile=True)
    page.locator('.matrix a[href="#cell-1-0"]').tap()
    page.locator("#cell-1-0 .open").first.tap()
    place = page.evaluate("scrollY")
    swipe(page, 0, -250)
    assert page.evaluate("scrollY") == place
    for part in ("#viewer-name", "#viewer > .caption", "#viewer .own img", "#viewer .choices"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    swipe(page, -150, 0)
    expect(page.locator("#viewer .place")).to_contain_text("2 /")
    page.locator("[data-choice=exclude]").tap()
    expect(page.locator("#viewer .answer")).to_have_text("excluded")


def test_a_review_goes_round(browser, checkpoint, weak, tmp_path):
    def review(result, keys):
        """Presses the key for each image of the queue that has one."""
        result.write_reports(tmp_path / "reports")
        page = browser.new_context().new_page()
        page.goto((tmp_path / "reports/report.html").as_uri())
        page.click("#start-review")
        for _ in range(page.locator("#queue .card").count()):
            assert "The model said" not in page.inner_text("main")
            if key := keys.get(page.inner_text("#viewer-name")):
                page.keyboard.press(key)
                assert "The model said" in page.inner_text("#viewer .answer")
                page.fill("#viewer input", '=1+1, "wet"')
                page.locator("#viewer .next").focus()
            page.keyboard.press("ArrowRight")
        page.reload()
        with page.expect_download() as download:
            page.locator(".save").first.click()
        download.value.save_as(tmp_path / "corrections.csv")
        page.context.close()
        return evaluate(checkpoint, weak, corrections=tmp_path / "corrections.csv")

    first = evaluate(checkpoint, weak)
    queue = first.record.details["label_review"]["queue"]
    assert (len(queue), {"2/000.png", "2/001.png", "2/002.png"} <= set(queue)) == (23, True)
    second = review(first, {"2/000.png": "1", "2/001.png": "k"})
    assert second.matrix.counts[:3, 0].tolist() == [31, 0, 2]
    assert '"2/001.png","' in (saved := (tmp_path / "corrections.csv").read_text("utf-8"))
    assert "block" not in saved
    third = review(second, {"2/002.png": "x"})
    rows = {row.path: (row.label, row.exclude, row.note) for row in third.record.data.corrections}
    assert rows == {
        "2/000.png": ("longitudinal", False, '=1+1, "wet"'),
        "2/001.png": ("block", False, '=1+1, "wet"'),
        "2/002.png": ("block", True, '=1+1, "wet"'),
    }


@pytest.mark.parametrize("name", ["report.html", "signoff.html"])
@pytest.mark.parametrize("width", [1280, 390])
def test_axe_finds_nothing_serious(name, width, visit):
    if "CRACKQA_AXE" not in os.environ:
        pytest.skip("set CRACKQA_AXE to the axe.min.js of axe-core")
    page = visit(width, name=name)
    page.add_script_tag(path=os.environ["CRACKQA_AXE"])

    def serious():
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        grave = (one for one in found if one["impact"] in ("serious", "critical"))
        return [(one["id"], one["nodes"][0]["html"][:200]) for one in grave]

    assert serious() == []
    if name == "report.html":
        page.locator("#mistakes .open").first.click()
        assert serious() == []


def test_a_table_on_a_phone_says_that_it_scrolls_and_keeps_its_names(visit):
    table = visit(390).locator("#gates .wide").first
    expect(table).to_have_attribute("data-more", re.compile("Scroll sideways"))
    table.evaluate("table => table.scrollLeft = 1000")
    assert 0 <= table.locator("tbody th").first.bounding_box()["x"] < 30


def test_failures_are_marked_and_come_first(visit):
    page = visit()
    assert "pavement that was trained on" in page.inner_text("#first li")
    assert page.eval_on_selector_all(
        "#first a", "all => all.every(a => document.querySelector(a.hash))"
    )
    assert page.inner_text("#slices tr.bad .result") == "FAIL"
    assert page.locator("#cell-1-0 .mark").all_inner_texts() == ["turned wrong"] * 5
    assert re.search("sha256 [0-9a-f]{64}", page.inner_text("#baseline"))


def test_two_tabs_lose_no_choice(visit, report):
    one = visit()
    (other := one.context.new_page()).goto(report.as_uri())
    for page, place in ((one, 0), (other, 1)):
        page.locator("#queue .open").nth(place).click()
        page.keyboard.press("k")
    other.reload()
    for page in (one, other):
        expect(page.locator(".tally")).to_have_text("Reviewed: 2")


def test_a_crowded_signoff_names_every_easing_on_one_page(browser, tmp_path):
    names = [
        f"{letter} " + "longitudinal cracking of the surface course " * 2 for letter in "abcde"
    ]
    thresholds = {"recall": 0.7, "accuracy": False, "macro_f1": 0.5, "precision": 0.6, "f1": 0.6}
    settings = {"classes": names, "thresholds": thresholds, "min_images": 5}
    data = kit.make_set(tmp_path / "set", kit.diagonal(6))
    evaluate(kit.nearest_colour, data, production={"review_below": 0.1}, **settings).write_reports(
        tmp_path
    )
    page = browser.new_page()
    page.goto((tmp_path / "signoff.html").as_uri())
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1
    for words in ("“accuracy”: no limit", "5, not 30", "was 70%", "was 50%", "left to a person"):
        assert words in page.inner_text("ul")
    page.close()


def test_the_signoff_is_one_page_in_plain_words(visit, report):
    page = visit(name="signoff.html")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1
    words = page.inner_text("main")
    assert all(part in words for part in ("Rejected", "set.csv", "Signature", "<b>x: recall"))
    assert kit.read_verdict(report.parent)["model"]["sha256"] in words
    assert not re.search(r"/tmp|--\w|\[|[a-z]_[a-z]{2}", words)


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
    for selector in ("#gates tbody tr:nth-child(4) th", "#field-tests thead th:nth-child(8)"):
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
