"""Why a rejected model may have scored so badly. It never changes the verdict."""

import numpy as np

from crackqa.checking import wiring
from crackqa.errors import describe
from crackqa.i18n import _, joined
from crackqa.record import Finding
from crackqa.scoring.scored_model import Scored, ScoredModel

_SQUASHED = 10


def diagnose(scored: Scored, config: str | None) -> list[Finding]:
    if (seen := wiring.symptom(scored.predictions)) is None:
        return squashed(scored)
    try:
        search = wiring.search(scored)
    except Exception as error:
        words = _("{seen}, but the search for a wiring fault failed.", seen=seen)
        words = joined(" ", words, describe(error))
    else:
        if cure := search.cure(config):
            return [cure, *squashed(scored)]
        tried = _("class order, scale, channel order or resize")
        if not scored.record.examined:
            tried = _("class order")
        doubt = search.doubt()
        uncured = _("{seen}, and no other {tried} cures it.", seen=seen, tried=tried)
        words = joined(". ", seen, doubt) if doubt else uncured
        advice = _("Check that the weights are the trained ones, and the labels are theirs.")
        words = joined(" ", words, advice)
    return [Finding("no_cure", words, [], role="cause"), *squashed(scored)]


def squashed(scored: Scored) -> list[Finding]:
    if not isinstance(scored, ScoredModel) or (size := scored.pipeline.size) is None:
        return []
    usual = np.median([scored.image_stats["height"], scored.image_stats["width"]], axis=1)
    factors, crop = usual / size, scored.pipeline.crop
    if (factor := factors.max() if crop is None else factors.min() * crop) < _SQUASHED:
        return []
    words = _(
        "The images, typically {usual[1]:.0f}x{usual[0]:.0f}, are squashed {factor:.0f}-fold to "
        "the model's {size[1]}x{size[0]}, which can erase a thin crack. If the model was trained "
        "on crops or tiles, cut the frames as production does.",
        usual=usual,
        factor=factor,
        size=size,
    )
    return [Finding("squashed", words, [], role="cause")]
