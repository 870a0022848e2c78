"""What every format provides."""

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import Struct

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.settings.schema import Graph, ScoreKind
from crackqa.text import listing, toml_value

Shape = tuple[int | None, ...]
# The input and output of the layout that needs no settings.
CONVENTION = ("x:0", "logits_eval:0")


@dataclass(frozen=True)
class ModelFiles:
    format: str
    path: str
    """What the runtime opens: a file, a folder or a checkpoint's prefix."""
    parts: dict[str, str] = field(default_factory=dict)
    """Every file that the model is made of, under a name that survives a move or a renaming."""


class ModelInfo(Struct, frozen=True):
    """What a model says about itself."""

    shape: Shape | None = None
    """Of the input, batch first; None where it is open."""
    dtype: str = "float32"
    input: str | None = None
    output: str | None = None
    feeds: dict[str, bool | int | float] = {}
    scale: str | None = None
    """The `scale` that the model itself settles."""
    scores: ScoreKind | None = None
    """Set where a lone output is known to be a logit."""
    likely_scale: str | None = None
    """Where the model only hints at it; this is then what is assumed."""
    classes: tuple[str, ...] = ()
    """The names that its file gives its outputs."""


@dataclass(frozen=True)
class Runtime:
    info: ModelInfo
    run: Callable[[Array], object]
    """Takes a batch in the shape and dtype of `info`."""
    is_thread_safe: Callable[[], bool] = lambda: False
    """Whether two batches may run at once. Asked only after one has run."""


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


def names_in(metadata: Mapping[str, object]) -> tuple[str, ...]:
    """Exporters write a list, or a dict by index, often as its JSON or Python text."""
    for key in ("names", "classes", "class_names", "labels", "id2label"):
        names = metadata.get(key)
        with suppress(ValueError, SyntaxError, KeyError, TypeError):
            if isinstance(names, str):
                names = ast.literal_eval(names) if names[:1] in "[{(" else names.split(",")
            if isinstance(names, dict):
                by_index = {int(index): name for index, name in names.items()}
                names = [by_index[index] for index in range(len(by_index))]
            if isinstance(names, list | tuple):
                return tuple(map(str, names))
    return ()
