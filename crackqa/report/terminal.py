"""The last lines on the terminal: a short table, the verdict and the report's path."""

import unicodedata
from collections.abc import Iterator, Sequence

from crackqa.checking import wording
from crackqa.i18n import _, joined, translated
from crackqa.record import Record
from crackqa.report import priorities, words
from crackqa.text import counted, listing, printable

_MOST_ROWS = 24
_COLOURS = {"accepted": "green", "incomplete": "yellow", "rejected": "red", "error": "red"}

Line = tuple[str, str | None]
"""Text, and its colour."""


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (zip(row, widths, strict=True) for row in cells)
    return ["  ".join(c + " " * (width - _width(c)) for c, width in row).rstrip() for row in padded]


def summary(record: Record, report: str | None) -> Iterator[Line]:
    verdict = words.verdict_line(record), _COLOURS[record.verdict]
    where = _("Report: {file}", file=report) if report else _("No report was written.")
    for text, colour in (*_details(record), verdict, (where, None)):
        yield printable(translated(text, record.language)), colour


def _details(record: Record) -> Iterator[Line]:
    inputs: dict[str, str] = {_("Settings"): words.settings_file(record)}
    if record.metrics:
        inputs[_("Model")] = f"{words.judged_model(record)} ({record.model.format})"
        images = counted(record.data.images, "image")
        inputs[_("Data")] = _("{path} ({figures})", path=record.data.path, figures=images)
        inputs[_("Classes")] = listing(words.mapping(record), 12)
        inputs |= {**words.inputs(record), _("Assumed"): words.assumed(record)}
    for label, line in inputs.items():
        if line:
            name = translated(_("{label}:", label=label), record.language)
            yield joined(" ", name + " " * (9 - _width(name)), line), None
    if record.error is not None:
        yield f"\n{record.error}\n", None
        return
    if record.demo:
        yield words.DEMO, "yellow"
    yield from _paragraph(*words.summaries(record))
    failed = priorities.failed_gates(record)[:_MOST_ROWS]
    yield from _paragraph(*(gate.message for gate in failed), colour="red")
    findings = ((one.message, one.toml and f"{one.toml}\n") for one in words.findings(record))
    yield from _paragraph(*(joined("\n\n", *parts) for parts in findings))
    yield from _paragraph(words.missing(record) if record.missing else None, colour="yellow")
    if command := words.next_step(record):
        yield from _paragraph(_("To rule out a wiring fault: {command}", command=command))
    yield "", None
    if record.metrics:
        shown = words.most_telling(record.gates, _MOST_ROWS)
        rows = [words.headings(record), *map(wording.row, shown)]
        colours = [None, *("red" if gate.passed is False else None for gate in shown)]
        lines = table([[translated(cell, record.language) for cell in row] for row in rows])
        yield from zip(lines, colours, strict=True)
        if more := len(record.gates) - len(shown):
            yield _("… and {more:,} more gates, in the report", more=more), None
        yield "", None
    if first := priorities.first_lines(record):  # last, since that is what stays on the screen
        yield _("{label}:", label=priorities.heading(record)), None
        for number, one in enumerate(first, 1):
            yield (
                joined("\n\n", joined(" ", f"{number}.", one.line), one.toml and f"{one.toml}\n"),
                None,
            )
        yield "", None
    yield _("Not checked: {names}", names=words.not_checked(record)), None


def _paragraph(*lines: str | None, colour: str | None = None) -> Iterator[Line]:
    if any(lines):
        yield "", None
        yield from ((line, colour) for line in lines if line)
