"""A second process decodes and resizes the first images while this one starts TensorFlow.

A thread could not: importing holds the interpreter's lock. The process must guess the model's
input size, and each picture is filed under the steps that made it, so a wrong guess, like a
process that fails, costs only time.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from crackqa.models.formats import FORMATS
from crackqa.models.model import Model
from crackqa.models.tensorflow_core import has_started
from crackqa.pixels.loader import Source, load
from crackqa.pixels.memory import cores
from crackqa.processes import start_module
from crackqa.record import ModelInfo
from crackqa.samples.dataset import Sample
from crackqa.scoring.cache import Cache
from crackqa.scoring.image_cache import ImageCache
from crackqa.scoring.input_spec import resolve_input
from crackqa.scoring.reader import Reader
from crackqa.scoring.stream import pieces, prefetch_map
from crackqa.scoring.view import View
from crackqa.settings.schema import Preprocess, Settings

_MOST_FILES = 5_000
_MOST_BYTES = 200_000_000
_MOST_SECONDS = 20
_FILES_AT_ONCE = 16
_FEWEST_FILES = 200
_FEWEST_BYTES = 2_000_000


class HeadStart(ExitStack):
    """Until `begin` is called, and where it would not help, it does nothing."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        super().__init__()
        self._samples = samples
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def begin(self, model: Model, preprocess: Preprocess, *, cache: bool) -> None:
        kind = FORMATS.get(model.format)
        is_slow = kind and kind.stated_shapes and not has_started()
        if not is_slow or cores() == 1 or preprocess.function is not None:
            return
        with suppress(OSError):
            first = self._samples[:_MOST_FILES]
            sizes = (os.path.getsize(sample.file) for sample in first)
            if len(first) < _FEWEST_FILES and sum(sizes) < _FEWEST_BYTES:
                return
            # A file without a name: no other process can write to it, and a kill leaves nothing.
            # The results follow the job in it; on standard output, any print would spoil them.
            made = self.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            pickle.dump((first, model, preprocess, cache), made)
            made.seek(0)
            process = start_module(__name__, made, subprocess.DEVNULL)
            self.enter_context(process)
            self.callback(process.kill)
            self._running = process, made

    def sources(self) -> Iterator[Source]:
        """Stop the process. Then every file in order, with whatever work is done on it."""
        done = 0
        if self._running is not None:
            process, made = self._running
            process.kill()
            process.wait()
            made.seek(0)
            with suppress(EOFError, pickle.UnpicklingError):  # the last may be cut short
                pickle.load(made)  # the job
                while True:
                    images = pickle.load(made)
                    done += len(images)
                    yield from images
        yield from self._samples[done:]


def _work(channel: IO[bytes]) -> None:
    samples, model, preprocess, cache = pickle.load(channel)
    pipeline = resolve_input(preprocess, ModelInfo(model.likely_shape())).pipeline
    lookups = ImageCache(Cache(Settings(cache=cache), writable=False))
    reader = Reader([View(pipeline)], pipeline.decoding, lookups)

    def prepare(piece: list[Source]) -> bytes:
        loaded = zip(piece, load(piece, pipeline.decoding), strict=True)
        images = [sample if isinstance(one, Exception) else one for sample, one in loaded]
        reader.read(images)
        return pickle.dumps(images, pickle.HIGHEST_PROTOCOL)

    room, deadline = _MOST_BYTES, time.monotonic() + _MOST_SECONDS
    for made in prefetch_map(prepare, pieces(samples, _FILES_AT_ONCE)):
        room -= len(made)
        if room < 0 or time.monotonic() > deadline:
            break
        channel.write(made)
        channel.flush()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # it is there to use an idle core, not to slow the busy one
    with open(sys.stdin.fileno(), "r+b") as given:
        _work(given)
