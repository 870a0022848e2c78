"""Our part of the HTML report: it reads without a script, and needs no network."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from crackqa.checks import CHECKS
from crackqa.metrics.definitions import FORMULAS
from crackqa.record import Record
from crackqa.report import words
from crackqa.report.chart_process import Charts
from crackqa.report.gallery import GalleryBuilder
from crackqa.report.templating import environment, static, styled
from crackqa.scoring.pictures import PictureService
from crackqa.settings.schema import as_builtins

MOST_GATES = 400
_MOST_FINDINGS = 110
_PICTURE_BYTES = 3_700_000  # of 5 MB; the rest is for the charts, the tables and a font
_BYTES_A_GATE = 2_000
_BYTES_A_CLASS = 8_000


def page(record: Record, pictures: PictureService | None, charts: Callable[[], Charts]) -> str:
    """`charts` waits for another process, so it is called last, and only with `pictures`."""
    templates = environment(record.language, record=record)
    template = templates.get_template("page.html")
    values: dict[str, Any] = {"settings": _without_blanks(record.settings), "charts": None}
    if pictures is not None:
        templates.get_template("results.html")
        tables = _BYTES_A_GATE * min(len(record.gates), MOST_GATES)
        budget = _PICTURE_BYTES - tables - _BYTES_A_CLASS * min(len(record.classes), 200)
        gallery = GalleryBuilder(record, pictures, budget)
        findings = record.findings[:_MOST_FINDINGS]
        values["findings"] = list(zip(findings, gallery.of_findings(findings), strict=True))
        values["sections"] = []
        for check in CHECKS:
            details = record.details.get(check.name, getattr(record, check.name, None))
            if check.section and details:
                own = {"check": check, "details": details, "gallery": gallery}
                section = templates.from_string(check.section).render(own)
                values["sections"].append((check, Markup(section)))
        values["applied"] = as_builtins(record.data.corrections)
        values["groups"] = gallery.groups()
        gallery.close()
        values["charts"] = charts()
    gates = words.most_telling(record.gates, MOST_GATES)
    body = styled(template.render(values, formulas=FORMULAS, gates=gates), "page.css", "viewer.css")
    scripts = "".join(map(static, ("tables.js", "viewer.js", "review.js")))
    return f"{body}<script>{{{scripts}}}</script>" if pictures else body


def _without_blanks(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    pruned = {key: _without_blanks(value) for key, value in settings.items()}
    return {key: value for key, value in pruned.items() if value not in (None, {}, [], ())}
