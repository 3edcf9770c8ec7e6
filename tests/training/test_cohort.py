"""Sheets, regions and folds."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import shapely
from cohorts import HEADER, made_up_bag, tile_rows, write_features, write_sheet
from hypothesis import given
from hypothesis import strategies as st

from napari_wsi_trust import TrustError
from napari_wsi_trust.model.ladder import parse_ladder
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.training.cohort.cohort import Cohort
from napari_wsi_trust.training.cohort.folds import hold_out, make_folds
from napari_wsi_trust.training.cohort.regions import labelled_areas
from napari_wsi_trust.training.cohort.sample import Sample
from napari_wsi_trust.training.cohort.sheet import read_rows
from napari_wsi_trust.training.options import TrainingOptions
from napari_wsi_trust.training.train import checked_samples


@pytest.fixture
def rows(tmp_path):
    return tile_rows(tmp_path)


def read(sheet, **options):
    return checked_samples(Cohort(sheet, **options), TrainingOptions(negatives=("none",)))


def problems(sheet, **options):
    with pytest.raises(TrustError) as error:
        read(sheet, **options)
    return str(error.value).splitlines()


def test_sheets_as_people_save_them_give_the_same_cohort(tmp_path, rows):
    clean = read(write_sheet(tmp_path / "clean.csv", [HEADER, *rows]))
    assert clean[0].patient == "000"
    typed = [
        [name.replace("/", "\\").upper(), " Skin", term.upper().replace(" ", "  "), who, "0,7"]
        for name, _, term, who, _ in rows
    ]
    header = [f" {column.title()} " for column in HEADER]
    lines = [header, *typed[:3], [""] * 5, header, *typed[3:]]
    assert read(write_sheet(tmp_path / "typed.csv", lines, ";", "\ufeffMy cohort\n\n")) == clean

    workbook = openpyxl.Workbook()
    for row in [["My cohort"], HEADER, *([*row[:3], int(row[3]), 0.7] for row in rows)]:
        workbook.active.append(row)
    for cell in workbook.active["D"]:
        cell.number_format = "000"
    workbook.save(tmp_path / "cohort.xlsx")
    assert read(tmp_path / "cohort.xlsx") == clean

    elsewhere = [[f"D:\\Scans\\{Path(name).name}", *rest] for name, *rest in rows]
    assert read(write_sheet(tmp_path / "windows.csv", [HEADER, *elsewhere])) == clean


def test_a_sheet_of_ids_works_once_its_columns_and_folder_are_named(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "features é"
    folder.mkdir()
    names = ["007", "7", "TCGA-AB-0001-01Z.1a", "TCGA-AB-0001-01Z.1a.2", "TCGA-AB-0002-01Z.1b"]
    for name in names:
        write_features(folder / f"{name}.h5", made_up_bag(rng, 0, 1))
    lines = [["", "case_id", "slide_id", "label"], *([n, f"p{n}", name, "ab"[n % 2]] for n, name in enumerate(names))]
    sheet = write_sheet(tmp_path / "clam.csv", lines)
    assert "--column term=HEADING" in problems(sheet, task="x")[0]
    samples = read(sheet, task="x", slides=folder, columns={"term": "Label"})
    assert [(sample.path.stem, sample.patient) for sample in samples] == [(n, f"p{i}") for i, n in enumerate(names)]

    lines = [["Barcode", "Status"], ["TCGA-AB-0001", "a"], ["TCGA-AB-0002", "b"], ["TCGA-AB-0003", "b"], ["7", "NA"]]
    options = {"task": "x", "slides": folder, "columns": {"slide": "barcode", "term": "status"}}
    assert len(problems(write_sheet(sheet, lines), **options)) == 2
    samples = read(sheet, skip_incomplete=True, **options)
    assert [sample.patient for sample in samples] == ["tcga-ab-0001", "tcga-ab-0001", "tcga-ab-0002"]


def test_a_slides_name_finds_its_features_and_a_barcode_its_patient(tmp_path):
    names = ["TCGA-AB-0001-01Z-00-DX1.1a", "TCGA-AB-0001-01Z-00-DX2.1b"]
    for name in names:
        write_features(tmp_path / f"{name}.h5", np.ones((2, 4), np.float32))
        (tmp_path / name).mkdir()
    sheet = write_sheet(tmp_path / "a.csv", [HEADER[:3], [names[0], "x", "a"], [f"{names[1]}.svs", "x", "b"]])
    assert [(sample.path.stem, sample.patient) for sample in read(sheet)] == [(name, "tcga-ab-0001") for name in names]


def test_every_problem_in_a_sheet_is_listed_at_once(tmp_path, rows):
    rows[0][0], rows[1][2], rows[2][4], rows[3][4] = "gone.png", "", "", "30"
    rows.append([rows[4][0], "skin", "squamous epithelium", "004", "0.7"])
    *by_row, twice = problems(write_sheet(tmp_path / "cohort.csv", [HEADER, *rows]))
    expected = ["does not exist", "Fill in term", "mpp column is empty", "too coarse"]
    for number, (line, words) in enumerate(zip(by_row, expected, strict=True), start=2):
        assert line.startswith(f"cohort.csv, row {number}:")
        assert words in line
    assert "listed twice" in twice


def test_features_of_two_kinds_are_refused(tmp_path):
    for name, encoder in zip("abc", ("one", "one", "other"), strict=True):
        write_features(tmp_path / f"{name}.h5", np.ones((2, 4), np.float32), "trident", encoder)
    [line] = problems(write_sheet(tmp_path / "a.csv", [HEADER[:3], *([name, "x", name] for name in "abc")]))
    assert line.startswith("c.h5 has 4 values from other")


def test_a_sheet_past_the_limit_is_refused(tmp_path):
    with pytest.raises(TrustError, match="over 200,000 rows"):
        read_rows(write_sheet(tmp_path / "a.csv", [["slide"], *["a"] * 200_001]), {"slide": ["slide"]}, ["slide"])


@given(st.lists(st.text('ab ,;"\n=é', min_size=1).map(str.strip).filter(bool), min_size=1), st.sampled_from(",;\t"))
def test_quoted_cells_come_back_whatever_they_hold(tmp_path_factory, cells, separator):
    lines = [["slide", "term"], *(['"' + cell.replace('"', '""') + '"', "x"] for cell in cells)]
    sheet = write_sheet(tmp_path_factory.getbasetemp() / "quoted.csv", lines, separator)
    found = read_rows(sheet, {"slide": ["slide"], "term": ["term"]}, ["slide", "term"])
    assert [row["slide"] for row in found.values()] == cells


def test_a_focus_drawn_inside_benign_tissue_is_cut_out_of_it_and_suggestions_teach_nothing(tmp_path):
    boxes = {"Benign": (0, 0, 900, 900), "Tumor": (100, 100, 300, 300), "Model suggests tumor": (0, 0, 500, 500)}
    features = [
        {"type": "Feature", "geometry": shapely.box(*box).__geo_interface__, "properties": {"classification": name}}
        for name, box in boxes.items()
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    areas = labelled_areas(tmp_path / "a.geojson", Box(0, 0, 1000, 1000), 1, None)
    assert {term: area.area for term, area in areas.items()} == {"benign": 900**2 - 200**2, "tumor": 200**2}


@given(
    st.lists(st.tuples(*(st.integers(0, most) for most in (2, 15, 5, 40))), min_size=2, max_size=60),
    st.sampled_from(["patient", "site"]),
)
def test_folds_split_no_patient_site_or_file_and_training_keeps_every_term(cases, by):
    samples = [
        Sample(path=Path(str(n)), task="x", term=str(term), patient=str(who), site=str(site), fingerprint=str(content))
        for n, (term, who, site, content) in enumerate(cases)
    ]
    parts = make_folds(samples, by, 5, seed=0)
    assert sorted(sample.path for part in parts for sample in part) == sorted(sample.path for sample in samples)
    for index in range(len(parts)):
        rest, tested = hold_out(parts, index, by)
        training = [sample for part in rest for sample in part]
        assert {sample.term for sample in training} == {sample.term for sample in samples}
        for key in {"patient", "fingerprint", by}:
            assert not {getattr(s, key) for s in training} & {getattr(s, key) for s in tested}


def test_folds_share_each_term_evenly():
    samples = [Sample(path=Path(str(n)), task="x", term="ab"[n < 10], patient=str(n)) for n in range(100)]
    parts = make_folds(samples, "patient", 5, seed=0)
    assert [(len(part), sum(sample.term == "b" for sample in part)) for part in parts] == [(20, 2)] * 5


@pytest.mark.parametrize("text", ["1,4", "3,1", "0,0", "", "nan", "4;1"])
def test_a_ladder_must_step_down_by_whole_cells(text):
    with pytest.raises(TrustError, match="ladder"):
        parse_ladder(text)
