"""A user's own function, given as a callable or named as `file.py:name` or `module:name`."""

import hashlib
import pkgutil
import runpy
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from crackqa.errors import CrackQAError, explained
from crackqa.settings.sources import source_files

_LOADING = threading.RLock()


class UserFunction:
    """It is loaded on first use, and what it raises becomes a message."""

    def __init__(self, source: str | Callable[..., Any], folder: Path) -> None:
        self.source, self.folder = source, folder

    @classmethod
    def parse(cls, given: object, folder: Path) -> UserFunction:
        if callable(given):
            return cls(given, folder)
        where, _, name = str(given).rpartition(":")
        if not where or not name.isidentifier():
            raise CrackQAError(
                f'function = "{given}" must read "file.py:name" or "package.module:name".'
            )
        if where.endswith(".py"):
            where = str(folder / where.replace("\\", "/"))
        return cls(f"{where}:{name}", folder)

    @cached_property
    def function(self) -> Callable[..., Any]:
        if not isinstance(self.source, str):
            return self.source
        where, _, name = self.source.rpartition(":")
        with explained(f"Cannot load the function {self.source}", "Check `function`."):
            self.sources  # noqa: B018 - noted now, in case the files change during the run
            if where.endswith(".py"):
                return cast(Callable[..., Any], runpy.run_path(where)[name])
            return cast(Callable[..., Any], pkgutil.resolve_name(self.source))

    def __call__(self, *arguments: Any) -> Any:
        with explained(f"The function {self} failed", "Mend it, or remove it from the settings."):
            with _LOADING:  # the first calls come from several threads at once
                function = self.function
            return function(*arguments)

    @cached_property
    def sources(self) -> dict[str, bytes]:
        """By path, the content of its file and of the user's own modules that this imports."""
        files = source_files(self._spelling.rpartition(":")[0], self.folder)
        return {str(file): file.read_bytes() for file in files}

    def __str__(self) -> str:
        """A name that is the same in any checkout, and changes when the function's source does."""
        digest = hashlib.sha256(b"".join(self.sources.values())).hexdigest()[:12]
        name = Path(self._spelling).name
        return f"{name}@{digest}" if self.sources else name

    @property
    def _spelling(self) -> str:
        return self.source if isinstance(self.source, str) else name_of(self.source)

    def __getstate__(self) -> dict[str, Any]:
        # What was loaded from a file cannot be pickled; another process loads it again.
        return {key: value for key, value in vars(self).items() if key != "function"}


def name_of(function: object) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"
