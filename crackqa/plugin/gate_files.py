"""Tell from their text which files hold gates, where pytest has not or cannot import them."""

import ast
import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

FIXTURES = frozenset({"crackqa_data", "crackqa_model", "crackqa_predictions", "crackqa_evaluation"})
_PACKAGE = Path(__file__).parent.parent
_SKIPPED = (".*", "*.egg", "build", "dist", "node_modules", "venv", "site-packages", "__pycache__")
_FOREIGN = {"pyvenv.cfg", "conda-meta", ".git", "crackqa.toml"}
_BY_NAME = re.compile(r"getfixturevalue|usefixtures")


def names_test(wanted: str, node: str) -> bool:
    """By a test's, class's or file's name, or a node id; without parameters, all of them."""
    forms = (node, node.partition("[")[0], node.rpartition("@")[0])
    return any(f"{start}{wanted}::" in f"/{form}::" for form in forms for start in ("/", "::"))


def gate_files(root: Path, require: Collection[str] = (), skip: Collection[str] = ()) -> list[Path]:
    """The files at or under `root` that hold a gate or a test that `require` names."""
    files = _python_files(root, skip) if root.is_dir() else [root]
    return [
        file
        for file in files
        if file.suffix == ".py"
        and file.name != "conftest.py"
        and (holds_gates(file) or any(_holds_test(file, name) for name in require))
    ]


def holds_gates(file: Path) -> bool:
    """Whether it takes the suite, the marker, a fixture of ours or one that is built on them."""
    fixtures = _fixtures_in(file.parent)
    text = _text(file)
    if "crackqa" not in text and not any(name in text for name in fixtures):
        return False
    words = _words(_parsed(text)) or set(re.findall(r"crackqa\.suite|mark\.crackqa|\w+", text))
    has_tests = _is_test_file(file) or re.search(r"def test", text)
    return "crackqa.suite" in words or bool(has_tests and words & {"mark.crackqa", *fixtures})


def _holds_test(file: Path, required: str) -> bool:
    first = required.partition("::")[0].partition("[")[0]
    if first.endswith(".py"):
        return file.as_posix().endswith(f"/{first}")
    defined = rf"\b(def|class)\s+{re.escape(first)}\b"
    return _is_test_file(file) and bool(re.search(defined, _text(file)))


def _is_test_file(file: Path) -> bool:
    return file.stem.startswith("test_") or file.stem.endswith("_test")


def _python_files(root: Path, skip: Collection[str]) -> Iterator[Path]:
    """Short of environments, other projects and the folders in `skip`."""
    for folder, subfolders, files in os.walk(root):
        is_foreign = folder != str(root) and not _FOREIGN.isdisjoint([*files, *subfolders])
        if is_foreign or (folder in skip and folder != str(root)) or Path(folder) == _PACKAGE:
            subfolders.clear()
            continue
        subfolders[:] = sorted(s for s in subfolders if not any(fnmatch(s, p) for p in _SKIPPED))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


@cache
def _fixtures_in(folder: Path) -> frozenset[str]:
    """Ours, and those of the conftest.py files from `folder` up that rest on ours."""
    known = FIXTURES if folder.parent == folder else _fixtures_in(folder.parent)
    tree = _parsed(_text(folder / "conftest.py"))
    uses = {node.name: _words(node) for node in tree.body if isinstance(node, ast.FunctionDef)}
    while more := {name for name, words in uses.items() if words & known} - known:
        known |= more
    return known


def _words(tree: ast.AST) -> set[str]:
    """The names that it takes as arguments, asks for in strings, imports and marks with."""
    words, strings = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name):
                words.add(name)
            case ast.Constant(value=str(name)):
                strings.add(name)
            case ast.Attribute(value=ast.Attribute(attr="mark") | ast.Name(id="mark"), attr=name):
                words.add(f"mark.{name}")
            case ast.Attribute(attr=name):
                words.add(f".{name}")
            case ast.ImportFrom(module=str(name)):
                words.add(".".join(name.split(".")[:2]))
    return words | strings if any(map(_BY_NAME.search, words)) else words


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
