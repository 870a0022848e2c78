"""Recognise a model from its path and content, and find its files, without loading it."""

import hashlib
import os
import re
from functools import partial
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.models.base import Format, ModelFiles
from crackqa.models.formats import FORMATS
from crackqa.samples.image_files import LFS_POINTER, has_image_suffix
from crackqa.text import listing

_BY_SUFFIX = {suffix: one for one in FORMATS.values() for suffix in one.suffixes}
_NO_MODELS_IN = re.compile(r"\..*|__pycache__|site-packages|node_modules")
_NO_MODEL = re.compile(
    r"\..*|[^.]*|events\.out\..*|fingerprint\.pb|keras_metadata\.pb|thumbs\.db"
    r"|.*\.(txt|md|rst|csv|tsv|json|xml|ya?ml|toml|ini|cfg|log|py|ipynb|sh|html|pdf|svg|dvc|sha256)",
    re.I,
)
_KNOWN = (
    f"crackqa reads these: {', '.join(FORMATS)}. For any other framework, export to ONNX or pass a "
    "predictions.csv."
)


def locate(source: str) -> tuple[Format, ModelFiles]:
    try:
        kind, files = _locate(Path(source))
        for part in files.parts.values():
            _head(Path(part))
    except OSError as error:
        raise CrackQAError(
            f"Cannot read {error.filename}: {error.strerror}. Copy the whole model again."
        ) from None
    return kind, files


def models_in(source: str) -> list[str]:
    """Every model in a folder of them, in the order of their numbers; else just `source`."""
    if not (folder := Path(source)).is_dir():
        return [source]
    found = [path for one in FORMATS.values() for path in one.all_in(folder)]
    if not found and any(one.find(folder) for one in FORMATS.values()):
        return [source]
    for entry in (entry for entry in folder.iterdir() if not entry.name.startswith(".")):
        if entry.suffix.lower() in _BY_SUFFIX and entry not in found:
            found.append(entry)
        elif entry.is_dir() and any(
            one.all_in(entry) or one.find(entry) for one in FORMATS.values()
        ):
            found += map(Path, models_in(str(entry)))
    padded = partial(re.sub, r"\d+", lambda number: number[0].zfill(12))
    return sorted(map(str, found), key=padded) if len(found) > 1 else [source]


def file_sha256(path: str) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def model_sha256(files: ModelFiles) -> str:
    """A lone file's SHA-256, or one over all the parts. Moving or renaming does not change it."""
    hashes = {role: file_sha256(path) for role, path in sorted(files.parts.items())}
    if list(hashes) == [""]:
        return hashes[""]
    lines = "".join(f"{digest} {role}\n" for role, digest in hashes.items())
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def other_models(source: str, files: ModelFiles) -> dict[str, str]:
    """What else in the folder `source` a deployment might load, each with a quick checksum."""
    judged, others = set(map(Path, files.parts.values())), {}
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if not _NO_MODELS_IN.fullmatch(name)]
        for name in names:
            if has_image_suffix(name) or _NO_MODEL.fullmatch(name):
                continue
            if (file := Path(folder, name)) not in judged and file.is_file():
                others[file.relative_to(source).as_posix()] = _quick_checksum(file)
    return others


def _quick_checksum(file: Path) -> str:
    """Of its size and eight blocks spread over it."""
    size = file.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with file.open("rb") as stream:
        for eighth in range(8):
            stream.seek(size * eighth // 8)
            digest.update(stream.read(65_536))
    return digest.hexdigest()[:16]


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        head = stream.read(64)
    if head.startswith(LFS_POINTER):
        raise CrackQAError(f"{file} is a Git LFS pointer. Run `git lfs pull`.")
    return head


def _locate(path: Path) -> tuple[Format, ModelFiles]:
    for one in FORMATS.values():
        if files := one.find(path):
            return one, files
    if path.is_dir():
        return _locate(_only_model_in(path))
    if not path.exists():
        raise CrackQAError(f"The model {path} does not exist. Check the path.")
    if not (head := _head(path)):
        raise CrackQAError(f"The model {path} is empty. Save or copy it again.")
    by_content = (one for one in FORMATS.values() if one.begins(head))
    if (kind := next(by_content, _BY_SUFFIX.get(path.suffix.lower()))) is None:
        raise CrackQAError(f"{path} is not a model in a known format. {_KNOWN}")
    return kind, ModelFiles(str(path), {"": str(path), **kind.companions(path)})


def _only_model_in(folder: Path) -> Path:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    nested = [one for one in FORMATS.values() if one.may_be_in_subfolder]
    found = [
        entry
        for entry in entries
        if entry.suffix.lower() in _BY_SUFFIX or any(one.find(entry) for one in nested)
    ]
    if len(found) == 1:
        return found[0]
    if found:
        raise CrackQAError(
            f"{folder} holds several models: {listing(entry.name for entry in found)}. "
            "Name the one to judge."
        )
    raise CrackQAError(
        f"{folder} holds no model, only: {listing(e.name for e in entries) or 'nothing'}. "
        f"The model comes first, then the data. {_KNOWN}"
    )
