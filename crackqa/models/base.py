"""What every format provides."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.record import ModelInfo, Shape
from crackqa.settings.schema import Graph
from crackqa.text import listing, toml_value

# The input and output of the layout that needs no settings.
CONVENTION = ("x:0", "logits_eval:0")
FILES = "object"
"""The dtype of a model that takes the bytes of image files, and does its own preprocessing."""


@dataclass(frozen=True)
class ModelFiles:
    """Where a model is on disk."""

    path: str
    """What the runtime opens: a file, a folder or a checkpoint's prefix."""
    parts: dict[str, str] = field(default_factory=dict)
    """Every file that the model is made of, under a name that survives a move or a renaming."""
    architecture: Any = None
    """The setting, for weights that do not say what they fill."""

    @property
    def size(self) -> int:
        return sum(map(os.path.getsize, {*self.parts.values()}))


@dataclass(frozen=True)
class Runtime:
    """A restored model."""

    info: ModelInfo
    run: Callable[[Array], object]
    """Takes a batch in the shape and dtype of `info`."""
    is_thread_safe: Callable[[], bool] = lambda: False
    """Whether two batches may run at once. Asked only after one has run."""


@dataclass(frozen=True)
class Format:
    """All that is special about one kind of model file."""

    name: str
    load: Callable[[ModelFiles, Graph, int, bool], Runtime]
    """Takes the files, [graph], the number of classes and `trust_model_code`."""
    libraries: tuple[str, ...]
    """The distributions that its scores depend on. With none installed, no score is cached."""
    suffixes: tuple[str, ...] = ()
    begins: Callable[[bytes], object] = lambda head: False
    """Whether a file's first 64 bytes are of this format. That outranks the suffix."""
    companions: Callable[[Path], dict[str, str]] = lambda file: {}
    """The further parts that its one file refers to."""
    find: Callable[[Path], ModelFiles | None] = lambda path: None
    """For a format of several files: the model at this path, if there is one."""
    all_in: Callable[[Path], list[Path]] = lambda folder: []
    """For a format whose models share a folder: each of them."""
    may_be_in_subfolder: bool = False
    extra: tuple[str, str] | None = None
    """The module that it needs, and the extra that installs it."""
    stated_shapes: Callable[[ModelFiles], list[Shape]] | None = None
    """For a runtime that is slow to start: the shapes of the inputs, read without it."""
    class_names: Callable[[ModelFiles, bool], tuple[str, ...]] = lambda files, trusted: ()
    """Those that it gives its outputs. The gates are planned by them, before it is loaded."""
    takes_architecture: bool = False


def open_shape(dimensions: Iterable[object]) -> Shape:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in dimensions)


def fits_scores(shape: Shape | None, classes: int) -> bool:
    """Whether a tensor of this shape could hold a score for each class, or a lone one for two."""
    if shape is None:
        return True
    sides = [size for size in shape[1:] if size != 1]
    return bool(shape) and (sides in ([classes], [None]) or (not sides and classes == 2))


def choose(key: str, wanted: str | None, names: Sequence[str], fitting: Sequence[str]) -> str:
    """The one that `[graph]` names, else the only one that fits. A real choice is the user's."""
    if wanted is not None:
        if found := [name for name in (wanted, f"{wanted}:0") if name in names]:
            return found[0]
        raise CrackQAError(
            f'[graph] {key} = "{wanted}" is not in the model. '
            f"Candidates: {listing(fitting or names, 20)}."
        )
    candidates = fitting or names
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise CrackQAError(f"No {key} was found in the model. Name it with `{key}` under [graph].")
    raise CrackQAError(
        f"The model leaves a choice of {key}: {listing(candidates, 20)}. Name the right one in "
        f"the settings, for example:\n\n[graph]\n{key} = {toml_value(candidates[0])}"
    )


def refuse_unused(settings: Graph, *keys: str) -> None:
    if unused := [key for key in keys if getattr(settings, key)]:
        raise CrackQAError(f"[graph] `{unused[0]}` would have no effect on this model. Remove it.")
