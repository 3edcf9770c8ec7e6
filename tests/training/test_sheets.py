"""Sheets as registries and spreadsheets write them, and who their patients are."""

import numpy as np
import openpyxl
import pytest
from cohorts import write_features, write_sheet
from PIL import Image

from napari_wsi_trust import TrustError
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.sample import Kind
from napari_wsi_trust.training.cohort.sheet import read_rows

BY_PATIENT = {"patient": "patient"}


@pytest.fixture
def read(tmp_path):
    def read(lines, files, **options):
        for number, name in enumerate(files):
            write_features(tmp_path / f"{name}.h5", np.full((2, 4), number + 1, np.float32))
        return Cohort(write_sheet(tmp_path / "a.csv", lines), task="x", **options).read((4.0, 1.0))

    return read


def column(path, name="term"):
    return [row[name] for row in read_rows(path, {"slide": ["slide"], name: [name]}, ["slide", name]).values()]


def test_every_cell_of_a_merged_range_has_its_value(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.create_sheet("notes", 0).merge_cells("A1:B9")
    sheet = workbook["Sheet"]
    for row in [["Cohort"], ["slide", "patient"], ["a", "p1"], ["b"], ["c"], ["d"], ["e", "p2"], ["f"]]:
        sheet.append(row)
    for cells in ("A1:B1", "B3:B5", "B7:B8"):
        sheet.merge_cells(cells)
    workbook.save(tmp_path / "a.xlsx")
    assert column(tmp_path / "a.xlsx", "patient") == ["p1", "p1", "p1", "", "p2", "p2"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("term", ["bénin", "carcinome à cellules claires", "Plattenepithel, groß (5 µm)"])
def test_excels_encodings_are_read(tmp_path, encoding, term):
    (tmp_path / "a.csv").write_bytes(f"slide\tterm\r\na.svs\t{term}\r\n".encode(encoding))
    assert column(tmp_path / "a.csv") == [term]


@pytest.mark.parametrize("last", ["x", '"big', '5"', "x" * 200_000])
def test_a_stray_quote_is_named_by_its_row(tmp_path, last):
    (tmp_path / "a.csv").write_text(f'slide,term,note\na,x,\nb,x,"odd\nc,y,x\nd,y,{last}\n')
    with pytest.raises(TrustError, match=r"Row 3 of a\.csv opens a quote"):
        column(tmp_path / "a.csv")


def test_a_note_may_have_several_lines(tmp_path):
    (tmp_path / "a.csv").write_text('slide,term,note\na,x,"deep,\nand wide"\nb,y,\n')
    assert column(tmp_path / "a.csv") == ["x", "y"]


def test_marks_for_no_value_are_no_terms(tmp_path):
    marks = ["'--", "--", "[Not Available]", "[Unknown]", "Not Reported", "not_applicable", "#REF!", "<NA>", "?"]
    terms = ["none", "not malignant", "unknown primary", "0"]
    sheet = write_sheet(tmp_path / "a.csv", [["slide", "term"], *(["a", cell] for cell in marks + terms)])
    assert column(sheet) == [""] * len(marks) + terms


def test_a_patients_row_leaves_out_the_normal_slides_and_says_so(read, capsys):
    files = [f"TCGA-ZZ-000{patient}-{kind}" for patient in (0, 1) for kind in ("01Z-00-DX1", "11A-01-TS1")]
    samples, problems = read(
        [["patient", "term"], ["TCGA-ZZ-0000", "a"], ["TCGA-ZZ-0001", "b"]], files, columns=BY_PATIENT
    )
    assert ([sample.path.stem for sample in samples], problems) == (files[::2], [])
    assert "Left out 2 slide(s) of normal tissue" in "".join(capsys.readouterr())
    samples, _ = read([["slide", "term"], [files[1], "normal"]], files)
    assert [sample.term for sample in samples] == ["normal"]


def test_a_patient_listed_with_two_terms_gets_one_line(read):
    lines = [["patient", "term"], ["p1", "a"], ["p2", "a"], ["p1", "b"], ["p2", "a"]]
    _, problems = read(lines, ["p1-x", "p1-y", "p2-x"], columns=BY_PATIENT)
    assert problems == ["Patient p1 is listed twice under x, in rows 2, 4, as a and as b; keep one."]


@pytest.mark.parametrize("columns", [{"slide": "patient"}, {"slide": "patient", "patient": "patient"}, BY_PATIENT])
def test_a_column_of_slides_names_no_patients(read, columns):
    samples, problems = read(
        [["patient", "term"], ["p1_0.h5", "a"], ["p1_1.h5", "b"]], ["p1_0", "p1_1"], columns=columns
    )
    assert ([sample.has_named_patient for sample in samples], problems) == ([False, False], [])


def test_a_slides_barcode_in_the_patient_column_is_cut_to_the_patients(read):
    lines = [["slide", "term", "patient"], *([name, "a", f"TCGA-ZZ-0000-01Z-00-{name}"] for name in ("DX1", "DX2"))]
    assert {sample.patient for sample in read(lines, ["DX1", "DX2"])[0]} == {"tcga-zz-0000"}


def test_rows_without_a_patient_are_an_error_only_beside_rows_of_their_site_with_one(read):
    lines = [["slide", "term", "patient", "site"], ["a", "t", "p", "one"], ["b", "t", "", "two"], ["c", "t", "", "two"]]
    assert read(lines, "abcd")[1] == []
    lines.append(["d", "t", "NA", "one"])
    assert read(lines, "abcd")[1] == ["Fill in the patient in row 5: the other rows of x at one name theirs."]


def test_one_slide_per_patient_names_them_all_unless_the_sheet_disproves_it(read):
    lines = [["slide", "term", "patient"], ["a", "t", "p"], ["b", "t", ""], ["c", "t", ""]]
    samples, problems = read(lines, "abcd", one_slide_per_patient=True)
    assert all(sample.has_named_patient for sample in samples)
    assert (len({sample.patient for sample in samples}), problems) == (3, [])
    assert "rows 3, 4" in read([*lines, ["d", "t", "p"]], "abcd", one_slide_per_patient=True)[1][0]


def test_one_sheet_holds_tiles_slides_and_background(read, tmp_path):
    for name, side_px in {"tile": 1000, "fat": 100, "slide": 1002}.items():
        Image.new("RGB", (side_px, 100), "pink").save(tmp_path / f"{name}.png")
    lines = [
        ["slide", "term", "patient", "mpp"],
        ["tile", "a", "p", 1],
        ["fat", "(Background)", "", 1],
        ["slide", "b", "q", 1],
    ]
    samples, problems = read(lines, [])
    assert [(sample.kind, sample.term) for sample in samples] == [
        (Kind.TILE, "a"),
        (Kind.TILE, None),
        (Kind.SLIDE, "b"),
    ]
    assert not problems
    assert "Background must be" in read([lines[0], ["slide", "(background)", "", 1]], [])[1][0]


@pytest.mark.parametrize("again", ["benign.", "\uff42enign"])
def test_a_term_that_only_looks_like_another_is_an_error(read, again):
    lines = [["slide", "term"], ["a", "benign"], ["b", again], ["c", "her2+"], ["d", "her2-"]]
    assert read(lines, "abcd")[1] == [f"The term is spelt 'benign' and {again!r} in rows 2, 3; use one spelling."]
