"""A release gate for pavement-crack image classifiers. PYTEST_DONT_REWRITE"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crackqa.errors import CrackQAError
from crackqa.version import __version__

if TYPE_CHECKING:
    from crackqa.evaluation import evaluate
    from crackqa.metrics.confusion import ConfusionMatrix
    from crackqa.result import Evaluation

__all__ = ["ConfusionMatrix", "CrackQAError", "Evaluation", "__version__", "evaluate"]

# Every pytest run imports this package for its plugin, so the rest loads on first use.
_HOMES = {
    "ConfusionMatrix": "crackqa.metrics.confusion",
    "Evaluation": "crackqa.result",
    "evaluate": "crackqa.evaluation",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name == "training":
        return import_module("crackqa.training")
    raise AttributeError(f"module 'crackqa' has no attribute {name!r}")
