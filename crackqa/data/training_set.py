"""The training images, which are only searched for leaks and so need no labels."""

import hashlib
import os
import re
from dataclasses import dataclass

from crackqa.data.dataset import require_set
from crackqa.data.folders import list_folder
from crackqa.data.manifest import manifest_paths
from crackqa.data.table import read_table
from crackqa.errors import CrackQAError
from crackqa.text import listing

_CONTAINER = re.compile(
    r"(^|/)[^./][^/]*\.(zip|tar|tgz|tar\.\w+|7z|rar|npz|tfrecords?(-\d+-of-\d+)?|mp4|avi|mov)$",
    re.I,
)


@dataclass(frozen=True)
class TrainingSet:
    root: str
    paths: list[str]
    ignored: list[str]

    def files(self) -> list[str]:
        return [os.path.join(self.root, path) for path in self.paths]

    def listing_sha256(self) -> str:
        """Of names and sizes, which is quick enough for `verify`."""
        entries = sorted(zip(self.paths, map(os.path.getsize, self.files()), strict=True))
        return hashlib.sha256(ascii(entries).encode()).hexdigest()


def list_training_set(source: str) -> TrainingSet:
    require_set(source, "training")
    if os.path.isdir(source):
        listed = list_folder(source)
        found = TrainingSet(source, listed.images, [path for path, _ in listed.ignored])
    else:
        found = TrainingSet(os.path.dirname(source), manifest_paths(read_table(source)), [])
    if packed := list(filter(_CONTAINER.search, found.ignored)):
        raise CrackQAError(
            f"The training set {source} holds {listing(packed)}, whose pictures cannot be searched "
            "for leaks. Unpack them to image files, and move the originals out."
        )
    if not found.paths:
        raise CrackQAError(f"The training set {source} holds no images. Check the path.")
    return found
