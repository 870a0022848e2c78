import os
import shutil
import subprocess
import sys

import pytest

from crackqa.cli import main

import kit


def test_the_demo_is_accepted_and_says_everywhere_what_it_is(cli, tmp_path):
    (tmp_path / "crackqa.toml").write_text("nonsense = [")
    result, reports = cli("demo"), tmp_path / "reports"
    verdict = kit.read_verdict(reports)
    assert (result.returncode, verdict["verdict"], verdict["demo"], result.stderr) == (
        0,
        "accepted",
        True,
        "",
    )
    assert 0.96 < verdict["metrics"]["accuracy"] < 1
    assert min(gate["margin"] for gate in verdict["gates"] if gate["margin"]) >= 5
    for text in (
        result.stdout,
        *((reports / name).read_text() for name in ("report.html", "summary.md")),
    ):
        assert "demo on generated images" in text


def test_run_without_a_model_is_no_demo(cli):
    result = cli("run")
    assert (result.returncode, "demo" in result.stdout.replace("no_demo", "")) == (4, False)


def test_run_ignores_the_surrounding_pytest_settings(cli, tmp_path, checkpoint, weak):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k transverse")
    (tmp_path / "conftest.py").write_text("raise RuntimeError")
    (tmp_path / "step.md").write_text("earlier\n")
    environment = {
        "PYTEST_ADDOPTS": "--collect-only",
        "GITHUB_STEP_SUMMARY": "step.md",
        "CI_JOB_URL": "job/7",
        "GITHUB_RUN_ID": "",
    }
    result = cli("run", "--reports", "out", checkpoint, "--no-cache", weak, **environment)
    verdict = kit.read_verdict(tmp_path / "out")
    assert (result.returncode, verdict["missing"], verdict["ci_job_url"], result.stderr) == (
        1,
        [],
        "job/7",
        "",
    )
    assert f"crackqa doctor {checkpoint} {weak}" in result.stdout
    assert (tmp_path / "step.md").read_text() == "earlier\n\n" + (
        tmp_path / "out/summary.md"
    ).read_text()


def test_pytest_s_arguments_and_own_tests_pass_through(cli, tmp_path, checkpoint, good):
    (tmp_path / "crackqa.toml").write_text('require = ["test_own"]')
    (tmp_path / "test_own.py").write_text(
        "def test_own(crackqa_data):\n    assert len(crackqa_data) == 150"
    )
    assert cli("run", checkpoint, good, "--", "-n2", "test_own.py").returncode == 0
    assert cli("run", checkpoint, good, "--", "--no-such-option").returncode == 4
    assert not (tmp_path / "reports/verdict.json").exists()


def test_init_gives_a_working_gate_and_overwrites_nothing(cli, tmp_path, checkpoint, good):
    (tmp_path / "model").symlink_to(checkpoint)
    (tmp_path / "validation").symlink_to(good)
    assert cli("init").returncode == 0
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(
        ["git", *identity, "commit", "-qm", "Start", "--allow-empty"], cwd=tmp_path, check=True
    )
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 0
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=tmp_path, text=True).strip()
    assert kit.read_verdict(tmp_path / "reports")["git_commit"] == commit
    for name in ("crackqa.toml", "test_release_gate.py"):
        (tmp_path / name).write_text("# mine")
    assert cli("init").stdout.count("Kept") == 2
    assert subprocess.run(["git", "check-ignore", "-q", "reports"], cwd=tmp_path).returncode == 0
    assert (tmp_path / ".gitignore").read_text() == "/reports/\n"
    assert (
        (tmp_path / "crackqa.toml").read_text()
        == (tmp_path / "test_release_gate.py").read_text()
        == "# mine"
    )


def test_doctor_shows_what_it_found_and_the_cure(checkpoint, tmp_path, capsys, monkeypatch):
    data = kit.make_set(tmp_path / "set", folders=kit.NAMES)
    (data / "block/Thumbs.db").touch()
    monkeypatch.chdir(tmp_path)
    assert main(["doctor", str(checkpoint), "set"]) == 0
    shown = capsys.readouterr().out
    for words in (
        "TF1 checkpoint",
        "x:0",
        "block/Thumbs.db",
        'classes = ["longitudinal", "transverse", "block"',
    ):
        assert words in shown
    assert main(["doctor", "absent", "set"]) == 4
    assert not (tmp_path / "reports").exists()


@pytest.mark.parametrize("content", ["min_images = 30", "typo = 1"])
def test_every_output_names_the_settings_in_force(content, cli, tmp_path, checkpoint, good):
    (tmp_path / "crackqa.toml").write_text(content)
    result = cli("run", checkpoint, good)
    assert f"Settings: {tmp_path}/crackqa.toml" in result.stdout
    assert kit.read_verdict(tmp_path / "reports")["config"] == f"{tmp_path}/crackqa.toml"
    for name in ("report.html", "summary.md", "junit.xml"):
        assert "/crackqa.toml" in (tmp_path / "reports" / name).read_text()


