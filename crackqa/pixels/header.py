"""What a file says of its picture."""

import io
import re
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from PIL import ExifTags, Image

from crackqa.samples.image_files import open_image

_TURNS = range(2, 9)
_SMALL_SIDE = 1000
# Up to the end of the first scan's own header, for three channels or one.
_SHORT_JPEG_HEADER = re.compile(rb"\xff\xd8.{,1000}?\xff\xda\x00(?:\x0c.{10}|\x08.{6})", re.S)


class Origin(NamedTuple):
    """Hashes of how a file was made."""

    format: int = 0
    jpeg_tables: int = 0
    camera: int = 0


class PlainJpeg(NamedTuple):
    """One that is small and upright, and so needs nothing but decoding."""

    size: tuple[int, int]
    origin: Origin


def orientation_of(image: Image.Image) -> int | None:
    """None unless it asks for a turn."""
    with suppress(Exception):  # viewers too show a picture with unreadable EXIF as it is stored
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        return orientation if orientation in _TURNS else None
    return None


def origin_of(image: Image.Image) -> Origin:
    camera: list[object] = [None, None]
    with suppress(Exception):  # as for the orientation
        camera = [image.getexif().get(tag) for tag in (ExifTags.Base.Make, ExifTags.Base.Model)]
    tables = getattr(image, "quantization", None)
    parts = image.format, tables, camera
    return Origin(*(zlib.crc32(ascii(one).encode()) if one else 0 for one in parts))


def plain_jpeg(content: bytes) -> PlainJpeg | None:
    """Crops that one program saved share a header, which takes half as long as their pixels."""
    header = _SHORT_JPEG_HEADER.match(content)
    return header and _parsed(header[0])


@lru_cache(maxsize=16)
def _parsed(header: bytes) -> PlainJpeg | None:
    with suppress(Exception):  # opening the whole file will say what is wrong, if anything is
        image = open_image(io.BytesIO(header))
        is_plain = image.format == "JPEG" and image.mode != "CMYK" and not orientation_of(image)
        if is_plain and max(image.size) <= _SMALL_SIDE:
            return PlainJpeg(image.size, origin_of(image))
    return None
