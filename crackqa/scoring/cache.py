"""Bytes stored by content, in SQLite. Any trouble is a miss, so it cannot change a result."""

import hashlib
import os
import platform
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import xxhash

from crackqa.scoring.versions import library_versions, scoring_code_sha256
from crackqa.settings.schema import Settings

_KEYS_AT_ONCE = 500
_PAGE = 8192
_SCRATCH_BYTES = 100_000_000
_MOST_SHARED_BYTES = 20_000_000_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS entry (key BLOB PRIMARY KEY, used INTEGER, checksum BLOB, value BLOB);
"""


def cache_key(what: str, **parts: object) -> str:
    """Names a computation by all that it depends on, apart from the image or the model's file."""
    return msgspec.json.encode([what, parts], order="sorted").decode()


class Store:
    """One bounded file. An entry is found by its topic (a `cache_key`) and a hash."""

    def __init__(
        self, file: Path | None, limit: int = 0, salt: str = "", writable: bool = True
    ) -> None:
        self._file, self._limit, self._salt = file, limit, salt
        self._started = time.time_ns()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._writable = writable

    def __reduce__(self) -> tuple[object, ...]:
        state = {key: one for key, one in vars(self).items() if key not in ("_lock", "_connection")}
        return Store, (None,), state

    @property
    def enabled(self) -> bool:
        return self._file is not None

    def get(self, topic: str, hashes: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        if not self.enabled:
            return found
        prefix = self._prefix(topic)
        wanted = {prefix + bytes.fromhex(digest): digest for digest in hashes}
        keys = list(wanted)
        with suppress(sqlite3.Error, OSError), self._database() as database:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                among = f"key IN ({','.join('?' * len(some))})"
                query = f"SELECT key, checksum, value FROM entry WHERE {among}"
                for key, checksum, value in database.execute(query, some).fetchall():
                    if key in wanted and type(value) is bytes and checksum == _checksum(key, value):
                        found[wanted[key]] = value
                if found and self._writable:
                    touch = f"UPDATE entry SET used = ? WHERE {among}"
                    database.execute(touch, [self._started, *some])
        return found

    def put(self, topic: str, entries: Mapping[str, bytes]) -> None:
        if not (self.enabled and entries and self._writable):
            return
        prefix = self._prefix(topic)
        keyed = ((prefix + bytes.fromhex(digest), value) for digest, value in entries.items())
        rows = [(key, self._started, _checksum(key, value), value) for key, value in keyed]
        with suppress(sqlite3.Error, OSError), self._database() as database:
            if self._make_room(database, sum(len(row[3]) + 200 for row in rows)):
                database.executemany("INSERT OR REPLACE INTO entry VALUES (?, ?, ?, ?)", rows)

    def once[Value](
        self, topic: str, sha256: str, kind: type[Value], make: Callable[[], Value]
    ) -> Value:
        """A value that msgspec can hold, made unless it is stored."""
        if stored := self.get(topic, [sha256]):
            return msgspec.msgpack.decode(stored[sha256], type=kind)
        value = make()
        self.put(topic, {sha256: msgspec.msgpack.encode(value)})
        return value

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _prefix(self, topic: str) -> bytes:
        return hashlib.sha256((self._salt + topic).encode()).digest()[:16]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            file = self._file
            if file is None:
                raise OSError("the cache was given up")
            try:
                if self._connection is None:
                    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._connection = sqlite3.connect(file, timeout=2, check_same_thread=False)
                    # A kill is covered by the journal, and a power cut by the checksums.
                    self._connection.executescript(
                        f"PRAGMA page_size = {_PAGE}; PRAGMA auto_vacuum = FULL; "
                        f"PRAGMA synchronous = OFF; {_SCHEMA}"
                    )
                with self._connection:
                    yield self._connection
            except sqlite3.OperationalError:  # locked, read-only or full
                self._file = self._file if self._writable else None
                self._writable = False
                raise
            except sqlite3.DatabaseError:  # damaged: start afresh
                self.close()
                file.unlink(missing_ok=True)
                raise
            except OSError:
                self._file = None
                raise

    def _make_room(self, database: sqlite3.Connection, needed: int) -> bool:
        """Drop the least recently used entries, but never this run's: that would only churn."""
        size = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        while database.execute(size).fetchone()[0] * _PAGE + needed > self._limit:
            dropped = database.execute(
                "DELETE FROM entry WHERE rowid IN (SELECT rowid FROM entry WHERE used != ? "
                "ORDER BY used LIMIT 1 + (SELECT count(*) FROM entry) / 4)",
                [self._started],
            )
            if not dropped.rowcount:
                self._writable = False
                return False
        return True


def _checksum(key: bytes, value: bytes) -> bytes:
    return xxhash.xxh3_128_digest(value, seed=xxhash.xxh3_64_intdigest(key))


class Scratch:
    """A `Store` in memory, so that even an uncached run need not decode its samples again."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._entries: dict[tuple[str, str], bytes] = {}

    def get(self, topic: str, hashes: Sequence[str]) -> dict[str, bytes]:
        return {h: self._entries[topic, h] for h in hashes if (topic, h) in self._entries}

    def put(self, topic: str, entries: Mapping[str, bytes]) -> None:
        for digest, value in entries.items():
            if len(value) <= self._room:
                self._room -= len(value)
                self._entries[topic, digest] = value

    def close(self) -> None:
        self._entries.clear()


class Cache:
    """Pixels are kept apart, so that they never crowd out the much smaller results."""

    def __init__(self, settings: Settings | None = None, *, writable: bool = True) -> None:
        self.results = Store(None)
        self.pixels: Store | Scratch = Scratch(_SCRATCH_BYTES if settings and writable else 0)
        if settings is not None and settings.cache:
            import platformdirs

            folder = Path(os.environ.get("CRACKQA_CACHE") or platformdirs.user_cache_dir("crackqa"))
            software = {"versions": library_versions(), "code": scoring_code_sha256()}
            salt = cache_key("software", **software, machine=platform.machine())
            quarter = settings.cache_mb * 10**6 // 4
            self.results = Store(folder / "results.sqlite", quarter, salt, writable)
            self.pixels = Store(folder / "pixels.sqlite", 3 * quarter, salt, writable)

    @classmethod
    def shared(cls, settings: Settings, scratch: Path) -> Cache:
        """For several models in turn: what one has decoded waits in `scratch` for the next."""
        cache = cls(settings)
        room = min(shutil.disk_usage(scratch).free // 2, _MOST_SHARED_BYTES)
        cache.pixels = Store(scratch / "pixels.sqlite", room)
        if not cache.results.enabled:
            cache.results = Store(scratch / "results.sqlite", room // 10)
        return cache

    def close(self) -> None:
        self.results.close()
        self.pixels.close()
