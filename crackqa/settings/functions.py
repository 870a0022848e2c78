"""A user's own function, given as a callable or named as `file.py:name` or `module:name`."""

import hashlib
import pkgutil
import runpy
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from crackqa.errors import CrackQAError, explained


class UserFunction:
    def __init__(self, source: str | Callable[..., Any]) -> None:
        self.source = source

    @classmethod
    def parse(cls, given: object, folder: Path) -> "UserFunction":
        if callable(given):
            return cls(given)
        where, _, name = str(given).rpartition(":")
        if not where or not name.isidentifier():
            raise CrackQAError(
                f'function = "{given}" must read "file.py:name" or "package.module:name".'
            )
        if where.endswith(".py"):
            where = str(folder / where.replace("\\", "/"))
        return cls(f"{where}:{name}")

    @cached_property
    def function(self) -> Callable[..., Any]:
        if not isinstance(self.source, str):
            return self.source
        where, _, name = self.source.rpartition(":")
        with explained(f"Cannot load the function {self.source}", "Check `function`."):
            found: Callable[..., Any] = (
                runpy.run_path(where)[name]
                if where.endswith(".py")
                else pkgutil.resolve_name(self.source)
            )
        return found

    def __call__(self, *arguments: Any) -> Any:
        with explained(f"The function {self} failed", "Mend it, or remove it from the settings."):
            return self.function(*arguments)

    def __str__(self) -> str:
        """A name that is the same in any checkout, and changes when the function's file does."""
        if not isinstance(self.source, str):
            return name_of(self.source)
        where, _, name = self.source.rpartition(":")
        file = Path(where)
        if file.suffix != ".py" or not file.is_file():
            return self.source
        return f"{file.name}:{name}@{hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"

    def __getstate__(self) -> dict[str, Any]:
        # What was loaded from a file cannot be pickled; another process loads it again.
        return {"source": self.source}


def name_of(function: object) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"
