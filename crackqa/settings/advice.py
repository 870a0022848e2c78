"""Tell the user which lines to put in the settings, and where."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from crackqa.i18n import _, joined
from crackqa.settings.files import OWN_FILE, PROJECT_FILE
from crackqa.text import toml_value


class Advice(NamedTuple):
    """Lines for the settings, and where they go."""

    where: str
    """A clause such as "put this in /project/crackqa.toml, in place of line 7"."""
    toml: str


def advise(config: str | None, changes: Mapping[str, Mapping[str, object]]) -> Advice:
    """`changes` holds the new values by table, "" being the top; `config` is the file in force."""
    lines = Path(config).read_text(encoding="utf-8-sig").splitlines() if config else []
    keys, headers = _line_numbers(lines)
    nested = (config and Path(config).name == PROJECT_FILE) or any(
        header.startswith("tool.crackqa") for header in headers
    )
    blocks, places = [], []
    for name, values in sorted(changes.items()):
        table = f"tool.crackqa.{name}".rstrip(".") if nested else name
        assignments = [f"{key} = {toml_value(value)}" for key, value in values.items()]
        if assignments:
            blocks.append("\n".join([f"[{table}]", *assignments] if table else assignments))
        for key in values:
            full = f"{table}.{key}".lstrip(".")
            if full in keys:
                places.append(_("`{key}` in place of line {n}", key=key, n=keys[full]))
            elif table in headers:
                places.append(
                    _(
                        "`{key}` under the [{table}] of line {n}",
                        key=key,
                        table=table,
                        n=headers[table],
                    )
                )
            elif table in keys:
                places.append(_("`{key}` into the table on line {n}", key=key, n=keys[table]))
            elif not table and headers:
                places.append(_("`{key}` above line {n}", key=key, n=min(headers.values())))
    file = config or _("a new {file} in the working directory", file=OWN_FILE)
    return Advice(joined(", ", _("put this in {file}", file=file), *places), "\n\n".join(blocks))


def _line_numbers(lines: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Of each key, by its full dotted name, and of each table's header. tomllib keeps neither."""
    keys, headers, table = {}, {}, ""
    for number, line in enumerate(lines, 1):
        if header := re.match(r"\s*\[\s*([\w.]+)\s*\]", line):
            table = header[1]
            headers[table] = number
        elif key := re.match(r"\s*([\w.]+)\s*=", line):
            keys[f"{table}.{key[1]}".lstrip(".")] = number
    return keys, headers
