"""`wsi-trust teach` and `measure`, and the classifier's format."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import pytest
import shapely
from two_tissues import PLANTED_MM2, STROKES, write_classed, write_two_tissues

from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.batch.measuring import measure_one
from napari_wsi_trust.cli import main
from napari_wsi_trust.export.areas import with_areas
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, write_export
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.teaching.folders import EXAMPLES_FILE, LESSON_FILE, lesson_from_classifier, read_lesson
from napari_wsi_trust.teaching.teacher import Teacher, load_encoder

VERSION_1 = Path(__file__).parents[1] / "formats" / "version-1-classifier"
BOUNDS = Box(0, 0, 1000, 560)
PLANTED = pytest.approx(PLANTED_MM2 | {"unclear": 0}, rel=0.02, abs=0.002)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A slide, its strokes, and the classifier that they give."""
    made = tmp_path_factory.mktemp("measuring")
    write_two_tissues(made / "a.tiff")
    write_classed(made / "strokes.geojson", STROKES)
    (made / "sheet.csv").write_text("slide,region\na,strokes.geojson\n")
    assert main(["teach", str(made / "sheet.csv"), "--out", str(made / "skin")]) == 0
    return made


def measure(capsys, folder, *arguments, classifier=None):
    capsys.readouterr()
    status = main(["measure", *map(str, arguments), "--classifier", str(classifier or folder / "skin"), "--json"])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_a_batch_measures_skips_fails_and_overwrites_nothing_of_the_users(folder, tmp_path, capsys):
    twin = Path(shutil.copy2(folder / "a.tiff", tmp_path))
    (tmp_path / "broken.tiff").write_bytes(b"no slide")
    out = tmp_path / "out"
    inputs = folder / "a.tiff", twin, tmp_path / "broken.tiff"
    status, [first, second, broken] = measure(capsys, folder, *inputs, "--out", out)
    assert (status, first["slide"], first["areas_mm2"], broken["status"]) == (1, "a.tiff", PLANTED, "failed")
    assert first["tissue_mm2"] == pytest.approx(sum(first["areas_mm2"].values()))
    assert (first["result"], second["result"]) == ("a.geojson", "a-2.geojson")
    assert "not validated" in first["reasons"][-1]
    outlined = {each.label: each.geometry.area / 1e6 for each in read_regions(out / "a.geojson", BOUNDS)}
    assert outlined["Model suggests dermis"] == pytest.approx(PLANTED_MM2["dermis"], rel=0.04)

    (out / "a-2.geojson").write_text("corrected by the user")
    _, [first, second] = measure(capsys, folder, *inputs[:2], "--out", out)
    assert (first["skipped"], second["result"]) == (True, "a-3.geojson")
    assert (out / "a-2.geojson").read_text() == "corrected by the user"
    rows = {row["result"]: row for row in csv.DictReader((out / "summary.csv").read_text().splitlines())}
    assert set(rows) == {"a.geojson", "a-2.geojson", "a-3.geojson", ""}
    assert float(rows["a.geojson"]["percent_dermis"]) == pytest.approx(60, abs=1.5)


def test_a_job_reaches_a_cluster_whole(folder, capsys, monkeypatch):
    def as_a_worker_gets_them(jobs, *_):
        yield from ((job, pickle.loads(pickle.dumps(job)).attempt()) for job in jobs)

    monkeypatch.setattr("napari_wsi_trust.batch.cluster.run_on_cluster", as_a_worker_gets_them)
    monkeypatch.chdir(folder)
    assert measure(capsys, folder, "a.tiff", "--scheduler", "unused")[1][0]["areas_mm2"] == PLANTED


def test_a_region_is_measured_alone(folder, tmp_path, capsys):
    region = write_classed(tmp_path / "r.geojson", {"dissect": shapely.box(100, 100, 300, 300)})
    _, [found] = measure(capsys, folder, folder / "a.tiff", "--region", region)
    assert found["areas_mm2"] == pytest.approx({"epidermis": 0.04, "dermis": 0, "unclear": 0}, abs=0.0005)
    write_classed(region, {"dissect": shapely.box(0, 0, 20, 20)})
    assert "holds no tissue" in measure(capsys, folder, folder / "a.tiff", "--region", region)[1][0]["reasons"][0]


@pytest.mark.parametrize("key", FORMATS)
def test_areas_enter_every_export(folder, tmp_path, key):
    measured = measure_one(folder / "a.tiff", folder / "skin")
    path = tmp_path / f"areas{FORMATS[key].suffix}"
    write_export([with_areas(Contents.of_slide(folder / "a.tiff"), measured)], key, path)
    assert "not validated" in path.read_text(encoding="utf-8")
    if key != "report":
        area_px = sum(each.geometry.area for each in read_regions(path, BOUNDS) if each.label.endswith("epidermis"))
        assert area_px == pytest.approx(measured.outlines["epidermis"].area, rel=0.01)


@pytest.mark.parametrize(
    ("row", "areas", "words"),
    [
        ("a.tiff,r.geojson,", {"dermis": STROKES["dermis"]}, "only the class 'dermis'"),
        ("a.tiff,r.geojson,", STROKES | {"fat": shapely.box(0, 0, 20, 20)}, "'fat' lie on glass"),
        ("a.tiff,r.geojson,", {"Model suggests fat": STROKES["dermis"]}, "no outline with a class of your own"),
        ("a.tiff,r.geojson,fine", STROKES, "Row 2 of sheet.csv: The mpp column"),
        ("a.tiff,,", STROKES, "needs a slide and a region"),
    ],
)
def test_a_sheet_that_cannot_teach_says_why(folder, tmp_path, capsys, row, areas, words):
    shutil.copy2(folder / "a.tiff", tmp_path)
    write_classed(tmp_path / "r.geojson", areas)
    (tmp_path / "sheet.csv").write_text(f"slide,region,mpp\n{row}\n")
    assert main(["teach", str(tmp_path / "sheet.csv"), "--out", str(tmp_path / "out")]) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file", "words"),
    [("weights.safetensors", "weights in"), ("classifier.json", "damaged"), (None, "not a classifier")],
)
def test_a_damaged_classifier_is_refused(folder, tmp_path, capsys, file, words):
    if file:
        shutil.copytree(folder / "skin", tmp_path, dirs_exist_ok=True)
        (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-9])
    status, [line] = measure(capsys, folder, folder / "a.tiff", classifier=tmp_path)
    assert (status, words in line["reasons"][0]) == (1, True)


def test_a_classifier_of_version_1_measures_and_can_be_taught_further(folder):
    assert measure_one(folder / "a.tiff", VERSION_1).areas_mm2 == PLANTED
    opened = lesson_from_classifier(VERSION_1)
    lesson = read_lesson(opened / LESSON_FILE)
    teacher = Teacher(load_encoder(lesson.encoder, "auto", None), lesson.tile_mpp, opened / EXAMPLES_FILE)
    assert teacher.learn(lesson).taught == ["epidermis", "dermis"]
