"""summary.csv beside a user who has it open, has added to it, or starts a second run."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest
from verdicts import verdict

from napari_wsi_trust import TrustError
from napari_wsi_trust.batch.analyzing import in_words
from napari_wsi_trust.batch.jobs import Job
from napari_wsi_trust.batch.progress import Batch, Entry
from napari_wsi_trust.batch.summary import VERDICT_COLUMNS, add_to_summary, read_summary, verdict_row


def row_of(name):
    return {"slide": name, "status": "review", "result": f"{name}.trust.h5", "path": f"/{name}"}


def run(names, out):
    with Batch(list(map(Path, names)), out) as batch:
        batch.run([Job(Path(name), lambda name=name: Entry(summary={}, row=row_of(name))) for name in names])
    return batch


def listed(folder):
    return [row["slide"] for row in read_summary(folder)[1]]


def test_rows_wait_while_excel_has_the_table_open(tmp_path, monkeypatch, capsys):
    run("a", tmp_path)
    replace = Path.replace

    def as_on_windows(scratch, target):
        if target.name == "summary.csv":
            raise PermissionError(13, "Access is denied")
        return replace(scratch, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert list(map(str, run("bc", tmp_path).entries)) == ["b", "c"]
    assert "close it and repeat the command" in capsys.readouterr().err
    assert listed(tmp_path) == ["a"]
    run("d", tmp_path)
    assert listed(tmp_path) == ["a", "b", "c", "d"]
    assert [path.name for path in tmp_path.iterdir()] == ["summary.csv"]


def test_a_second_run_is_refused_until_the_first_has_ended(tmp_path):
    command = [sys.executable, "-m", "napari_wsi_trust", "analyze", "a.svs", "--json", "--out", tmp_path]
    with Batch([], tmp_path):
        second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 1
    assert "Another run is writing" in second.stderr and "Another run is writing" in second.stdout
    run("a", tmp_path)
    assert listed(tmp_path) == ["a"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_the_users_own_cells_stay_as_typed(tmp_path, encoding):
    own = ["-1.5", "+", "=A1*2", "André", "007", "beyond the headings"]
    header = ["path", "status", "result", "score", "score", "", "=who", "site"]
    with (tmp_path / "summary.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([header, ["/b", "failed", "", *own], ["/a", "failed", "", *own]])
    add_to_summary([row_of("a") | {"site": "ours"}], tmp_path, VERDICT_COLUMNS)
    with (tmp_path / "summary.csv").open(encoding=encoding, newline="") as file:
        headings, untouched, replaced = csv.reader(file)
    assert headings[:8] == [*header[:7], "site (yours)"]
    assert untouched[:9] == ["/b", "failed", "", *own]
    assert replaced[:9] == ["/a", "review", "a.trust.h5", *own]
    assert replaced[headings.index("site")] == "ours"


def test_a_table_of_another_kind_stops_the_run_before_it_starts(tmp_path):
    (tmp_path / "summary.csv").write_text("my;own\n1;2\n")
    with pytest.raises(TrustError, match="move it away"):
        run("a", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my;own\n1;2\n"]


def test_unfamiliar_tissue_has_no_term_in_the_table_or_on_the_terminal(planted_result):
    result = verdict(planted_result, "unfamiliar", finding=True)
    assert not {"term", "probability", "confidence", "foci"} & verdict_row(result).keys()
    assert not any(word in in_words(result) for word in (*result.probabilities, "focus", "confidence"))
    assert result.summary()["term"] == result.term


def test_a_verdict_has_its_codes_lab_foci_and_one_confidence(planted_result):
    finding = verdict(planted_result, "clear", finding=True)
    row = verdict_row(finding)
    assert (row["reason_codes"], row["site"], row["foci"], row["confidence"]) == (
        ("not_validated",),
        finding.site,
        1,
        0.9,
    )
    assert all(text in in_words(finding) for text in ("(clear)", "confidence 90%", "1 suspicious focus", finding.site))
    negative = in_words(verdict(planted_result, "review", finding=False))
    assert "(review)" in negative and "under 250 µm" in negative
