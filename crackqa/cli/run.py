"""`crackqa run` and `crackqa demo`: the suite under pytest, with no surrounding settings."""

import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from crackqa.demo import DEMO_CONFIG
from crackqa.options import OPTIONS, Request
from crackqa.report.painter import Painter

_SUITE = Path(__file__).parent.parent / "suite"
_OWN_PLUGINS = ("crackqa.plugin", "pytest_html.plugin", "pytest_metadata.plugin")


@dataclass(eq=False)
class _Launch:
    """A plugin that only hands these over to ours."""

    crackqa_command: str
    crackqa_painter: Painter


def run(request: Request, pytest_args: list[str], command: str, *, demo: bool) -> int:
    options = {"reports": "reports", **request.options, **({"config": DEMO_CONFIG} if demo else {})}
    arguments = [
        *("-c", str(_SUITE / "pytest.ini"), f"--confcutdir={_SUITE}", "-q"),
        *(
            f"--crackqa-{option.name}" + (f"={value}" if option.value else "")
            for option in OPTIONS
            for value in Request(options, request.cwd).values(option.key)
        ),
    ]
    if pytest_args:  # they may name any installed plugin, and tests of the user's own
        arguments += [
            f"--rootdir={request.cwd}",
            "--tb=short",
            "-o",
            "cache_dir=.pytest_cache",
            str(_SUITE),
            *pytest_args,
        ]
    else:
        arguments += [
            "--disable-plugin-autoload",
            "--assert=plain",
            "--tb=no",
            "-rN",
            *("-p", "no:cacheprovider"),
            *("-p", "no:unraisableexception"),  # it would collect garbage twice, through TensorFlow
        ]
        arguments += [word for plugin in _OWN_PLUGINS for word in ("-p", plugin)] + [str(_SUITE)]
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
        os.environ.pop(name, None)
    with closing(Painter(request.reports)) as painter:
        import pytest

        return int(pytest.main(arguments, [_Launch(command, painter)]))
