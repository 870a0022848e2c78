"""The label formats. Each module has a `read`; the first that gives a table has the file."""

from collections.abc import Callable
from importlib import import_module

from crackqa.errors import CrackQAError
from crackqa.samples.table import Table
from crackqa.settings.schema import Settings

_MODULES = ("workbook", "delimited", "path_list")
_READERS: list[Callable[[str, Settings], Table | None]] = [
    import_module(f"{__name__}.{name}").read for name in _MODULES
]


def read_label_file(file: str, settings: Settings) -> Table:
    for read in _READERS:
        if (table := read(file, settings)) is not None:
            return table
    raise CrackQAError(
        f'{file} has no header row with a "path" column, and no row that names an image. Add the '
        'header path,label or name your own, and save it as "CSV UTF-8":\n\n'
        '[columns]\npath = "..."\nlabel = "..."'
    )
