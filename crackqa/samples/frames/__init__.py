"""Whole frames with boxes or masks. Each form's module has a `read`; the first to answer has it."""

from collections.abc import Callable
from importlib import import_module

from crackqa.samples.folders import Listing
from crackqa.samples.frames.annotations import Annotations
from crackqa.settings.schema import Settings

_MODULES = ("yolo", "coco", "voc", "masks")
_READERS: list[Callable[[str, Listing | None, Settings], Annotations | None]] = [
    import_module(f"{__name__}.{name}").read for name in _MODULES
]


def find_frames(source: str, found: Listing | None, settings: Settings) -> Annotations | None:
    """`found` lists a folder. Without [tiles], one that could be class folders is just that."""
    with_images = {
        path.partition("/")[0] for path in (found.images if found else ()) if "/" in path
    }
    if len(with_images) > 1 and not settings.tiles:
        return None
    return next(filter(None, (read(source, found, settings) for read in _READERS)), None)
