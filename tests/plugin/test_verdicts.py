"""Every route to each verdict, through a real pytest, with and without xdist."""

import os
import shutil
from xml.etree import ElementTree

import pytest

import kit

SUITE = "import os, pytest\nfrom crackqa.suite import *\n"
OWN = "def test_own(crackqa_predictions):\n    assert len(crackqa_predictions) == {}\n"
ACCEPTED = '{"verdict": "accepted"}'


def marking(mark):
    return (
        "import pytest\ndef pytest_collection_modifyitems(items):\n"
        f"    [item.add_marker(pytest.mark.{mark}) for item in items if 'block' in item.name]"
    )


@pytest.fixture(params=[(), ("-n", "2")], ids=["alone", "xdist"])
def gate(request, pytester, checkpoint, good):
    """Runs a user's project, whose reports folder holds a stale verdict."""

    def run(*options, tests="", settings="", model=checkpoint, data=good):
        lines = [f"{key} = '{value}'" for key, value in (("model", model), ("data", data)) if value]
        (pytester.path / "crackqa.toml").write_text("\n".join([*lines, settings]))
        pytester.makepyfile(test_gate=SUITE + tests)
        (pytester.path / "reports").mkdir(exist_ok=True)
        (pytester.path / "reports/verdict.json").write_text(ACCEPTED)
        result = pytester.runpytest_subprocess(*request.param, *options, timeout=200)
        result.verdict = kit.read_verdict(pytester.path / "reports")
        result.outcome = (result.verdict["verdict"], result.ret)
        result.text = result.stdout.str() + result.stderr.str()
        return result

    return run


def test_accepted(gate, pytester):
    result = gate(tests=OWN.format(150), settings='require = ["test_own"]')
    assert result.outcome == ("accepted", 0)
    result.assert_outcomes(passed=11)
    assert [g["id"] for g in result.verdict["gates"]] == [
        *kit.NINE,
        "repeatable",
        "test_gate.py::test_own",
    ]
    assert result.verdict["not_checked"] == ["leakage", "baseline", "robustness"]
    assert result.outlines[-2:] == [
        "ACCEPTED: all 11 gates passed",
        f"Report: {pytester.path}/reports/report.html",
    ]
    assert {file.name for file in (pytester.path / "reports").iterdir()} == {
        *("report.html", "confusion_matrix.png", "stacked_bars.png", "junit.xml"),
        *("summary.md", "predictions.csv", "verdict.json", "signoff.html"),
    }


def test_rejected_outranks_incomplete_and_partial(gate, weak):
    result = gate("-k", "not accuracy", "--crackqa-partial", data=weak)
    assert result.outcome == ("rejected", 1)
    assert (
        "block: recall 90.0% (27/30) does not exceed 90%; 1 more correct would pass" in result.text
    )


def test_a_user_s_gate_rejects(gate):
    failing = (
        "def test_own(crackqa_data, crackqa_evaluation):\n    assert crackqa_data.labels.sum() < 0"
    )
    assert gate(tests=failing).outcome == ("rejected", 1)


def test_other_tests_touch_only_the_exit_code(gate):
    assert gate(tests="def test_other():\n    assert False").outcome == ("accepted", 1)


@pytest.mark.parametrize(
    ("options", "tests", "conftest", "missing"),
    [
        (["-k", "not block"], "", "", "recall[block]"),
        (["-k", "other"], "def test_other():\n    pass", "", "accuracy"),
        ([], "", marking("skip"), "recall[block]"),
        ([], "", marking("xfail"), "recall[block]"),
        ([], "def test_recall(crackqa_evaluation):\n    pass", "", "recall[block]"),
        ([], "def test_broken(:", "", "accuracy"),
        ([], "pytest.importorskip('absent')", "", "accuracy"),
    ],
    ids=["-k", "all deselected", "skip", "xfail", "shadowed", "collection error", "file skips"],
)
def test_incomplete(gate, pytester, weak, options, tests, conftest, missing):
    pytester.makeconftest(conftest)
    result = gate(*options, tests=tests, data=weak)
    assert result.outcome == ("incomplete", 1)
    assert missing in result.verdict["missing"]
    assert "Incomplete" in (pytester.path / "reports/report.html").read_text()
    assert ElementTree.parse(pytester.path / "reports/junit.xml").find(".//failure") is not None


