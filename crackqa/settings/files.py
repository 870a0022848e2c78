"""Find and read the settings file. Settings in a place that is never read are an error."""

import re
import tomllib
from pathlib import Path
from typing import Any

from crackqa.errors import CrackQAError

OWN_FILE, PROJECT_FILE = "crackqa.toml", "pyproject.toml"
_REPOSITORY_MARKS = (".git", ".hg")
_MISNAMED = (".crackqa.toml", "crackqa.toml.txt", "crackqa.toml.toml", "CrackQA.toml")
_INI_FILES = ("setup.cfg", "tox.ini", "pytest.ini")
_OUR_HEADER = re.compile(r"^\s*\[(tools?[.:])?crack[-_]?qa\b[^\]]*\]", re.I | re.M)
_OUR_TABLES = (
    "thresholds",
    "preprocess",
    "graph",
    "baseline",
    "robustness",
    "columns",
    "labels",
    "production",
    "tiles",
)


def find_config(start: Path) -> Path | None:
    """The nearest settings, from `start` up to the root of its repository."""
    for folder in (start, *start.parents):
        own, project = folder / OWN_FILE, folder / PROJECT_FILE
        in_project = project.is_file() and _holds_settings(project)
        if own.is_file() and in_project:
            raise CrackQAError(
                f"{own} and [tool.crackqa] in {project} both hold settings, and only one would be "
                "read. Move them all into one, and delete the other."
            )
        _refuse_strays(folder, has_settings=own.is_file() or in_project)
        if own.is_file() or in_project:
            return project if in_project else own
        if any((folder / mark).exists() for mark in _REPOSITORY_MARKS):
            break
    return None


def read_config(file: Path) -> dict[str, Any] | None:
    """None for a pyproject.toml without [tool.crackqa]."""
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CrackQAError(
            f"Cannot read the settings {file}: {error.strerror}. Check the path."
        ) from None
    except UnicodeDecodeError:
        raise CrackQAError(f"{file} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise CrackQAError(
            f"{file} is not valid TOML: {error}. Put text and non-ASCII keys in straight quotes, "
            "write numbers as 0.90, and write paths with / or in 'single quotes'."
        ) from None
    if file.name != PROJECT_FILE and list(document) != ["tool"]:
        return document
    _refuse_misplaced_tables(file, document)
    nested: dict[str, Any] | None = document.get("tool", {}).get("crackqa")
    return nested


def _holds_settings(project: Path) -> bool:
    """Another project's pyproject.toml is not parsed, so its faults are not ours."""
    content = project.read_bytes().lower()
    return bool(re.search(rb"crack[-_]?qa", content)) and read_config(project) is not None


def _refuse_misplaced_tables(file: Path, document: dict[str, Any]) -> None:
    tools = document.get("tool", {})
    headers = [*document, *(f"tool.{key}" for key in tools)]
    headers += [f"tools.{key}" for key in document.get("tools", {})]
    for header in headers:
        last = header.rpartition(".")[2]
        if last in _OUR_TABLES and (header == last or "crackqa" in tools):
            right = f"tool.crackqa.{last}"
        elif header != "tool.crackqa" and _OUR_HEADER.match(f"[{header}]"):
            right = "tool.crackqa"
        else:
            continue
        raise CrackQAError(f"{file}: [{header}] would be ignored. Call it [{right}].")


def _refuse_strays(folder: Path, *, has_settings: bool) -> None:
    for file in (folder / name for name in _INI_FILES):
        if file.is_file() and (found := _OUR_HEADER.search(file.read_text(errors="replace"))):
            raise CrackQAError(
                f"{file}: {found[0].strip()} would be ignored. Move those settings to "
                f"{folder / OWN_FILE}."
            )
    for file in (folder / name for name in _MISNAMED):
        if not has_settings and file.is_file():
            raise CrackQAError(f"{file} would be ignored. Rename it to {OWN_FILE}.")
