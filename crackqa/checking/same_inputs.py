"""For `verify`: was a run's input, and its feeding, the one that the settings call for?"""

import os
from collections.abc import Iterator
from contextlib import suppress

from crackqa.record import ModelRecord, Record
from crackqa.scoring.input_spec import resolve_input
from crackqa.settings.schema import Graph, Preprocess, Settings, as_builtins


def is_same_place(record: Record, used: str | None, wanted: Settings, path: str) -> bool:
    """For what is not at hand: the same path, or the same from each checkout's settings file."""
    if not (used and record.config and wanted.config) or used == path:
        return used == path
    with suppress(ValueError):  # one of them lies on another drive
        return os.path.relpath(used, record.config) == os.path.relpath(path, wanted.config)
    return False


def wiring_objections(
    whose: str, model: ModelRecord, preprocess: Preprocess, used_graph: Graph, graph: Graph
) -> Iterator[str]:
    assert model.info is not None
    spec = resolve_input(preprocess, model.info, size_may_stay_open=model.sha256 is None)
    ours = {**model.preprocess, "layout": model.layout}
    theirs = {**spec.pipeline.described(), "layout": spec.layout}
    for key in sorted({*ours, *theirs}):
        if ours.get(key) != theirs.get(key):
            yield f"The {whose} preprocessing had {key} = {ours.get(key)}, not {theirs.get(key)}."
    found = {"input": model.info.input, "output": model.info.output}
    for key, value in as_builtins(graph).items():
        used = getattr(used_graph, key)
        if value != used and not (value and value == found.get(key)):
            yield f"The {whose} [graph] {key} was {used or 'not set'}, not {value or 'unset'}."
