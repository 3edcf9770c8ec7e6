"""The Python API, called as from a notebook: with text for paths."""

import json
import shutil
import subprocess
import sys

import h5py
import pytest
from outlined import two_layers
from slides import dermis, write_tiff
from verdicts import verdict

import napari_wsi_trust as trust
from napari_wsi_trust.api.arguments import model_folder
from napari_wsi_trust.api.models import cohort_of, training_options
from napari_wsi_trust.batch.cases import assign_cases
from napari_wsi_trust.batch.results import ResultsFolder
from napari_wsi_trust.cli import _parser, main
from napari_wsi_trust.cli.cohort_options import cohort_and_choices
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.result.store import with_slide_at
from napari_wsi_trust.training.progress import Count, Stage, counted, listening, say


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_name_loads_without_torch_and_export_stays_a_function():
    lines = [
        "import sys",
        "from napari_wsi_trust.export.formats import FORMATS",
        "from napari_wsi_trust import *",
        "from napari_wsi_trust.export.report import write",
        "import napari_wsi_trust as trust",
        "assert callable(trust.export) and trust.export is export and Slide and read_regions",
        "assert not {'torch', 'qtpy'} & set(sys.modules)",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(lines)], check=True)


def test_a_slide_is_analysed_saved_opened_and_exported(tmp_path, capsys):
    write_tiff("a.tiff", dermis(300, 300))
    result = trust.analyze("a.tiff", "Colon", model="starter", out="out")
    assert trust.load_result("out/a.trust.h5").summary() == result.summary()
    assert main(["analyze", "a.tiff", "--task=colon", "--model=starter", "--out=out", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["skipped"]
    assert trust.export(result, "a.geojson").read_bytes() == (tmp_path / "out" / "a.geojson").read_bytes()
    with pytest.raises(trust.TrustError, match="asap or imagescope"):
        trust.export(result, "a.xml")
    write_tiff("b.tiff", dermis(300, 300), mpp=None)
    with pytest.raises(trust.ScaleError):
        trust.analyze("b.tiff", "colon", out="out")


def test_a_report_bears_the_name_of_a_case_only_with_all_its_slides(planted_result, tmp_path):
    slides = [shutil.copy(planted_result.slide.path, tmp_path / f"{name}.scn") for name in "abc"]
    assign_cases(dict.fromkeys(slides, "Case 7"), tmp_path)
    negative = verdict(planted_result, "clear", finding=False)
    files = [str(ResultsFolder(tmp_path).save(with_slide_at(negative, slide))[0]) for slide in slides]
    assert main(["export", *files, "--format=report", "--out=all.html"]) == 0
    assert "<h1>Case 7</h1>" in (tmp_path / "all.html").read_text(encoding="utf-8")
    assert "<h1>2 slides</h1>" in trust.export(files[:2], "part.html").read_text(encoding="utf-8")


def test_embed_writes_tridents_layout_and_lists_what_failed(tmp_path):
    write_tiff("a.tiff", dermis(400, 400))
    with pytest.raises(trust.TrustError, match=r"missing\.svs does not exist"):
        trust.embed(["missing.svs", "a.tiff"], "out", tile_mpp=1)
    [path] = trust.embed("a.tiff", "out", tile_mpp=1)
    with h5py.File(path) as file:
        assert set(file) == {"features", "coords"}
        assert {"patch_size", "patch_size_level0", "level0_magnification", "name"} <= set(file["coords"].attrs)


def test_areas_are_taught_measured_and_reported(tmp_path):
    classifier = trust.teach(str(two_layers(tmp_path)), "layers")
    areas_mm2 = trust.measure("layers.tiff", "layers").areas_mm2
    assert list(areas_mm2) == ["dermis", "epidermis", "unclear"]
    page = trust.export("layers.tiff", "a.html", classifier=classifier).read_text(encoding="utf-8")
    assert f"{areas_mm2['dermis']:.3f} mm²" in page and "which is not validated" in page


def test_the_word_starter_is_never_taken_for_a_folder_of_that_name(tmp_path):
    assert model_folder("starter") == STARTER_MODEL
    shutil.copytree(STARTER_MODEL, "starter")
    assert model_folder("./starter") == tmp_path / "starter"
    with pytest.raises(trust.TrustError, match=r"write \./starter"):
        model_folder("starter")


def test_the_command_line_and_the_keywords_say_the_same():
    flags = "--negative none --one-slide-per-patient --finetune all --ladder 4,1 --column term=label --error-rate 2%"
    cohort, choices = cohort_and_choices(_parser().parse_args(["train", "a.csv", "--out=m", *flags.split()]))
    keywords = {"negative": "none", "one_slide_per_patient": True, "finetune": "all", "ladder": (4, 1)}
    keywords |= {"columns": {"term": "label"}, "error_rate": 0.02}
    assert (cohort, choices) == (cohort_of("a.csv", keywords), training_options(keywords))
    assert (cohort.one_slide_per_patient, choices.negatives) == (True, ("none",))
    with pytest.raises(TypeError, match="negatives"):
        trust.train("a.csv", "m", negatives=["benign"])
    with pytest.raises(trust.TrustError, match="either a model"):
        trust.evaluate("a.csv", "out")


def test_progress_goes_to_a_listener_in_place_of_the_terminal(capsys):
    records = []
    with listening(records.append):
        say("Fitting")
        assert list(counted("ab", "Folds", "fold")) == ["a", "b"]
    assert records[:2] == [Stage("Fitting"), Count("Folds", "fold", 0, 2)]
    assert capsys.readouterr().err == ""