def test_no_repeated_option_is_dropped(cli, tmp_path, checkpoint, good):
    clean = kit.make_set(tmp_path / "clean", kit.diagonal(2), seed=500)
    assert cli("run", checkpoint, good, "--train", good / "0", "--train", clean).returncode == 1
    verdict = kit.read_verdict(tmp_path / "reports")
    assert (verdict["train"]["images"], verdict["gates"][-1]["value"]) == (40, 30)
    result = cli("run", checkpoint, good, "--baseline=a", "--baseline=b")
    assert (result.returncode, "one baseline" in result.stdout) == (4, True)


def test_a_usage_error_exits_4(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="4"):
        main(["run", "model", "data", "-k", "block"])


@pytest.mark.parametrize(
    "words", ["run --basline x", "run --train", "rnu", "--no-cache run", "run -- --tb=mistyped"]
)
def test_a_mistyped_run_leaves_no_old_verdict(words, cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/verdict.json").write_text("accepted")
    first, *rest = words.split()
    assert cli(first, "--reports=out", *rest).returncode == 4
    assert not (tmp_path / "out/verdict.json").exists()


FAILS = "def test_own({}):\n    assert False\n"
CONFTEST = "import pytest\n@pytest.fixture\ndef missed(crackqa_evaluation): pass"


@pytest.mark.parametrize(
    ("files", "require"),
    [
        ({"test_release_gate.py": FAILS.format("crackqa_evaluation")}, []),
        ({"qa/test_more.py": FAILS.format("crackqa_predictions")}, []),
        ({"qa/test_more.py": FAILS.format("missed"), "conftest.py": CONFTEST}, []),
        (
            {
                "qa/test_more.py": FAILS.format("alias"),
                "conftest.py": "pytest_plugins = ['own_plugin']",
                "own_plugin.py": CONFTEST.replace("fixture", "fixture(name='alias')"),
            },
            [],
        ),
        (
            {
                "qa/test_more.py": "import common\nclass TestRoad(common.Checks): pass",
                "qa/common.py": "class Checks:\n def test_own(self, crackqa_data): assert 0",
            },
            [],
        ),
        ({"qa/test_more.py": FAILS.format("")}, ["test_own"]),
        ({"qa/own.py": FAILS.format("")}, ["own.py"]),
    ],
    ids=[
        "from init",
        "another file",
        "fixture",
        "plugin",
        "base class",
        "required test",
        "required file",
    ],
)
def test_the_command_runs_the_project_s_own_gates(files, require, cli, tmp_path, checkpoint, good):
    cli("init")
    (tmp_path / "crackqa.toml").write_text(f"require = {require}")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --collect-only")
    (tmp_path / "test_unit.py").write_text("raise RuntimeError")
    (tmp_path / "qa").mkdir()
    for name, text in files.items():
        with (tmp_path / name).open("a") as file:
            file.write(text)
    result, verdict = cli("run", checkpoint, good), kit.read_verdict(tmp_path / "reports")
    assert (result.returncode, verdict["verdict"], verdict["missing"]) == (1, "rejected", [])
    assert "REJECTED: 1 of 11 gates failed" in result.stdout


@pytest.mark.parametrize("options", [[], ["--config=config/crackqa.toml"]], ids=str)
def test_own_gates_run_wherever_the_settings_are(options, cli, tmp_path, checkpoint, good):
    for name, text in (
        ("config/crackqa.toml", ""),
        ("tests/test_a.py", FAILS.format("crackqa_data")),
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert "REJECTED: 1 of 11" in cli("run", checkpoint, good, *options).stdout


def test_required_tests_run_beside_the_built_in_suite(cli, tmp_path, checkpoint, good):
    (tmp_path / "crackqa.toml").write_text('require = ["test_own"]')
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_own.py").write_text("def test_own(missed): pass")
    assert "ACCEPTED: all 11 gates passed" in cli("run", checkpoint, good).stdout


@pytest.mark.parametrize("words", [["--reports", "out$HOME"], ["--", "--crackqa-reports=out$HOME"]])
def test_the_reports_go_where_they_are_told(words, cli, good, tmp_path):
    kit.answers_csv(tmp_path / "p.csv", good)
    assert cli("run", "p.csv", good, *words).returncode == 0
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["out$HOME", "p.csv"]
    assert "Accepted" in (tmp_path / "out$HOME/report.html").read_text(encoding="utf-8")


def test_redirected_output_is_utf_8(checkpoint, good, tmp_path):
    shutil.copytree(checkpoint, tmp_path / "模型")
    for words in (["run", "模型", good], ["verify", "reports/verdict.json", "模型"]):
        command, environment = (
            [sys.executable, "-m", "crackqa", *words],
            {"PYTHONIOENCODING": "cp1252"},
        )
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True
        )
        assert (done.returncode, "模型" in done.stdout.decode()) == (0, True)


@pytest.mark.parametrize(("command", "status"), [("run", 1), ("doctor", 0)])
def test_a_reader_that_leaves_early_changes_nothing(command, status, weak, tmp_path):
    kit.answers_csv(tmp_path / "p.csv", weak, {"2/000.png", "2/001.png", "2/002.png"})
    words = [sys.executable, "-m", "crackqa", command, "p.csv", weak]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", status)
