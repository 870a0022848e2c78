"""Our part of the HTML report: static, with no need of a script or a network."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from crackqa import text
from crackqa.checking import wording
from crackqa.checks import CHECKS
from crackqa.i18n import _, translated
from crackqa.metrics.definitions import FORMULAS
from crackqa.record import Record
from crackqa.report import words
from crackqa.report.chart_process import Charts
from crackqa.report.fonts import font_face
from crackqa.report.gallery import GalleryBuilder, data_uri
from crackqa.scoring.pictures import PictureService

MOST_GATES = 400
_MOST_FINDINGS = 110
_TEMPLATES = Path(__file__).parent / "templates"
_PICTURE_BYTES = 3_900_000  # of 5 MB; the rest is for the charts, the tables and a font
_BYTES_A_GATE = 2_000
_BYTES_A_CLASS = 8_000


def page(record: Record, pictures: PictureService | None, charts: Callable[[], Charts]) -> str:
    """`charts` waits for another process, so it is called last, and only with `pictures`."""
    environment = _environment(record)
    template = environment.get_template("page.html")
    values: dict[str, Any] = {"settings": _without_blanks(record.settings), "charts": None}
    if pictures is not None:
        environment.get_template("results.html")
        tables = _BYTES_A_GATE * min(len(record.gates), MOST_GATES)
        budget = _PICTURE_BYTES - tables - _BYTES_A_CLASS * min(len(record.classes), 200)
        gallery = GalleryBuilder(record, pictures, budget)
        findings = [one for one in record.findings if one.role != "cause"][:_MOST_FINDINGS]
        values["findings"] = list(zip(findings, gallery.of_findings(findings), strict=True))
        values["sections"] = []
        for check in CHECKS:
            details = record.details.get(check.name, getattr(record, check.name, None))
            if check.section and details:
                own = {"check": check, "details": details, "gallery": gallery}
                section = environment.from_string(check.section).render(own)
                values["sections"].append((check, Markup(section)))
        values |= {"groups": gallery.groups(), "charts": charts()}
    gates = words.most_telling(record.gates, MOST_GATES)
    body = template.render(values, formulas=FORMULAS, gates=gates)
    style = (_TEMPLATES / "page.css").read_text(encoding="utf-8")
    return f"<style>{font_face(body)}{style}</style>{text.printable(body)}"


def _environment(record: Record) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: translated(value, record.language),
    )
    for one in (text.percent, text.plain_percent, text.points, text.counted, text.listing):
        environment.filters[one.__name__] = one
    environment.filters |= {
        "number": "{:,}".format,
        "plain": environment.finalize,
        "sentence_case": lambda words: _sentence_case(translated(words, record.language)),
        "png": lambda content: data_uri(content, "png"),
        "json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    ids = itertools.count()
    environment.globals.update(words=words, wording=wording, record=record, next_id=ids.__next__)
    environment.globals["_"] = _
    environment.globals["parts"] = environment.get_template("parts.html").module
    return environment


def _without_blanks(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    pruned = {key: _without_blanks(value) for key, value in settings.items()}
    return {key: value for key, value in pruned.items() if value not in (None, {}, [], ())}


def _sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]
