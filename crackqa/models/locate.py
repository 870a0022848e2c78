"""Recognise a model from its path and content, and find its files, without loading it."""

import codecs
import hashlib
import mmap
import os
import re
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.models.base import ModelFiles
from crackqa.samples.image_files import LFS_POINTER, has_image_suffix
from crackqa.text import listing

PREDICTIONS = "predictions.csv"
_BY_SUFFIX = {
    ".pb": "frozen graph",
    ".keras": "Keras",
    ".h5": "Keras",
    ".hdf5": "Keras",
    ".tflite": "TFLite",
    ".lite": "TFLite",
    ".onnx": "ONNX",
    ".csv": PREDICTIONS,
}
_CHECKPOINT_PART = re.compile(r"(.+)\.(meta|index|data-\d+-of-(\d+))")
_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt")
_NO_MODELS_IN = re.compile(r"\..*|__pycache__|site-packages|node_modules")
_NO_MODEL = re.compile(
    r"\..*|[^.]*|events\.out\..*|fingerprint\.pb|keras_metadata\.pb|thumbs\.db"
    r"|.*\.(txt|md|rst|csv|tsv|json|xml|ya?ml|toml|ini|cfg|log|py|ipynb|sh|html|pdf|svg|dvc|sha256)",
    re.I,
)
_FORMATS = (
    "crackqa reads a TF1 checkpoint, a frozen .pb, a SavedModel, .keras, .h5, .tflite and .onnx. "
    "For any other framework, export to ONNX or pass a predictions.csv."
)


def locate(source: str) -> ModelFiles:
    try:
        files = _locate(Path(source))
        for part in files.parts.values():
            head = _head(Path(part))
            if head.startswith(LFS_POINTER):
                raise CrackQAError(f"{part} is a Git LFS pointer. Run `git lfs pull`.")
    except OSError as error:
        raise CrackQAError(
            f"Cannot read {error.filename}: {error.strerror}. Copy the whole model again."
        ) from None
    return files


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
        return stream.read(64)


def _locate(path: Path) -> ModelFiles:
    if path.is_dir():
        return _in_folder(path)
    if path.is_file():
        if path.name in _SAVED_MODEL or path.name == "checkpoint":
            return _in_folder(path.parent)
        if part := _CHECKPOINT_PART.fullmatch(path.name):
            return _checkpoint(path.with_name(part[1]))
    if path.parent.is_dir() and path.name in _prefixes(path.parent):
        return _checkpoint(path)
    if not path.exists():
        raise CrackQAError(f"The model {path} does not exist. Check the path.")
    return _one_file(path)


def _one_file(file: Path) -> ModelFiles:
    head = _head(file)
    if not head:
        raise CrackQAError(f"The model {file} is empty. Save or copy it again.")
    kind = _BY_SUFFIX.get(file.suffix.lower())
    if head[4:8] == b"TFL3":
        kind = "TFLite"
    elif head.startswith(b"\x89HDF") or (head.startswith(b"PK") and b"metadata.json" in head):
        kind = "Keras"
    elif re.match(rb"\x08[\x03-\x20][\x12\x1a\x28\x3a]", head):  # ir_version, then a later field
        kind = kind if kind == "frozen graph" and b"serve" in head else "ONNX"
    elif kind is None and re.match(rb"\x0a.{1,5}\x0a", head, re.S):  # a node, then its name
        kind = "frozen graph"
    if kind is None and not head.startswith(LFS_POINTER):
        raise CrackQAError(f"{file} is not a model in a known format. {_FORMATS}")
    parts = {"": str(file), **(_external_weights(file) if kind == "ONNX" else {})}
    return ModelFiles(kind or "", str(file), parts)


