"""The ways in which an image is shown to a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels.loader import SampleImage
from crackqa.pixels.perturbations import Perturbation
from crackqa.pixels.preprocess import Pipeline, within_limit
from crackqa.scoring.cache import cache_key


@dataclass(frozen=True)
class View:
    """A preprocessing, with or without a perturbation."""

    pipeline: Pipeline
    perturbation: Perturbation | None = None
    again: bool = False
    """The same input, scored afresh to see whether the answer holds."""

    @cached_property
    def input_key(self) -> str | None:
        """None where a user's function takes part, since that may change unseen."""
        if self.pipeline.function or (self.perturbation and self.perturbation.function):
            return None
        return cache_key("input", steps=self.pipeline, then=self.perturbation, again=self.again)

    @cached_property
    def picture_key(self) -> str:
        return cache_key("picture", **self.pipeline.picture_steps, turned=self._turns_source)

    @cached_property
    def _turns_source(self) -> bool:
        """A quarter turn of the resized picture would not fit a model that is not square."""
        height, width = self.pipeline.size or (0, 0)
        return height != width and bool(self.perturbation and self.perturbation.is_quarter_turn)

    def resized(self, pixels: Array) -> Array:
        return self.pipeline.picture(np.rot90(pixels) if self._turns_source else pixels)

    def perturbed(self, picture: Array, sha256: str) -> Array:
        if self.perturbation is None or self._turns_source:
            return picture
        floats = within_limit(picture).astype(np.float32, copy=False)
        return self.perturbation(floats, int(sha256[:16], 16))

    def input_of(self, image: SampleImage, picture: Array | None) -> Array:
        """`picture` is the resized one, if it was cached."""
        if self.pipeline.takes_files and not (self.perturbation or image.sample.region):
            return np.array(image.file.content(), object)
        if picture is None:
            picture = image.picture(self.picture_key, self.resized)
        return self.pipeline.numbers(self.perturbed(picture, image.sha256))
