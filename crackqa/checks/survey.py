"""Whether the validation set resembles the roads that the model is about to meet."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Annotated

import numpy as np
from msgspec import Struct, structs

from crackqa.arrays import Array
from crackqa.checking import wording
from crackqa.checking.check import Check, CheckResult, PlannedGate
from crackqa.checking.context import CheckContext
from crackqa.checking.same_inputs import is_same_place
from crackqa.errors import CrackQAError
from crackqa.i18n import _, joined
from crackqa.matching.familiarity import Likeness, likeness, varied
from crackqa.pixels.appearance import FIGURES
from crackqa.pixels.preprocess import decoding_of
from crackqa.record import Finding, Gate, Record
from crackqa.samples.dataset import Region, Sample, region_path
from crackqa.samples.frames.cutting import frame_size, tiles_of
from crackqa.samples.unlabelled import ImageSet, list_survey
from crackqa.scoring.progress import progress
from crackqa.scoring.scored_model import ask_for_bits
from crackqa.scoring.stream import gather, refuse_unreadable
from crackqa.settings.keys import Form, Table, Verify
from crackqa.settings.schema import Settings
from crackqa.text import counted, exact, percent

_ID = "covers_survey"
_LIMIT = 0.25
_TO_LABEL, _EXAMPLES = 100, 12
_MOST_READ, _MOST_FRAMES = 20_000, 1_000
_SURFACE, _COLOUR = _("another surface"), _("another colour")
# For each of `appearance.FIGURES`: the words for less of it, and for more.
_WORDS = (
    (_("darker"), _("brighter")),
    (_("lower in contrast"), _("higher in contrast")),
    (_("a smoother surface"), _("a rougher surface")),
    (_("blurred"), _("sharper or noisier")),
    (_COLOUR, _COLOUR),
    (_COLOUR, _COLOUR),
    (_SURFACE, _("more paint or glare")),
)


class SurveySettings(Table, frozen=True):
    """This check's keys."""

    survey: Annotated[str | None, Form.PATH, Verify.BY_OWNER] = None


class Example(Struct, frozen=True):
    """An image of the survey, beside the validation image that is most like it."""

    path: str
    region: Region | None
    nearest: str
    difference: str


class Survey(Struct, frozen=True):
    """The images from the field."""

    path: str
    root: str
    files: int
    listing_sha256: str
    differences: list[tuple[str, int]]
    """Of the unfamiliar images, the commonest first."""
    examples: list[Example]
    to_label: list[tuple[str, str]]
    """Files, each with how it differs."""


class SurveyCheck(Check[SurveySettings]):
    """No more than a quarter of the survey may be unlike every validation image."""

    name, settings_type, uses_predictions = "survey", SurveySettings, False
    title, section = _("New roads"), '{% include "sections/survey.html" %}'
    tests = {_ID: "The validation set resembles the images from the field."}
    advice = _("Label the images in to_label.csv, and add them to the validation set.")

    def plan(self) -> Iterator[PlannedGate]:
        if self.settings.survey is not None:
            subject = _("survey images unlike any in the validation set")
            yield PlannedGate(_ID, _ID, "survey", subject, _LIMIT, at_most=True)

    def prepare(self) -> None:
        source = self.settings.survey
        self._set = None if source is None else list_survey(source, self.scope.settings)
        self._result: CheckResult | None = None

    def run(self, context: CheckContext) -> CheckResult:
        if self._set is None:
            return CheckResult()
        self._result = self._result or self._compare(self._set, context)
        return self._result

    def _compare(self, found: ImageSet, context: CheckContext) -> CheckResult:
        data, stats = context.data, context.scored.image_stats
        paths, samples, figures = _read(found, context)
        known = context.places.one_of_each(context.picture, np.flatnonzero(~stats["is_blank"]))
        known = known if len(known) else np.arange(len(data))
        frames = data.tiling.frame[known] if data.tiling else np.arange(len(known))
        like = likeness(stats["appearance"][known], data.labels[known], frames, figures)
        words, unlike = _differences(like), np.flatnonzero(like.is_unlike)
        picks = varied(like.position, unlike, _TO_LABEL)
        examples = [
            Example(paths[i], samples[i].region, data.paths[known[like.nearest[i]]], words[i])
            for i in picks[:_EXAMPLES]
        ]
        picks += varied(like.position, np.flatnonzero(~like.is_unlike), _TO_LABEL - len(picks))
        to_label = {samples[i].file: words[i] for i in picks[::-1]}
        details = Survey(
            str(self.settings.survey),
            found.root,
            len(found.paths),
            found.listing_sha256(),
            Counter(words[i] for i in unlike).most_common(),
            examples,
            [(file, to_label[file]) for file in dict.fromkeys(samples[i].file for i in picks)],
        )
        gate = _gate(self.planned[0], len(unlike), len(set(paths)), len(paths), details, context)
        names = [region_path(paths[i], r) if (r := samples[i].region) else paths[i] for i in unlike]
        message = _("{clause}.", clause=gate.message)
        finding = Finding("unfamiliar", message, names, role="detail", shown_as="names")
        return CheckResult([gate], [finding] if names else [], details)

    def objections(self, ran: Settings, record: Record) -> Iterator[str]:
        wanted, used = self.settings.survey, record.details.get(self.name)
        if wanted is None or used is None:
            return
        used = structs.asdict(used) if isinstance(used, Survey) else used
        if os.path.exists(wanted):
            is_same = (
                list_survey(wanted, self.scope.settings).listing_sha256() == used["listing_sha256"]
            )
        else:
            is_same = is_same_place(record, used["path"], self.scope.settings, wanted)
        if not is_same:
            yield f"The run's survey had other files than those in {wanted}."

    @staticmethod
    def inputs(record: Record) -> dict[str, str]:
        if (survey := record.details.get("survey")) is None:
            return {}
        images = counted(survey.files, "image")
        return {_("Survey"): _("{path} ({figures})", path=survey.path, figures=images)}

    @staticmethod
    def tables(record: Record) -> dict[str, list[Sequence[str]]]:
        if (survey := record.details.get("survey")) is None:
            return {}
        rows = ((file, "", difference) for file, difference in survey.to_label)
        return {"to_label.csv": [("path", "label", "difference"), *rows]}


