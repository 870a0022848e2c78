"""Tell from their text which files hold gates, where pytest has not or cannot import them."""

import ast
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from crackqa.errors import CrackQAError

FIXTURES = frozenset(
    {
        "crackqa_data",
        "crackqa_model",
        "crackqa_predictions",
        "crackqa_evaluation",
        "crackqa_measure",
    }
)
_OURS = FIXTURES | {"crackqa.suite", "mark.crackqa"}
_PACKAGE = Path(__file__).parents[1]
_SKIPPED = re.compile(r"\..*|.*\.egg|build|dist|node_modules|venv|site-packages|__pycache__")
_FOREIGN = {"pyvenv.cfg", "conda-meta", ".git", "crackqa.toml"}


def names_test(wanted: str, node: str) -> bool:
    """By a test's, class's or file's name, or a node id; without parameters, all of them."""
    forms = (node, node.partition("[")[0], node.rpartition("@")[0])
    return any(f"{start}{wanted}::" in f"/{form}::" for form in forms for start in ("/", "::"))


def gate_files(root: Path, skip: Collection[str] = ()) -> list[Path]:
    """The test files at or under `root` that use the suite, the marker or a fixture of ours.

    They may do so through fixtures or base classes of the project's own.
    """
    files = list(_python_files(root, skip))
    above = [folder / "conftest.py" for folder in root.parents]
    texts = {file: _text(file) for file in [*files, *above]}
    known = set(_OURS)
    uses: dict[Path, dict[str, set[str]]] = {}
    while True:
        mentions = re.compile("|".join(["crackqa", *map(re.escape, known)]))
        fresh = [file for file in texts if file not in uses and mentions.search(texts[file])]
        uses |= {file: _uses_by_definition(texts[file]) for file in fresh}
        resting = {name for one in uses.values() for name, words in one.items() if words & known}
        if resting - {""} <= known:
            break
        known |= resting - {""}
    return [
        file
        for file in files
        if file.name != "conftest.py"
        and (_is_test_file(file) or "import *" in texts[file])
        and known & uses.get(file, {}).get("", set())
    ]


def required_files(root: Path, require: Collection[str], skip: Collection[str] = ()) -> list[Path]:
    files = _python_files(root, skip) if require else ()
    return [file for file in files if any(_holds_test(file, name) for name in require)]


def project_files(
    cwd: Path, config: str | None, require: Collection[str], skip: Collection[str]
) -> tuple[list[Path], list[Path]]:
    """Those with gates, and those with required tests, in the project that a run belongs to."""
    from crackqa.settings.files import find_config

    roots: dict[Path, None] = {}
    for start in {cwd, Path(config).parent if config else cwd}:
        with suppress(CrackQAError):  # a named file is in force, whatever is wrong with the others
            roots |= {found.parent: None} if (found := find_config(start)) else {}
    if not any(map(cwd.is_relative_to, roots)):
        # With no settings there, this may be any folder, so only the usual places are searched.
        is_own_clone = (cwd / "crackqa/suite").is_dir()
        usual = [*cwd.glob("test_*.py"), *([] if is_own_clone else cwd.glob("test*/"))]
        roots |= dict.fromkeys([cwd] if require else usual)
    gates = {file for root in roots for file in gate_files(root, skip)}
    required = {file for root in roots for file in required_files(root, require, skip)}
    return sorted(gates), sorted(required)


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
    if root.suffix == ".py":
        yield root
    for folder, subfolders, files in os.walk(root):
        is_foreign = folder in skip or not _FOREIGN.isdisjoint([*files, *subfolders])
        if (is_foreign and folder != str(root)) or Path(folder) == _PACKAGE:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not _SKIPPED.fullmatch(name))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def _uses_by_definition(text: str) -> dict[str, set[str]]:
    """What each fixture and class uses, by its name; under "", what the whole file does."""
    try:
        tree = ast.parse(text)
    except SyntaxError, ValueError:
        return {"": set(re.findall(r"crackqa\.suite|mark\.crackqa|\w+", text))}
    uses = {"": _words(tree)}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            aliases = re.findall(r"name='(\w+)'", " ".join(map(ast.unparse, node.decorator_list)))
            uses |= dict.fromkeys([node.name, *aliases], _words(node))
    return uses


def _words(tree: ast.AST) -> set[str]:
    """What it takes as arguments, asks for in strings, imports, inherits or is marked with."""
    words, strings, asks_by_name = set(), set(), False
    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name) | ast.alias(name=name):
                words.add(name)
            case ast.Constant(value=str(name)):
                strings.add(name)
            case ast.Attribute(attr="getfixturevalue" | "usefixtures"):
                asks_by_name = True
            case ast.Attribute(attr="crackqa"):
                words.add("mark.crackqa")
            case ast.ClassDef(bases=bases):
                words |= {ast.unparse(base).rpartition(".")[2] for base in bases}
            case ast.ImportFrom(module=str(name)):
                words.add(".".join(name.split(".")[:2]))
    return words | strings if asks_by_name else words


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() else ""
