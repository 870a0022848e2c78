import ast
from pathlib import Path

import pytest

import crackqa

PACKAGE = Path(crackqa.__file__).parent
ORDER = [
    *(
        "text",
        "errors",
        "terminal",
        "settings",
        "options",
        "metrics",
        "samples",
        "pixels",
        "models",
        "scoring",
    ),
    *("checks", "verdict", "evaluation", "report", "plugin", "suite", "training", "demo", "cli"),
]
ONLY_IN = {
    "pytest": {"plugin", "suite", "cli"},
    "tensorflow": {"models", "training", "demo"},
    "keras": {"models", "training"},
}


def imports_of(part):
    for file in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_up_the_layout(part):
    for top, *rest in imports_of(part):
        assert part in ONLY_IN.get(top, {part})
        if top == "crackqa" and rest:
            assert ORDER.index(rest[0]) <= ORDER.index(part)
