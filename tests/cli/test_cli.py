import csv
import json
import os
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image
from slides import GLASS, dermis, write_tiff

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.cli import main
from napari_wsi_trust.slide.geometry import Box

JSON_KEYS = {"slide", "path", "task", "term", "status", "reasons", "probabilities", "uncertainty", "conflict"}
JSON_KEYS |= {"magnifications", "router_weights", "assigned_weights", "patches", "seconds"}
JSON_KEYS |= {"tissue_mm2", "largest_focus_mm", "scope"}


def python(*arguments, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name} | variables
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment, cwd=cwd
    )


@pytest.fixture
def closed_port():
    """A port of our own that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def test_a_folder_is_analysed_past_a_bad_file(tmp_path, capsys):
    folder, out = tmp_path / "slides", tmp_path / "out"
    (folder / "more").mkdir(parents=True)
    (folder / "=broken.svs").write_text("not a slide")
    for path in (folder / "a.png", folder / "more" / "a.png"):
        Image.fromarray(dermis(300, 200)).save(path)
    assert main(["analyze", str(folder), "--task", "colon", "--mpp", "0.7", "--json", "--out", str(out)]) == 1
    failed, good, _ = map(json.loads, capsys.readouterr().out.splitlines())
    assert (failed["slide"], failed["status"]) == ("=broken.svs", "failed")
    assert set(good) >= JSON_KEYS | {"result", "site", "confidence", "reason_codes", "foci", "smallest_focus_um"}
    assert sorted(path.name for path in out.iterdir()) == [
        "a-2.geojson",
        "a-2.trust.h5",
        "a.geojson",
        "a.trust.h5",
        "summary.csv",
    ]
    rows = list(csv.DictReader((out / "summary.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["slide"], row["status"], row["result"]) for row in rows] == [
        ("'=broken.svs", "failed", ""),
        ("a.png", good["status"], "a.trust.h5"),
        ("a.png", good["status"], "a-2.trust.h5"),
    ]
    assert main(["export", str(out / "a.trust.h5"), "--format", "qupath", "--out", str(tmp_path / "b.geojson")]) == 0
    assert (tmp_path / "b.geojson").read_bytes() == (out / "a.geojson").read_bytes()


def test_each_region_of_a_slide_keeps_its_own_result(tmp_path, capsys):
    slide, out, region = tmp_path / "a.tiff", tmp_path / "out", tmp_path / "region.geojson"
    write_tiff(slide, dermis(1000, 400))
    command = ["analyze", str(slide), "--task", "colon", "--out", str(out), "--region", str(region)]
    for left in (0, 600):
        region.write_text(shapely.to_geojson(shapely.box(left, 0, left + 400, 400)))
        assert main(command) == 0
        assert "in the chosen region" in capsys.readouterr().out
    for name, left in (("a", 0), ("a-2", 600)):
        *_, frame = read_regions(out / f"{name}.geojson", Box(0, 0, 1000, 400))
        assert frame.label.endswith("for the chosen region")
        assert frame.geometry.equals(shapely.box(left, 0, left + 400, 400))
    assert main(["export", str(out / "a.trust.h5"), "--format", "report", "--out", str(out / "a.html")]) == 0
    assert "tissue was left out" in (out / "a.html").read_text(encoding="utf-8")
    assert main([*command[:2], str(SAMPLE_SLIDE), *command[2:]]) == 1
    assert "one input at a time" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.svs"], "does not exist"),
        (["empty.svs"], "is empty"),
        (["notes.svs"], "not in a supported format"),
        (["notes.png"], "not in a supported format"),
        (["bare"], "holds no slides"),
        (["glass.tiff"], "No tissue was found"),
        (["unscaled.tiff"], "--mpp"),
        (["glass.tiff", "--task", "brain"], "no task 'brain'; choose 'colon', 'lung', 'lymph node' or 'oral mucosa'"),
        (["glass.tiff", "--model", "bare"], "is not a model"),
        (["glass.tiff", "--device", "abacus"], "not available"),
        (["glass.tiff", "--out", "notes.svs"], "check its path, access and disk space"),
    ],
)
def test_bad_input_gets_one_sentence(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    Path("bare").mkdir()
    Path("empty.svs").touch()
    for name in ("notes.svs", "notes.png"):
        Path(name).write_text("notes")
    write_tiff("glass.tiff", np.full((600, 600, 3), GLASS, np.uint8))
    write_tiff("unscaled.tiff", dermis(300, 300), mpp=None)
    assert main(["analyze", *arguments]) == 1
    [sentence] = capsys.readouterr().err.splitlines()
    assert words in sentence


def test_an_unreachable_hub_gets_one_sentence(tmp_path, closed_port):
    run = python("-m", "napari_wsi_trust", "analyze", SAMPLE_SLIDE, HF_ENDPOINT=closed_port, HF_HUB_CACHE=str(tmp_path))
    [sentence] = run.stderr.splitlines()
    assert run.returncode == 1
    assert "could not be downloaded" in sentence


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
@pytest.mark.usefixtures("planted_result")  # So the encoder is cached.
def test_the_demo_runs_from_a_wheel_with_no_display_and_no_hub(tmp_path, closed_port):
    build = python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=Path(__file__).parents[2])
    assert build.returncode == 0, build.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "napari_wsi_trust/napari.yaml" in wheel.namelist()
        wheel.extractall(tmp_path)
    run = python("-m", "napari_wsi_trust", "demo", cwd=tmp_path, HF_ENDPOINT=closed_port)
    assert run.returncode == 0, run.stderr
    assert "not validated" in run.stdout
    assert sorted(path.name for path in (tmp_path / "wsi-trust-demo").iterdir()) == [
        "skin.geojson",
        "skin.png",
        "skin.trust.h5",
    ]


def test_importing_the_package_and_its_commands_loads_neither_torch_nor_qt():
    run = python(
        "-c", "import sys, napari_wsi_trust.cli as cli; cli._parser(); print({'torch', 'qtpy'} & set(sys.modules))"
    )
    assert run.stdout.strip() == "set()"
