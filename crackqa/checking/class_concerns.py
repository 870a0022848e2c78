"""Failed metrics, by the class that is behind them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from crackqa.arrays import Array
from crackqa.checking.concerns import Concern, concern_of, lacks_evidence, shortfall
from crackqa.i18n import _
from crackqa.metrics.definitions import OVERALL, Metric
from crackqa.record import Gate, Record
from crackqa.text import exact

_MOST_TRIED = 10


def class_concerns(record: Record, failed: Sequence[Gate]) -> Iterator[Concern]:
    """An overall gate goes with the worst failed class that, if mended alone, would pass it."""
    counts, index = np.array(record.confusion_matrix), {n: i for i, n in enumerate(record.classes)}
    by_class: dict[int, list[Gate]] = defaultdict(list)
    for gate in (gate for gate in failed if gate.kind != "overall"):
        by_class[index[gate.id.partition("[")[2][:-1]]].append(gate)
    ranked = sorted(by_class, key=lambda label: -max(map(shortfall, by_class[label])))
    overall = [gate for gate in failed if gate.kind == "overall"]
    tested = tuple(i for name, i in index.items() if name not in record.untested)

    def is_cure(label: int, gate: Gate) -> bool:
        if gate.id not in OVERALL or gate.value is None or lacks_evidence(gate):
            return False
        mended = counts.copy()
        mended[label] = counts[label].sum() * (np.arange(len(counts)) == label)
        return Metric(gate.id, tested).exact(mended) > exact(gate.threshold or 0)

    cause = {g.id: next((c for c in ranked[:_MOST_TRIED] if is_cure(c, g)), None) for g in overall}
    for label in ranked:
        own, cells = by_class[label], np.zeros_like(counts)
        if max(own, key=shortfall).kind == "recall":
            cells[label] = counts[label]
        else:
            cells[:, label] = counts[:, label]
        evidence = _evidence(own, cells, record.classes)
        yield concern_of(own, *evidence, caused=[g for g in overall if cause[g.id] == label])
    if rest := [gate for gate in overall if cause[gate.id] is None]:
        yield concern_of(rest, *_evidence(rest, counts, record.classes))


def _evidence(gates: Sequence[Gate], cells: Array, names: Sequence[str]) -> tuple[str, str]:
    """The largest confusion among `cells`, and what to do about it."""
    wrong = cells * (1 - np.eye(len(cells), dtype=int))
    is_low = any(gate.value is not None and not lacks_evidence(gate) for gate in gates)
    if not (is_low and wrong.any()):
        return "gates", ""  # it lacks only evidence, and its message says how much
    true, predicted = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"cell-{true}-{predicted}", _(
        "Look at the {n:,} {true} taken for {predicted}: mend their labels, or train on more such.",
        n=wrong.max(),
        true=names[true],
        predicted=names[predicted],
    )
