"""Every setting, with its type and default. None means that the user left it open."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from crackqa.errors import CrackQAError
from crackqa.settings.functions import UserFunction

DEFAULT_THRESHOLD = 0.90
DEFAULT_MIN_IMAGES = 30

Count = Annotated[int, Meta(ge=1)]
ScoreKind = Literal["logits", "probabilities"]


def _check_share(key: str, value: float | None, *, may_be_one: bool = False) -> None:
    if value is None or 0 <= value < 1 or (may_be_one and value == 1):
        return
    if 1 < value < 100:
        remedy = f"Write {value / 100:.2f} for {value:g}%."
    else:
        remedy = "Write 0.90 for 90%; nothing can exceed 1."
    raise CrackQAError(f"{key} = {value:g} must be a fraction from 0 to below 1. {remedy}")


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Graph(Table, frozen=True):
    input: str | None = None
    output: str | None = None
    signature: str | None = None
    scores: ScoreKind | None = None
    feeds: dict[str, bool | int | float] = {}


class Preprocess(Table, frozen=True):
    resize: str | None = None
    scale: str | None = None
    channels: str | None = None
    mean: float | tuple[float, ...] | None = None
    std: float | tuple[float, ...] | None = None
    crop: Annotated[float, Meta(gt=0, le=1)] | None = None
    size: int | tuple[int, int] | None = None
    grey: bool | None = None
    layout: Literal["nhwc", "nchw"] | None = None
    exif: bool | None = None
    bits: Annotated[int, Meta(ge=8, le=16)] | None = None
    function: Any = None

    def __post_init__(self) -> None:
        # Not a `Meta` bound: beside a fixed tuple in a union, one makes msgspec crash.
        sides = self.size if isinstance(self.size, tuple) else (self.size,)
        if not all(side is None or 1 <= side <= 8192 for side in sides):
            raise CrackQAError("[preprocess] size must be [height, width], each from 1 to 8192.")


class ClassThresholds(Table, frozen=True):
    recall: float | None = None
    precision: float | None = None
    specificity: float | None = None
    f1: float | None = None

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            if not isinstance(value, dict):
                _check_share(f"The threshold {key}", value)


class Thresholds(ClassThresholds, frozen=True):
    recall: float = DEFAULT_THRESHOLD
    macro_precision: float = DEFAULT_THRESHOLD
    macro_recall: float = DEFAULT_THRESHOLD
    macro_f1: float = DEFAULT_THRESHOLD
    accuracy: float = DEFAULT_THRESHOLD
    mean_class_f1: float | None = None
    crack_accuracy: float | None = None
    crack_sensitivity: float | None = None
    crack_specificity: float | None = None
    per_class: dict[str, ClassThresholds] = field(default_factory=dict, name="class")
    per_slice: dict[str, float | dict[str, float]] = field(default_factory=dict, name="slice")

    def __post_init__(self) -> None:
        ClassThresholds.__post_init__(self)
        for column, given in self.per_slice.items():
            for value in given.values() if isinstance(given, dict) else [given]:
                _check_share(f"The threshold of slice {column}", value)


class Baseline(Table, frozen=True):
    model: Any = None
    max_drop: float = 0.02
    max_class_drop: float = 0.05
    graph: Graph = Graph()
    preprocess: Preprocess | None = None

    def __post_init__(self) -> None:
        _check_share("[baseline] max_drop", self.max_drop, may_be_one=True)
        _check_share("[baseline] max_class_drop", self.max_class_drop, may_be_one=True)


class FieldTest(Table, frozen=True):
    limit: float
    strength: float | None = None
    swap: tuple[str | int, ...] | None = None
    function: Any = None

    def __post_init__(self) -> None:
        _check_share("The [robustness] limit", self.limit, may_be_one=True)


class Settings(Table, frozen=True):
    config: str | None = None
    """The file that these were read from."""
    model: Any = None
    data: str | None = None
    train: str | tuple[str, ...] | None = None
    data_sha256: Annotated[str, Meta(pattern="^[0-9a-fA-F]{64}$")] | None = None
    classes: tuple[str, ...] | None = None
    untested: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    language: Literal["en", "zh"] = "en"
    no_crack: str | None = None
    min_images: Count = DEFAULT_MIN_IMAGES
    confidence: float | None = None
    group: str | None = None
    slices: tuple[str, ...] = ()
    trust_model_code: bool = False
    batch_size: Count | None = None
    cache: bool = True
    cache_mb: Count = 2000
    cluster: str | None = None
    demo: bool = False
    graph: Graph = Graph()
    preprocess: Preprocess = Preprocess()
    thresholds: Thresholds = Thresholds()
    baseline: Baseline = Baseline()
    robustness: dict[str, FieldTest] = {}

    def __post_init__(self) -> None:
        if self.confidence is not None and not 0.5 <= self.confidence <= 0.999:
            raise CrackQAError(
                f"confidence = {self.confidence:g} must be from 0.5 to 0.999. Write 0.95 for 95%."
            )

    @property
    def slice_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.slices, *self.thresholds.per_slice]))

    @property
    def training_sets(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train or ()

    @property
    def gated_columns(self) -> list[str]:
        return sorted({*filter(None, [self.group]), *self.thresholds.per_slice})

    @property
    def functions(self) -> list[UserFunction]:
        tables = (self.preprocess, self.baseline.preprocess, *self.robustness.values())
        return [table.function for table in tables if table and table.function]
