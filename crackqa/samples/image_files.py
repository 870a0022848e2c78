"""Which files are meant as pictures, and their bytes."""

import os
import sys
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")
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
LFS_POINTER = b"version https://git-lfs"
_MOST_BYTES = 2_000_000_000


class UnreadableImage(Exception):
    """The message is the reason, to follow the file's name."""


def open_image(stream: BinaryIO) -> Image.Image:
    # Ultralytics swaps this function for one that installs a package when a file is no picture.
    pillows = getattr(sys.modules.get("ultralytics.utils.patches"), "_image_open", Image.open)
    return pillows(stream, formats=FORMATS)


def has_image_suffix(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return suffix in _SUFFIXES or suffix in _UNREADABLE_SUFFIXES


def is_image(file: str) -> bool:
    """Whether the file is meant as a picture, by its name or else its content, readable or not."""
    suffix = os.path.splitext(file)[1].lower()
    if has_image_suffix(file):
        return True
    try:
        with open(file, "rb") as stream:
            head = stream.read(32)
            if head[4:].startswith(_HEIC_BRANDS) or (not suffix and head.startswith(LFS_POINTER)):
                return True
            open_image(stream)
    except UnidentifiedImageError:
        return False
    except Exception:  # it may be a picture: decoding will name it, with the reason
        return True
    return True


def read_bytes(file: str) -> bytes:
    suffix = os.path.splitext(file)[1].lower()
    try:
        with open(file, "rb", buffering=0) as stream:
            if os.fstat(stream.fileno()).st_size > _MOST_BYTES:
                raise UnreadableImage("is over the limit of 2 GB; shrink it or cut it up")
            content = stream.read()
    except OSError as error:
        raise UnreadableImage(f"cannot be opened ({error.strerror})") from None
    if suffix in _UNREADABLE_SUFFIXES and not content.startswith((b"\xff\xd8", b"\x89PNG")):
        raise UnreadableImage(f"is a {suffix[1:].upper()} photo; convert it to JPEG or PNG")
    return content


def what_it_is_instead(content: bytes) -> str:
    if not content:
        return "is empty; copy it again"
    if content.startswith(LFS_POINTER):
        return "is a Git LFS pointer, not the image; run `git lfs pull`"
    if content[4:16].startswith(_HEIC_BRANDS):
        return "is a HEIC photo; convert it to JPEG or PNG"
    return "is damaged, or in no format that crackqa reads; save it as JPEG or PNG"