def test_last_failed_is_incomplete(gate, weak):
    gate(data=weak)
    result = gate("--lf")
    assert result.outcome == ("incomplete", 1)
    assert [g["id"] for g in result.verdict["gates"] if g["passed"]] == ["recall[block]"]


def test_last_failed_that_passes_over_the_gate_s_file(gate, pytester):
    pytester.makepyfile(test_a="import os\ndef test_a():\n    assert os.path.exists('mended')")
    assert gate().outcome == ("accepted", 1)
    (pytester.path / "mended").touch()
    result = gate("--lf")
    assert result.outcome == ("incomplete", 1)
    assert '-m "not crackqa"' in result.text


@pytest.mark.parametrize("base", ["", "unittest.TestCase"])
@pytest.mark.parametrize(
    "options", [("test_gate.py", "test_own.py::test_a"), ("-k", "not test_b")], ids=["id", "-k"]
)
def test_a_required_file_must_run_whole(gate, pytester, base, options):
    own = f"import unittest\ndef test_a(): pass\nclass TestB({base}):\n def test_b(self): assert 0"
    pytester.makepyfile(test_own=own)
    result = gate(*options, settings='require = ["test_own.py"]')
    assert result.outcome == ("incomplete", 1)
    assert result.verdict["missing"] == ["test_own.py::TestB::test_b"]


FETCHED = """
@pytest.fixture(scope="session")
def fetched(request):
    return request.getfixturevalue("crackqa_predictions")
def test_first(fetched): pass
def test_second(fetched): assert False
"""
FETCHING = "def test_own(request):\n    assert not request.getfixturevalue('crackqa_evaluation')\n"
MARKED = "@pytest.mark.crackqa\ndef test_own():\n    assert False"


@pytest.mark.parametrize("tests", [FETCHING, FETCHED, MARKED], ids=["test", "fixture", "marker"])
def test_every_way_to_write_a_gate_rejects(gate, tests):
    assert gate(tests=tests).outcome == ("rejected", 1)


def test_files_that_were_left_out_are_named(gate, pytester):
    pytester.makepyfile(test_other=OWN.format(0))
    assert gate("test_gate.py").verdict["not_checked"][-1] == "test_other.py"
    twice = gate("test_gate.py", tests=OWN.format(150), settings='require = ["test_own"]')
    assert (twice.outcome, twice.verdict["missing"]) == (("incomplete", 1), ["test_other.py"])


ROUGH = """
import kit
@pytest.fixture(scope="session")
def crackqa_model():
    def model(batch):
        rough = abs(batch[:, 1:] - batch[:, :-1]).mean(axis=(1, 2, 3)) > 0.07
        first = (batch[:, 0, 0, 0] * 255).round() % 40 == 0
        return kit.np.where((rough & first)[:, None], -1, 1) * kit.nearest_colour(batch)
    return model
@pytest.fixture
def accuracy(crackqa_predictions):
    return crackqa_predictions.matrix.accuracy
"""


@pytest.mark.parametrize(
    ("own", "outcome"),
    [
        ("(crackqa_predictions): assert crackqa_predictions.correct.mean() > 0.5", ("accepted", 0)),
        ("(crackqa_evaluation): assert crackqa_evaluation.metrics.accuracy == 1", ("error", 4)),
        ("(accuracy): assert accuracy == 1", ("error", 4)),
        ("(crackqa_evaluation: Unimported): assert crackqa_evaluation.gates", ("accepted", 0)),
    ],
    ids=["holds", "fails", "through a fixture", "annotated"],
)
def test_an_own_gate_must_hold_under_another_resize(gate, own, outcome, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(kit.__file__))
    settings = "[thresholds]\nrecall = 0.5\n[preprocess]\nsize = 8"
    result = gate(tests=f"{ROUGH}def test_own{own}", settings=settings, model=None)
    assert result.outcome == outcome
    assert ("test_own" in (result.verdict["error"] or "")) == (outcome[0] == "error")


