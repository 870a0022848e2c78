"""Each image as a crack or as sound pavement, in truth and as the model calls it."""

from typing import NamedTuple

import numpy as np

from crackqa.arrays import Array
from crackqa.scoring.predictions import Predictions


class CrackView(NamedTuple):
    """Masks over the images. One that goes to review is neither an alarm nor passed."""

    is_crack: Array
    is_alarm: Array
    is_passed: Array

    @classmethod
    def of(cls, predictions: Predictions, no_crack: int) -> CrackView:
        called, decided = predictions.predicted != no_crack, ~predictions.to_review
        return cls(predictions.labels != no_crack, called & decided, ~called & decided)

    def among(self, rows: Array) -> CrackView:
        return CrackView(*(mask[rows] for mask in self))

    @property
    def hit(self) -> Array:
        return np.asarray(self.is_crack & self.is_alarm)

    @property
    def missed(self) -> Array:
        return np.asarray(self.is_crack & self.is_passed)

    @property
    def false_alarm(self) -> Array:
        return np.asarray(~self.is_crack & self.is_alarm)
