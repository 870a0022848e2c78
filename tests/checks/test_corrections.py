import hashlib
import shutil

import pytest

from crackqa import CrackQAError, evaluate
from crackqa.checks import load_settings
from crackqa.verdict.verify import objections

import kit

HEADER = ("path", "sha256", "label", "exclude", "note")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return kit.make_set(tmp_path_factory.mktemp("set"), kit.with_mistakes(2, 0, 4, 35))


@pytest.fixture
def corrections(data, tmp_path):
    def write(*changes, header=HEADER):
        rows = [
            (p, hashlib.sha256((data / p).read_bytes()).hexdigest(), *rest, "")
            for p, *rest in changes
        ]
        return kit.write_csv(tmp_path / "corrections.csv", [header, *rows])

    return write


CHANGES = ("2/000.png", "longitudinal", ""), ("2/001.png", "", "TRUE"), ("1/000.png", "1.0", "0")


def test_they_are_counted_hashed_and_shown_beside_the_verdict_without_them(
    corrections, checkpoint, data, tmp_path
):
    plain, result = (
        evaluate(checkpoint, data),
        evaluate(checkpoint, data, corrections=corrections(*CHANGES)),
    )
    assert (result.accepted, result.matrix.counts[:3, 0].tolist()) == (True, [36, 0, 2])
    without = result.record.data.uncorrected
    assert (without.verdict, without.failed) == ("rejected", kit.failed(plain))
    assert result.record.data.sha256 != plain.record.data.sha256
    result.write_reports(tmp_path / "out")
    assert "1 label corrected and 1 image excluded" in (tmp_path / "out/summary.md").read_text()
    assert "Without the corrections</dt><dd>REJECTED" in (tmp_path / "out/report.html").read_text(
        "utf-8"
    )
    assert "without those corrections: Rejected" in (tmp_path / "out/signoff.html").read_text(
        "utf-8"
    )
    kept = evaluate(checkpoint, data, corrections=corrections(CHANGES[2])).record
    assert (kept.data.sha256, kept.eased) == (plain.record.data.sha256, [])


@pytest.mark.parametrize("names_the_data", [True, False])
def test_verify_holds_a_run_to_them(names_the_data, corrections, checkpoint, data, tmp_path):
    record = evaluate(checkpoint, data, corrections=(file := corrections(*CHANGES))).record

    def found(**settings):
        wanted = load_settings(
            None, {"data": data if names_the_data else None, **settings}, tmp_path
        )
        return objections(record, str(checkpoint), wanted)

    assert found(corrections=file) == []
    assert found()
    assert objections(record, str(checkpoint), None)
    assert found(corrections=corrections(CHANGES[0]))


def test_a_baseline_s_predictions_survive_from_before_and_after(
    corrections, checkpoint, data, tmp_path
):
    file = corrections(*CHANGES)
    for name, settings in {"before": {}, "after": {"corrections": file}}.items():
        evaluate(checkpoint, data, **settings).write_reports(tmp_path / name)
        result = evaluate(
            checkpoint, data, corrections=file, baseline=tmp_path / name / "predictions.csv"
        )
        without = result.record.data.uncorrected
        assert (result.accepted, without.verdict) == (True, "rejected")
        assert without.has_baseline == (name == "before")


def test_an_image_that_has_changed_is_refused(corrections, data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    shutil.copy(copy / "2/009.png", copy / "2/000.png")
    (copy / "2/001.png").unlink()
    with pytest.raises(CrackQAError, match=r"line 2: 2/000.png has changed.*\n.*line 3.*is not in"):
        evaluate(kit.nearest_colour, copy, corrections=corrections(*CHANGES))


@pytest.mark.parametrize(
    ("changes", "header", "words"),
    [
        ([("2/000.png", "blok", "")], HEADER, 'line 2, names "blok".*Did you mean "block"'),
        ([("2/000.png", "", "maybe")], HEADER, '"maybe" under `exclude`'),
        ([CHANGES[0], ("2/000.png", "block", "")], HEADER, "more than once"),
        (CHANGES, (*HEADER[:3], "excluded", "note"), 'one column "exclude"'),
    ],
)
def test_unclear_corrections(changes, header, words, corrections, data):
    with pytest.raises(CrackQAError, match=words):
        evaluate(kit.nearest_colour, data, corrections=corrections(*changes, header=header))


def test_the_signoff_does_not_vouch_for_gates_that_were_not_run_again(
    corrections, checkpoint, data, tmp_path
):
    settings = {"thresholds": {"recall": 0.5}, "require": ["test_own"]}
    evaluate(checkpoint, data, corrections=corrections(*CHANGES), **settings).write_reports(
        tmp_path
    )
    assert "only some of the requirements" in (tmp_path / "signoff.html").read_text("utf-8")
