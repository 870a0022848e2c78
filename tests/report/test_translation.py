import io
import re
import shutil
from string import Formatter

import pytest
from babel.messages.pofile import read_po
from jinja2 import Environment, nodes

from crackqa import evaluate
from crackqa.i18n import catalogue
from crackqa.report import terminal

import kit
import messages

SOURCE = read_po(io.BytesIO((messages.PACKAGE / "locale/zh/LC_MESSAGES/crackqa.po").read_bytes()))
CHINESE = {
    (one.id[0] if one.pluralizable else one.id): one.string[0] if one.pluralizable else one.string
    for one in SOURCE
    if one.id
}


def fields(message):
    return {(name, form) for _, name, form, _ in Formatter().parse(message) if name}


def test_every_message_is_translated_with_its_values():
    assert set(messages.all_messages()) == CHINESE.keys()
    assert [m for m, own in CHINESE.items() if not own or fields(m) != fields(own)] == ["{id}"]


def test_the_compiled_catalogue_is_that_of_its_source():
    compiled = catalogue("zh")
    for message, own in CHINESE.items():
        assert own in (compiled.gettext(message), compiled.ngettext(message, "", 2))


@pytest.mark.parametrize("file", sorted(messages.PACKAGE.rglob("*.html")), ids=lambda f: f.name)
def test_no_template_has_words_of_its_own(file):
    parts = Environment().parse(file.read_text("utf-8")).find_all(nodes.TemplateData)
    text = re.sub(r"<[^>]*>", " ", " ".join(part.data for part in parts))
    assert set(re.findall(r"[A-Za-z]{2,}", text)) <= {"sha"}


def test_a_chinese_run_has_no_english_but_ids(checkpoint, tmp_path):
    data = kit.make_set(tmp_path / "集", kit.with_mistakes(2, 0, 9))
    (data / "0/注.md").write_text("")
    shutil.copytree(data / "1", tmp_path / "训")
    paths = kit.relative_paths(data)
    rows = [("path", "label", "路"), *((path, path[0], path[-5]) for path in paths)]
    result = evaluate(
        checkpoint,
        kit.write_csv(data / "集.csv", rows),
        language="zh",
        train=tmp_path / "训",
        baseline=kit.answers_csv(tmp_path / "旧.csv", data),
        survey=kit.make_set(tmp_path / "巡", kit.diagonal(8), seed=999),
        robustness={"darker": 0.0},
        production={"prevalence": 0.1, "review_below": 0.4, "max_size_mb": 1},
        thresholds={"slice": {"路": 0.5}, "macro_f1": False, "accuracy": 0.8},
        min_images=20,
    )
    result.write_reports(tmp_path)
    texts = ["\n".join(line for line, _ in terminal.summary(result.record, None))]
    for name in ("summary.md", "signoff.html", "report.html"):
        whole = (tmp_path / name).read_text("utf-8").partition('<section id="reproduce">')[0]
        texts.append(
            re.sub(r"(?s)<style>.*?</style>|<[^>]*>|&\w+;|\\", " ", whole.replace("\\_", "_"))
        )
    for text in texts:
        assert "不通过" in text
        text = re.sub(
            r"[\w.:\\-]*[/\\][\w./\\-]*|\w+[_.\[][\w.\[\]]+|\b[0-9a-f]{12,}", "", text, flags=re.A
        )
        ids = {"accuracy", "repeatable", "size", "corrections", "recall", "slice", "robustness"}
        names = {"crackqa", "doctor", "checkpoint", "model", "sha", "csv", "ava", "cript"}
        assert set(re.findall("[a-z]{3,}", text)) <= ids | names
