from contextlib import nullcontext
from pathlib import Path

import pytest
from PIL import Image

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.samples.listing import list_dataset

import kit


def listed(source, **settings):
    return list_dataset(load_settings(None, {"data": source, **settings}, Path.cwd()))


def folders(root, names):
    for name in names:
        (root / name).mkdir()
        (root / name / "a.jpg").touch()
    return root


@pytest.mark.parametrize(
    ("found", "settings", "names", "order"),
    [
        ("4 3 2 1 0", {}, " ".join(kit.NAMES), "0 1 2 3 4"),
        (
            "0 1 2 3 4",
            {"language": "zh"},
            "纵向裂纹 横向裂纹 块状裂纹 龟裂裂纹 无裂纹",
            "0 1 2 3 4",
        ),
        ("0 1 2 3", {"untested": ["no_crack"]}, " ".join(kit.NAMES), "0 1 2 3"),
        ("0 1 3 4", {"untested": [2]}, " ".join(kit.NAMES), "0 1 3 4"),
        ("0 1 2 3 4 5 6 7 8 9 10 11", {}, "0 1 2 3 4 5 6 7 8 9 10 11", "0 1 2 3 4 5 6 7 8 9 10 11"),
        ("01 00", {}, "00 01", "00 01"),
        ("1_a 0_b", {}, "b a", "0_b 1_a"),
        ("0 1", {"classes": ["sound", "cracked"]}, "sound cracked", "0 1"),
        ("1 2 10", {"classes": ["1", "10", "2"]}, "1 10 2", "1 10 2"),
        ("b a C", {}, "C a b", "C a b"),
        ("b a", {"classes": ["b", "c", "a"], "untested": ["c"]}, "b c a", "b a"),
    ],
)
def test_class_order_and_names(tmp_path, found, settings, names, order):
    data = listed(folders(tmp_path, found.split()), **settings)
    assert data.classes.names == tuple(names.split())
    assert [path.partition("/")[0] for path in data.paths] == order.split()
    assert [data.classes.folders[label] for label in data.labels] == order.split()


@pytest.mark.parametrize(
    ("found", "settings", "words"),
    [
        ("0 1 3 4", {}, "no images of the class block"),
        ("1 2 3", {}, r'classes = \["1", "2", "3"\]'),
        ("0 1 01", {}, "both name output 1"),
        ("0 1 2", {"classes": ["a", "b"]}, "has 2 names"),
        ("a b extra", {"classes": ["a", "b"]}, '"extra", which `classes` does not list'),
        ("a b", {"untested": ["a"]}, "has images of a"),
        ("0 1", {"classes": ["a", "a"]}, "Two classes"),
        ("only", {}, "one subfolder for each class"),
        ("", {}, "no class folders"),
        ("a b", {"group": "scene"}, "CSV manifest"),
    ],
)
def test_unclear_classes(tmp_path, found, settings, words):
    with pytest.raises(CrackQAError, match=words):
        listed(folders(tmp_path, found.split()), **settings)


def test_every_file_is_scored_or_ignored_with_a_reason(tmp_path):
    images = ["a/x.JPG", "a/deep/er/路面 1.jpeg", "b/no_suffix", "b/photo.txt"]
    litter = ["a/.DS_Store", "a/._x.jpg", "b/Thumbs.db", "b/notes.txt", "loose.png"]
    for path in [*images, *litter, "__MACOSX/a/._x.jpg", ".ipynb_checkpoints/x.jpg"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / path, "PNG")
    (tmp_path / "b/notes.txt").write_text("BMW on the left")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    data = listed(tmp_path)
    assert sorted(data.paths) == sorted(images)
    assert sorted(dict(data.ignored)) == sorted(
        [*litter, "__MACOSX/", ".ipynb_checkpoints/", "b/loop/"]
    )


def test_every_unreadable_image_is_named(tmp_path):
    root = kit.make_set(tmp_path)
    broken = {f"{n % 5}/bad{n}.jpg": b"" for n in range(40)} | {
        "4/IMG_1.HEIC": b"x",
        "0/IMG_2": b"\0\0\0\x18ftypheic",
    }
    for path, content in broken.items():
        (root / path).write_bytes(content)
    with pytest.raises(CrackQAError, match="42 images cannot be read") as error:
        evaluate(kit.nearest_colour, root)
    assert all(path in str(error.value) for path in broken)


