"""`analyze` and `embed` on a folder: what is done again, and what is not."""

import json
import shutil
import subprocess
import sys

import pytest
import shapely
from slides import dermis, write_tiff

from napari_wsi_trust.batch.summary import read_summary
from napari_wsi_trust.cli import main
from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.result.review import Review, load_review, save_review


@pytest.fixture(autouse=True)
def slides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slides").mkdir()
    return [write_tiff(tmp_path / "slides" / f"{width}.tiff", dermis(width, 300)) for width in (300, 310)]


@pytest.fixture
def analysed(capsys):
    """The result files that a run has written anew."""

    def run(*options, inputs="slides"):
        assert main(["analyze", inputs, "--task", "colon", "--out", "out", "--json", *options]) == 0
        lines = map(json.loads, capsys.readouterr().out.splitlines())
        return [line["result"].removesuffix(".trust.h5") for line in lines if not line.get("skipped")]

    return run


def test_only_the_same_slide_model_and_options_are_skipped(analysed, slides, tmp_path):
    assert (analysed(), analysed()) == (["300", "310"], [])
    write_tiff(slides[1], dermis(320, 300))
    assert analysed() == ["310-2"]
    model = shutil.copytree(STARTER_MODEL, tmp_path / "model")
    assert analysed("--model", "model") == []
    with (model / "config.json").open("a") as config:
        config.write("\n")
    (tmp_path / "region.json").write_text(shapely.to_geojson(shapely.box(0, 0, 280, 280)))
    changes = ["--model=model", "--task=lung", "--mpp=0.6", "--site=new", "--thorough", "--region=region.json"]
    for change in changes:
        assert [len(analysed(change, inputs=str(slides[0]))) for _ in range(2)] == [1, 0], change
    (tmp_path / "region.json").write_text(shapely.to_geojson(shapely.box(0, 0, 270, 270)))
    assert len(analysed(changes[-1], inputs=str(slides[0]))) == 1


def test_a_missing_or_damaged_result_is_made_again_and_the_users_work_stays(analysed, slides, tmp_path):
    analysed()
    save_review(slides[0], Review("benign", "mine"))
    (tmp_path / "out" / "300.geojson").write_text("edited in QuPath")
    (tmp_path / "out" / "310.geojson").unlink()
    assert (analysed(), analysed()) == (["300-2", "310"], [])
    (tmp_path / "out" / "310.trust.h5").write_text("damaged")
    assert analysed() == ["310-2"]
    assert (tmp_path / "out" / "300.geojson").read_text() == "edited in QuPath"
    assert load_review(slides[0]) == Review("benign", "mine")


def test_a_finished_run_is_repeated_without_torch_and_restores_its_summary(analysed, tmp_path):
    analysed()
    earlier = read_summary(tmp_path / "out")
    (tmp_path / "out" / "summary.csv").unlink()
    again = "main(['analyze', 'slides', '--task=colon', '--out=out']); assert 'torch' not in sys.modules"
    run = subprocess.run(
        [sys.executable, "-c", f"import sys; from napari_wsi_trust.cli import main; {again}"],
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (0, "2 of 2 inputs: 0 done, 2 done before, 0 failed\n")
    assert read_summary(tmp_path / "out") == earlier


def test_embed_lists_a_failure_until_it_is_mended(slides, tmp_path, capsys):
    whole = slides[0].read_bytes()
    slides[0].write_bytes(b"")
    command = ["embed", "slides", "--out", "out", "--tile-mpp", "1"]
    assert main(command) == 1
    failed, done = read_summary(tmp_path / "out")[1]
    assert (failed["status"], done["status"]) == ("failed", "done")
    assert "is empty" in failed["reasons"]
    slides[0].write_bytes(whole)
    assert main(command) == 0
    assert capsys.readouterr().err.endswith("1 done, 1 done before, 0 failed\n")
    assert [row["result"] for row in read_summary(tmp_path / "out")[1]] == ["300.h5", "310.h5"]
