"""The same image must get the same answer, whatever batch it comes in."""

from collections.abc import Iterator

from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.concerns import Tier
from crackqa.checking.context import CheckContext
from crackqa.i18n import _
from crackqa.scoring.scored_model import ScoredModel
from crackqa.settings.keys import Table

_ID = "repeatable"


class RepeatableCheck(Check[Table]):
    """Judges the sample that scoring has repeated."""

    name, priority, uses_predictions = "repeatable", 2, False
    tests = {_ID: "Scored again in other batches, a sample gets the same answers."}
    hints = {"repeatable": _("repeatable"), "preprocessing": _("preprocessing")}
    plain_hints = {
        "repeatable": _("whether the model gives the same answers twice"),
        "preprocessing": _("whether its images were prepared as in service"),
    }
    tier = Tier.VOIDS_METRICS

    def plan(self) -> Iterator[PlannedGate]:
        if self.scope.has_model:
            subject = _("images scored again")
            yield PlannedGate(_ID, _ID, "sample", subject, 0, _("changed"), at_most=True)

    def run(self, context: CheckContext) -> CheckResult:
        if not isinstance(context.scored, ScoredModel):
            return CheckResult()
        again = context.scored.repetition
        same = _(
            "{images} images, scored again in another order and batch size, got the same scores",
            images=again.images,
        )
        moved, message = len(again.unstable), again.fault if again.unstable else same
        gate = self.planned[0].result(moved, message=message, tally=(moved, again.images))
        return CheckResult([gate])


CHECK = RepeatableCheck
