"""Options and TOML become one frozen, validated object."""

from crackqa.settings.files import find_config
from crackqa.settings.functions import UserFunction
from crackqa.settings.load import load_settings
from crackqa.settings.schema import (
    Baseline,
    FieldTest,
    Graph,
    Preprocess,
    Settings,
    Thresholds,
)

__all__ = [
    "Baseline",
    "FieldTest",
    "Graph",
    "Preprocess",
    "Settings",
    "Thresholds",
    "UserFunction",
    "find_config",
    "load_settings",
]
