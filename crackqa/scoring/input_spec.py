"""Work out how images reach a model: the model's word, then the settings, then a stated default."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from crackqa.arrays import Array
from crackqa.errors import CrackQAError
from crackqa.models.base import CONVENTION, FILES
from crackqa.pixels.preprocess import SCALES, Pipeline
from crackqa.pixels.resize import Size
from crackqa.record import ModelInfo, Shape
from crackqa.settings.schema import Preprocess

_GEOMETRY, _COLOURS = {"size", "short_side"}, {"scale", "mean", "std"}
_TORCHVISION_LINES = """
short_side = 256  # only after Resize(256) and CenterCrop
resize = "pillow-bilinear"
scale = "imagenet"  # or "0..1", without Normalize"""


@dataclass(frozen=True)
class InputSpec:
    """How a model is fed, with nothing left open."""

    pipeline: Pipeline
    layout: str
    """nhwc, nchw, nhw, flat, or files."""
    assumed: tuple[str, ...]
    """The settings that neither the user nor the model settled."""

    def batch_of(self, inputs: Sequence[Array]) -> Array:
        """Each is arranged as it is copied, since turning a whole batch is ten times slower."""
        arranged = [self._arranged(one) for one in inputs]
        if len(arranged) == 1:
            return arranged[0][None]
        batch = np.empty((len(arranged), *arranged[0].shape), arranged[0].dtype)
        return np.stack(arranged, out=batch)

    def _arranged(self, numbers: Array) -> Array:
        """A user's function may already have put the channels first."""
        if self.layout == "files":
            return numbers
        if self.layout == "flat":
            return numbers.ravel()
        if numbers.ndim == 2:
            numbers = numbers[..., None]
        if self.layout == "nhw":
            return numbers.reshape(numbers.shape[:2])
        channels_last = numbers.ndim == 3 and (numbers.shape[2] <= 4 or numbers.shape[0] > 4)
        return numbers.transpose(2, 0, 1) if self.layout == "nchw" and channels_last else numbers


def resolve_input(
    given: Preprocess, info: ModelInfo, *, size_may_stay_open: bool = False
) -> InputSpec:
    if info.dtype == FILES:
        return _for_files(given)
    decoding: dict[str, Any] = {"exif": given.exif is not False, "bits": given.bits}
    layout, height, width, depth = _read_shape(info.shape, given)
    if given.function is not None:
        return InputSpec(Pipeline(None, **decoding, function=given.function), layout, ())
    stated = _applicable(info.preprocess, given)
    given = _with(given, stated)
    likely = _applicable(info.likely_preprocess, given)
    if height and width and [height, width] != list(likely.get("size", ())):
        likely = {key: value for key, value in likely.items() if key not in _GEOMETRY}
    if given.short_side and given.resize is None:
        likely.setdefault("resize", "pillow-bilinear")  # torchvision's, whose step this is
    own, given = given, _with(given, likely)
    if depth not in (None, 1, 3):
        raise CrackQAError(
            f"The model's input {info.shape} has {depth} channels, not 1 or 3. Name the image "
            "input under [graph], or build the input with `function` under [preprocess]."
        )
    grey = bool(given.grey) if depth is None else depth == 1
    if given.grey not in (None, grey):
        raise CrackQAError(f"[preprocess] `grey` contradicts the input {info.shape}. Remove it.")
    size = _size(given, height, width, info, size_may_stay_open and own.resize is None)
    if given.short_side and (size is None or given.short_side < max(size)):
        raise CrackQAError(
            "[preprocess] `short_side` needs a `size` that is no larger, to crop to."
        )
    takes_integers = info.dtype in ("uint8", "int32", "int64")
    scale = given.scale or info.scale or ("0..255" if takes_integers else None)
    is_settled = scale is not None or given.mean is not None
    scale = scale if is_settled else info.likely_scale
    _check_colours(given, scale, grey)
    own_order = scale and SCALES[scale].channels
    left_open = {
        "resize": own.resize is None and size is not None,
        "scale": not is_settled or "scale" in likely,
        "channels": given.channels is None and not (grey or own_order or info.preprocess),
        "short_side": "short_side" in likely,
    }
    conventional = (info.input, info.output) == CONVENTION
    assumed = [key for key, is_open in left_open.items() if is_open and not conventional]
    if own.size is None and (size is None or layout == "flat" or ("size" in likely and not height)):
        assumed.append("size")
    steps = {key: getattr(given, key) for key in ("crop", "short_side", "resize", "mean", "std")}
    steps["rounds_crop_down"] = stated.get("rounds_crop_down")
    steps |= {"scale": scale, "channels": given.channels or own_order}
    pipeline = Pipeline(size, grey, **decoding, **{k: v for k, v in steps.items() if v is not None})
    return InputSpec(pipeline, layout, tuple(assumed))


