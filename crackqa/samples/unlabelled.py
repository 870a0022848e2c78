"""Images that need no labels: the training set, which is searched for leaks, and a survey."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from crackqa.errors import CrackQAError
from crackqa.samples.columns import with_paths
from crackqa.samples.folders import list_folder
from crackqa.samples.formats import read_label_file
from crackqa.samples.frames import coco, yolo
from crackqa.samples.listing import require_set
from crackqa.samples.manifest import manifest_paths
from crackqa.samples.table import plain_path
from crackqa.settings.schema import Columns, Settings
from crackqa.text import listing

# Labels, notes, scripts and what tools leave behind. Any other file may hold pictures.
_HARMLESS = re.compile(
    r".*\.(txt|md|rst|csv|tsv|jsonl?|xml|ya?ml|toml|ini|cfg|names|log|py|pyc|sh|bat|dvc|md5|sha\d+)"
    r"|(labels|train|val|valid|test)\.cache|readme|licen[cs]e|notice|copying|thumbs\.db"
    r"|\._.*|\.(ds_store|directory|keep|git\w*|dvcignore)"
    r"|(\.(git|hg|svn|dvc|idea|vscode|ipynb_checkpoints)|__macosx|__pycache__|@eadir)/",
    re.I | re.S,
)
_LABEL_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl")
_PIXEL_ROW = re.compile(r"(?m)^[^\n]{0,200}?(?:[\d.e+-]++[,;\t ]){700}")
_ENCODED_IMAGE = re.compile(r"/9j/4|iVBORw0KGgo")
_IMAGE_NAME = re.compile(r"(?<![^\s,;\"])[^\s,;\"]+\.(?:jpe?g|png|bmp|tiff?|webp)\b", re.I)


@dataclass(frozen=True)
class ImageSet:
    """Its images and the files passed over, relative to `root`."""

    root: str
    paths: list[str]
    ignored: list[str]

    def files(self) -> list[str]:
        return [os.path.join(self.root, path) for path in self.paths]

    def listing_sha256(self) -> str:
        """Of names and sizes, which is quick enough for `verify`."""
        entries = sorted(zip(self.paths, map(os.path.getsize, self.files()), strict=True))
        return hashlib.sha256(ascii(entries).encode()).hexdigest()


def list_training_set(sources: Sequence[str], settings: Settings) -> ImageSet:
    """All the folders and manifests as one set, whose root lies above them all."""
    sets = [_list_one(source, settings) for source in sources]
    root = os.path.commonpath([one.root for one in sets])
    paths: dict[str, None] = {}
    ignored = []
    for one in sets:
        prefix = "" if one.root == root else Path(one.root).relative_to(root).as_posix() + "/"
        paths |= {path if os.path.isabs(path) else prefix + path: None for path in one.paths}
        ignored += [prefix + path for path in one.ignored]
    return ImageSet(root, list(paths), ignored)


def list_survey(source: str, settings: Settings) -> ImageSet:
    require_set(source, "survey")
    if source.lower().endswith((".yaml", ".yml", ".json")):
        raise CrackQAError(
            f"A survey needs no labels. In place of {source}, name its images' folder."
        )
    if os.path.isdir(source):
        found = ImageSet(source, list_folder(source).images, [])
    else:
        found = _list_label_file(source, settings)
    if not found.paths:
        raise CrackQAError(f"The survey {source} holds no images. Check the path.")
    return found


def _list_one(source: str, settings: Settings) -> ImageSet:
    require_set(source, "training")
    if yolo.is_yaml(source):
        paths = yolo.images_of_split(source, "train", settings)
        found = ImageSet(os.path.dirname(source), paths, [])
    elif coco_set := coco.read(source, None, replace(settings, images=None)):
        found = ImageSet(coco_set.root, [frame.path for frame in coco_set.frames], [])
    elif os.path.isdir(source):
        listed = list_folder(source)
        found = ImageSet(source, listed.images, [path for path, _ in listed.ignored])
    else:
        found = _list_label_file(source, settings)
    stems = {os.path.splitext(os.path.basename(path))[0] for path in found.paths}
    if unsearched := [p for p in found.ignored if not _is_harmless(Path(source, p), stems)]:
        raise CrackQAError(
            f"The training set {source} holds {listing(unsearched)}, whose pictures cannot be "
            "searched for leaks. Save any pictures in there as image files and move the "
            "originals out, or name a manifest of all the training images."
        )
    if not found.paths:
        raise CrackQAError(f"The training set {source} holds no images. Check the path.")
    return found


def _list_label_file(file: str, settings: Settings) -> ImageSet:
    """It may be in the validation file's form, and then shares its settings."""
    usual = replace(settings, columns=Columns())
    table = read_label_file(file, usual)
    is_alike = settings.columns.path is not None and table.has(settings.columns.path)
    table, folder = with_paths(table, settings if is_alike else usual), os.path.dirname(file)
    is_beside = any(
        os.path.isfile(os.path.join(folder, plain_path(p))) for p in table.column("path")
    )
    images = None if is_beside else settings.images
    return ImageSet(images or folder, manifest_paths(table, images), [])


def _is_harmless(file: Path, images: set[str]) -> bool:
    """`images` are the stems of those in the set. A label file may hold or list others."""
    if file.is_dir():
        is_loop = file.is_symlink() and file.parent.resolve().is_relative_to(file.resolve())
        return is_loop or bool(_HARMLESS.fullmatch(f"{file.name}/"))
    if not _HARMLESS.fullmatch(file.name):
        return False
    if file.suffix == ".dvc":  # else its images have not been pulled
        return file.with_suffix("").exists()
    if file.stem in images or file.suffix.lower() not in _LABEL_SUFFIXES or not file.is_file():
        return True
    with file.open(errors="replace") as stream:
        text = stream.read(200_000)
    listed = (file.parent / plain_path(name) for name in _IMAGE_NAME.findall(text))
    has_rows = "json" not in file.suffix and _PIXEL_ROW.search(text)
    has_pixels = has_rows or _ENCODED_IMAGE.search(text)
    return not has_pixels and not any(one.stem not in images and one.is_file() for one in listed)
