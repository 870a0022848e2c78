"""A file's bytes become upright 8-bit RGB pixels, the same whatever the container."""

import io
import math
import os
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from crackqa.metrics.definitions import Array

MAX_PIXELS = 250_000_000
# Pillow's own guard would refuse a 200-megapixel phone photo.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".ppm", ".pgm", ".pnm", ".jp2", ".avif"),
}
# Of a camera's raw file, Pillow would read only the preview.
_UNREADABLE_SUFFIXES = {
    *(".heic", ".heif", ".hif", ".jxl", ".psd", ".tga", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
}
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_UNDO: dict[object, Image.Transpose] = {_UPRIGHT[6]: _UPRIGHT[8], _UPRIGHT[8]: _UPRIGHT[6]}
LFS_POINTER = b"version https://git-lfs"


class UnreadableImage(Exception):
    """The message is the reason, to follow the file's name."""


def is_image(file: str) -> bool:
    """Whether the file is meant as a picture, by its name or else its content, readable or not."""
    suffix = os.path.splitext(file)[1].lower()
    if suffix in _SUFFIXES or suffix in _UNREADABLE_SUFFIXES:
        return True
    try:
        with open(file, "rb") as stream:
            head = stream.read(32)
            if head[4:].startswith(_HEIC_BRANDS) or (not suffix and head.startswith(LFS_POINTER)):
                return True
            Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        return False
    except Exception:  # it may be a picture: decoding will name it, with the reason
        return True
    return True


def read_bytes(file: str) -> bytes:
    suffix = os.path.splitext(file)[1].lower()
    try:
        with open(file, "rb", buffering=0) as stream:
            content = stream.read()
    except OSError as error:
        raise UnreadableImage(f"cannot be opened ({error.strerror})") from None
    if suffix in _UNREADABLE_SUFFIXES and not content.startswith((b"\xff\xd8", b"\x89PNG")):
        raise UnreadableImage(f"is a {suffix[1:].upper()} photo; convert it to JPEG or PNG")
    return content


def decode(
    content: bytes, *, exif: bool = True, into: Array | None = None, preview: int = MAX_PIXELS
) -> Array:
    """(height, width, 3) uint8. It may lie in the flat buffer `into`, if that is large enough.

    A picture that is only to be shown, `preview` pixels long, may come already shrunk.
    """
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        # Pillow turns a TIFF upright as it loads it, and forgets that it did.
        done = _turn(image) if image.format == "TIFF" else None
        is_jpeg = image.format in ("JPEG", "MPO")
        pixels = _quick_jpeg(content, image, into, preview) if is_jpeg else None
        pixels = _rgb(image) if pixels is None else pixels
        turn = _turn(image) if exif else _UNDO.get(done, done)
        return pixels if turn is None else np.asarray(Image.fromarray(pixels).transpose(turn))
    except UnreadableImage:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UnreadableImage(
            f"is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it or cut it up"
        ) from None
    except UnidentifiedImageError:
        raise UnreadableImage(_what_it_is_instead(content)) from None
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(f"is truncated or damaged ({error}); copy it again") from None


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # viewers too show a picture with unreadable EXIF as it is stored
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _quick_jpeg(
    content: bytes, header: Image.Image, into: Array | None, preview: int
) -> Array | None:
    """Pillow's pixels in half the time. None for CMYK, or an oddity that Pillow should judge."""
    mode = "CMYK" if header.mode == "CMYK" else "RGB"
    fits = into is not None and header.width * header.height * len(mode) <= into.size
    shrink = math.gcd(math.ceil(max(header.size) / preview), 8)  # what the decoder does quickly
    width, height = (math.ceil(side / shrink) if shrink > 1 else 0 for side in header.size)
    try:
        pixels: Array = simplejpeg.decode_jpeg(
            content, mode, min_width=width, min_height=height, buffer=into if fits else None
        )
    except ValueError as error:
        # Pillow would fill the missing part with grey.
        if "premature end" in str(error).lower():
            raise UnreadableImage("is truncated; copy it again") from None
        return None
    return None if mode == "CMYK" else pixels


def _rgb(image: Image.Image) -> Array:
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise UnreadableImage("holds 32-bit or signed pixels of no known range; save it as 8-bit")
    if image.mode.startswith("I"):
        # The high byte, as Pillow takes of 16-bit colour. Its `convert` would clip to white.
        grey = (np.asarray(image) >> 8).astype(np.uint8)
        white_is_zero = (
            getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        )
        image = Image.fromarray(~grey if white_is_zero else grey)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _what_it_is_instead(content: bytes) -> str:
    if not content:
        return "is empty; copy it again"
    if content.startswith(LFS_POINTER):
        return "is a Git LFS pointer, not the image; run `git lfs pull`"
    if content[4:16].startswith(_HEIC_BRANDS):
        return "is a HEIC photo; convert it to JPEG or PNG"
    return "is damaged, or in no format that crackqa reads; save it as JPEG or PNG"
