"""The types of verdict.json. One record feeds every output."""

from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct

FORMAT = 1
Verdict = Literal["accepted", "incomplete", "rejected", "error"]
EXIT_CODES: dict[Verdict, int] = {"accepted": 0, "incomplete": 1, "rejected": 1, "error": 4}
ScoreKind = Literal["logits", "probabilities"]
Shape = tuple[int | None, ...]
SHARE, LOSS = "share", "loss"


class Gate(Struct, frozen=True):
    """One condition of the release, and how the model met it."""

    id: str
    value: float | None = None
    threshold: float | None = None
    passed: bool | None = None
    """None if its test did not report."""
    message: str = ""
    at_most: bool = False
    """Its direction: the value must stay within the threshold, not exceed it."""
    interval: tuple[float, float] | None = None
    """95% and two-sided; with `confidence`, from the one-sided lower bound to 1."""
    lower_bound: float | None = None
    margin: int | None = None
    """The mistakes that would fail it or, negative, the corrections that would pass it."""
    images_needed: int | None = None
    kind: str = "own"
    subject: str = ""
    unit: str = ""
    """`SHARE`; `LOSS`, a share that is lost; or the word that follows the number, such as "ms"."""
    tally: tuple[int, int] | None = None
    """So many images out of so many, where the value rests on a count."""


class Twin(Struct, frozen=True):
    """A validation image, and a training image that shows the same pavement."""

    file: str
    twin: str
    similarity: float
    mirrored: bool
    overlap: float = 1.0
    """The share of the validation image that the twin covers."""
    transform: tuple[float, ...] = (1, 0, 0, 0, 1, 0, 0, 0, 1)
    """3x3, by rows, from the one's unit square to the other's."""


class Finding(Struct, frozen=True, omit_defaults=True):
    """Something that a reviewer should know, and that fails no gate by itself."""

    kind: str
    message: str
    files: list[str]
    groups: list[list[str]] = []
    twins: list[Twin] = []
    toml: str | None = None
    role: Literal["cause", "note", "detail"] = "note"
    """A cause may explain the verdict; a detail adds to what a gate has said."""
    shown_as: Literal["pictures", "mistakes", "names"] = "pictures"
    most_shown: int = 6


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
    preprocess: dict[str, Any] = {}
    """Keys of [preprocess] that its file settles."""
    likely_preprocess: dict[str, Any] = {}
    """Those that are only usual for its kind, and so are assumed."""
    device: str = ""
    """Where it ran: "CPU", or a GPU's name. Empty for a Python callable."""


class ModelRecord(Struct, frozen=True):
    """Which model was judged, and how it was fed."""

    path: str | None = None
    sha256: str | None = None
    format: str | None = None
    examined: bool = False
    info: ModelInfo | None = None
    layout: str | None = None
    scores: ScoreKind | None = None
    preprocess: dict[str, bool | int | float | str | list[int | float]] = {}
    assumed: tuple[str, ...] = ()
    file: str | None = None
    """What was loaded: of a folder, the checkpoint or the file in it."""
    others: dict[str, str] = {}
    """The files of other models that the folder held, with their checksums."""


class Correction(Struct, frozen=True):
    """A row of corrections.csv, and what it did."""

    path: str
    sha256: str
    label: str
    exclude: bool
    note: str
    was: str
    """The image's class in the data."""

    @property
    def relabels(self) -> bool:
        return not self.exclude and self.label != self.was


class Uncorrected(Struct, frozen=True):
    """crackqa's own gates, on the data as it is."""

    verdict: Verdict
    failed: list[str] = []
    accuracy: float | None = None
    has_baseline: bool = True
    """False if its predictions.csv lacks the excluded images."""
    error: str | None = None


class DataRecord(Struct, frozen=True):
    """The validation set."""

    path: str | None = None
    sha256: str | None = None
    images: int = 0
    ignored: dict[str, str] = {}
    """Each with its reason."""
    left_out: dict[str, int] = {}
    """How many images [labels] leaves out, by their word."""
    corrections: list[Correction] = []
    corrections_sha256: str | None = None
    """Of the file."""
    uncorrected: Uncorrected | None = None


@dataclass(frozen=True)
class TwoClassView:
    """Every class folded into positive or negative."""

    positive: str
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    accuracy: float
    sensitivity: float
    specificity: float


class Metrics(Struct, frozen=True):
    """Every metric, gated or not."""

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    mean_class_f1: float
    per_class: dict[str, dict[str, float]]
    crack: TwoClassView | None = None


class Shift(Struct, frozen=True):
    """One metric, from the baseline to the candidate."""

    before: float
    after: float
    change: float
    is_shown: bool = False
    gate: str | None = None
    reading: str = ""


class Comparison(Struct, frozen=True):
    """The candidate against the baseline."""

    model: ModelRecord
    confusion_matrix: list[list[int]]
    metrics: dict[str, Shift]
    turned_right: list[str]
    turned_wrong: list[str]
    p_values: dict[str, float]


class Part(Struct, frozen=True):
    """Some of the validation images."""

    images: int
    accuracy: float
    macro_recall: float
    """Over the classes that occur in it."""
    recall: dict[str, float]


class TrainRecord(Struct, frozen=True):
    """The training set that was searched for leaks."""

    path: str
    root: str
    images: int
    ignored: list[str]
    listing_sha256: str
    leaked: Part | None = None
    rest: Part | None = None


class Slice(Struct, frozen=True):
    """The images that share one value of a manifest column."""

    column: str
    value: str
    images: int
    accuracy: float
    interval: tuple[float, float]
    macro_recall: float
    """Over the classes that occur in it."""
    recall: dict[str, float]
    gate: str | None = None


class PerturbationResult(Struct, frozen=True):
    """What one perturbation cost."""

    name: str
    strength: float | None
    swap: tuple[str, ...]
    function: str | None
    accuracy: float
    lost: float
    recall: dict[str, float]
    """By each image's original class."""
    turned_wrong: int
    examples: list[str]
    recall_before: dict[str, float] = {}


class Record(Struct, frozen=True, kw_only=True):
    """All of verdict.json."""

    format: int
    verdict: Verdict
    demo: bool = False
    error: str | None = None
    model: ModelRecord = ModelRecord()
    data: DataRecord = DataRecord()
    classes: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The names of the model's outputs, where [labels] merges some."""
    untested: tuple[str, ...] = ()
    confusion_matrix: list[list[int]] = []
    metrics: Metrics | None = None
    gates: list[Gate] = []
    missing: list[str] = []
    """Required gates that did not report."""
    eased: list[str] = []
    eased_in_plain_words: list[str] = []
    findings: list[Finding] = []
    not_checked: list[str] = []
    baseline: Comparison | None = None
    train: TrainRecord | None = None
    slices: list[Slice] = []
    robustness: list[PerturbationResult] = []
    details: dict[str, Any] = {}
    """By name, what the checks without a field above have to add."""
    settings: dict[str, Any] = {}
    """As crackqa.toml would hold them; each check types its own."""
    cache: dict[str, int] = {}
    time: str = ""
    git_commit: str | None = None
    ci_job_url: str | None = None
    command: str | None = None
    config: str | None = None
    versions: dict[str, str] = {}
    sources: dict[str, str] = {}
    """The SHA-256 of each source file of the user's functions."""

    @property
    def failed(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.passed is False]

    @property
    def language(self) -> str:
        return str(self.settings.get("language", "en"))

    def gate(self, gate_id: str | None) -> Gate | None:
        return next((gate for gate in self.gates if gate.id == gate_id), None)
