import shutil

import numpy as np

from crackqa import evaluate
from crackqa.report import markdown, priorities, terminal

import kit


def test_the_worst_class_leads_and_takes_the_overall_gates(tmp_path):
    counts = kit.with_mistakes(2, 0, 20) + kit.with_mistakes(0, 4, 3, 0)
    record = evaluate(kit.nearest_colour, kit.make_set(tmp_path, counts)).record
    first, second = (line for line in priorities.first_lines(record) if line.gates)
    assert [gate.id for gate in first.gates] == ["recall[block]", *kit.NINE[5:]]
    assert (first.anchor, second.gates[0].id) == ("cell-2-0", "recall[longitudinal]")
    lines = "\n".join(line for line, _ in terminal.summary(record, None))
    for text in (lines, markdown.summary(record)):
        assert text.index("1. block: recall") < text.index("2. longitudinal: recall")
        assert text.index("block: recall") < text.index("longitudinal: recall")


def test_overall_gates_that_no_class_explains_are_one_line(weak):
    result = evaluate(
        kit.nearest_colour,
        weak,
        thresholds={"recall": 0.5, "accuracy": 0.99, "macro_recall": 0.995},
    )
    [line] = (line for line in priorities.first_lines(result.record) if line.gates)
    assert ([gate.id for gate in line.gates], line.anchor) == (
        ["macro_recall", "accuracy"],
        "cell-2-0",
    )


def test_no_class_is_blamed_for_what_mending_it_would_not_cure(tmp_path):
    counts = sum(kit.with_mistakes(label, 4, 8, 0) for label in range(4)) + kit.diagonal()
    lines = priorities.concerns(evaluate(kit.nearest_colour, kit.make_set(tmp_path, counts)).record)
    [line] = (line for line in lines if "accuracy" in (gate.id for gate in line.gates))
    assert {gate.kind for gate in line.gates} == {"overall"}


def test_wiring_and_leaks_come_before_any_metric_and_no_failure_is_lost(good, tmp_path):
    shutil.copy(good / "0/000.png", tmp_path)

    def rotated(batch):
        return np.roll(kit.nearest_colour(batch), 1, axis=1)

    record = evaluate(rotated, good, train=tmp_path).record
    lines = priorities.first_lines(record)
    assert [line.anchor for line in lines[:2]] == ["finding-wiring", "finding-leak"]
    assert (len(lines), lines[-1].problem[:11]) == (5, "Also failed")
    assert sorted(g.id for g in priorities.failed_gates(record)) == sorted(
        g.id for g in record.failed
    )