def _external_weights(file: Path) -> dict[str, str]:
    """The files that an ONNX model names in its `location` entries."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        names = set()
        for entry in re.finditer(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])", data):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            names.add(data[entry.end() : entry.end() + length].decode(errors="replace"))
            del entry
    return {name: str(file.parent / name) for name in names}


def _in_folder(folder: Path) -> ModelFiles:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    if _is_saved_model(folder):
        return _saved_model(folder)
    if prefixes := _prefixes(folder):
        return _checkpoint(folder / _current_prefix(folder, prefixes))
    found = [entry for entry in entries if entry.is_dir() and _is_saved_model(entry)]
    found += [e for e in entries if _BY_SUFFIX.get(e.suffix.lower(), PREDICTIONS) != PREDICTIONS]
    if len(found) == 1:
        return _locate(found[0])
    if found:
        raise CrackQAError(
            f"{folder} holds several models: {listing(entry.name for entry in found)}. "
            "Name the one to judge."
        )
    raise CrackQAError(
        f"{folder} holds no model, only: {listing(e.name for e in entries) or 'nothing'}. "
        f"The model comes first, then the data. {_FORMATS}"
    )


def _is_saved_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _SAVED_MODEL)


def _saved_model(folder: Path) -> ModelFiles:
    files = [folder / name for name in _SAVED_MODEL]
    files += [*folder.glob("variables/variables*"), *folder.glob("assets/**/*")]
    parts = {
        file.relative_to(folder).as_posix(): str(file)
        for file in files
        if file.is_file() and not file.name.startswith(".")
    }
    return ModelFiles("SavedModel", str(folder), parts)


def _prefixes(folder: Path) -> list[str]:
    """A graph saved once, beside numbered weights, is not a checkpoint of its own."""
    parts = [
        part
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and (part := _CHECKPOINT_PART.fullmatch(entry.name))
    ]
    weights = {part[1] for part in parts if part[2] != "meta" or (folder / part[1]).is_file()}
    return sorted(weights or {part[1] for part in parts})


def _current_prefix(folder: Path, prefixes: list[str]) -> str:
    """Only the name is taken from the `checkpoint` file: its path may lead to the original."""
    state = folder / "checkpoint"
    content = state.read_bytes() if state.is_file() else b""
    if named := re.search(rb'(?<!\w)model_checkpoint_path:\s*"(.*)"', content):
        last = re.split(rb"/|\\(?![0-7]{3})", named[1])[-1]
        name = codecs.escape_decode(last)[0].decode(errors="replace")
        if name in prefixes:
            return name
    if len(prefixes) == 1:
        return prefixes[0]
    raise CrackQAError(
        f"{folder} holds several checkpoints, and no `checkpoint` file that names one of them: "
        f"{listing(prefixes, 20)}. Name the one to judge, as in {folder / prefixes[-1]}."
    )


def _checkpoint(prefix: Path) -> ModelFiles:
    beside = filter(None, (_CHECKPOINT_PART.fullmatch(e.name) for e in prefix.parent.iterdir()))
    own = [part for part in beside if part[1] == prefix.name]
    parts = {part[2]: str(prefix.with_name(part[0])) for part in own}
    if prefix.is_file() and "index" not in parts:  # the one-file form of TensorFlow 0.11 and older
        parts["weights"], needed = str(prefix), []
    else:
        shards = max((int(part[3]) for part in own if part[3]), default=1)
        needed = ["index", *(f"data-{n:05}-of-{shards:05}" for n in range(shards))]
    if "meta" not in parts:
        graphs = [
            m for m in prefix.parent.glob("*.meta") if _unstepped(m.stem) == _unstepped(prefix.name)
        ]
        if len(graphs) != 1:
            raise CrackQAError(
                f"{prefix}.meta is missing, so the checkpoint has weights but no graph. Copy it "
                "too; if this is a TF2 or Keras checkpoint, export a SavedModel or .keras file."
            )
        parts["meta"] = str(graphs[0])
    if missing := [f"{prefix}.{suffix}" for suffix in needed if suffix not in parts]:
        raise CrackQAError(
            f"The checkpoint lacks {listing(missing)}. Copy the .meta, .index and .data files "
            "together."
        )
    return ModelFiles("TF1 checkpoint", str(prefix), parts)


def _unstepped(name: str) -> str:
    return re.sub(r"-\d+$", "", name)
