"""One file's hash, glance and resized pictures, each made once."""

import hashlib
import threading
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoded, Decoding, decode
from crackqa.samples.image_files import UnreadableImage, read_bytes

# Below this many source pixels for each one kept, decoding again is as quick as the cache.
_WORTH_CACHING = 8
_MOST_BYTES_KEPT = 8_000_000


class _Buffer(threading.local):
    """A thread decodes one image at a time, and fresh memory for each would cost a tenth more."""

    def __init__(self) -> None:
        self.pixels = np.empty(40_000_000, np.uint8)  # only the pages that get used are real


_BUFFER = _Buffer()


class ImageFile:
    def __init__(self, path: str, decoding: Decoding) -> None:
        self.path, self._decoding = path, decoding
        self._content: bytes | None = read_bytes(path)
        self.sha256 = hashlib.sha256(self._content).hexdigest()
        self._decoded: Decoded | None = None
        self._held = ExitStack()
        self._thumbnail: fingerprint.Thumbnail | None = None
        self._pictures: dict[object, Array] = {}
        self.worth_caching: dict[object, Array] = {}

    def thumbnail(self) -> fingerprint.Thumbnail:
        if self._thumbnail is None:
            self._thumbnail = fingerprint.thumbnail(self._decode())
        return self._thumbnail

    def picture(self, key: object, resize: Callable[[Array], Array]) -> Array:
        """One that is not resized may lie in this thread's buffer, and lasts until `put_down`."""
        if key in self._pictures:
            return self._pictures[key]
        pixels = self._decode().pixels
        picture = resize(pixels)
        if picture.dtype == np.float32 and picture.nbytes <= _MOST_BYTES_KEPT:
            self._pictures[key] = picture
            if pixels.size >= _WORTH_CACHING * picture.size:
                self.worth_caching[key] = picture
        return picture

    def release(self) -> None:
        """Keep only what was made. Call it before this thread turns to another image."""
        self._content = self._decoded = None
        self._held.close()

    def _decode(self) -> Decoded:
        if self._content is None:
            self._content = read_bytes(self.path)
            if hashlib.sha256(self._content).hexdigest() != self.sha256:
                raise UnreadableImage("changed during the run; judge a copy that nothing writes to")
        if self._decoded is None:
            self._decoded = decode(self._content, self._decoding, self._held, into=_BUFFER.pixels)
        return self._decoded
