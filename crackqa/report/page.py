"""Our part of the pytest-html report: static HTML that needs no script and no network."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path

import jinja2

from crackqa import text
from crackqa.evaluation import Evaluation
from crackqa.metrics.definitions import FORMULAS
from crackqa.record import Record
from crackqa.report import words
from crackqa.report.chart_process import Charts
from crackqa.report.fonts import font_face
from crackqa.report.gallery import Gallery, GalleryBuilder
from crackqa.report.pictures import data_uri

MOST_GATES = 400
_PICTURE_BYTES = 3_900_000  # of 5 MB; the rest is for the charts, the tables and a font
_BYTES_A_GATE = 2_000
_BYTES_A_CLASS = 8_000


def gallery_for(evaluation: Evaluation) -> Gallery:
    record = evaluation.record
    tables = _BYTES_A_GATE * min(len(record.gates), MOST_GATES)
    charts = _BYTES_A_CLASS * min(len(record.classes), 200)
    return GalleryBuilder(evaluation).gallery(_PICTURE_BYTES - tables - charts)


def page(
    record: Record,
    charts: Callable[[], Charts] | None = None,
    gallery: Callable[[], Gallery] = Gallery,
) -> str:
    """`charts` and `gallery` wait for work done elsewhere, so they are called last."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": text.percent,
        "points": text.points,
        "counted": text.counted,
        "listing": text.listing,
        "png": lambda content: data_uri(content, "png"),
        "json": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {"words": words, "next_id": itertools.count().__next__, "record": record}
    names = ("page.html", "parts.html", *(["results.html", "checks.html"] if charts else []))
    templates = [environment.get_template(name) for name in names]
    body = templates[0].render(
        charts=charts and charts(),
        gallery=gallery(),
        formulas=FORMULAS,
        gates=words.most_telling(record.gates, MOST_GATES),
        settings=_without_blanks(record.settings),
    )
    style = (Path(__file__).parent / "templates" / "page.css").read_text(encoding="utf-8")
    return f"<style>{font_face(body)}{style}</style>{text.printable(body)}"


def _without_blanks(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    pruned = {key: _without_blanks(value) for key, value in settings.items()}
    return {key: value for key, value in pruned.items() if value not in (None, {}, [], ())}
