"""The mean and deviation that a TFLite file's metadata gives for its input."""

from pathlib import Path
from typing import Any

import numpy as np

_NORMALISATION = 1


def normalisation(file: str) -> dict[str, Any]:
    """As keys of [preprocess]. LiteRT has no reader for it, so the fields are taken by number."""
    from ai_edge_litert.schema_py_generated import Model
    from flatbuffers.table import Table

    model = Model.GetRootAs(Path(file).read_bytes())
    entries = (model.Metadata(index) for index in range(model.MetadataLength()))
    if (entry := next((one for one in entries if one.Name() == b"TFLITE_METADATA"), None)) is None:
        return {}
    content = model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()

    def tables(table: Any, field: int) -> list[Any]:
        offset = table.Offset(4 + 2 * field)
        places = range(table.VectorLen(offset) if offset else 0)
        return [Table(content, table.Indirect(table.Vector(offset) + 4 * n)) for n in places]

    def floats(table: Any, field: int) -> list[float]:
        offset = table.Offset(4 + 2 * field)
        return list(
            np.frombuffer(content, "<f4", table.VectorLen(offset), table.Vector(offset)).tolist()
        )

    root = Table(content, int.from_bytes(content[:4], "little"))
    inputs = (tensor for graph in tables(root, 3)[:1] for tensor in tables(graph, 2)[:1])
    for unit in (unit for tensor in inputs for unit in tables(tensor, 4)):
        if unit.Offset(4) and content[unit.Pos + unit.Offset(4)] == _NORMALISATION:
            options = Table(content, unit.Indirect(unit.Pos + unit.Offset(6)))
            return {"scale": "0..255", "mean": floats(options, 0), "std": floats(options, 1)}
    return {}
