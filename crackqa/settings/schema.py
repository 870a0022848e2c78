"""The settings that belong to no one check. None means that the user left it open."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, structs

from crackqa.errors import CrackQAError
from crackqa.record import ScoreKind
from crackqa.settings.functions import UserFunction, name_of
from crackqa.settings.keys import Form, Key, Table, Verify, value_at

Count = Annotated[int, Meta(ge=1)]


def check_share(key: str, value: float | None, *, may_be_one: bool = False) -> None:
    if value is True:
        raise CrackQAError(f"{key} must be a fraction, such as 0.90, or false; not true.")
    if value is None or 0 <= value < 1 or (may_be_one and value == 1):
        return
    if 1 < value < 100:
        remedy = f"Write {value / 100:.2f} for {value:g}%."
    else:
        remedy = "Write 0.90 for 90%; nothing can exceed 1."
    raise CrackQAError(f"{key} = {value:g} must be a fraction from 0 to below 1. {remedy}")


class Graph(Table, frozen=True):
    """[graph]: the choices that a model leaves."""

    input: str | None = None
    output: str | None = None
    signature: str | None = None
    scores: ScoreKind | None = None
    feeds: dict[str, bool | int | float] = {}


class Columns(Table, frozen=True):
    """[columns]: where a label file leaves a choice."""

    path: Annotated[str | None, Form.NAME] = None
    label: Annotated[str | None, Form.NAME] = None


class Preprocess(Table, frozen=True):
    """[preprocess]: what production does to a picture."""

    resize: str | None = None
    scale: str | None = None
    channels: str | None = None
    mean: float | tuple[float, ...] | None = None
    std: float | tuple[float, ...] | None = None
    crop: Annotated[float, Meta(gt=0, le=1)] | None = None
    short_side: Annotated[int, Meta(ge=1, le=8192)] | None = None
    size: int | tuple[int, int] | None = None
    grey: bool | None = None
    layout: Literal["nhwc", "nchw"] | None = None
    exif: bool | None = None
    bits: Annotated[int, Meta(ge=8, le=16)] | None = None
    function: Annotated[Any, Form.FUNCTION] = None

    def __post_init__(self) -> None:
        # Not a `Meta` bound: beside a fixed tuple in a union, one makes msgspec crash.
        sides = self.size if isinstance(self.size, tuple) else (self.size,)
        if not all(side is None or 1 <= side <= 8192 for side in sides):
            raise CrackQAError("[preprocess] size must be [height, width], each from 1 to 8192.")


class Production(Table, frozen=True):
    """[production]: what the model meets in service, and how its scores become decisions."""

    prevalence: float | None = None
    crack_threshold: float | None = None
    review_below: float | None = None

    def __post_init__(self) -> None:
        for key, value in structs.asdict(self).items():
            check_share(f"[production] {key}", value)
        if self.prevalence == 0:
            raise CrackQAError("[production] prevalence must be above 0. Write 0.05 for 5%.")


class Tiles(Table, frozen=True):
    """[tiles]: how production cuts a frame, and when a tile counts as cracked."""

    size: int | tuple[int, int]
    stride: int | tuple[int, int] | None = None
    region: tuple[int, int, int, int] | None = None
    min_cover: float = 0.01

    def __post_init__(self) -> None:
        check_share("[tiles] min_cover", self.min_cover)
        if min(*self.shape, *self.steps) < 1:
            raise CrackQAError("[tiles] size and stride are in pixels, and must be 1 or more.")
        left, top, right, bottom = self.region or (0, 0, *self.shape[::-1])
        if min(left, top) < 0 or right - left < self.shape[1] or bottom - top < self.shape[0]:
            raise CrackQAError(
                f"[tiles] region = {[left, top, right, bottom]} must be [left, top, right, bottom] "
                "in pixels, with room for a tile."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return _both_ways(self.size)

    @property
    def steps(self) -> tuple[int, int]:
        return _both_ways(self.size if self.stride is None else self.stride)


def _both_ways(pixels: int | tuple[int, int]) -> tuple[int, int]:
    return (pixels, pixels) if isinstance(pixels, int) else pixels


class Settings(Table, frozen=True):
    """All of a run's settings; `of` gives those of a check."""

    model: Annotated[Any, Form.PATH, Verify.IRRELEVANT] = None  # `verify` is given the model
    data: Annotated[str | None, Form.PATH, Verify.BY_OWNER] = None
    architecture: Annotated[Any, Form.ARCHITECTURE] = None
    images: Annotated[str | None, Form.PATH, Verify.BY_OWNER] = None
    encoding: str | None = None
    corrections: Annotated[str | None, Form.PATH, Verify.BY_OWNER] = None
    columns: Columns = Columns()
    labels: dict[str, str | tuple[str, ...]] = {}
    data_sha256: Annotated[
        Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$")] | None, Verify.BY_OWNER
    ] = None
    classes: Annotated[tuple[str, ...] | None, Form.NAME, Verify.BY_OWNER] = None
    untested: Annotated[tuple[str, ...], Form.NAME, Verify.BY_OWNER] = ()
    require: Annotated[tuple[str, ...], Verify.ALL_OF] = ()
    language: Annotated[Literal["en", "zh"], Verify.IRRELEVANT] = "en"
    no_crack: Annotated[str | None, Form.NAME, Verify.BY_OWNER] = None
    min_images: Annotated[Count, Verify.AT_LEAST] = 30
    confidence: Annotated[float | None, Verify.AT_LEAST] = None
    group: Annotated[str | None, Verify.SAME_IF_SET] = None
    trust_model_code: Annotated[bool, Verify.IRRELEVANT] = False
    batch_size: Annotated[Count | None, Verify.IRRELEVANT] = None
    cache: Annotated[bool, Verify.IRRELEVANT] = True
    cache_mb: Annotated[Count, Verify.IRRELEVANT] = 2000
    cluster: Annotated[str | None, Verify.IRRELEVANT] = None
    demo: Annotated[bool, Verify.BY_OWNER] = False
    graph: Annotated[Graph, Verify.BY_OWNER] = Graph()
    preprocess: Annotated[Preprocess, Verify.BY_OWNER] = Preprocess()
    production: Production = Production()
    tiles: Tiles | None = None
    config: Annotated[str | None, Form.INTERNAL] = None
    """The file that these were read from."""
    of_checks: Annotated[tuple[Any, ...], Form.INTERNAL] = ()

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise CrackQAError(
                f'encoding = "{self.encoding}" is not known. Chinese Excel saves as "gbk", and '
                'Western Excel as "cp1252".'
            ) from None
        if self.confidence is not None and not 0.5 <= self.confidence <= 0.999:
            raise CrackQAError(
                f"confidence = {self.confidence:g} must be from 0.5 to 0.999. Write 0.95 for 95%."
            )

    def of[SomeTable: Table](self, table: type[SomeTable]) -> SomeTable:
        return next(one for one in self.of_checks if type(one) is table)

    def keys(self) -> Key:
        return Key.of([Settings, *map(type, self.of_checks)])

    def as_dict(self) -> dict[str, Any]:
        """As a TOML file would hold them, with each function by its name."""
        whole = as_builtins(self)
        del whole["config"]
        for table in whole.pop("of_checks"):
            whole = merged(whole, table)
        return dict(whole)

    def paths(self) -> list[str]:
        """Every file and folder that they name."""
        whole = self.as_dict()
        keys = (path for path, key in self.keys().walk() if Form.PATH in key.marks)
        named = filter(None, (value_at(whole, path) for path in keys))
        return [path for one in named for path in ([one] if isinstance(one, str) else one)]

    def functions(self) -> list[UserFunction]:
        found: list[object] = []
        msgspec.to_builtins(self, enc_hook=found.append)
        return [one for one in found if isinstance(one, UserFunction)]


def as_builtins(value: object) -> Any:
    def plain(other: Any) -> Any:
        if isinstance(other, str | UserFunction):
            return str(other)
        return name_of(other) if callable(other) else other.tolist()  # of NumPy

    return msgspec.to_builtins(value, enc_hook=plain)


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(under.get(key), Mapping)
        result[key] = merged(under[key], value) if both_tables else value
    return result
