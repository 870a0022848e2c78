import gc
import tomllib
from pathlib import Path

import pytest

import crackqa
from crackqa import CrackQAError
from crackqa.checks import TABLES, load_settings
from crackqa.settings.files import find_config
from crackqa.settings.keys import Table, Verify
from crackqa.settings.load import load as load_tables


def load(tmp_path, content, **options):
    file = tmp_path / "crackqa.toml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(file, options, Path("/elsewhere"))


def test_paths_follow_their_source_and_options_win(tmp_path):
    text = 'model = "m"\ndata = "d"\n[baseline]\nmodel = "old"\nmax_drop = 0'
    settings = load(tmp_path, text, data="other", baseline="older")
    assert settings.model == str(tmp_path / "m")
    assert settings.data == "/elsewhere/other"
    baseline = settings.as_dict()["baseline"]
    assert (baseline["model"], baseline["max_drop"]) == ("/elsewhere/older", 0)
    gc.collect()  # a schema that msgspec cannot traverse would crash here


def test_a_file_as_windows_saves_it(tmp_path):
    settings = load(tmp_path, "\ufeffdata = 'sets\\val'\r\nclasses = [1, 2]\r\n")
    assert (settings.data, settings.classes) == (str(tmp_path / "sets/val"), ("1", "2"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[thresholds]\naccuracy = 90", "Write 0.90 for 90%"),
        ("[thresholds]\naccuracy = nan", "fraction"),
        ("[thresholds]\naccuracy = 1.0", "nothing can exceed 1"),
        ("[thresholds]\naccuracy = -0.1", "fraction"),
        ('[thresholds]\naccuracy = "90%"', "thresholds.accuracy"),
        ("[thresholds]\naccuracy = true", "accuracy must be a fraction"),
        ("[thresholds.class.a]\nrecall = 85", "Write 0.85"),
        ("[thresholds.slice]\nroad = 85", "Write 0.85"),
        ("[robustness]\nmirror = 5", "Write 0.05"),
        ("confidence = 95", "Write 0.95"),
        ("[thresholds]\nacuracy = 0.9", 'Did you mean "accuracy"'),
        ("[thresholds.class.a]\nrecal = 0.9", 'Did you mean "recall"'),
        ("[robustness]\nmirror = {limit = 0.1, strenght = 1}", 'Did you mean "strength"'),
        ("[thresholds]\nconfidence = 0.95", "belongs at the top"),
        ('resize = "skimage"', r"belongs under \[preprocess\]"),
        ('model = "C:\\models"', "single quotes"),
        ('model = "sets\\new"', "single quotes"),
        ('model = ""', "empty"),
        ("model = 3", "must be a path"),
        ('model = "m"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_names_the_file_and_the_remedy(tmp_path, content, words):
    with pytest.raises(CrackQAError, match=words) as error:
        load(tmp_path, content)
    assert "crackqa.toml" in str(error.value)


def test_the_nearest_file_is_found(tmp_path):
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_text("[tool.crackqa]\nmin_images = 7")
    (inner / "pyproject.toml").write_text("[project]\ndependencies = ['crackqa']")
    assert load_settings(find_config(inner), {}, inner).min_images == 7
    (inner.parent / "crackqa.toml").touch()
    assert find_config(inner) == inner.parent / "crackqa.toml"


@pytest.mark.parametrize("make", [Path.mkdir, Path.touch], ids=["clone", "worktree"])
def test_the_search_stops_at_the_repository_s_root(tmp_path, make):
    (tmp_path / "crackqa.toml").write_text("[thresholds]\nrecall = 0")
    (tmp_path / "repository/src").mkdir(parents=True)
    make(tmp_path / "repository/.git")
    assert find_config(tmp_path / "repository/src") is None


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pyproject.toml": "[crackqa]"}, r"Call it \[tool.crackqa\]"),
        ({"pyproject.toml": "[crackqa.thresholds]", "crackqa.toml": ""}, "would be ignored"),
        ({"pyproject.toml": "[tool.CrackQA]"}, r"Call it \[tool.crackqa\]"),
        ({"pyproject.toml": "[tools.crackqa]"}, r"Call it \[tool.crackqa\]"),
        ({"pyproject.toml": "[tool.crackqa]\n[thresholds]"}, r"\[tool.crackqa.thresholds\]"),
        ({"pyproject.toml": "[tool.crackqa]", "crackqa.toml": ""}, "both hold settings"),
        ({"setup.cfg": "[tool:crackqa]"}, "Move those settings"),
        ({"crackqa.toml.txt": ""}, "Rename it"),
    ],
)
def test_settings_that_would_be_ignored_are_an_error(tmp_path, files, words):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(CrackQAError, match=words):
        find_config(tmp_path)


def test_every_commented_line_of_the_template_is_valid(tmp_path):
    template = Path(crackqa.__file__).parent / "cli/templates/crackqa.toml"
    text = "\n".join(line.removeprefix("# ") for line in template.read_text().splitlines()[1:])
    assert (
        len(load(tmp_path, text).as_dict()["robustness"])
        == len(tomllib.loads(text)["robustness"])
        == 11
    )


def test_every_key_is_documented():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    keys = {name for path, _ in load_settings(None, {}, Path()).keys().walk() for name in path}
    keys -= {"NAME"}
    assert [key for key in keys if not any(f"{mark}{key}" in manual for mark in "`[.")] == []


class Limit(Table, frozen=True):
    max_ms: float = 50


class Added(Table, frozen=True):
    boards: tuple[Limit, ...] = ()
    either: float | Limit | None = None
    thresholds: Limit = Limit()
    baseline: Limit = Limit()


@pytest.mark.parametrize("given", [{"boards": [{"max_s": 1}]}, {"either": {"max_s": 1}}], ids=str)
def test_a_typo_is_found_in_any_shape_of_table(given):
    with pytest.raises(CrackQAError, match='Did you mean "max_ms"'):
        load_tables([*TABLES, Added], None, given, Path())


def test_a_shared_header_keeps_its_short_form_and_lends_no_rule():
    settings = load_tables([*TABLES, Added], None, {"baseline": "/old"}, Path())
    rules = dict(settings.keys().rules())
    assert settings.as_dict()["baseline"]["model"] == "/old"
    assert (rules["thresholds", "max_ms"], rules["boards",]) == (Verify.SAME, Verify.SAME)
    assert rules["thresholds", "recall"] is Verify.IN_GATES


@pytest.mark.parametrize(
    "given", [{"robustness": {"noise": None}}, {"thresholds": {0: 1}}, {"model": ["a"]}], ids=str
)
def test_faults_from_python(given):
    with pytest.raises(CrackQAError):
        load_settings(None, given, Path())
