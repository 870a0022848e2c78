"""The options that `crackqa run` and pytest share."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from crackqa.errors import CrackQAError
from crackqa.text import listing

if TYPE_CHECKING:
    from crackqa.settings.schema import Settings


class Option(NamedTuple):
    """`--name` of the command, and `--crackqa-name` of pytest."""

    name: str
    value: str | None
    """What its value is called; None for a switch."""
    help: str
    collects: bool = False
    """Whether every value is kept when it is given more than once."""

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")

    def arguments(self) -> dict[str, Any]:
        kind = {"metavar": self.value} if self.value else {"action": "store_true"}
        if self.collects:
            kind["action"] = "append"
        return {**kind, "default": None, "help": self.help}


OPTIONS = (
    Option("model", "MODEL", "the model to judge, or its predictions.csv"),
    Option("data", "DATA", "the validation set: class folders, or a label file"),
    Option("config", "FILE", "settings (default: the nearest crackqa.toml or [tool.crackqa])"),
    Option("reports", "DIR", "where to write the outputs (default: reports/)"),
    Option("baseline", "MODEL", "the model in service, or its predictions.csv", collects=True),
    Option("train", "DATA", "training images, to look for leaks; may be repeated", collects=True),
    Option("survey", "DATA", "unlabelled images from the field, to compare with", collects=True),
    Option("no-cache", None, "neither read nor write the cache"),
    Option("partial", None, "let an incomplete run exit 0, for debugging"),
    Option("cluster", "ADDRESS", "score on this Dask scheduler"),
)


def reports_named(option: str, words: Sequence[str]) -> dict[str, Any]:
    """That one option, from a command that could not be parsed."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(option, dest="reports", nargs="?", default=argparse.SUPPRESS)
    return vars(parser.parse_known_args(words)[0])


@dataclass(frozen=True)
class Request:
    """The options that were given, and where."""

    options: dict[str, Any]
    cwd: Path

    @property
    def reports(self) -> Path:
        return self.cwd / Path(self.options.get("reports") or "reports").expanduser()

    def values(self, key: str) -> list[Any]:
        given = self.options.get(key, [])
        return given if isinstance(given, list) else [given]

    def config(self) -> Path | None:
        from crackqa.settings.files import find_config

        named = self.options.get("config")
        return find_config(self.cwd) if named is None else self.cwd / Path(named).expanduser()

    def settings(self) -> Settings:
        from crackqa.checks import load_settings

        keys = ("model", "data", "baseline", "train", "survey", "cluster")
        overrides = {key: self.options.get(key) for key in keys}
        for key in ("baseline", "survey"):
            if len(given := list(dict.fromkeys(self.values(key)))) > 1:
                raise CrackQAError(
                    f"A run has one {key}, but was given {listing(given)}. Run the gate once "
                    "against each."
                )
            overrides[key] = given[0] if given else None
        overrides["cache"] = False if self.options.get("no_cache") else None
        return load_settings(self.config(), overrides, self.cwd)
