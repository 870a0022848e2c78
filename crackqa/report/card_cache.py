"""The pictures of a set's last page, since its next page shows much the same ones."""

import hashlib
from collections.abc import Callable

import msgspec
import xxhash

from crackqa.samples.dataset import Sample
from crackqa.samples.image_files import read_bytes
from crackqa.scoring.cache import Store, cache_key

_TOPIC = cache_key("cards")


class CardCache:
    """They are one entry of the store: an entry each would cost as much as a small picture does."""

    def __init__(self, store: Store, set_name: str) -> None:
        self._store, self._name = store, hashlib.sha256(ascii(set_name).encode()).hexdigest()
        stored = store.get(_TOPIC, [self._name])
        self._last = msgspec.msgpack.decode(stored[self._name]) if stored else {}
        self._shown: dict[str, str] = {}

    def once(self, sample: Sample, how: object, make: Callable[[], str]) -> str:
        """`how` is all else that the picture depends on, or None if that is unknown."""
        if how is None:
            return make()
        content = xxhash.xxh3_128_hexdigest(read_bytes(sample.file))
        key = cache_key("card", content=content, region=sample.region, how=how)
        self._shown[key] = self._shown.get(key) or self._last.get(key) or make()
        return self._shown[key]

    def close(self) -> None:
        if self._shown.keys() - self._last.keys():
            self._store.put(_TOPIC, {self._name: msgspec.msgpack.encode(self._shown)})
        self._store.close()
