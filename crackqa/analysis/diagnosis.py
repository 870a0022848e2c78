"""Why a rejected model may have scored so badly. It never changes the verdict."""

import numpy as np

from crackqa.analysis import wiring
from crackqa.checks.base import Finding
from crackqa.errors import describe
from crackqa.scoring.scored_model import ScoredModel

_SQUASHED = 10


def diagnose(scored: ScoredModel, config: str | None) -> list[Finding]:
    findings = []
    try:
        if (seen := wiring.symptom(scored.predictions)) is not None:
            search = wiring.search(scored)
            findings.append(search.cure(config) or _no_cure(seen, search, scored))
    except Exception as error:
        words = (
            f"The score is terrible, but the search for a wiring fault failed. {describe(error)}"
        )
        findings.append(Finding("no_cure", words, []))
    return findings + squashed(scored)


def squashed(scored: ScoredModel) -> list[Finding]:
    pipeline = scored.scorer.input_spec.pipeline if scored.scorer else None
    if pipeline is None or pipeline.size is None:
        return []
    usual = np.median([scored.image_stats["height"], scored.image_stats["width"]], axis=1)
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


def _no_cure(seen: str, search: wiring.Search, scored: ScoredModel) -> Finding:
    tried = "class order, scale, channel order or resize" if scored.scorer else "class order"
    doubt = search.doubt()
    outcome = f"{seen}. {doubt}" if doubt else f"{seen}, and no other {tried} cures it."
    advice = "Check that the weights are the trained ones, and that the labels belong to them."
    return Finding("no_cure", f"{outcome} {advice}", [])
