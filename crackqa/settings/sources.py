"""Find the source files of a user's function, without running any of them.

`sys.path` differs between the gate and a deployment, so imports are looked for in the project.
"""

import ast
import importlib.util
import re
from collections.abc import Iterator
from contextlib import suppress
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
    for file in found:
        if "site-packages" not in file.parts:
            found += [new for new in dict.fromkeys(_imports(file, roots)) if new not in found]
    return found


def _modules(name: str, roots: list[Path]) -> list[Path]:
    """What importing `name` would run, from any of `roots`: its packages' files, and its own."""
    parts = name.split(".")
    stems = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    names = [stem + end for stem in stems for end in ("/__init__.py", ".py")]
    candidates = (root / name for root in roots for name in names)
    return [file for file in candidates if file.is_file()]


def _imports(file: Path, roots: list[Path]) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # loading it will say why
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                places = [file.parents[level - 1]] if level else [file.parent, *roots]
                for alias in node.names:  # what is taken from a package may be a module
                    name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                    yield from _modules(name, places)
