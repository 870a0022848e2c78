"""Pictures of more than 8 bits a sample. A camera's 12 bits are often stored in 16."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from crackqa.arrays import Array
from crackqa.samples.image_files import UnreadableImage

_TAGS = ExifTags.Base
_16_BIT_COLOUR = re.compile(r"[A-Z]+;16[BLN]")


def is_deep(image: Image.Image) -> bool:
    """Ask before the image is loaded."""
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UnreadableImage("holds 32-bit or signed pixels of no known range; save it as 8-bit")
    if image.mode.startswith("I"):
        return True
    arguments = _arguments(image)
    if image.format == "PPM":
        return arguments[1:2] == (65535,)
    return image.format in ("PNG", "TIFF") and bool(_16_BIT_COLOUR.fullmatch(str(arguments[0])))


def to_8_bits(
    image: Image.Image, bits: int | None, reopen: Callable[[], Image.Image]
) -> tuple[Image.Image, int]:
    """The high 8 of the bits that the file declares, else of `bits`, else of all 16.

    Also returns how many bits the values fill, or 0 if their depth was known.
    """
    depth = _declared_depth(image) or bits
    if image.mode.startswith("I"):
        values = np.asarray(image)
    else:  # of colour, Pillow keeps the high bytes
        values = np.asarray(image.convert("RGB")).astype(np.uint16) << 8
        if depth not in (None, 16):
            values |= _low_bytes(reopen())
    # Not the highest: a hot pixel, or a camera's line counter, would hide the rest.
    filled = int(np.quantile(values.ravel()[:: 1 + values.size // 50_000 * 2], 0.99)).bit_length()
    if depth is not None and filled > depth:
        raise UnreadableImage(
            f"has values of {filled} bits, more than bits = {depth}; correct that setting, or "
            "save the whole set at one depth"
        )
    pixels = (values >> ((depth or 16) - 8)).clip(0, 255).astype(np.uint8)
    white_is_zero = _tag(image, _TAGS.PhotometricInterpretation) == 0
    return Image.fromarray(~pixels if white_is_zero else pixels), 0 if depth else max(filled, 1)


def _tag(image: Image.Image, tag: int) -> Any:
    return getattr(image, "tag_v2", {}).get(tag)


def _arguments(image: Any) -> tuple[Any, ...]:
    """The decoder's, of which the first says how the samples are stored."""
    arguments = image.tile[0][3] if image.tile else None
    return arguments if isinstance(arguments, tuple) else (arguments,)


def _declared_depth(image: Image.Image) -> int | None:
    if image.format == "PPM" and _arguments(image)[1:2] not in ((), (65535,)):
        return 16  # Pillow stretches the declared range to that
    depth = max(_tag(image, _TAGS.BitsPerSample) or [16])
    return depth if depth < 16 else None


def _low_bytes(image: Any) -> Array:
    """Told that the byte order is the other one, Pillow keeps these instead."""

    def swapped(arguments: Any) -> Any:
        if isinstance(arguments, tuple):
            return (swapped(arguments[0]), *arguments[1:])
        return arguments[:-1] + ("L" if arguments.endswith("B") else "B")

    in_planes = _tag(image, _TAGS.PlanarConfiguration) == 2 and image.tile[0][0] == "libtiff"
    if in_planes or image.format == "PPM" or _arguments(image)[0].startswith("LA"):
        raise UnreadableImage("cannot be read at fewer than 16 bits; save it as an RGB or grey PNG")
    image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
    return np.asarray(image.convert("RGB"))
