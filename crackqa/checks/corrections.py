"""The review of labels: the queue that the page offers, and what its corrections have changed."""

import os
from collections.abc import Iterator

import numpy as np

from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, Easing
from crackqa.checking.context import CheckContext
from crackqa.checking.same_inputs import is_same_place
from crackqa.i18n import _, joined
from crackqa.models.locate import file_sha256
from crackqa.record import Record
from crackqa.samples.corrections import changes_of
from crackqa.settings.keys import Table
from crackqa.settings.schema import Settings
from crackqa.text import counted, listing, percent

_SUSPECTS = 20
_OTHERS = 20


class CorrectionCheck(Check[Table]):
    """Mending only a model's mistakes flatters it, so the queue has as many other images."""

    name, uses_predictions = "label_review", False
    title, section = _("Review the labels"), '{% include "sections/label_review.html" %}'

    def run(self, context: CheckContext) -> CheckResult:
        data, mistakes = context.data, context.predictions.mistakes
        reviewed = {row.path for row in data.corrections}
        is_open = np.array([path not in reviewed for path in data.paths])
        suspects = mistakes[is_open[mistakes]][:_SUSPECTS]
        is_open[suspects] = False
        seeded = np.argsort(context.places.rank)
        queue = np.concatenate([suspects, seeded[is_open[seeded]][:_OTHERS]])
        queue = np.random.RandomState(0).permutation(queue)
        return CheckResult(details={"queue": [data.paths[index] for index in queue]})

    def eased(self) -> Iterator[Easing]:
        if changes_of(self.scope.corrections):
            yield Easing(_("corrected labels"), _("The test images were changed after a review."))

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        """Where the data is at hand or pinned, its hash has compared them."""
        wanted = self.scope.settings
        if wanted.corrections is None:
            if changes_of(record.data.corrections):
                yield "The run corrected labels, and the settings name no `corrections`."
        elif ran.corrections is None:
            yield f"The run did not apply {wanted.corrections}."
        elif not (wanted.data_sha256 or (wanted.data and os.path.exists(wanted.data))):
            yield from _other_corrections(record, ran, wanted, wanted.corrections)

    @staticmethod
    def caveat(record: Record) -> str | None:
        if not changes_of(rows := record.data.corrections):
            return None
        return _(
            "{labels} corrected and {images} excluded",
            labels=counted(sum(row.relabels for row in rows), "label"),
            images=counted(sum(row.exclude for row in rows), "image"),
        )

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        if (plain := record.data.uncorrected) is None:
            return {}
        line = joined(
            "; ",
            wording.VERDICTS[plain.verdict],
            None
            if plain.accuracy is None
            else _("accuracy {share}", share=percent(plain.accuracy)),
            _("failed: {gates}", gates=listing(plain.failed)) if plain.failed else None,
            None if plain.has_baseline else _("not compared with the baseline"),
            _("the project's own tests were not run again") if has_other_gates(record) else None,
            plain.error and plain.error.partition("\n")[0],
        )
        return {_("Without the corrections"): line}


def has_other_gates(record: Record) -> bool:
    """Whether the verdict without the corrections rests on fewer gates than the verdict."""
    return bool(record.missing) or any(gate.kind == "own" for gate in record.gates)


def _other_corrections(record: Record, ran: Settings, wanted: Settings, file: str) -> Iterator[str]:
    if os.path.isfile(file):
        is_same = file_sha256(file) == record.data.corrections_sha256
    else:
        is_same = is_same_place(record, ran.corrections, wanted, file)
    if not is_same:
        yield f"The run's corrections were not those in {file}."


CHECK = CorrectionCheck
