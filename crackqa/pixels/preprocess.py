"""From decoded pixels to the numbers that the model is given."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from crackqa.arrays import Array
from crackqa.errors import CrackQAError, check_choice, explained
from crackqa.pixels.decode import Decoding
from crackqa.pixels.resize import RESIZES, WITH_FAST_DCT, Size, in_bands, to_8_bit_values, to_image
from crackqa.samples.image_files import UnreadableImage
from crackqa.settings.functions import UserFunction
from crackqa.settings.schema import Preprocess

PerChannel = float | tuple[float, ...]


@dataclass(frozen=True)
class Scale:
    """(pixel / divisor - mean) / std, with both in RGB order."""

    divisor: float
    mean: PerChannel = 0
    std: PerChannel = 1
    channels: str | None = None
    """The order that comes with it."""

    @property
    def is_for_colour(self) -> bool:
        return isinstance(self.mean, tuple)

    @property
    def range(self) -> tuple[float, float]:
        ends = (np.array([[0], [255]]) / self.divisor - self.mean) / self.std
        return float(ends.min()), float(ends.max())


SCALES = {
    "0..1": Scale(255),
    "0..255": Scale(1),
    "-1..1": Scale(127.5, 1),
    "imagenet": Scale(255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "caffe": Scale(1, (123.68, 116.779, 103.939), channels="bgr"),
}
CHANNELS = ("rgb", "bgr")
_MOST_FLOAT_PIXELS = 70_000_000


def decoding_of(given: Preprocess) -> Decoding:
    return Decoding(given.exif is not False, given.bits, given.resize in WITH_FAST_DCT or None)


def within_limit(picture: Array) -> Array:
    """For a picture that is about to become floats, at 12 bytes a pixel."""
    if picture.shape[0] * picture.shape[1] > _MOST_FLOAT_PIXELS:
        raise UnreadableImage(
            f"is over the limit of {_MOST_FLOAT_PIXELS // 10**6} megapixels for a picture that is "
            "not resized; set `size` under [preprocess]"
        )
    return picture


@lru_cache
def _along_row(values: PerChannel, length: int) -> Array:
    return np.resize(np.array(values, np.float32), length)


def check_preprocess(given: Preprocess) -> None:
    for key, choices in (("resize", RESIZES), ("scale", SCALES), ("channels", CHANNELS)):
        if (value := getattr(given, key)) is not None:
            check_choice(f"[preprocess] {key}", value, choices)
    steps = ("resize", "scale", "channels", "mean", "std", "crop", "short_side")
    if given.crop and given.short_side:
        raise CrackQAError(
            "[preprocess] `crop` and `short_side` both cut out the centre. Keep one."
        )
    if given.function and (also := [key for key in steps if getattr(given, key) is not None]):
        raise CrackQAError(
            f"[preprocess] `function` does all the preprocessing. Remove {', '.join(also)}."
        )
    if (
        given.scale
        and SCALES[given.scale].is_for_colour
        and (given.mean, given.std) != (None, None)
    ):
        raise CrackQAError(
            f'[preprocess] scale = "{given.scale}" has its own mean and std. Remove yours, or '
            'use scale = "0..1" or "0..255".'
        )
    if given.std is not None and not np.min(given.std, initial=1) > 0:
        raise CrackQAError("[preprocess] std must be above 0.")
    if given.mean is not None and np.max(given.mean, initial=0) > 1 and given.scale != "0..255":
        raise CrackQAError(
            '[preprocess] `mean` is subtracted after scaling, and is above 1. Set scale = "0..255".'
        )


@dataclass(frozen=True)
class Pipeline:
    """Preprocessing with nothing left open: decoded pixels -> `picture` -> `numbers`."""

    size: Size | None
    """None leaves each picture at its own size."""
    grey: bool = False
    exif: bool = True
    bits: int | None = None
    crop: float | None = None
    resize: str = "skimage"
    scale: str = "0..1"
    mean: PerChannel | None = None
    std: PerChannel | None = None
    channels: str = "rgb"
    function: UserFunction | None = None
    short_side: int | None = None
    rounds_crop_down: bool | None = None
    """As Hugging Face places an odd margin; torchvision rounds it to even."""
    takes_files: bool | None = None
    """If so, the model is given each file's bytes, and no other step applies."""

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.exif, self.bits, self.resize in WITH_FAST_DCT or None)

    @property
    def picture_steps(self) -> dict[str, Any]:
        """All that `picture` depends on."""
        keys = ("exif", "bits", "crop", "grey", "size", "resize", "short_side", "rounds_crop_down")
        return {key: vars(self)[key] for key in keys}

    def picture(self, pixels: Array) -> Array:
        """Cropped and resized: float32 (height, width, 1 or 3) from 0 to 255.

        With no `size`, it stays uint8, a quarter of the bytes.
        """
        if self.crop is not None:
            pixels = self._centre(pixels, self.crop)
        if self.grey:
            pixels = in_bands(lambda band: band.convert("L"), pixels)
        if self.size is None:
            return pixels
        if self.short_side is None:
            return self._resized(pixels, self.size)
        height, width = (
            int(self.short_side * side / min(pixels.shape[:2])) for side in pixels.shape[:2]
        )
        if height * width > _MOST_FLOAT_PIXELS:
            raise UnreadableImage("is too long and thin for `short_side`; cut it up")
        place = math.floor if self.rounds_crop_down else round
        top, left = place((height - self.size[0]) / 2), place((width - self.size[1]) / 2)
        whole = self._resized(pixels, (height, width))
        return np.ascontiguousarray(whole[top : top + self.size[0], left : left + self.size[1]])

    def _resized(self, pixels: Array, size: Size) -> Array:
        is_ready = pixels.shape[:2] == size
        return pixels.astype(np.float32) if is_ready else RESIZES[self.resize](pixels, size)

    def numbers(self, picture: Array) -> Array:
        if self.takes_files:
            saved = io.BytesIO()
            to_image(picture).save(saved, "PNG", compress_level=1)
            return np.array(saved.getvalue(), object)
        if self.function is not None:
            result = self.function(np.array(to_8_bit_values(picture)))
            with explained(f"The function {self.function} gave no array", "Return the input."):
                return np.asarray(result).astype(np.float32, casting="same_kind")
        scale = SCALES[self.scale]
        values = np.divide(within_limit(picture), np.float32(scale.divisor), dtype=np.float32)
        for mean, std in ((scale.mean, scale.std), (self.mean or 0, self.std or 1)):
            if (mean, std) != (0, 1):
                rows = values.reshape(len(values), -1)  # three values at a time is far slower
                rows = (rows - _along_row(mean, rows.shape[1])) / _along_row(std, rows.shape[1])
                values = rows.reshape(values.shape)
        return values[:, :, ::-1] if self.channels == "bgr" else values

    def described(self) -> dict[str, Any]:
        """The steps in force, as JSON holds them."""
        own = {**vars(self.decoding), "function": str(self.function)}
        steps = own if self.function else {"takes_files": True} if self.takes_files else vars(self)
        given = ((key, value) for key, value in steps.items() if value is not None)
        return {key: list(value) if isinstance(value, tuple) else value for key, value in given}

    def _centre(self, pixels: Array, share: float) -> Array:
        """`share` of the largest centred rectangle that has the shape of the model's input."""
        have = np.array(pixels.shape[:2])
        shape = np.array(self.size or have)
        height, width = np.rint(shape * (have / shape).min() * share).clip(1).astype(int)
        top, left = (have[0] - height) // 2, (have[1] - width) // 2
        return pixels[top : top + height, left : left + width]
