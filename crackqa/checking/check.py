"""What a check is, what it plans, and what it gives back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from crackqa.checking import wording
from crackqa.checking.concerns import Concern, Tier, concern_of
from crackqa.checking.context import CheckContext
from crackqa.pixels.perturbations import Perturbation
from crackqa.record import SHARE, Correction, Finding, Gate, Record
from crackqa.samples.classes import Classes
from crackqa.scoring.scored_model import Scored
from crackqa.settings.keys import Table
from crackqa.settings.schema import Settings


@dataclass(frozen=True)
class Scope:
    """All that decides which gates are required. Neither the model nor a pixel is needed."""

    settings: Settings
    classes: Classes
    column: Callable[[str], Sequence[str]]
    """The values of a manifest column."""
    has_model: bool
    """False where a predictions.csv stands in."""
    corrections: Sequence[Correction] = ()


@dataclass(frozen=True)
class PlannedGate:
    """A gate that must report. The fields are those of `Gate`, but for the two described."""

    id: str
    kind: str
    label: str
    """Its parameter in the id of its test, which is `test_<kind>`."""
    subject: str
    threshold: float
    unit: str = SHARE
    at_most: bool = False
    default: float | None = None
    """A threshold easier than this is named in the verdict line."""
    setting: str = ""
    """The key that sets the threshold, where the id does not tell."""

    def is_easier(self, threshold: float, *, than: float) -> bool:
        return threshold > than if self.at_most else threshold < than

    def unmeasured(self) -> Gate:
        shared = vars(self).keys() & set(Gate.__struct_fields__)
        return Gate(**{name: getattr(self, name) for name in shared})

    def result(self, value: float | None, passed: bool | None = None, **fields: Any) -> Gate:
        """Unless they are given, `passed` and `message` follow from the value."""
        if passed is None and value is not None:
            passed = value <= self.threshold if self.at_most else value > self.threshold
        gate = replace(self.unmeasured(), value=value, passed=bool(passed), **fields)
        return gate if gate.message else replace(gate, message=wording.standing(gate))


@dataclass
class CheckResult:
    """What a check found."""

    gates: list[Gate] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    details: Any = None
    """For the record, under the check's name; its section gets them as `details`."""


class Easing(NamedTuple):
    """Something that makes the exam easier than the default."""

    note: str
    """For the verdict line."""
    in_plain_words: str
    """For a client, with no setting or id in it."""


class Check[SomeTable: Table]:
    """One check: its settings, its gates, what makes it easier, its words and its section."""

    name: ClassVar[str]
    settings_type: ClassVar[type[Table]] = Table
    tests: ClassVar[dict[str, str]] = {}
    """For each kind of gate that it plans, the docstring of its test."""
    title: ClassVar[str] = ""
    link: ClassVar[str] = ""
    """A shorter title, for the page's navigation."""
    section: ClassVar[str] = ""
    """A Jinja template, shown if there are details. It also has `record` and `gallery`."""
    hints: ClassVar[dict[str, str]] = {}
    """For each name that `not_checked` may give, the words that say how to have it checked."""
    plain_hints: ClassVar[dict[str, str]] = {}
    """The same for a client: what was not tested."""
    advice: ClassVar[str] = ""
    """What to do about a failure, unless its message says."""
    tier: ClassVar[Tier] = Tier.FAILURE
    priority: ClassVar[int] = 1
    """In a list of what was not checked, the lowest comes first."""
    uses_predictions: ClassVar[bool] = True
    """If so, it runs again with each picture counted once, and for what was only assumed."""
    needs_places: ClassVar[bool] = False
    """If so, and it plans a gate, the whole set is searched for images of the same place."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.settings: SomeTable = scope.settings.of(self.settings_type)  # type: ignore[assignment]
        self.planned: Sequence[PlannedGate] = list(self.plan())

    def plan(self) -> Iterable[PlannedGate]:
        """This is also where it refuses settings that it cannot honour."""
        return ()

    def prepare(self) -> None:
        """Open its inputs, so that a fault in them shows before the long work."""

    def perturbations(self) -> Sequence[Perturbation]:
        """Those under which the candidate is to be scored too."""
        return ()

    def other_models(self, context: CheckContext) -> dict[str, Scored]:
        return {}

    def run(self, context: CheckContext) -> CheckResult:
        raise NotImplementedError

    def eased(self) -> Iterable[Easing]:
        """What makes it easier than the default, other than a planned gate's threshold."""
        return ()

    def not_checked(self) -> Iterable[str]:
        return () if self.planned else self.hints

    def objections(self, ran: Settings, record: Record) -> Iterable[str]:
        """How that run was easier than these settings, in those marked `Verify.BY_OWNER`."""
        return ()

    @staticmethod
    def gated_columns(settings: Settings) -> Iterable[str]:
        """The manifest columns that its gates rest on, which the data's hash then covers."""
        return ()

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        """Lines to stand beside the model and the data, by their labels."""
        return {}

    @classmethod
    def anchor(cls) -> str:
        """The id of its part of the page."""
        return (cls.link or cls.title or "gates").lower().replace(" ", "-")

    @classmethod
    def concerns(cls, record: Record) -> Iterable[Concern]:
        """Each of its failed gates must be in one."""
        failed = [gate for gate in record.failed if gate.kind in cls.tests]
        return [concern_of(failed, cls.anchor(), cls.advice, tier=cls.tier)] if failed else []

    @staticmethod
    def marks(record: Record) -> dict[str, Collection[str]]:
        """Words that the gallery puts on the images of these paths."""
        return {}

    @staticmethod
    def caveat(record: Record) -> str | None:
        """A clause for the verdict line."""
        return None

    @staticmethod
    def tables(record: Record) -> dict[str, list[Sequence[str]]]:
        """CSV files to write beside the report, by their names."""
        return {}

    @staticmethod
    def summary(record: Record) -> str | None:
        """A line for the terminal and summary.md."""
        return None


def perturbations_of(checks: Iterable[Check[Any]]) -> list[Perturbation]:
    """Each once, however many checks ask for it."""
    return list(dict.fromkeys(one for check in checks for one in check.perturbations()))
