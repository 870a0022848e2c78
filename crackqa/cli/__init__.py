"""The `crackqa` command. Each subcommand imports only what it needs."""

import argparse
import atexit
import gc
import os
import shlex
import sys
from difflib import get_close_matches
from pathlib import Path
from typing import NoReturn

from crackqa.cli.output import protect_output
from crackqa.errors import describe
from crackqa.options import OPTIONS, Request, reports_named
from crackqa.text import printable
from crackqa.version import __version__

_ERROR = 4
_COMMANDS = {
    "run": ("judge a model and write the reports", [option.name for option in OPTIONS]),
    "demo": ("run the gate on the built-in demo", ["reports", "no-cache", "partial"]),
    "init": ("write crackqa.toml and a test file, overwriting nothing", []),
    "doctor": (
        "show what a model and a set hold, and look for wiring faults",
        ["model", "data", "config", "no-cache"],
    ),
    "compare": (
        "rank models on one set, or chart stored verdicts over time",
        ["data", "config", "reports", "no-cache"],
    ),
    "verify": ("exit 0 only if a verdict accepted this very model", ["config"]),
}


class _Parser(argparse.ArgumentParser):
    """A usage error exits as any other error does."""

    def error(self, message: str) -> NoReturn:
        self.exit(_ERROR, f"{self.format_usage()}{self.prog}: error: {message}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="crackqa", description="A release gate for pavement-crack classifiers.")
    parser.add_argument("--version", action="version", version=f"crackqa {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (purpose, option_names) in _COMMANDS.items():
        epilog = (
            "Arguments after -- go to pytest. Exit codes: 0 accepted, 1 rejected or "
            "incomplete, 4 error."
        )
        ending = epilog if name in ("run", "demo") else None
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=ending)
        for option in (option for option in OPTIONS if option.name in option_names):
            if option.name in ("model", "data") and name != "compare":
                command.add_argument(option.name, nargs="?", **option.arguments())
            else:
                command.add_argument(f"--{option.name}", **option.arguments())
        if name == "compare":
            what = "models, folders of checkpoints, or verdict.json files"
            command.add_argument("compared", nargs="+", metavar="MODEL", help=what)
        if name == "verify":
            command.add_argument("verdict", metavar="VERDICT", help="a run's verdict.json")
            command.add_argument("file", metavar="MODEL", help="the model about to be deployed")
    return parser


def _parse(words: list[str]) -> dict[str, str]:
    parser = _parser()
    parsed, extra = parser.parse_known_args(words)
    given = {key: value for key, value in vars(parsed).items() if value is not None}
    while "compared" in given and extra and not extra[0].startswith("-"):
        given["compared"].append(extra.pop(0))
    if extra:
        parser.error(f"unrecognized arguments: {shlex.join(extra)} (pytest's go after --)")
    return given


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and pytest's. Those of the plugin are ours, on either side of the --."""
    split = words.index("--") if "--" in words else len(words)
    own, for_pytest, rest = words[:split], [], iter(words[split + 1 :])
    by_name = {f"--crackqa-{option.name}": option for option in OPTIONS}
    for word in rest:
        name, has_value, value = word.partition("=")
        if (option := by_name.get(name)) is None or option.name in ("model", "data"):
            for_pytest.append(word)
        elif option.value:
            own.append(f"--{option.name}={value if has_value else next(rest, '')}")
        else:
            own.append(f"--{option.name}")
    return own, for_pytest


def _skip_last_collection() -> None:
    """It would walk all of TensorFlow. Triton, which PyTorch may load, would report leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(argv: list[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if argv is None:
        protect_output()
        atexit.register(_skip_last_collection)
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # its idle threads would spin
    own, for_pytest = _split(words)
    try:
        options = _parse(own)
    except SystemExit as refusal:
        # A mistyped run must not leave the last one's `accepted` in its place.
        meant = (name for word in words for name in get_close_matches(word, _COMMANDS))
        if refusal.code and next(meant, None) in ("run", "demo"):
            from crackqa.run.gate_run import GateRun

            GateRun(Request(reports_named("--reports", own), Path.cwd())).withdraw_verdict()
        raise
    command, request = options.pop("command"), Request(options, Path.cwd())
    try:
        if command in ("run", "demo"):
            from crackqa.cli.run import run

            typed = shlex.join(["crackqa", *words])
            return run(request, for_pytest, typed, demo=command == "demo")
        if command == "init":
            from crackqa.cli.init import init

            return init(request.cwd)
        if command == "doctor":
            from crackqa.cli.doctor import doctor

            return doctor(request)
        if command == "compare":
            from crackqa.cli.compare import compare

            return compare(request)
        from crackqa.cli.verify import verify

        return verify(request)
    except Exception as error:
        print(f"crackqa: {printable(describe(error))}", file=sys.stderr)
        return _ERROR
