"""Find the source files of a user's function, without running any of them.

`sys.path` differs between the gate and a deployment, so imports are looked for in the project.
"""

import ast
import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_NO_SOURCES = re.compile(r"(^|/)(\.[^/]*|build|dist|node_modules|\w*env|__pycache__)(/|$)")


def source_files(where: str, project: Path) -> list[Path]:
    """The file or module `where`, then the project's files that it imports, directly or not."""
    below = sorted([*project.glob("*/"), *project.glob("*/*/")])
    roots = [
        project,
        *(p for p in below if not _NO_SOURCES.search(p.relative_to(project).as_posix())),
    ]
    found = [Path(where)] if where.endswith(".py") else _modules(where, roots)
    if not found:
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(where.partition(".")[0])
            origin = Path(spec.origin if spec and spec.origin else "")
            if spec and spec.has_location:
                found = _modules(where, [origin.parents[origin.name == "__init__.py"]])
    found = [file for file in found if file.is_file()]

    @cache
    def roots_with(top: str) -> list[Path]:
        return [root for root in roots if (root / top).is_dir() or (root / f"{top}.py").is_file()]

    seen = set(found)
    for file in found:
        if "site-packages" not in file.parts:
            new = [one for one in dict.fromkeys(_imports(file, roots_with)) if one not in seen]
            found += new
            seen.update(new)
    return found


def _modules(name: str, roots: list[Path]) -> list[Path]:
    """What importing `name` would run, from any of `roots`: its packages' files, and its own."""
    parts = name.split(".")
    stems = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    names = [stem + end for stem in stems for end in ("/__init__.py", ".py")]
    candidates = (root / name for root in roots for name in names)
    return [file for file in candidates if file.is_file()]


def _imports(file: Path, roots_with: Callable[[str], list[Path]]) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # loading it will say why
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                for alias in node.names:  # what is taken from a package may be a module
                    name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                    roots = [] if level else roots_with(name.partition(".")[0])
                    yield from _modules(name, [file.parents[max(level - 1, 0)], *roots])
