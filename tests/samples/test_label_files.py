import shutil

import numpy as np
import openpyxl
import pytest

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.samples.classes import DEFAULT_NAMES
from crackqa.samples.listing import list_dataset
from crackqa.verdict.verify import objections

import kit

CLASSES = {"classes": kit.NAMES}
LABELS = [2, 4, 0, 1, 3, 0]
CRACK = {"crack": kit.NAMES[:4]}


def lines(form, header=None):
    rows = (
        form.format(n=n, i=i, name=kit.NAMES[i], zh=DEFAULT_NAMES["zh"][i])
        for n, i in enumerate(LABELS)
    )
    return "\n".join([*filter(None, [header]), *rows])


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(6):
        (tmp_path / f"photos/road {number}.jpg").touch()

    def run(text, name="set.csv", **settings):
        if text is not None:
            (tmp_path / name).write_bytes(text.encode(settings.get("encoding", "utf-8")))
        return list_dataset(load_settings(None, {"data": name, **settings}, tmp_path))

    return run


def assert_is_the_set(data):
    assert data.labels.tolist() == LABELS
    assert [data.file(n).replace("\\", "/")[-17:] for n in range(6)] == [
        f"photos/road {n}.jpg" for n in range(6)
    ]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (lines("{n},photos/road {n}.jpg,{name}", ",filename,labels"), {}),
        (lines("photos/road {n}.jpg;{name}", "Foto;Schaden"), {}),
        (lines("photos/road {n}.jpg,{i}"), {}),
        (lines("photos/road {n}.jpg,{i},"), {}),
        (lines("{i}\tphotos/road {n}.jpg"), {}),
        (lines("photos/road {n}.jpg {name}"), {}),
        (lines("road {n},{i}", "id,class"), {"images": "photos"}),
        (lines("C:\\survey\\photos\\road {n}.jpg,{i}", "file,class"), {"images": "."}),
        (
            lines(
                '4{n},1,"{name}",/data/upload/3/78e5106{n}-road%20{n}.jpg',
                "id,annotator,choice,image",
            ),
            {"images": "photos"},
        ),
        (lines("photos\\road {n}.jpg,{zh}", "文件名,标签"), {"encoding": "gbk"}),
        (
            lines("photos/road {n}.jpg,0,{i}", "a,label,checked"),
            {"columns": {"path": "a", "label": "checked"}},
        ),
        (lines("photos/road {n}.jpg,x,{i}"), {"columns": {"label": 3}}),
    ],
)
def test_each_kind_of_label_file(text, settings, listed):
    assert_is_the_set(listed(text, **CLASSES, **settings))


def test_a_list_takes_its_names_from_classes_txt(listed, tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join("edcba") + "\n")
    data = listed(lines("photos/road {n}.jpg {i}"), "val.txt")
    assert (data.classes.names, data.labels.tolist()) == (tuple("edcba"), LABELS)
    assert listed(None, "val.txt", classes=list("abcde")).labels.tolist() == [4 - i for i in LABELS]


@pytest.mark.parametrize("name", ["photos", "photos/_classes.csv"])
def test_one_hot_columns_are_matched_by_name(name, listed, tmp_path):
    order = sorted(kit.NAMES)
    rows = [
        [f"road {n}.jpg", *(int(c == kit.NAMES[i]) for c in order)] for n, i in enumerate(LABELS)
    ]
    kit.write_csv(
        tmp_path / "photos/_classes.csv", [["filename", *(f" {c}" for c in order)], *rows]
    )
    assert_is_the_set(listed(None, name, **CLASSES))


def test_a_workbook(listed, tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Survey"],
        [],
        ["image", "label"],
        *([f"photos/road {n}.jpg", i] for n, i in enumerate(LABELS)),
    ]:
        book.active.append(row)
    book.create_sheet("notes").append(["wet in the morning"])
    book.save(tmp_path / "set.xlsx")
    assert_is_the_set(listed(None, "set.xlsx"))
    book.copy_worksheet(book.active)
    book.save(tmp_path / "set.xlsx")
    with pytest.raises(CrackQAError, match="several sheets"):
        listed(None, "set.xlsx")


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (
            lines("photos/road {n}.jpg,{i},{i}", "image,class,choice"),
            {},
            r'\[columns\]\nlabel = "class"',
        ),
        (lines("photos/road {n}.jpg,m/{n}.png,{i}"), {}, "by number, as it has no header"),
        (lines("road {n},{i}", "id,class"), {}, 'images = "photos/"'),
        (lines("photos/road {n}.jpg,1,1", "filename,a,b"), {}, "none or several on line 2, 3"),
        (lines("photos/road {n}.jpg,0,0", "filename,a,b"), {}, "none or several on line 2, 3"),
        (lines("photos/road {n}.jpg {i}") + "\nphotos/road 9.jpg", {}, "line 7: photos/road 9"),
        (lines("photos/road {n}.jpg,{i}"), {"columns": {"label": "kind"}}, 'one column "kind"'),
    ],
)
def test_what_is_unclear_is_asked_about(text, settings, words, listed):
    with pytest.raises(CrackQAError, match=words):
        listed(text, **settings)


def test_a_bare_name_must_be_of_one_image(listed, tmp_path):
    (tmp_path / "photos/road 1.png").touch()
    with pytest.raises(CrackQAError, match=r"road 1 could be any of road 1\.jpg, road 1\.png"):
        listed(lines("road {n},{i}", "id,class"), images="photos")


def test_another_encoding_is_asked_for_by_its_key(listed, tmp_path):
    (tmp_path / "set.csv").write_bytes(lines("photos/road {n}.jpg,{zh}").encode("gbk"))
    with pytest.raises(CrackQAError, match='encoding = "gbk"'):
        listed(None)