def _read(found: ImageSet, context: CheckContext) -> tuple[list[str], list[Sample], Array]:
    """Each picture or tile once, but for those that the validation set has too."""
    settings, files = context.settings, found.files()
    paths, samples = list[str](), list[Sample]()
    random = np.random.RandomState(0)
    chosen = random.permutation(len(files))[: _MOST_FRAMES if settings.tiles else _MOST_READ]
    for index in chosen:
        file, regions = files[index], list[Region | None]([None])
        if settings.tiles:
            tiles = tiles_of(file, frame_size(file, settings.preprocess.exif), settings.tiles)
            regions = [
                tiles[n] for n in random.permutation(len(tiles))[: _MOST_READ // len(chosen)]
            ]
        samples += [Sample(file, region) for region in regions]
        paths += [found.paths[index]] * len(regions)
    parts = context.scoring.survey(samples, decoding_of(settings.preprocess))
    with progress(context.scoring.terminal, "survey", len(samples)) as advance:
        read = gather(parts, samples, advance)
    refuse_unreadable(read.problems, samples)
    ask_for_bits(read.image_stats, samples, settings.config)
    digests, first = np.unique(read.image_stats["pixels"], return_index=True)
    new = first[~np.isin(digests, context.scored.image_stats["pixels"])]
    if 2 * len(new) < len(first):
        raise CrackQAError(
            f"Most images of the survey {found.root} are those of the validation set, so it could "
            "show nothing. Name images from the roads that the model is to work on."
        )
    new = np.union1d(new, np.flatnonzero(read.image_stats["is_blank"]))  # a dead camera repeats
    return [paths[i] for i in new], [samples[i] for i in new], read.image_stats["appearance"][new]


def _differences(like: Likeness) -> list[str]:
    """For each unfamiliar image, the figure in which it lies furthest out."""
    distance = np.abs(like.offset)
    # Blur also wipes out the grain.
    distance[like.offset[:, FIGURES.index("sharpness")] < -2, FIGURES.index("grain")] = 0
    furthest = distance.argmax(axis=1)
    is_more = like.offset[np.arange(len(furthest)), furthest] > 0
    rows = zip(furthest.tolist(), is_more.tolist(), like.is_unlike.tolist(), strict=True)
    return [_WORDS[figure][more] if is_unlike else "" for figure, more, is_unlike in rows]


def _gate(
    planned: PlannedGate,
    unlike: int,
    files: int,
    images: int,
    survey: Survey,
    context: CheckContext,
) -> Gate:
    passed = Fraction(unlike, images) <= exact(planned.threshold)
    gate = planned.result(unlike / images, passed, tally=(unlike, images))
    if passed and files < (fewest := context.settings.min_images):
        few = _(
            "only {images}, and min_images is {fewest}",
            images=counted(files, "distinct image"),
            fewest=fewest,
        )
        lack = _("the survey fails for want of evidence: {few}", few=few)
        return structs.replace(gate, passed=False, message=lack, images_needed=fewest)
    shares = (joined(" ", word, f"({percent(n / unlike)})") for word, n in survey.differences[:3])
    how = _("mostly: {differences}", differences=joined(", ", *shares)) if unlike else None
    remedy = _(
        "the verdict says nothing about those, so label the images in to_label.csv as the "
        "validation set is labelled, and add them to it"
    )
    message = wording.sentence(gate.message, how, None if passed else remedy)
    return structs.replace(gate, message=message)


CHECK = SurveyCheck
