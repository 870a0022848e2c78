"""The software that a score depends on."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from crackqa.version import __version__

_FOR_PIXELS = (
    "numpy",
    "scipy",
    "pillow",
    "simplejpeg",
    "opencv-python-headless",
    "opencv-python",
)
_STAGES = ("samples", "pixels", "models", "scoring", "matching")


@cache
def library_versions(*for_model: str) -> dict[str, str]:
    """Read from the installed packages' metadata, so that none is imported."""
    versions = {"crackqa": __version__, "python": platform.python_version()}
    for name in (*for_model, *_FOR_PIXELS):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = _version(name)
    return versions


_version = cache(metadata.version)


@cache
def scoring_code_sha256() -> str:
    """Changes with crackqa's own scoring code, which a git install's version number does not."""
    files = (file for name in _STAGES for file in Path(__file__).parents[1].glob(f"{name}/**/*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
