"""One file's hash, glance and resized pictures, each made once."""

import hashlib
import threading
from collections.abc import Callable

import numpy as np

from crackqa.data import fingerprint
from crackqa.data.decode import UnreadableImage, decode, read_bytes
from crackqa.metrics.definitions import Array

# Below this many source pixels for each one kept, decoding again is as quick as the cache.
_WORTH_CACHING = 8


class _Buffer(threading.local):
    """A thread decodes one image at a time, and fresh memory for each would cost a tenth more."""

    def __init__(self) -> None:
        self.pixels = np.empty(40_000_000, np.uint8)  # only the pages that get used are real


_BUFFER = _Buffer()


class ImageFile:
    def __init__(self, path: str, exif: bool) -> None:
        self._path, self._exif = path, exif
        self._content: bytes | None = read_bytes(path)
        self.sha256 = hashlib.sha256(self._content).hexdigest()
        self._pixels: Array | None = None
        self._glance: fingerprint.Glance | None = None
        self._pictures: dict[object, Array] = {}
        self.worth_caching: dict[object, Array] = {}

    def glance(self) -> fingerprint.Glance:
        if self._glance is None:
            self._glance = fingerprint.glance(self._decoded())
        return self._glance

    def picture(self, key: object, resize: Callable[[Array], Array]) -> Array:
        if key not in self._pictures:
            picture = self._pictures[key] = resize(self._decoded())
            if self._decoded().size >= _WORTH_CACHING * picture.size:
                self.worth_caching[key] = picture
        return self._pictures[key]

    def put_down(self) -> None:
        """Keep only what was made. Call it before this thread turns to another image."""
        self._content = self._pixels = None

    def _decoded(self) -> Array:
        if self._content is None:
            self._content = read_bytes(self._path)
            if hashlib.sha256(self._content).hexdigest() != self.sha256:
                raise UnreadableImage("changed during the run; judge a copy that nothing writes to")
        if self._pixels is None:
            self._pixels = decode(self._content, exif=self._exif, into=_BUFFER.pixels)
        return self._pixels
