"""Load samples: each file is read and hashed, and is decoded once, and only when it must be."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack

import numpy as np

from crackqa.arrays import Array
from crackqa.pixels import fingerprint
from crackqa.pixels.decode import Decoded, Decoding, decode, region_of
from crackqa.samples.dataset import Sample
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
    """A file's hash, and its pixels until they are released."""

    def __init__(self, path: str, decoding: Decoding) -> None:
        self.path, self._decoding = path, decoding
        self._content: bytes | None = read_bytes(path)
        self.sha256 = hashlib.sha256(self._content).hexdigest()
        self._decoded: Decoded | None = None
        self._held = ExitStack()

    def content(self) -> bytes:
        if self._content is None:
            self._content = read_bytes(self.path)
            if hashlib.sha256(self._content).hexdigest() != self.sha256:
                raise UnreadableImage("changed during the run; judge a copy that nothing writes to")
        return self._content

    @property
    def is_decoded(self) -> bool:
        return self._decoded is not None

    def decoded(self) -> Decoded:
        if self._decoded is None:
            self._decoded = decode(self.content(), self._decoding, self._held, into=_BUFFER.pixels)
        return self._decoded

    def release(self) -> None:
        """Call it before this thread turns to another file."""
        self._content = self._decoded = None
        self._held.close()


class SampleImage:
    """One sample's thumbnail and resized pictures, each made once."""

    def __init__(self, sample: Sample, file: ImageFile) -> None:
        self.sample, self.file, self.sha256 = sample, file, sample.sha256(file.sha256)
        self._thumbnail: fingerprint.Thumbnail | None = None
        self._pictures: dict[str, Array] = {}
        self.worth_caching: dict[str, Array] = {}

    def thumbnail(self) -> fingerprint.Thumbnail:
        if self._thumbnail is None:
            decoded = self.file.decoded()._replace(pixels=self._pixels())
            self._thumbnail = fingerprint.thumbnail(decoded)
        return self._thumbnail

    def picture(self, key: str, resize: Callable[[Array], Array]) -> Array:
        """One that is not resized may lie in this thread's buffer, until the file is released."""
        if key in self._pictures:
            return self._pictures[key]
        picture = resize(self._pixels())
        if picture.dtype == np.float32 and picture.nbytes <= _MOST_BYTES_KEPT:
            self._pictures[key] = picture
            if self._pixels().size >= _WORTH_CACHING * picture.size:
                self.worth_caching[key] = picture
        return picture

    def _pixels(self) -> Array:
        return region_of(self.file.decoded().pixels, self.sample)


Source = Sample | SampleImage
"""A sample, on which some of the work may already be done."""


def load(sources: Iterable[Source], decoding: Decoding) -> Iterator[SampleImage | UnreadableImage]:
    """Neighbouring regions of one file share it."""
    file = None
    for source in sources:
        try:
            if isinstance(source, Sample):
                if file is None or file.path != source.file:
                    file = ImageFile(source.file, decoding)
                source = SampleImage(source, file)
            yield source
        except UnreadableImage as problem:
            yield problem
