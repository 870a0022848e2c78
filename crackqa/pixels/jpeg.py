"""JPEG, refused where libjpeg finds that pixels are lost, and read where it finds only oddities."""

import math
import re
from itertools import pairwise

import simplejpeg

from crackqa.arrays import Array
from crackqa.samples.image_files import UnreadableImage

_MARKER = re.compile(rb"\xff[^\x00\xff]")
_DAMAGE = re.compile(r"corrupt|premature end|inconsistent progression|missing eoi", re.I)
_START_OF_SCAN, _END_OF_IMAGE, _COMMENT = 0xDA, 0xD9, 0xFE
_SEQUENTIAL_FRAMES, _RESTARTS, _METADATA = (0xC0, 0xC1), range(0xD0, 0xD8), range(0xE0, 0xF0)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_READ_AHEAD = 10  # bytes that the decoder holds unused, and so does not count


def decode_jpeg(
    content: bytes,
    size: tuple[int, int],
    mode: str,
    *,
    into: Array | None,
    preview: int,
    fast_dct: bool,
) -> Array | None:
    """Pillow's pixels in half the time. None where only Pillow can give them."""
    mode = "CMYK" if mode == "CMYK" else "RGB"
    fits = into is not None and math.prod(size) * len(mode) <= into.size
    shrink = math.gcd(math.ceil(max(size) / preview), 8)  # what the decoder does quickly
    width, height = (math.ceil(side / shrink) if shrink > 1 else 0 for side in size)
    try:
        pixels: Array = simplejpeg.decode_jpeg(
            content,
            mode,
            fast_dct,
            min_width=width,
            min_height=height,
            buffer=into if fits else None,
        )
    except ValueError:
        _refuse_damage(content, mode)
        return None
    return None if mode == "CMYK" else pixels


def _refuse_damage(content: bytes, mode: str) -> None:
    """libjpeg stops at its first complaint, and words padding as it words data left over.

    So the file is decoded again without its oddities: any complaint then is about the pixels.
    """
    pieces = _without_oddities(content)
    while _DAMAGE.search(complaint := _complaint(b"".join(pieces), mode)):
        if not _remove_padding(pieces, complaint):
            raise UnreadableImage(f"is truncated or damaged ({complaint}); copy it again")


def _complaint(content: bytes, mode: str) -> str:
    try:
        simplejpeg.decode_jpeg(content, mode, min_width=1, min_height=1)
    except ValueError as error:
        return str(error)
    return ""


def _without_oddities(content: bytes) -> list[bytes]:
    """Its segments and the pixel data between them, with no metadata and no stray bytes."""
    parts, place, in_scan, is_sequential = [content[:2]], 2, False, False
    while found := _MARKER.search(content, place):
        marker = found[0][1]
        if in_scan:
            parts.append(content[place : found.start()].rstrip(b"\xff"))
        place = found.end()
        if marker not in _RESTARTS and marker != _END_OF_IMAGE:
            place += int.from_bytes(content[place : place + 2])
        segment = content[found.start() : place]
        is_sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _START_OF_SCAN and is_sequential:
            segment = segment[:-3] + b"\x00\x3f\x00"  # some phones leave these unused fields zero
        if marker not in _METADATA and marker != _COMMENT:
            parts.append(segment)
        if marker == _END_OF_IMAGE:
            break
        in_scan = marker == _START_OF_SCAN or marker in _RESTARTS
    return parts


def _remove_padding(pieces: list[bytes], complaint: str) -> bool:
    """Padding repeats one byte. If the decoder took many of those for pixels, some were lost."""
    found = _LEFT_OVER.search(complaint)
    if found is None:
        return False
    count, marker = int(found[1]), bytes([0xFF, int(found[2], 16)])
    repeats = {
        place: len(piece) - len(piece.rstrip(piece[-1:]))
        for place, (piece, following) in enumerate(pairwise(pieces))
        if following.startswith(marker)
    }
    fitting = [place for place, run in repeats.items() if count <= run <= count + _READ_AHEAD]
    if fitting:
        place = max(fitting, key=repeats.__getitem__)
        pieces[place] = pieces[place][:-count]
    return bool(fitting)