def test_unit_tests_alone_are_no_gate_run(gate, pytester, weak):
    tests = f"{OWN.format(0)}{FETCHING.replace('own', 'late')}def test_unit(): pass"
    result = gate("-m", "not crackqa", f"--crackqa-data={weak}", tests=tests)
    assert (result.ret, result.verdict) == (0, {"verdict": "accepted"})
    result.assert_outcomes(passed=1, skipped=1)
    assert [file.name for file in (pytester.path / "reports").iterdir()] == ["verdict.json"]
    assert gate("-m", "not crackqa or crackqa", data=weak).outcome == ("rejected", 1)


def test_the_marker_selects_the_whole_gate(gate):
    tests = "def test_needed(): pass\ndef test_unit(): assert False"
    result = gate("-m", "crackqa", tests=tests, settings='require = ["test_needed"]')
    assert result.outcome == ("accepted", 0)


def test_partial_excuses_only_the_exit_code(gate):
    assert gate("-k", "block", "--crackqa-partial").outcome == ("incomplete", 0)


def test_a_required_test_must_run_whole(gate):
    tests = "@pytest.mark.parametrize('n', [1, 22])\ndef test_own(n):\n    pass"
    result = gate("-k", "not 22", tests=tests, settings='require = ["test_own", "test_absent"]')
    assert result.outcome == ("incomplete", 1)
    assert result.verdict["missing"] == ["test_absent", "test_gate.py::test_own[22]"]


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ("pytest.exit('enough', returncode=0)", ""),
        (
            "with subtests.test('part'):\n        pass\n    pytest.skip()",
            'require = ["test_gate.py::test_own"]',
        ),
    ],
)
def test_a_user_s_gate_that_leaves_no_word(gate, body, settings):
    result = gate(
        tests=f"def test_own(crackqa_evaluation, subtests):\n    {body}", settings=settings
    )
    assert result.outcome == ("incomplete", 1)


def test_numpy_on_a_report_cannot_lose_a_failing_gate(gate):
    tests = (
        "def test_own(crackqa_predictions, record_property):\n    record_property('n', "
        "crackqa_predictions.correct.sum())\n    assert False"
    )
    assert gate(tests=tests).outcome in [("rejected", 1), ("incomplete", 1)]


def test_a_skipped_gate_that_is_not_required_is_named(gate):
    result = gate(tests="def test_own(crackqa_data):\n    pytest.skip()")
    assert result.outcome == ("accepted", 0)
    assert "test_gate.py::test_own" in result.verdict["not_checked"]


@pytest.mark.parametrize(
    ("params", "body", "named", "words"),
    [
        ("None", "return {copy!r}", True, "given twice"),
        ("[1, 2]", "return {copy!r}", False, "different `crackqa_model` fixtures"),
        ("None", "raise OSError('no GPU')", False, "no GPU"),
    ],
)
def test_a_model_fixture_cannot_stand_for_another(
    gate, checkpoint, tmp_path, params, body, named, words
):
    body = body.format(copy=str(shutil.copytree(checkpoint, tmp_path / "copy")))
    tests = f"@pytest.fixture(scope='session', params={params})\ndef crackqa_model():\n    {body}"
    result = gate(tests=tests, model=checkpoint if named else None)
    assert result.outcome == ("error", 4)
    assert words in result.verdict["error"]


SHIFTED_MODEL = """
import kit, pytest
def shifted(by):
    return lambda batch: kit.np.roll(kit.nearest_colour(batch), by, axis=1)
"""
FIXTURE = "@pytest.fixture(scope='session')\ndef {}:\n    return {}\n"


@pytest.mark.parametrize("overridden", ["crackqa_model", "shift", "parameter"])
def test_callables_of_one_name_on_different_workers_are_different_models(
    pytester, good, overridden, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(kit.__file__))
    pytester.makeconftest(
        SHIFTED_MODEL
        + FIXTURE.format("shift(request)", "getattr(request, 'param', 0)")
        + FIXTURE.format("crackqa_model(shift)", "shifted(shift)")
    )
    value = "shifted({})" if overridden == "crackqa_model" else "{}"
    own = "from conftest import shifted\n" + FIXTURE.format(f"{overridden}()", value)
    if overridden == "parameter":
        own = "pytestmark = pytest.mark.parametrize('shift', [{}], indirect=True)\n"
    # The second file waits, so that it is the good model that gets scored.
    late = "@pytest.fixture(scope='session', autouse=True)\ndef late():\n    time.sleep(3)\n"
    pytester.makepyfile(
        test_good=SUITE + own.format(0), test_bad=f"import time\n{SUITE}{own.format(1)}{late}"
    )
    result = pytester.runpytest_subprocess(f"--crackqa-data={good}", "-n2", "--dist=loadfile")
    verdict = kit.read_verdict(pytester.path / "reports")
    assert (verdict["verdict"], result.ret) == ("error", 4)
    assert "different `crackqa_model` fixtures" in verdict["error"]