def test_splits_are_not_classes(tmp_path):
    for split in ("train", "valid", "test"):
        kit.make_set(tmp_path / split, kit.diagonal(1))
    with pytest.raises(CrackQAError, match=r'data = ".*/valid"\ntrain = ".*/train"'):
        evaluate(kit.nearest_colour, tmp_path)


def test_a_training_list_may_be_of_any_kind(good, tmp_path):
    shutil.copy(good / "2/003.png", tmp_path / "a b.png")
    (tmp_path / "train.txt").write_text("a b.png 2\n")
    assert kit.finding(
        evaluate(kit.nearest_colour, good, train=tmp_path / "train.txt"), "leak"
    ).files == ["2/003.png"]


@pytest.fixture
def binary(tmp_path):
    counts = [[10, 10, 10, 10, 2], [0, 0, 1, 0, 39], [7, 0, 0, 0, 0]]
    return kit.make_set(tmp_path / "set", counts, ["crack", "sound", "Repair"])


def test_labels_are_merged_renamed_and_left_out(checkpoint, binary, tmp_path):
    settings = {"data": binary, "labels": {**CRACK, "sound": "no_crack", "Repair": []}}
    result = evaluate(checkpoint, **settings)
    record = result.record
    assert (record.classes, record.confusion_matrix) == (("crack", "no_crack"), [[40, 2], [1, 39]])
    assert (record.verdict, record.data.left_out) == ("accepted", {"Repair": 7})
    assert record.eased == ["crack merges 4 classes", "Repair left out"]
    assert objections(record, str(checkpoint), load_settings(None, settings, tmp_path)) == []
    assert "easier than the default" in objections(record, str(checkpoint), None)[0]
    result.write_reports(tmp_path / "out")
    assert "7 images not judged" in (tmp_path / "out/summary.md").read_text()
    again = evaluate(tmp_path / "out/predictions.csv", **settings)
    assert again.record.confusion_matrix == record.confusion_matrix
    other = {"crack": kit.NAMES[:3], "sound": kit.NAMES[3:], "Repair": []}
    assert evaluate(checkpoint, binary, labels=other).record.data.sha256 != record.data.sha256


def test_numbered_folders_are_merged_too(checkpoint, weak):
    assert evaluate(checkpoint, weak, labels=CRACK).record.confusion_matrix == [[120, 0], [0, 30]]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({"crack": ["block", "blok"]}, 'Did you mean "block"'),
        ({**CRACK, "sound": ["no_crack", "block"]}, '"block" two meanings'),
        ({**CRACK, "sound": "no_crack"}, '"Repair", which `classes` does not list'),
    ],
)
def test_unclear_labels(labels, words, binary):
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.nearest_colour, binary, labels=labels, **CLASSES)


@pytest.mark.parametrize("images", ["ds", "ds/train"])
def test_a_missing_image_is_not_taken_from_another_split(images, listed, tmp_path):
    kit.make_set(tmp_path / "ds/train", kit.diagonal(1))
    rows = "\n".join(f"val/{label}/000.png,{label}" for label in range(5))
    with pytest.raises(CrackQAError, match="5 files that cannot be found"):
        listed(rows, images=images)


def test_training_rows_are_not_judged(listed):
    text = lines("photos/road {n}.jpg,{i},val", "path,label,split").replace("val", "train", 2)
    with pytest.raises(CrackQAError, match='"split" has train, val'):
        listed(text)


def test_classes_txt_keeps_its_order_under_a_header_and_under_labels(listed, tmp_path):
    (tmp_path / "classes.txt").write_text("\n".join("edcba"))
    assert listed(lines("photos/road {n}.jpg,{i}", "path,label")).classes.names == tuple("edcba")
    data = listed(lines("photos/road {n}.jpg {i}"), "val.txt", labels={"d": "z", "b": []})
    assert data.classes.names == tuple("ezca")


@pytest.mark.parametrize(
    ("folders", "labels", "outputs", "classes"),
    [
        (sorted(kit.NAMES), CRACK, sorted(kit.NAMES), [0, 0, 0, 0, 1]),
        (["0_crack", "1_no_crack"], CRACK, kit.NAMES, [0, 1]),
        (list("edcba"), dict(zip("edcba", kit.NAMES, strict=True)), kit.NAMES, [0, 1, 2, 3, 4]),
    ],
)
def test_the_order_of_the_outputs_under_labels(folders, labels, outputs, classes, tmp_path):
    kit.make_set(tmp_path, kit.diagonal(1, len(folders)), folders)
    data = list_dataset(load_settings(None, {"data": tmp_path, "labels": labels}, tmp_path))
    assert list(data.classes.output_names or data.classes.names) == outputs
    assert data.labels.tolist() == classes


def test_labels_do_not_excuse_names_that_contradict(tmp_path):
    folders = ["0_transverse", "1_longitudinal", "2", "3", "4", "Repair"]
    kit.make_set(tmp_path, np.ones((6, 1), int), folders)
    with pytest.raises(CrackQAError, match='have the folder "0_transverse"'):
        evaluate(kit.nearest_colour, tmp_path, labels={"Repair": []}, **CLASSES)


def test_verify_compares_the_order_of_merged_outputs(checkpoint, good, tmp_path):
    record = evaluate(checkpoint, good, labels=CRACK, **CLASSES).record
    other = {"labels": CRACK, "classes": [*kit.NAMES[3::-1], "no_crack"]}
    [found] = objections(record, str(checkpoint), load_settings(None, other, tmp_path))
    assert "took the model's outputs for longitudinal, transverse" in found
