import ast
import pkgutil
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import crackqa

PACKAGE = Path(crackqa.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}
ORDER = [
    *(
        "version",
        "arrays",
        "collector",
        "processes",
        "record",
        "i18n",
        "text",
        "errors",
        "terminal",
        "settings",
        "metrics",
    ),
    *(
        "samples",
        "pixels",
        "models",
        "scoring",
        "matching",
        "checking",
        "checks",
        "verdict",
        "report",
    ),
    *(
        "result",
        "evaluation",
        "comparison",
        "options",
        "run",
        "plugin",
        "suite",
        "training",
        "demo",
        "cli",
    ),
]
ONLY_IN = {
    "pytest": {"plugin", "suite", "cli"},
    "tensorflow": {"models", "training"},
    "keras": {"models", "training"},
    "torch": {"models"},
}


def nodes(module):
    return ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8")))


def imports_of(module):
    """Also those inside functions, and those only for types."""
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


@pytest.mark.parametrize("module", [name for name in MODULES if "." in name and "__" not in name])
def test_imports_point_up_the_layout(module):
    part = module.split(".")[1]
    for top, *rest in (name.split(".") for name in imports_of(module)):
        assert part in ONLY_IN.get(top, {part})
        assert top != "crackqa" or ORDER.index(rest[0]) <= ORDER.index(part)


def test_there_is_no_import_cycle():
    graph = {module: MODULES.keys() & set(imports_of(module)) for module in MODULES}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)


def test_the_record_s_types_are_a_leaf_and_no_check_imports_another():
    assert not [name for name in imports_of("crackqa.record") if name.startswith("crackqa")]
    checks = [name for name in MODULES if name.startswith("crackqa.checks.")]
    assert not [name for one in checks for name in imports_of(one) if "crackqa.checks" in name]


def test_every_class_says_what_it_is():
    classes = (node for module in MODULES for node in nodes(module) if type(node) is ast.ClassDef)
    assert [node.name for node in classes if not ast.get_docstring(node)] == []


def test_the_manual_s_trace_names_real_code():
    manual = (Path(__file__).parents[1] / "docs/development.md").read_text()
    steps = re.findall(r"(?m)^\d+\. .*", manual)
    assert len(steps) == 10
    for name in re.findall(r"`(?!crackqa)([a-z]+\.[\w.]+)`", "".join(steps)):
        assert pkgutil.resolve_name(f"crackqa.{name}")
