"""The last lines on the terminal: a short table, the verdict and the report's path."""

import unicodedata
from collections.abc import Iterator, Sequence

from crackqa.record import Record
from crackqa.report import words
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
    return [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def summary(record: Record, report: str | None) -> Iterator[Line]:
    for text, colour in _details(record):
        yield printable(text), colour
    yield printable(f"{record.verdict.upper()}: {words.reason(record)}"), _COLOURS[record.verdict]
    yield printable(f"Report: {report}" if report else "No report was written."), None


def _details(record: Record) -> Iterator[Line]:
    yield f"Settings: {words.settings_file(record)}", None
    if record.error is not None:
        yield f"\n{record.error}\n", None
        return
    if record.metrics:
        yield f"Model:    {words.judged_model(record)} ({record.model.format})", None
        yield f"Data:     {record.data.path} ({counted(record.data.images, 'image')})", None
        yield f"Classes:  {listing(words.mapping(record), 12)}", None
    if record.train:
        yield f"Train:    {words.leak_search(record)}", None
    if record.model.assumed:
        yield f"Assumed:  {words.assumed(record)}", None
    if record.demo:
        yield words.DEMO, "yellow"
    yield from _paragraph(words.crack_view(record), words.comparison(record))
    yield from _paragraph(*(gate.message for gate in record.failed[:_MOST_ROWS]), colour="red")
    yield from _paragraph(
        *(
            finding.message + (f"\n\n{finding.toml}\n" if finding.toml else "")
            for finding in record.findings
            if finding.kind not in ("leak", "never_predicted")  # their gates have said it
        )
    )
    yield from _paragraph(words.missing(record) if record.missing else None, colour="yellow")
    if command := words.next_step(record):
        yield from _paragraph(f"To rule out a wiring fault: {command}")
    yield "", None
    if record.metrics:
        shown = words.most_telling(record.gates, _MOST_ROWS)
        heading = ("Gate", "Value", "Needs", words.interval_heading(record), "Result")
        colours = [None, *("red" if gate.passed is False else None for gate in shown)]
        yield from zip(table([heading, *map(words.row, shown)]), colours, strict=True)
        if len(shown) < len(record.gates):
            yield f"… and {len(record.gates) - len(shown):,} more gates, in the report", None
        yield "", None
    yield f"Not checked: {words.not_checked(record)}", None


def _paragraph(*lines: str | None, colour: str | None = None) -> Iterator[Line]:
    if any(lines):
        yield "", None
        yield from ((line, colour) for line in lines if line)
