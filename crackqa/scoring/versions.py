"""The software that a score depends on."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import crackqa

_LIBRARIES = (
    *("tensorflow", "tensorflow-cpu", "keras", "tf-keras", "ai-edge-litert", "onnxruntime"),
    *("numpy", "scipy", "pillow", "simplejpeg", "opencv-python-headless", "opencv-python"),
)


@cache
def library_versions() -> dict[str, str]:
    """Read from the installed packages' metadata, so that none is imported."""
    versions = {"crackqa": crackqa.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def scoring_code_sha256() -> str:
    """Changes with crackqa's own scoring code, which a git install's version number does not."""
    package = Path(crackqa.__file__).parent
    files = (
        file for part in ("data", "models", "scoring") for file in package.glob(f"{part}/*.py")
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()