def test_a_lost_worker_or_a_killed_run_leaves_no_pass(pytester, checkpoint, good):
    pytester.makepyfile(SUITE + "def test_dies(crackqa_evaluation):\n    os._exit(0)")
    options = [f"--crackqa-model={checkpoint}", f"--crackqa-data={good}"]
    assert pytester.runpytest_subprocess(*options, "-n2").ret == 1
    assert kit.read_verdict(pytester.path / "reports")["verdict"] == "incomplete"
    pytester.runpytest_subprocess(*options)
    assert not list((pytester.path / "reports").glob("[!.]*"))


NAN_MODEL = (
    "@pytest.fixture(scope='session')\ndef crackqa_model():\n    return lambda x: x[:, 0, :5, 0] "
    "* float('nan')"
)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no model", "No model was given"),
        ("no data", "No validation data was given"),
        ("empty class", "no images of the class block"),
        ("extra folder", "6 classes, but the model"),
        ("unreadable", "2 images cannot be read"),
        ("nan", "NaN"),
        ("threshold", "Write 0.90 for 90%"),
        ("key", 'Did you mean "thresholds"'),
    ],
)
def test_error(gate, fault, words, good, tmp_path, pytester):
    data = shutil.copytree(good, tmp_path / "set")
    if fault == "empty class":
        shutil.rmtree(data / "2")
    elif fault == "extra folder":
        shutil.copytree(data / "4", data / "5")
    elif fault == "unreadable":
        (data / "0/a.jpg").touch(), (data / "3/b.jpg").touch()
    arguments = {
        "no model": {"model": None},
        "no data": {"data": None},
        "nan": {"tests": NAN_MODEL, "model": None},
        "threshold": {"settings": "[thresholds]\nrecall = 90"},
        "key": {"settings": "[threshold]"},
    }
    result = gate("--crackqa-partial", **{"data": data, **arguments.get(fault, {})})
    assert result.outcome == ("error", 4)
    assert result.text.count(words) == 1
    assert "Traceback" not in result.text
    assert words in result.verdict["error"]
    assert "could not be judged" in (pytester.path / "reports/report.html").read_text()


def test_an_error_keeps_what_was_planned(gate):
    result = gate("--crackqa-baseline=absent.csv", settings="min_images = 5")
    assert (result.outcome, result.verdict["eased"]) == (("error", 4), ["min_images 5"])


def test_the_set_is_scored_once_in_all(gate, pytester):
    model = f"""
import numpy as np
@pytest.fixture(scope="session")
def crackqa_model():
    def model(batch):
        with open("calls", "a") as calls:
            print(len(batch), file=calls)
        return batch.mean(axis=(1, 2)) @ np.array({kit.WEIGHTS.tolist()}) + {kit.BIAS.tolist()}
    return model
"""
    assert gate(tests=model, model=None).outcome == ("accepted", 0)
    assert 150 < sum(map(int, (pytester.path / "calls").read_text().split())) < 200


@pytest.mark.parametrize(
    ("value", "verdict"), [(3, "accepted"), (7, "rejected"), ("nan", "rejected")]
)
def test_an_own_gate_records_its_figure(value, verdict, gate, pytester):
    result = gate(
        tests="import numpy\ndef test_memory(crackqa_measure):\n"
        f"    crackqa_measure(numpy.float32('{value}'), at_most=numpy.int64(5), unit='GB')"
    )
    own = result.verdict["gates"][-1]
    assert (result.verdict["verdict"], own["threshold"], own["unit"]) == (verdict, 5, "GB")
    if value != "nan":
        assert own["value"] == value
        texts = [
            (pytester.path / "reports" / name).read_text("utf-8")
            for name in ("report.html", "summary.md", "junit.xml")
        ]
        assert all(f"{value} GB" in text for text in (result.text, *texts[:2]))
        assert f'name="value" value="{value}.0"' in texts[2]
