"""Every message that a report can print, found in the source and in the templates."""

import ast
from pathlib import Path

import jinja2
from jinja2 import nodes

import crackqa

PACKAGE = Path(crackqa.__file__).parent


def _message(function, words):
    """`words` are a call's positional arguments, None where they are not written out."""
    if function == "counted":
        return f"{{count:,}} {words[1]}"
    if function == "joined":
        return words[0] if words[0].strip() not in ("", "=") else None
    assert words[0] is not None, "a message must be written out where it is made"
    return words[0]


def in_python():
    for file in sorted(PACKAGE.rglob("*.py")):
        tree = ast.parse(file.read_text("utf-8"))
        in_errors = {
            n for one in ast.walk(tree) if isinstance(one, ast.Raise) for n in ast.walk(one)
        }
        for node in (n for n in ast.walk(tree) if isinstance(n, ast.Call) and n not in in_errors):
            if (name := getattr(node.func, "id", None)) in ("_", "counted", "joined"):
                yield _message(
                    name,
                    [one.value if isinstance(one, ast.Constant) else None for one in node.args],
                )


def in_templates():
    for file in sorted(PACKAGE.rglob("*.html")):
        tree = jinja2.Environment().parse(file.read_text("utf-8"))
        for node in tree.find_all((nodes.Call, nodes.Filter)):
            is_filter = isinstance(node, nodes.Filter)
            name = node.name if is_filter else getattr(node.node, "name", None)
            if name in ("_", "counted", "joined"):
                words = [getattr(one, "value", None) for one in node.args]
                yield _message(name, [None] * is_filter + words)


def all_messages():
    return list(dict.fromkeys(filter(None, [*in_python(), *in_templates()])))
