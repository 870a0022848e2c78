"""What a check is given to judge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crackqa.arrays import Array
from crackqa.matching.groups import components, equal_pairs
from crackqa.matching.images import images_of
from crackqa.matching.places import Grouping, Places
from crackqa.pixels.preprocess import decoding_of
from crackqa.samples.dataset import Dataset
from crackqa.scoring.predictions import Predictions
from crackqa.scoring.scored_model import Scored
from crackqa.scoring.scorer import ScoringContext
from crackqa.settings.schema import Settings


@dataclass(frozen=True)
class CheckContext:
    """The scores, and the means to get more."""

    settings: Settings
    scoring: ScoringContext
    models: dict[str, Scored]
    """The candidate under "", and each model that it is compared with under its table's name."""
    places: Places
    grouping: Grouping
    """The copies and places that are known so far."""
    counts_once: bool = False
    """Whether `rows` leaves out the copies."""
    counts_places: bool = False
    """Whether `distinct` searches by keypoints, which a run that fails anyway is spared."""

    @classmethod
    def of(cls, scored: Scored, scoring: ScoringContext, *, by_place: bool) -> CheckContext:
        """With `by_place`, every image is searched for the others of its place."""
        settings, predictions = scoring.settings, scored.predictions
        images = images_of(predictions.data.samples(), predictions.hashes, scored.image_stats)
        decoding = decoding_of(settings.preprocess)
        places = Places(images, scored.image_stats, predictions.data, decoding, scoring)
        grouping = places.by_keypoints() if by_place else places.by_fingerprint
        return cls(settings, scoring, {"": scored}, places, grouping, counts_places=by_place)

    @property
    def scored(self) -> Scored:
        return self.models[""]

    @property
    def predictions(self) -> Predictions:
        return self.scored.predictions

    @property
    def data(self) -> Dataset:
        return self.predictions.data

    @cached_property
    def picture(self) -> Array:
        """A number for each image, shared by its copies under the same label."""
        return np.asarray(self.grouping.picture * len(self.data.classes) + self.data.labels)

    @cached_property
    def unit(self) -> Array:
        """A number for each image's independent unit: its place, frame and `group`, joined."""
        keys = [self.data.tiling.frame] if self.data.tiling else []
        if self.settings.group is not None:
            keys.append(np.array(self.data.column(self.settings.group)))
        if not keys:
            return self.grouping.place
        return components(len(self.data), [*map(equal_pairs, (self.grouping.place, *keys))])

    def distinct(self, among: Array, enough: int) -> int:
        """How many count towards `min_images`, or at least `enough`."""
        return (
            self.places.count(among, enough) if self.counts_places else self.places.pictures(among)
        )

    def decided(self, among: Array | None = None) -> Array:
        """The indices, of all or of those `among`, that do not go to review."""
        is_decided = ~self.predictions.to_review
        return np.flatnonzero(is_decided) if among is None else np.asarray(among[is_decided[among]])

    def rows(self, among: Array | None = None) -> Array:
        """The indices, of all or of those `among`, that a gate is to be judged on."""
        among = np.arange(len(self.data)) if among is None else among
        return self.places.one_of_each(self.picture, among) if self.counts_once else among
