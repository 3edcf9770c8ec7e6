"""Earning `supported` at a lab, passing it on, and losing it."""

import json
import re

import pytest
from cohorts import feature_sheet
from lab_cohorts import MODEL, TERMS, lab_rows, lab_sheet, swapped, typical_file

from napari_wsi_trust import TrustError, analyze, evaluate, validate
from napari_wsi_trust.cli import main
from napari_wsi_trust.lab import current_lab
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.verdict.standing import stamp

SHIFT = 1.5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def rows(folder):
    return lab_rows(folder, 70, SHIFT)


@pytest.fixture
def run(folder, tmp_path):
    return lambda rows, **options: validate(lab_sheet(folder, rows), tmp_path / "out", model=MODEL, **options)[0]


@pytest.fixture
def verdict(tmp_path):
    return lambda **options: analyze(typical_file(tmp_path, SHIFT), "large", model=MODEL, **options)


def test_a_pass_holds_at_that_lab_alone_and_a_failure_withdraws_it(run, rows, verdict):
    before = {path: path.read_bytes() for path in MODEL.iterdir()}
    assert verdict().status == "unfamiliar"
    assert run(rows).answer == "passed"
    assert (verdict().status, verdict().site) == ("supported", current_lab())
    assert "on 70 patients" in verdict().validation
    assert "not_validated" in verdict(site="elsewhere").reason_codes
    assert run(rows[:20]).answer == "more patients needed"
    assert verdict().status == "supported"
    assert run(swapped(rows[:8])).answer == "failed"
    assert "not_validated" in verdict().reason_codes
    assert before == {path: path.read_bytes() for path in MODEL.iterdir()}


def test_a_failure_withdraws_what_training_earned(run, rows, tmp_path):
    assert analyze(typical_file(tmp_path), "large", model=MODEL, site="site 1").status == "supported"
    run(swapped(rows[:8]), site="Site 1")
    assert analyze(typical_file(tmp_path), "large", model=MODEL, site="site 1").is_clear


def test_the_number_of_patients_asked_for_is_about_what_it_takes(run, rows):
    assert 50 <= 24 + run(rows[:24]).more_patients <= 70


def test_one_term_alone_or_labels_by_chance_never_pass(run, rows, folder):
    assert "not type a" in run(lab_rows(folder, 130, seed=6)[::2]).reason
    by_chance = [[slide, task, TERMS[number // 2 % 2], who] for number, (slide, task, _, who) in enumerate(rows)]
    assert "better than chance" in run(by_chance).reason


def test_diagnoses_that_the_task_lacks_count_against_it(run, rows):
    assert (
        run(
            [
                [slide, task, "(other)" if number < 14 else term, who]
                for number, (slide, task, term, who) in enumerate(rows)
            ]
        ).answer
        != "passed"
    )


def test_only_named_and_distinct_patients_of_that_lab_count(run, rows):
    assert run([[*row[:3], f"patient {number % 4}"] for number, row in enumerate(rows)]).patients == 4
    assert run([[*row, "AB"[number < 6]] for number, row in enumerate(rows)], site="b").patients == 6
    with pytest.raises(TrustError, match="--one-slide-per-patient"):
        run([row[:3] for row in rows])
    assert run([row[:3] for row in rows[:6]], one_slide_per_patient=True).patients == 6


def test_patients_and_files_that_the_model_learnt_are_refused(run, rows, tmp_path):
    feature_sheet(tmp_path)
    for known in ([*rows[6][:3], "0-0-7"], [tmp_path / "0-0-0.h5", "large", TERMS[0], "renamed"]):
        with pytest.raises(TrustError, match="learnt from 1 of these patients"):
            run([*rows[:6], known])
    assert run([*rows[:6], known], skip_learnt=True).patients == 6
    assert "0-0-7" not in (MODEL / "config.json").read_text(encoding="utf-8")


def test_the_report_is_dated_and_each_discordant_case_opens(run, rows, tmp_path):
    validation = run([*swapped(rows[:1]), *rows[1:20]], site="<i>ours")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"{validation.made:%Y-%m-%d}" in page
    assert "<i>" not in page
    assert "91% (59% to &gt;99%), 10 of 11" in page
    (link,) = re.findall('href="(.*?)"', page)
    assert rows[0][0] in (tmp_path / "out" / link).read_text(encoding="utf-8")


def test_a_colleague_adds_it_but_not_over_a_later_failure(run, rows, verdict, tmp_path, monkeypatch, capsys):
    run(rows, site="St Mary")
    shared = (tmp_path / "out" / "validation.json").rename(tmp_path / "shared.json")
    assert "s5-" not in shared.read_text(encoding="utf-8").lower()
    first_lab = current_lab()
    monkeypatch.setattr("platformdirs.user_data_path", lambda _name: tmp_path / "colleague")
    assert current_lab() != first_lab
    assert main(["lab", "--add", str(shared)]) == 0
    assert verdict().status != "supported"
    assert main(["lab", "ST MARY"]) == 0
    assert "large, slides from st mary: passed on 70 patients" in capsys.readouterr().out
    assert verdict().status == "supported"
    figures = evaluate(lab_sheet(tmp_path, lab_rows(tmp_path, 12, SHIFT, seed=7)), tmp_path / "figures", model=MODEL)
    assert figures["tasks"]["large"]["can_be_believed"].startswith("Probably: 0 of")
    run(swapped(rows[:8]))
    assert main(["lab", "--add", str(shared)]) == 0
    assert verdict().status != "supported"


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"format_version": 2}), json.dumps({"format_version": 9})])
def test_a_file_that_is_no_validation_is_refused(tmp_path, capsys, content):
    (tmp_path / "a.json").write_text(content)
    assert main(["lab", "--add", str(tmp_path / "a.json")]) == 1
    assert re.search("damaged|newer", capsys.readouterr().err)


def test_a_validation_lapses_once_recorded_terms_disprove_it(run, rows, verdict, folder):
    run(rows)
    seen = verdict()
    in_force = stamp(MODEL, current_lab())
    for row, term in zip(rows, ["Type A", "type a", TERMS[1], "lymphoma"], strict=False):
        save_review(folder / row[0], Review().with_term(term, seen))
    assert "contradict 2 of 4" in verdict().validation
    assert (verdict().status, stamp(MODEL, current_lab())) == ("supported", in_force)
    save_review(folder / rows[4][0], Review().with_term(TERMS[1], seen))
    assert verdict().is_clear
    assert "lapsed" in verdict().validation
    assert stamp(MODEL, current_lab()) != in_force
    run(rows)
    assert verdict().status == "supported"


def test_the_evaluation_says_when_supported_cannot_be_believed(tmp_path):
    sheet = lab_sheet(tmp_path, [[*row, "site 1"] for row in swapped(lab_rows(tmp_path, 12))])
    evaluate(sheet, tmp_path, model=MODEL)
    assert "<b>large.</b> No: " in (tmp_path / "report.html").read_text(encoding="utf-8")
