"""Validate the settings file, and lay the options over it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from crackqa.errors import CrackQAError
from crackqa.settings import schema
from crackqa.settings.files import read_config
from crackqa.settings.functions import UserFunction
from crackqa.settings.schema import Settings
from crackqa.text import printable, suggestion

_TABLES: dict[str, type[schema.Table]] = {
    "": Settings,
    "graph": schema.Graph,
    "preprocess": schema.Preprocess,
    "thresholds": schema.Thresholds,
    "thresholds.class.NAME": schema.ClassThresholds,
    "baseline": schema.Baseline,
    "baseline.graph": schema.Graph,
    "baseline.preprocess": schema.Preprocess,
    "robustness.NAME": schema.FieldTest,
}


def load_settings(file: Path | None, options: Mapping[str, Any], cwd: Path) -> Settings:
    """Options beat the file. Paths are relative to the file, or for options to `cwd`."""
    given: dict[str, Any] = {}
    if file is not None:
        table = read_config(file)
        if table is None:
            raise CrackQAError(f"{file} has no [tool.crackqa] table. Add it, or name another file.")
        try:
            if "config" in table:
                raise CrackQAError("One settings file cannot name another. Remove `config`.")
            given = _normalised(table, file.parent) | {"config": os.path.abspath(file)}
            _validated(given)
        except CrackQAError as error:
            raise CrackQAError(f"{file}: {error}") from None
    return _validated(_merged(given, _normalised(options, cwd)))


def _normalised(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Expand the short forms, and anchor paths and functions at `folder`."""
    result = {key: value for key, value in table.items() if value is not None}
    if not isinstance(result.get("baseline", {}), Mapping):
        result["baseline"] = {"model": result["baseline"]}
    for key, value in result.items():
        if key in ("model", "data", "train") and isinstance(value, str | os.PathLike):
            result[key] = _path(key, os.fspath(value), folder)
        elif key == "train" and isinstance(value, list | tuple):
            paths = list(dict.fromkeys(_path(key, str(path), folder) for path in value or [""]))
            result[key] = paths if len(paths) > 1 else paths[0]
        elif key == "model" and not callable(value):
            raise CrackQAError('model must be a path, as in model = "model/".')
        elif key == "function":
            result[key] = UserFunction.parse(value, folder)
        elif key in ("baseline", "preprocess") and isinstance(value, Mapping):
            result[key] = _normalised(value, folder)
        elif key == "robustness" and isinstance(value, Mapping):
            result[key] = {
                name: _normalised(test if isinstance(test, Mapping) else {"limit": test}, folder)
                for name, test in value.items()
            }
        elif key in ("classes", "untested") and isinstance(value, list | tuple):
            result[key] = [str(name) for name in value]
        elif key == "no_crack" and type(value) is int:
            result[key] = str(value)
    return result


def _path(key: str, text: str, folder: Path) -> str:
    if not text:
        raise CrackQAError(f"The path for `{key}` is empty. Is a variable in the command unset?")
    if re.search(r"[\x00-\x1f]", text):
        raise CrackQAError(
            f"{key} = {printable(text)!r} holds a control character: in double quotes a backslash "
            "starts an escape. Write the path with / or in 'single quotes'."
        )
    return os.path.abspath(folder / os.path.expanduser(text.replace("\\", "/")))


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(under.get(key), Mapping)
        result[key] = _merged(under[key], value) if both_tables else value
    return result


def _validated(given: dict[str, Any]) -> Settings:
    try:
        return msgspec.convert(given, Settings)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        place = place.rstrip("`").replace("[...]", ".NAME")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.S):
            raise CrackQAError(_unknown_key(unknown[1], place)) from None
        problem = problem.replace(" | null", "").replace("`object`", "a table")
        raise CrackQAError(
            f"The setting {place} is not valid: {problem}. See docs/settings.md for its form."
        ) from None


def _unknown_key(key: str, table: str) -> str:
    def where(name: str) -> str:
        return f"under [{name}]" if name else "at the top, above the first [table]"

    message = f'Unknown key "{key}" {where(table)}.'
    keys = {name: kind.__struct_encode_fields__ for name, kind in _TABLES.items()}
    if home := [name for name in keys if key in keys[name]]:
        return f"{message} It belongs {where(home[0])}."
    return message + (
        suggestion(key.lower(), keys[table]) or f" Known keys: {', '.join(keys[table])}."
    )
