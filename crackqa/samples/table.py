"""Tables, as spreadsheets save them and as they may safely open them."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.samples.image_files import has_image_suffix, is_image
from crackqa.text import listing

DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_ROWS_ABOVE_HEADER = 20


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula. `from_text` undoes it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def plain_label(cell: str) -> str:
    """A number may come back from a spreadsheet as 3.0 or 3E+00, or be typed in full width."""
    number = re.fullmatch(r"(\d+)([.,]0+)?([eE]\+0+)?", cell)
    return unicodedata.normalize("NFKC", number[1]) if number else cell


def plain_path(cell: str) -> str:
    return re.sub(r"^(\./)+", "", cell.replace("\\", "/"))


@dataclass(frozen=True)
class Table:
    """A CSV file's cells, with the line on which each row ends."""

    file: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    has_header: bool = True
    """Without one, the columns are called 1, 2 and so on."""

    def renamed(self, name: str, new: str) -> Table:
        """A column that had the new name gives way."""
        self.column(name, may_be_blank=True)
        words = {new: f"{new} (other)", name.casefold(): new}
        return replace(self, header=[words.get(one.casefold(), one) for one in self.header])

    def has(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.header)

    def column(self, name: str, *, may_be_blank: bool = False) -> list[str]:
        places = [i for i, word in enumerate(self.header) if word.casefold() == name.casefold()]
        if len(places) != 1:
            raise CrackQAError(
                f'{self.file} must have one column "{name}", but has {len(places)}. '
                f"Its columns are: {listing(self.header, 20)}."
            )
        cells = [row[places[0]] for row in self.rows]
        blank = [line for line, cell in zip(self.lines, cells, strict=True) if not cell]
        if blank and not may_be_blank:
            raise CrackQAError(
                f'{self.file}: "{name}" is empty on line {listing(blank)}. Fill it in, or delete '
                "the row."
            )
        return cells


Rows = Iterable[tuple[int, list[str]]]
"""Each with the line on which it ends."""


def text_of(file: str, encoding: str | None = None) -> str:
    try:
        return Path(file).read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except OSError as error:
        raise CrackQAError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise CrackQAError(
            f'{file} is not {encoding or "UTF-8"} text. Save it as "CSV UTF-8" or, for a label '
            'file, name its encoding in the settings, as in encoding = "gbk".'
        ) from None


def csv_rows(file: str, text: str, delimiter: str) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise CrackQAError(f"{file} is not valid CSV ({error}). Look for a stray quote.") from None


def read_table(file: str) -> Table:
    """The header is the first row with a `path` cell; that also settles the delimiter."""
    text = text_of(file)
    for delimiter in DELIMITERS:
        if table := by_header(file, csv_rows(file, text, delimiter), {"path"}, delimiter):
            return table
    raise CrackQAError(
        f'{file} has no header row with a "path" column; it begins {text[:60]!r}. '
        'Add the header, and save it as "CSV UTF-8".'
    )


def by_header(file: str, rows: Rows, words: set[str], delimiter: str = ",") -> Table | None:
    """The table from the first row that has one of `words`."""
    top, rest = [], iter(rows)
    for line, row in islice(rest, _ROWS_ABOVE_HEADER):
        top.append([cell.strip() for cell in row])
        if not words.isdisjoint(map(str.casefold, top[-1])):
            _refuse_rows_above(file, top)
            return _table(file, delimiter, [(line, top[-1]), *rest])
    return None


def by_first_image(file: str, rows: Rows, delimiter: str = ",") -> Table | None:
    """The table from the first row that names an image, under the row above if that is a header."""
    above, rest = (0, list[str]()), iter(rows)
    for line, raw in islice(rest, _ROWS_ABOVE_HEADER):
        row = [cell.strip() for cell in raw]
        if len(row) > 1 and any(map(has_image_suffix, row)):
            has_header = sum(map(bool, above[1])) > 1
            if has_header:
                _refuse_rows_above(file, [above[1], row])
            header = above if has_header else (0, [str(n + 1) for n in range(len(row))])
            table = _table(file, delimiter, [header, (line, row), *rest])
            return replace(table, has_header=has_header)
        if len(row) < 2 and any(map(has_image_suffix, " ".join(row).split())):
            return None
        above = (line, row) if any(row) else above
    return None


def _refuse_rows_above(file: str, top: list[list[str]]) -> None:
    """As when a spreadsheet sorts the header in among the rows."""
    if names := [cell for row in top[:-1] for cell in row if _names_an_image(file, cell)]:
        raise CrackQAError(f"{file} lists {names[0]} above its header. Move the header to the top.")


def _table(file: str, delimiter: str, body: list[tuple[int, list[str]]]) -> Table:
    header = body[0][1]
    rows: list[list[str]] = []
    lines: list[int] = []
    for line, raw in body:
        row = [from_text(cell.strip()) for cell in raw]
        if any(_swallows_rows(file, cell, delimiter, len(header)) for cell in row if "\n" in cell):
            raise CrackQAError(
                f"{file}: a quoted cell after line {max(lines, default=1)} runs on to line "
                f"{line}, and hides those rows. Close or remove the stray quote."
            )
        if not any(row) or row == header:
            continue
        if any(row[len(header) :]):
            raise CrackQAError(
                f"{file}: line {line} has more cells than the header. Put double quotes around a "
                "value that holds the delimiter."
            )
        rows.append(row + [""] * (len(header) - len(row)))
        lines.append(line)
    return Table(file, header, rows, lines)


def _swallows_rows(file: str, cell: str, delimiter: str, columns: int) -> bool:
    """A note may run over lines, but lines that are like rows mean an unclosed quote."""
    lines = [line.split(delimiter) for line in cell.splitlines()[1:]]
    return any(
        len(cells) >= columns or any(_names_an_image(file, one.strip(' "')) for one in cells)
        for cells in lines
    )


def _names_an_image(file: str, cell: str) -> bool:
    path = os.path.join(os.path.dirname(file), plain_path(cell))
    return has_image_suffix(cell) or (os.path.isfile(path) and is_image(path))
