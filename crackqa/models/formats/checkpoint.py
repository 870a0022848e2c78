"""A TF1 checkpoint: a .meta graph and its weights."""

import codecs
import re
from pathlib import Path

from crackqa.errors import CrackQAError
from crackqa.models import graph
from crackqa.models.base import Format, ModelFiles, Runtime, refuse_unused
from crackqa.models.tensorflow_core import core, saved_model_message
from crackqa.record import Shape
from crackqa.settings.schema import Graph
from crackqa.text import listing

_PART = re.compile(r"(.+)\.(meta|index|data-\d+-of-(\d+))")


def load(files: ModelFiles, settings: Graph, classes: int, trusted: bool) -> Runtime:
    refuse_unused(settings, "signature")
    meta = graph.parsed(core().MetaGraphDef(), files.parts["meta"])
    session = graph.start_session(meta.graph_def)
    graph.restore(session, meta.saver_def, files.path)
    return graph.session_runtime(session, settings, classes, settings.input, settings.output)


def find(path: Path) -> ModelFiles | None:
    """By its folder, its `checkpoint` file, its prefix or any of its parts."""
    folder = path.parent if path.name == "checkpoint" and path.is_file() else path
    if folder.is_dir():
        prefixes = _prefixes(folder)
        return _checkpoint(folder / _current_prefix(folder, prefixes)) if prefixes else None
    if path.is_file() and (part := _PART.fullmatch(path.name)):
        return _checkpoint(path.with_name(part[1]))
    is_prefix = path.parent.is_dir() and path.name in _prefixes(path.parent)
    return _checkpoint(path) if is_prefix else None


def stated_shapes(files: ModelFiles) -> list[Shape]:
    meta = graph.parsed(saved_model_message().meta_graphs.add(), files.parts["meta"])
    return graph.placeholder_shapes(meta.graph_def)


def _prefixes(folder: Path) -> list[str]:
    """A graph saved once, beside numbered weights, is not a checkpoint of its own."""
    parts = [
        part
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and (part := _PART.fullmatch(entry.name))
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
    beside = filter(None, (_PART.fullmatch(e.name) for e in prefix.parent.iterdir()))
    own = [part for part in beside if part[1] == prefix.name]
    parts = {part[2]: str(prefix.with_name(part[0])) for part in own}
    if prefix.is_file() and "index" not in parts:  # the one-file form of TensorFlow 0.11 and older
        parts["weights"], needed = str(prefix), []
    else:
        shards = max((int(part[3]) for part in own if part[3]), default=1)
        needed = ["index", *(f"data-{n:05}-of-{shards:05}" for n in range(shards))]
    if "meta" not in parts:
        name = _unstepped(prefix.name)
        graphs = [file for file in prefix.parent.glob("*.meta") if _unstepped(file.stem) == name]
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
    return ModelFiles(str(prefix), parts)


def _unstepped(name: str) -> str:
    return re.sub(r"-\d+$", "", name)


FORMAT = Format(
    "TF1 checkpoint",
    load,
    graph.TENSORFLOW,
    find=find,
    all_in=lambda folder: [folder / prefix for prefix in _prefixes(folder)],
    stated_shapes=stated_shapes,
)
