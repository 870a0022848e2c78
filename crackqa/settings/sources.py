"""Find the source files of a user's function, without running any of them."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path


def module_files(name: str, folder: Path) -> list[Path]:
    """Those that importing `name` runs: its packages', then its own. `folder` is searched last."""
    top, *below = name.split(".")
    spec = None
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
    spec = spec or PathFinder.find_spec(top, [str(folder)])
    files, places = [], list(spec.submodule_search_locations or ()) if spec else []
    if spec and spec.origin and spec.origin.endswith(".py"):
        files.append(Path(spec.origin))
    for part in below:
        candidates = [Path(p, end) for p in places for end in (f"{part}/__init__.py", f"{part}.py")]
        files += [file for file in candidates if file.is_file()][:1]
        places = [str(Path(place, part)) for place in places]
    return files


def with_own_imports(files: list[Path]) -> list[Path]:
    """`files`, then all that they import, directly or not, that is no installed library."""
    found = list(files)
    for file in found:
        if not _is_library(file):
            found += {new: None for new in _imports(file) if not (new in found or _is_library(new))}
    return found


def _is_library(file: Path) -> bool:
    installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return installed or file.is_relative_to(sysconfig.get_path("stdlib"))


def _imports(file: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # loading it will say why
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from module_files(alias.name, file.parent)
        elif isinstance(node, ast.ImportFrom):
            package = file.parents[max(node.level - 1, 0)]
            start = [package.name] if node.level else []
            for alias in node.names:  # each may be a module itself
                name = ".".join(filter(None, [*start, node.module, alias.name]))
                yield from module_files(name, package.parent if node.level else package)
