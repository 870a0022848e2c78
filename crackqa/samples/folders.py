"""Account for every file under a folder, as an image or as ignored."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crackqa.errors import CrackQAError
from crackqa.i18n import _
from crackqa.samples.image_files import is_image

_LITTER = re.compile(r"\..*|__MACOSX|__pycache__|@eaDir|thumbs\.db|desktop\.ini", re.I | re.S)
_SPLIT = re.compile(
    r"(?i)(?P<train>train(ing)?)|(?P<validation>val(id(ation)?)?)|(?P<test>test(ing)?)"
)


@dataclass
class Listing:
    """Paths are relative to the folder listed, with / between their parts."""

    images: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """The top-level ones."""
    ignored: list[tuple[str, str]] = field(default_factory=list)
    """With the reason."""


def splits_among(words: Iterable[str]) -> dict[str | None, str]:
    """The words that mean "train", "validation" or "test", by that meaning."""
    return {found.lastgroup: found[0] for found in map(_SPLIT.fullmatch, words) if found}


def list_folder(root: str) -> Listing:
    listing = Listing()
    for path, entry, reason in _walk(root, "", (os.path.realpath(root),)):
        if reason:
            listing.ignored.append((path, reason))
        elif entry.is_dir():
            if "/" not in path:
                listing.folders.append(path)
        elif is_image(entry.path):
            listing.images.append(path)
        else:
            listing.ignored.append((path, _("not an image")))
    return listing


def _walk(
    folder: str, prefix: str, above: tuple[str, ...]
) -> Iterator[tuple[str, os.DirEntry[str], str | None]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        remedy = "Make it readable" if os.path.exists(folder) else "Check the path"
        raise CrackQAError(f"Cannot list {folder}: {error.strerror}. {remedy}.") from None
    for entry in entries:
        path = prefix + entry.name
        if _LITTER.fullmatch(entry.name):
            shown = f"{path}/" if entry.is_dir() else path
            yield shown, entry, _("hidden, or left by a system or tool")
        elif entry.is_symlink() and not os.path.exists(entry.path):
            raise CrackQAError(f"{entry.path} is a link to nothing. Mend it, or remove it.")
        elif not entry.is_dir():
            yield path, entry, None if entry.is_file() else _("not a regular file")
        elif (real := os.path.realpath(entry.path)) in above:
            yield f"{path}/", entry, _("a link back to a folder above it")
        else:
            yield path, entry, None
            yield from _walk(entry.path, f"{path}/", (*above, real))
