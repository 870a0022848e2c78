"""The one error that users see, and the ways that other failures become it."""

import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from crackqa.text import suggestion


class CrackQAError(Exception):
    """The run could not judge. The message gives the cause, the file and the remedy."""


def brief(error: BaseException) -> str:
    """A foreign error on one line."""
    words = " ".join(str(getattr(error, "message", error)).split())
    return f"{type(error).__name__}: {words[:400]}"


def describe(error: Exception) -> str:
    """Any failure as one message; with CRACKQA_DEBUG=1, with its traceback."""
    if os.environ.get("CRACKQA_DEBUG") == "1":
        return "".join(traceback.format_exception(error))
    if isinstance(error, CrackQAError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"crackqa failed unexpectedly at {Path(place.filename).name}:{place.lineno} "
        f"({brief(error)}). "
        "Please report this, with the settings and what CRACKQA_DEBUG=1 shows."
    )


@contextmanager
def explained(what_failed: str, remedy: str) -> Iterator[None]:
    """Turn whatever a library or a user's code raises into a message with a remedy."""
    try:
        yield
    except CrackQAError:
        raise
    except (Exception, SystemExit) as error:
        raise CrackQAError(f"{what_failed} ({brief(error)}). {remedy}") from error


def check_choice(setting: str, value: str, choices: Iterable[str]) -> None:
    known = list(choices)
    if value not in known:
        raise CrackQAError(
            f'{setting}: "{value}" is not known.{suggestion(value, known)} '
            f"Choose from: {', '.join(known)}."
        )


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise CrackQAError(
            f"{purpose} needs the optional package {module.partition('.')[0]} ({error}). "
            f'Install it with: pip install "crackqa[{extra}]" '
            f'(from a clone of crackqa: pip install ".[{extra}]").'
        ) from error
