"""CSV and its kin, with a header or without."""

from crackqa.samples.columns import path_headers
from crackqa.samples.table import DELIMITERS, Table, by_first_image, by_header, csv_rows, text_of
from crackqa.settings.schema import Settings


def read(file: str, settings: Settings) -> Table | None:
    text, headers = text_of(file, settings.encoding), path_headers(settings)
    tables = (by_header(file, csv_rows(file, text, one), headers, one) for one in DELIMITERS)
    others = (by_first_image(file, csv_rows(file, text, one), one) for one in DELIMITERS)
    return next(filter(None, tables), None) or next(filter(None, others), None)
