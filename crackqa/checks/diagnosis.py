"""Why a rejected model may have scored so badly. It never changes the verdict."""

import numpy as np

from crackqa.checks import wiring
from crackqa.checks.base import Finding
from crackqa.errors import describe
from crackqa.scoring.answers import Answers

_SQUASHED = 10


def diagnose(answers: Answers, config: str | None) -> list[Finding]:
    findings = []
    try:
        if (seen := wiring.symptom(answers.predictions)) is not None:
            search = wiring.search(answers)
            findings.append(search.cure(config) or _no_cure(seen, search, answers))
    except Exception as error:
        words = (
            f"The score is terrible, but the search for a wiring fault failed. {describe(error)}"
        )
        findings.append(Finding("no_cure", words, []))
    return findings + squashed(answers)


def squashed(answers: Answers) -> list[Finding]:
    pipeline = answers.scorer.feed.pipeline if answers.scorer else None
    if pipeline is None or pipeline.size is None:
        return []
    usual = np.median([answers.facts["height"], answers.facts["width"]], axis=1)
    factors = usual / pipeline.size
    factor = factors.max() if pipeline.crop is None else factors.min() * pipeline.crop
    if factor < _SQUASHED:
        return []
    words = (
        f"The images, typically {usual[1]:.0f}x{usual[0]:.0f}, are squashed {factor:.0f}-fold to "
        f"the model's {pipeline.size[1]}x{pipeline.size[0]}, which can erase a thin crack. If the "
        "model was trained on crops or tiles, cut the frames as production does."
    )
    return [Finding("squashed", words, [])]


def _no_cure(seen: str, search: wiring.Search, answers: Answers) -> Finding:
    tried = "class order, scale, channel order or resize" if answers.scorer else "class order"
    doubt = search.doubt()
    outcome = f"{seen}. {doubt}" if doubt else f"{seen}, and no other {tried} cures it."
    advice = "Check that the weights are the trained ones, and that the labels belong to them."
    return Finding("no_cure", f"{outcome} {advice}", [])
