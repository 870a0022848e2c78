"""A file's bytes become 8-bit RGB pixels, the same whatever the container."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from crackqa.arrays import Array
from crackqa.pixels import bit_depth
from crackqa.pixels.header import Origin, orientation_of, origin_of, plain_jpeg
from crackqa.pixels.jpeg import decode_jpeg
from crackqa.pixels.memory import room_for
from crackqa.samples.dataset import Sample
from crackqa.samples.image_files import UnreadableImage, open_image, read_bytes, what_it_is_instead

MAX_PIXELS = 250_000_000
MAX_SIDE = 65_535
# Pillow's own guard would refuse a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

# By EXIF orientation: the step down the rows, the step along them, and whether to transpose then.
_UPRIGHT = {
    2: (1, -1, False),
    3: (-1, -1, False),
    4: (-1, 1, False),
    5: (1, 1, True),
    6: (-1, 1, True),
    7: (-1, -1, True),
    8: (1, -1, True),
}
_UNDONE_BY = {6: 8, 8: 6}
_MOST_PAGES = 32
_FRAMES_KEPT = 3
_REDUCED_OR_MASK = 0b101


@dataclass(frozen=True)
class Decoding:
    """The settings that the pixels depend on."""

    exif: bool = True
    bits: int | None = None
    fast_dct: bool | None = None
    """As TensorFlow decodes a JPEG."""


class Decoded(NamedTuple):
    """A picture, and what its file said of it."""

    pixels: Array
    """(height, width, 3) uint8."""
    is_turned: bool = False
    """Whether its EXIF orientation asks for a turn."""
    bits_filled: int = 0
    """Of a 16-bit file of unknown depth; otherwise 0."""
    has_more_frames: bool = False
    origin: Origin = Origin()


def decode(
    content: bytes,
    how: Decoding,
    held: ExitStack,
    *,
    into: Array | None = None,
    preview: int = MAX_PIXELS,
) -> Decoded:
    """Close `held` once the pixels are dropped. They may lie in the flat buffer `into`.

    A picture that is only to be shown, `preview` pixels long, may come already shrunk.
    """
    as_jpeg = partial(decode_jpeg, content, into=into, preview=preview, fast_dct=bool(how.fast_dct))
    try:
        if plain := plain_jpeg(content):
            held.enter_context(room_for(math.prod(plain.size) * 3))
            if (pixels := as_jpeg(plain.size, "RGB")) is not None:
                return Decoded(pixels, origin=plain.origin)
        image, has_more_frames = _opened(content)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if max(image.size) > MAX_SIDE:
            raise UnreadableImage(
                f"is {image.width:,} by {image.height:,} pixels, and the limit for a side is "
                f"{MAX_SIDE:,}; cut it up"
            )
        is_jpeg = image.format in ("JPEG", "MPO")
        held.enter_context(room_for(image.width * image.height * (3 if is_jpeg else 10)))
        # Pillow turns a TIFF upright as it loads it, and forgets that it did.
        applied = orientation_of(image) if image.format == "TIFF" else None
        pixels, filled = as_jpeg(image.size, image.mode) if is_jpeg else None, 0
        if pixels is None:
            pixels, filled = _with_pillow(content, image, how.bits)
        orientation = applied or orientation_of(image)
        if orientation and how.exif != bool(applied):
            turn = _UNDONE_BY.get(orientation, orientation) if applied else orientation
            pixels = _turned(pixels, turn)
        return Decoded(pixels, orientation is not None, filled, has_more_frames, origin_of(image))
    except UnreadableImage:
        raise
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise UnreadableImage(
            f"is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it or cut it up"
        ) from None
    except UnidentifiedImageError:
        raise UnreadableImage(what_it_is_instead(content)) from None
    except MemoryError:
        raise UnreadableImage("needs more memory than is free; shrink it or cut it up") from None
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(f"is truncated or damaged ({error}); copy it again") from None


@contextmanager
def pixels_of(sample: Sample, how: Decoding, *, preview: int = MAX_PIXELS) -> Iterator[Array]:
    if sample.region:
        yield region_of(_frame(read_bytes(sample.file), how), sample)
        return
    with ExitStack() as held:
        yield decode(read_bytes(sample.file), how, held, preview=preview).pixels


@lru_cache(maxsize=_FRAMES_KEPT)
def _frame(content: bytes, how: Decoding) -> Array:
    """Kept for its other regions."""
    with ExitStack() as held:
        return decode(content, how, held).pixels


def region_of(pixels: Array, sample: Sample) -> Array:
    left, top, right, bottom = sample.region or (0, 0, pixels.shape[1], len(pixels))
    if not (0 <= left < right <= pixels.shape[1] and 0 <= top < bottom <= len(pixels)):
        raise UnreadableImage(f"is not within the picture's {pixels.shape[1]}x{len(pixels)} pixels")
    return pixels[top:bottom, left:right]


def _opened(content: bytes) -> tuple[Image.Image, bool]:
    """At its picture, and whether the file holds further ones."""
    image = open_image(io.BytesIO(content))
    if image.format != "TIFF":
        return image, image.format != "MPO" and getattr(image, "is_animated", False)
    pages = {}
    with suppress(EOFError):
        for page in range(_MOST_PAGES):
            image.seek(page)
            if not image.getexif().get(ExifTags.Base.NewSubfileType, 0) & _REDUCED_OR_MASK:
                pages[page] = image.width * image.height
    is_tiny = max(pages.values(), default=0) <= 256**2
    if not pages or (is_tiny and ExifTags.Base.SubIFDs in image.getexif()):
        raise UnreadableImage("shows only a thumbnail of its picture; save it as a plain TIFF")
    # Not every writer flags its thumbnail.
    pictures = [page for page, area in pages.items() if area > max(pages.values()) / 2]
    image = open_image(io.BytesIO(content))
    image.seek(pictures[0])
    return image, len(pictures) > 1


def _with_pillow(content: bytes, image: Image.Image, bits: int | None) -> tuple[Array, int]:
    if image.format == "PNG":  # loading skips the pixels' checksums
        _opened(content)[0].verify()
    filled = 0
    if bit_depth.is_deep(image):
        image, filled = bit_depth.to_8_bits(image, bits, lambda: _opened(content)[0])
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB")), filled


def _turned(pixels: Array, orientation: int) -> Array:
    down, along, transposed = _UPRIGHT[orientation]
    whole = pixels.view("V3")[::down, ::along]  # moved as one value, a pixel moves quickly
    return np.array(whole.swapaxes(0, 1) if transposed else whole, order="C").view(np.uint8)