CLEAN = "path,label,road\n0/a.jpg,0,A1\n1/a.jpg,1,B2\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        "Survey of May,,\n" + CLEAN,
        CLEAN.replace("path,label,road", "Path,LABEL,Road"),
        CLEAN.replace("path,label", "file,class"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace(",0,", ",\uff10,").replace(",1,", ",1.00E+00,"),
        CLEAN.replace(",0,", ",0.0,").replace(",1,", ",1.0,"),
        CLEAN.replace(",0,", ",sound,").replace(",1,", ",cracked,"),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"classes": ["sound", "cracked"]}])
def test_manifests_as_people_save_them(tmp_path, text, settings):
    (folders(tmp_path, "01") / "set.csv").write_bytes(text.encode())
    data = listed(tmp_path / "set.csv", slices=["road"], **settings)
    assert (data.paths, data.labels.tolist()) == (["0/a.jpg", "1/a.jpg"], [0, 1])
    assert data.column("road") == ["A1", "B2"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("A1", "国道").encode("gbk"), "CSV UTF-8"),
        (CLEAN.replace("label", "kind").encode(), "which column holds the label"),
        (b"a,b\n1,2\n", 'no header row with a "path"'),
        (CLEAN.replace(",1,", ",n/a,").encode(), 'line 3 has "n/a"'),
        (CLEAN.replace(",1,", ",,").encode(), "empty on line 3"),
        (CLEAN.replace("1/a", "1/b").encode(), "line 3: 1/b.jpg"),
        ((CLEAN + "./0/a.jpg,1,C3\n").encode(), "lines 2 and 4"),
        (CLEAN.replace(",0,", ",Block,").replace(",1,", ",block,").encode(), "differ only in case"),
        (CLEAN.replace("A1", '"A1').encode(), "stray quote"),
        (b'path,label,note\n0/a.jpg,0,"wet\n1/a.jpg,1\n', "stray quote"),
        (b'path,label,note\n0/a.jpg,0,"wet\n1/a.jpg,1\n1/b.jpg,1,5"\n', "stray quote"),
        (b'path,label,"note\n0/a.jpg,0\n1/b.jpg,1,5"\n1/a.jpg,1\n', "stray quote"),
        (b"0/a.jpg,0\npath,label\n1/a.jpg,1\n", "above its header"),
        (CLEAN.replace("A1", "A1,north").encode(), "line 2 has more cells"),
    ],
)
def test_unclear_manifests(tmp_path, content, words):
    (folders(tmp_path, "01") / "set.csv").write_bytes(content)
    with pytest.raises(CrackQAError, match=words):
        listed(tmp_path / "set.csv")


def test_a_note_may_run_over_lines(tmp_path):
    text = 'path,label,note\n0/a.jpg,0,"wet,\nand shaded, too"\n1/a.jpg,1\n'
    (folders(tmp_path, "01") / "set.csv").write_text(text)
    assert listed(tmp_path / "set.csv").labels.tolist() == [0, 1]


SORTED = sorted(kit.NAMES)


@pytest.mark.parametrize(
    ("words", "as_column", "classes", "agree"),
    [
        (SORTED, False, None, False),
        (SORTED, True, None, False),
        ([f"{name} crack" for name in SORTED], True, None, False),
        (["alligator", "a", "a", "a", "a"], False, None, False),
        ([f"scene_{index}" for index in range(11, 16)], False, None, True),
        (SORTED, False, kit.NAMES, False),
        (SORTED, False, SORTED, True),
        (kit.NAMES, False, None, True),
        ([f"{name.title()} cracks" for name in kit.NAMES], False, None, True),
        (["D00", "D10", "D20", "D40", "Repair"], False, None, False),
        (["D00", "D10", "D20", "D40", "Repair"], False, kit.NAMES, True),
        ([f"class_{index}" for index in range(5)], False, None, True),
    ],
)
def test_numbered_labels_beside_names(words, as_column, classes, agree, tmp_path):
    rows = [("path", "label", "kind")]
    for index, word in enumerate(words):
        folder = tmp_path / "val" / ("all" if as_column else word)
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(4):  # the last was relabelled
            (folder / f"{index}{number}.jpg").touch()
            label = (index + (number == 3)) % 5
            rows.append((f"val/{folder.name}/{index}{number}.jpg", label, word * as_column))
    manifest = kit.write_csv(tmp_path / "set.csv", rows)
    with (
        nullcontext() if agree else pytest.raises(CrackQAError, match=f'classes = \\["{words[0]}"')
    ):
        assert len(listed(manifest, classes=classes)) == 20


def test_classes_cannot_swap_the_names_of_numbered_folders(tmp_path):
    with pytest.raises(CrackQAError, match='called "b", have the folder "0_a"'):
        listed(folders(tmp_path, ["0_a", "1_b"]), classes=["b", "a"])
