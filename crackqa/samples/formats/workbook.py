"""An Excel workbook with one sheet of labels."""

from contextlib import closing

from crackqa.errors import CrackQAError, explained
from crackqa.samples.columns import path_headers
from crackqa.samples.table import Table, by_first_image, by_header
from crackqa.settings.schema import Settings
from crackqa.text import listing


def read(file: str, settings: Settings) -> Table | None:
    if not file.lower().endswith((".xlsx", ".xlsm", ".xls", ".ods")):
        return None
    import openpyxl

    tables = {}
    with (
        explained(f"Cannot read {file}", 'Save it as .xlsx, or as "CSV UTF-8".'),
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few rows
            cells = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
            rows = list(enumerate(cells, 1))
            table = by_header(file, rows, path_headers(settings)) or by_first_image(file, rows)
            if table and table.rows:
                tables[sheet.title] = table
    if len(tables) != 1:
        found = (
            f"several sheets that list images ({listing(tables)})" if tables else "no such sheet"
        )
        raise CrackQAError(f"{file} must have one sheet of images and labels, but has {found}.")
    return tables.popitem()[1]