def _for_files(given: Preprocess) -> InputSpec:
    if unused := [key for key, value in asdict(given).items() if value is not None]:
        raise CrackQAError(
            f"The model takes image files, and does its own preprocessing. Remove `{unused[0]}` "
            "from [preprocess]."
        )
    return InputSpec(Pipeline(None, takes_files=True), "files", ())


def _applicable(steps: dict[str, Any], given: Preprocess) -> dict[str, Any]:
    """Those of a model's steps that the settings leave open. Some go only together."""
    taken = {key for key, value in asdict(given).items() if value is not None}
    if _given_size(given) == tuple(steps.get("size", ())):
        taken.remove("size")
    if taken & {"crop", "short_side", "size"}:
        taken |= {"short_side", "rounds_crop_down"}
    if taken & _COLOURS:
        taken |= _COLOURS
    return {key: value for key, value in steps.items() if key not in taken}


def _with(given: Preprocess, steps: dict[str, Any]) -> Preprocess:
    own = ((key, value) for key, value in steps.items() if key in given.__struct_fields__)
    return replace(given, **{key: tuple(v) if isinstance(v, list) else v for key, v in own})


def _given_size(given: Preprocess) -> Size | None:
    return (given.size, given.size) if isinstance(given.size, int) else given.size


def _read_shape(
    shape: Shape | None, given: Preprocess
) -> tuple[str, int | None, int | None, int | None]:
    """The layout, height, width and number of channels, as far as the shape tells."""
    match shape:
        case None:
            return given.layout or "nhwc", None, None, None
        case (_, first, middle, last):
            first_fits, last_fits = first in (1, 3), last in (1, 3)
            if (given.layout or ("nchw" if first_fits and not last_fits else "nhwc")) == "nchw":
                return "nchw", middle, last, first
            return "nhwc", first, middle, last
        case (_, height, width):
            return "nhw", height, width, 1
        case (_, None):
            return "flat", None, None, None
        case (_, int(length)):
            for depth in (3, 1):
                side = math.isqrt(length // depth)
                height, width = _given_size(given) or (side, side)
                if height * width * depth == length:
                    return "flat", height, width, depth
            if given.function is not None:
                return "flat", None, None, None
    raise CrackQAError(
        f"The model's input has shape {shape}, which is not a batch of pictures. Name the image "
        "input under [graph] or, if it is a flattened picture, set size = [height, width] under "
        "[preprocess]."
    )


def _size(
    given: Preprocess, height: int | None, width: int | None, info: ModelInfo, may_stay_open: bool
) -> Size | None:
    size = _given_size(given)
    if size is not None:
        if height not in (None, size[0]) or width not in (None, size[1]):
            raise CrackQAError(
                f"[preprocess] size = {list(size)} contradicts the model's input {info.shape}. "
                "Remove it."
            )
        return size
    if height and width:
        return height, width
    if may_stay_open:
        return None
    raise CrackQAError(
        "The model leaves the size of its pictures open. Set the size that it was trained on, "
        "for example:\n\n[preprocess]\nsize = [224, 224]  # height, width"
        + (_TORCHVISION_LINES if info.likely_preprocess else "")
    )


def _check_colours(given: Preprocess, scale: str | None, grey: bool) -> None:
    if grey and scale and SCALES[scale].is_for_colour:
        raise CrackQAError(
            f'scale = "{scale}" is for colour, but the model takes grey. Under [preprocess], set '
            "another scale, with `mean` and `std` if need be."
        )
    for key, values in (("mean", given.mean), ("std", given.std)):
        if isinstance(values, tuple) and len(values) not in (1, 1 if grey else 3):
            raise CrackQAError(
                f"[preprocess] `{key}` needs one number, or one for each channel of the model."
            )
