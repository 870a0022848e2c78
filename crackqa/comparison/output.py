"""A ranking or a history as terminal lines, compare.html and compare.json."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from crackqa.checking.wording import VERDICTS
from crackqa.comparison.candidates import Ranking
from crackqa.comparison.releases import History
from crackqa.i18n import _, joined, translated
from crackqa.report.templating import document, environment, styled
from crackqa.report.terminal import table
from crackqa.settings.schema import as_builtins
from crackqa.text import counted, listing, percent

_AGAINST_BEST = {"best": _("best"), "tied": _("tied"), "worse": _("worse"), None: ""}


def write(result: Ranking | History, folder: Path, language: str) -> list[str]:
    """Returns the lines for the terminal."""
    is_ranking = isinstance(result, Ranking)
    title = _("Candidates, the best first") if is_ranking else _("Releases over time")
    rows, notes = list(_rows(result)), list(_notes(result))
    template = environment(language).get_template("compare.html")
    body = template.render(
        title=title, result=result, is_ranking=is_ranking, rows=rows, notes=notes
    )
    page = document(translated(title, language), styled(body, "page.css"), language)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "compare.html").write_text(page, "utf-8")
    content = json.dumps(as_builtins(result), indent=1, ensure_ascii=False)
    (folder / "compare.json").write_text(f"{content}\n", "utf-8", "backslashreplace")
    lines = table([[translated(cell, language) for cell in row] for row in rows])
    where = _("Report: {file}", file=folder / "compare.html")
    return [*lines, "", *(translated(line, language) for line in (*notes, where))]


def _rows(result: Ranking | History) -> Iterator[Sequence[str]]:
    """The headings first."""
    shared = _("Model"), _("Verdict"), _("Accuracy"), _("Weakest class")
    if isinstance(result, Ranking):
        yield *shared, _("Size"), _("Against the best"), _("Failed gates")
        names = _short([one.model for one in result.candidates])
        for name, one in zip(names, result.candidates, strict=True):
            size = "" if one.size_mb is None else f"{one.size_mb:,.2f} MB"
            figures = _figures(one.accuracy, one.worst_class, one.worst_recall)
            p = None if one.p_value is None else f"(p = {one.p_value:.2g})"
            yield (
                name,
                VERDICTS[one.verdict],
                *figures,
                size,
                joined(" ", _AGAINST_BEST[one.against_best], p),
                listing(one.failed, 2),
            )
    else:
        yield _("Time (UTC)"), *shared, _("What changed in the exam"), _("Eased")
        for release in result.releases:
            figures = _figures(release.accuracy, release.worst_class, release.worst_recall)
            run = release.time[:16].replace("T", " "), Path(release.model or "").name
            yield (
                *run,
                VERDICTS[release.verdict],
                *figures,
                listing(release.exam_changed),
                listing(release.eased, 2),
            )


def _figures(accuracy: float | None, worst: str | None, recall: float | None) -> tuple[str, str]:
    if accuracy is None or recall is None:
        return "", ""
    return percent(accuracy), f"{worst} {percent(recall)}"


def _short(paths: list[str]) -> list[str]:
    """Without the folders that they share."""
    with suppress(ValueError):  # they lie on several drives
        shared = os.path.commonpath([os.path.dirname(path) for path in paths])
        return [Path(path).relative_to(shared).as_posix() for path in paths]
    return paths


def _notes(result: Ranking | History) -> Iterator[str]:
    if isinstance(result, History):
        yield _("Figures on either side of a change in the exam cannot be compared.")
        return
    for one in result.candidates:
        if one.error:
            yield joined(": ", Path(one.model).name, one.error)
    if any("no_leakage" in one.failed for one in result.candidates):
        yield _("The set overlaps the training images, so this ranking cannot be trusted.")
    if any(one.verdict == "incomplete" for one in result.candidates):
        yield _("Incomplete means that only the tests in `require` are left, which were not run.")
    if eased := result.candidates[0].eased:
        yield _("easier than the default: {eased}", eased=listing(eased, 12))
    yield _(
        "On {images} of {data}. Tied means not shown to be less accurate, by a paired test that "
        "allows for the number compared.",
        images=counted(result.images, "image"),
        data=result.data,
    )
    yield _("Choosing on this set flatters the winner, so gate it on other images if you can.")
