import shutil
import sys

import pytest

import kit

SUITE = "from crackqa.suite import *\n"


@pytest.fixture
def run(pytester, checkpoint, good):
    pytester.makepyfile(test_gate=SUITE)
    options = [f"--crackqa-model={checkpoint}", f"--crackqa-data={good}"]
    return lambda *more: pytester.runpytest_subprocess(*options, *more, timeout=200)


@pytest.mark.parametrize("options", [(), ("-n2",)])
def test_a_project_that_does_not_use_it_is_untouched(pytester, options):
    pytester.makefile(".toml", crackqa="nonsense = [")
    pytester.makepyfile(
        """
        import sys

        def test_nothing_heavy():
            heavy = {"numpy", "tensorflow", "matplotlib", "PIL", "msgspec", "crackqa.settings"}
            assert not heavy & set(sys.modules)
        """
    )
    result = pytester.runpytest_subprocess("-q", "-p", "no:hypothesispytest", *options)
    assert result.ret == 0
    assert "crackqa" not in result.stdout.str()
    assert not (pytester.path / "reports").exists()


def test_collecting_loads_no_model_and_leaves_the_reports(run, pytester):
    result = run("--collect-only", "-q", "--crackqa-model=absent")
    result.stdout.fnmatch_lines(["*::test_recall[[]block]"])
    assert result.ret == 0
    assert not (pytester.path / "reports").exists()


def test_baseline_train_config_and_reports(run, pytester, good, tmp_path):
    (tmp_path / "own.toml").write_text('language = "zh"\n[robustness]\nmirror = 0')
    baseline, train = (
        kit.answers_csv(tmp_path / "old.csv", good),
        kit.make_set(tmp_path / "train", seed=500),
    )
    result = run(
        *("-v", f"--crackqa-config={tmp_path}/own.toml", "--crackqa-reports=out/deep"),
        *(f"--crackqa-baseline={baseline}", f"--crackqa-train={train}", "--crackqa-no-cache"),
    )
    result.assert_outcomes(passed=18)
    assert "test_no_regression[块状裂纹] PASSED" in result.stdout.str()
    assert "I0000" not in result.stdout.str() + result.stderr.str()
    verdict = kit.read_verdict(pytester.path / "out/deep")
    assert (verdict["not_checked"], verdict["cache"]) == ([], {})


def test_the_last_predictions_are_never_lost_as_a_baseline(run, pytester):
    run()
    before = {file: file.read_bytes() for file in (pytester.path / "reports").iterdir()}
    result = run("--crackqa-baseline=./reports/../reports/predictions.csv")
    assert result.ret == 4
    assert "would overwrite" in result.stdout.str()
    assert {file: file.read_bytes() for file in before} == before

    pytester.makefile(".toml", crackqa='baseline = "reports/predictions.csv"\ntypo = 1')
    assert run().ret == 4
    assert (pytester.path / "reports/predictions.csv").read_bytes() == before[
        pytester.path / "reports/predictions.csv"
    ]


def test_a_user_s_own_reports_and_tensorflow_still_work(run, pytester):
    pytester.makepyfile(
        test_own="""
        import numpy as np

        def test_own(crackqa_model, extras):
            import pytest_html
            extras.append(pytest_html.extras.text("a note"))
            assert crackqa_model.predict(np.zeros((2, 8, 8, 3))).shape == (2, 5)
            import keras, tensorflow as tf, tf_keras
            for library in (keras, tf.keras, tf_keras):
                model = library.Sequential([library.Input((2,)), library.layers.Dense(1)])
                assert model(tf.ones((1, 2))).numpy().shape == (1, 1)
        """
    )
    assert run("--html=own.html", "--junitxml=own.xml", "--crackqa-no-cache").ret == 0
    for page in ("own.html", "reports/report.html"):
        assert (pytester.path / page).read_text().count('<main class="crackqa"') == 1
    assert "test_own" in (pytester.path / "own.xml").read_text()


def test_a_broken_conftest_leaves_no_old_verdict(run, pytester):
    run()
    pytester.makeconftest("import absent")
    assert run().ret == 4
    assert not (pytester.path / "reports/verdict.json").exists()


def test_pytest_s_junit_does_not_hide_an_incomplete_run(run, pytester):
    run("-k", "recall", "--junitxml=reports/junit.xml")
    assert "Did not report" in (pytester.path / "reports/junit.xml").read_text()


def test_reports_that_cannot_be_written_are_an_error(run, pytester):
    (pytester.path / "reports").touch()
    result = run()
    assert result.ret == 4
    assert "No report was written" in result.stdout.str()


def test_this_checkout_s_demo_never_fills_in(pytester, pytestconfig, checkpoint):
    shutil.copy(pytestconfig.rootpath / "conftest.py", pytester.path)
    shutil.copytree(pytestconfig.rootpath / "tests/acceptance", pytester.path / "tests/acceptance")
    pytester.makeini("[pytest]\ntestpaths = tests/acceptance")
    assert pytester.runpytest_subprocess().ret == 0
    assert kit.read_verdict(pytester.path / "reports")["demo"] is True
    assert pytester.runpytest_subprocess(f"--crackqa-model={checkpoint}").ret == 4


@pytest.mark.parametrize(
    ("words", "stays"),
    [
        (["--crackqa-basline=reports/predictions.csv"], False),
        (["--crackqa-model"], False),
        (["--verbos", "1"], False),
        (["-n", "atuo"], False),
        (["test_gaet.py"], False),
        (["test_unit.py", "--typo"], True),
        (["-m", "not crackqa", "--typo"], True),
    ],
    ids=str,
)
def test_a_mistyped_gate_run_leaves_no_old_pass(pytester, words, stays):
    pytester.makepyfile(test_gate=SUITE, test_unit="def test_unit(): pass")
    reports = pytester.mkdir("reports")
    for name in ("verdict.json", "predictions.csv"):
        (reports / name).write_text("accepted")
    assert pytester.runpytest_subprocess(*words).ret == 4
    kept = {file.name for file in reports.iterdir() if file.read_bytes() == b"accepted"}
    assert kept == ({"verdict.json", "predictions.csv"} if stays else {"predictions.csv"})


def test_a_second_run_into_one_folder_touches_nothing(run, pytester, checkpoint, weak):
    second = [sys.executable, "-m", "pytest", "test_gate.py", f"--crackqa-model={checkpoint}"]
    pytester.makepyfile(
        test_meanwhile=f"""
        import os, subprocess
        def test_meanwhile():
            other = subprocess.run({[*second, f"--crackqa-data={weak}"]}, capture_output=True)
            assert (other.returncode, b"Another run is writing" in other.stdout) == (4, True)
            assert os.listdir("reports") == [".crackqa.lock"]
        """
    )
    assert run().ret == 0
