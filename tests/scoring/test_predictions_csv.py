import csv
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackqa import CrackQAError, evaluate
from crackqa.samples.table import as_text, from_text
from crackqa.scoring.predictions_csv import write_predictions

import kit


def export(result, file):
    with open(file, "w", encoding="utf-8", newline="") as stream:
        write_predictions(result.predictions, stream)
    return file


@given(st.text("='+-@\ta", max_size=5))
def test_cells_are_no_formulas_and_come_back_whole(cell):
    assert not as_text(cell).startswith(tuple("=+-@\t"))
    assert from_text(as_text(cell)) == cell


def test_what_is_written_is_read_back(tmp_path):
    names = ["'=x", "-1,2", "=1+1", "@裂纹", 'say "no"']
    data = kit.make_set(tmp_path / "set", kit.with_mistakes(2, 0, 2), names)
    first = evaluate(kit.nearest_colour, data, classes=names)
    file = export(first, tmp_path / "predictions.csv")
    header, *rows = csv.reader(file.read_text(encoding="utf-8").splitlines())
    assert header[:4] == ["path", "label", "predicted", "sha256"]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row[:4])
    second = evaluate(file, data, classes=names)
    assert second.accepted
    assert (second.predictions.scores.astype("float32") == first.predictions.scores).all()
    assert not second.record.model.examined
    assert "repeatable" in second.record.not_checked


def test_scores_alone_in_a_european_spreadsheet(tmp_path, good):
    rows = [
        f"{path};" + ";".join("0,8" if int(path[0]) == c else "0,05" for c in range(5))
        for path in kit.relative_paths(good)
    ]
    (tmp_path / "p.csv").write_text("\n".join(["Path;" + ";".join(kit.NAMES), *reversed(rows)]))
    assert evaluate(tmp_path / "p.csv", good).matrix.accuracy == 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda rows: rows.pop(), r"1 missing \(4/029.png\)"),
        (lambda rows: rows.append(["4/x.png", *rows[1][1:]]), "1 not in the set"),
        (lambda rows: rows.append(rows[1]), "more than once"),
        (lambda rows: rows[1].__setitem__(3, "0" * 64), "1 image changed since"),
        (lambda rows: rows[1].__setitem__(1, "block"), "other labels"),
        (
            lambda rows: rows[1].__setitem__(2, "block"),
            "not the class with the highest score on line 2",
        ),
        (lambda rows: rows[1].__setitem__(2, "pothole"), '"pothole", which is not a class'),
        (lambda rows: rows[2].__setitem__(5, "nan"), "NaN.* line 3"),
    ],
)
def test_it_must_be_of_exactly_these_images(edit, words, tmp_path, good):
    file = export(evaluate(kit.nearest_colour, good), tmp_path / "p.csv")
    rows = list(csv.reader(file.read_text().splitlines()))
    edit(rows)
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.write_csv(file, rows), good)


def test_a_folder_s_predictions_fit_its_manifest(tmp_path, good):
    shutil.copytree(good, tmp_path / "set")
    manifest = kit.write_csv(
        tmp_path / "set.csv",
        [("path", "label")] + [(f"set/{p}", p[0]) for p in kit.relative_paths(good)],
    )
    assert evaluate(kit.answers_csv(tmp_path / "p.csv", good), manifest)


def test_a_check_that_needs_a_model_is_an_error(tmp_path, good):
    with pytest.raises(CrackQAError, match="needs a model"):
        evaluate(kit.answers_csv(tmp_path / "p.csv", good), good, robustness={"mirror": 0.1})


def test_a_further_class_s_scores_are_not_dropped(tmp_path, good):
    rows = [(path, *kit.diagonal(1)[int(path[0])], 2) for path in kit.relative_paths(good)]
    for header in (
        [f"score_{i}" for i in range(6)],
        [f"p{i}" for i in range(6)],
        [*kit.NAMES, "pothole"],
    ):
        with pytest.raises(CrackQAError, match="not a class"):
            evaluate(kit.write_csv(tmp_path / "p.csv", [("path", *header), *rows]), good)


def test_numbers_are_names_or_indices_throughout(tmp_path):
    names = list("12345")
    data = kit.make_set(tmp_path / "set", folders=names)
    for first in (0, 1):
        rows = [(path, int(path[0]) - 1 + first) for path in kit.relative_paths(data)]
        assert evaluate(
            kit.write_csv(tmp_path / "p.csv", [("path", "predicted"), *rows]), data, classes=names
        )


def test_numbers_that_could_be_either_need_labels(tmp_path, good):
    classes, rows = list("10234"), [(path, path[0], path[0]) for path in kit.relative_paths(good)]
    with pytest.raises(CrackQAError, match="class names or output indices"):
        evaluate(kit.answers_csv(tmp_path / "p.csv", good), good, classes=classes)
    assert evaluate(
        kit.write_csv(tmp_path / "p.csv", [("path", "label", "predicted"), *rows]),
        good,
        classes=classes,
    )


def test_another_split_with_the_same_names_is_refused(tmp_path, good):
    def answers(folder):
        rows = [(f"{folder}/{path}", path[0]) for path in kit.relative_paths(good)]
        return kit.write_csv(tmp_path / "p.csv", [("path", "predicted"), *rows])

    assert evaluate(answers(f"/elsewhere/{good.name}"), good)
    with pytest.raises(CrackQAError, match="other images"):
        evaluate(answers("train"), good)
