"""Validate the settings file, and lay the options over it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from crackqa.errors import CrackQAError
from crackqa.settings.files import read_config
from crackqa.settings.functions import UserFunction
from crackqa.settings.keys import ANY_NAME, Form, Key, Table
from crackqa.settings.schema import Settings, merged
from crackqa.text import printable, suggestion


def load(
    tables: Sequence[type[Table]], file: Path | None, options: Mapping[str, Any], cwd: Path
) -> Settings:
    """Options beat the file. Paths are relative to the file, or for options to `cwd`."""
    root, given = Key.of([Settings, *tables]), {}
    if file is not None:
        document = read_config(file)
        if document is None:
            raise CrackQAError(f"{file} has no [tool.crackqa] table. Add it, or name another file.")
        try:
            given = _read(document, root, (), root, file.parent) | {"config": os.path.abspath(file)}
            validated(tables, given)
        except CrackQAError as error:
            raise CrackQAError(f"{file}: {error}") from None
    return validated(tables, merged(given, _read(options, root, (), root, cwd)))


def validated(tables: Sequence[type[Table]], given: dict[str, Any]) -> Settings:
    try:
        of_checks = [msgspec.convert(given, table) for table in tables]
        return msgspec.convert(given | {"of_checks": of_checks}, Settings)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`").replace("[...]", f".{ANY_NAME}")
        problem = problem.replace(" | null", "").replace("`object`", "a table")
        problem += "; to go without it, remove it" if problem.endswith("got `bool`") else ""
        raise CrackQAError(
            f"The setting {place} is not valid: {problem}. See docs/settings.md for its form."
        ) from None


def _read(value: Any, key: Key, path: tuple[str, ...], root: Key, folder: Path) -> Any:
    """Refuse unknown keys, expand the short forms, and anchor paths and functions at `folder`."""
    if key.inner and key.is_list and isinstance(value, list | tuple):
        return [_read(one, key, path, root, folder) for one in value]
    if key.short_form and not isinstance(value, Mapping):
        value = {key.short_form: value}
    if key.inner and isinstance(value, Mapping):
        table = {}
        for name, inner in value.items():
            step = name if name in key.inner else ANY_NAME
            if step not in key.inner:
                raise CrackQAError(_unknown_key(str(name), path, root))
            if inner is not None or step == ANY_NAME:
                table[name] = _read(inner, key.inner[step], (*path, step), root, folder)
        return table
    if Form.ARCHITECTURE in key.marks and not str(value).startswith(("timm:", "torchvision:")):
        if not callable(value) and ":" not in str(value):
            raise CrackQAError(
                f'architecture = "{value}" must read "timm:{value}", "torchvision:{value}" or '
                '"file.py:function".'
            )
        return UserFunction.parse(value, folder)
    if Form.FUNCTION in key.marks:
        return UserFunction.parse(value, folder)
    if Form.NAME in key.marks and isinstance(value, list | tuple):
        return [str(name) for name in value]
    if Form.PATH in key.marks and not callable(value):
        several = value if key.is_list and isinstance(value, list | tuple) and value else [value]
        paths = list(dict.fromkeys(_path(path[-1], one, folder) for one in several))
        return paths if len(paths) > 1 else paths[0]
    return str(value) if Form.NAME in key.marks and type(value) is int else value


def _path(key: str, given: object, folder: Path) -> str:
    if not isinstance(given, str | os.PathLike):
        raise CrackQAError(f'{key} must be a path, as in {key} = "{key}/".')
    if not (text := os.fspath(given)):
        raise CrackQAError(f"The path for `{key}` is empty. Is a variable in the command unset?")
    if re.search(r"[\x00-\x1f]", text):
        raise CrackQAError(
            f"{key} = {printable(text)!r} holds a control character: in double quotes a backslash "
            "starts an escape. Write the path with / or in 'single quotes'."
        )
    return os.path.abspath(folder / os.path.expanduser(text.replace("\\", "/")))


def _unknown_key(name: str, table: tuple[str, ...], root: Key) -> str:
    def where(path: tuple[str, ...]) -> str:
        return f"under [{'.'.join(path)}]" if path else "at the top, above the first [table]"

    message, tables = f'Unknown key "{name}" {where(table)}.', dict(root.walk())
    if table == ("baseline",) and name == "production":
        return f"{message} Put the baseline's own `crack_threshold` under [baseline]."
    if homes := [path for path, key in tables.items() if name in key.inner]:
        nearest = min(homes, key=lambda home: (home[:1] != table[:1], len(home)))
        return f"{message} It belongs {where(nearest)}."
    known = tables[table].inner
    return message + (suggestion(name.lower(), known) or f" Known keys: {', '.join(known)}.")
