"""Kills, full disks, stale results, users' text and the network."""

import csv
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import shapely
from slides import dermis, write_tiff
from verdicts import contents_for

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.batch.summary import add_to_summary, failure, read_summary, verdict_row
from napari_wsi_trust.cli import main
from napari_wsi_trust.export.formats import exported_text
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.review import Review, review_files, save_review
from napari_wsi_trust.result.store import save_result, with_slide_at
from napari_wsi_trust.slide.regions import Region

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")

# Each write runs in a fork that may fill no file past 100 bytes. Past that the kernel kills it or, as on a full disk,
# fails the write.
CUT_SHORT = """
import os, resource, signal, sys
from pathlib import Path
import platformdirs
from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.batch.summary import add_to_summary, failure
from napari_wsi_trust.errors import explain
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.result.store import load_result, save_result

folder, data, handler = Path(sys.argv[1]), Path(sys.argv[2]), getattr(signal, sys.argv[3])
platformdirs.user_data_path = lambda _name: data
for write in (
    lambda: save_result(load_result(folder / "a.trust.h5"), folder / "a.trust.h5"),
    lambda: save_review(SAMPLE_SLIDE, Review("later", "note" * 100)),
    lambda: add_to_summary([failure(Path("later.svs"), "reason")], folder),
):
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    try:
        write()
    except Exception as error:
        print(explain(error), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
"""
WATCHED = """
import sys
from napari_wsi_trust.cli import main

def watch(event, arguments):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby")):
        print("NETWORK", event, file=sys.stderr, flush=True)
        raise RuntimeError(event)

sys.addaudithook(watch)
assert main(["analyze", "a.tiff", "--out", "out"]) == 0
for format, name in {"qupath": "b.geojson", "asap": "b.xml", "imagescope": "c.xml", "report": "b.html"}.items():
    assert main(["export", "out/a.trust.h5", "--format", format, "--out", name]) == 0
"""


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "slides").mkdir()
    write_tiff(tmp_path / "slides" / "a.tiff", dermis(300, 300))
    return tmp_path / "slides" / "a.tiff"


def listed(folder):
    return [(row["slide"], row["task"], row["result"]) for row in read_summary(folder)[1]]


def cut_short(result, folder, data, handler):
    """The exit status of each write, and what they said. No earlier file may have changed."""
    save_result(result, folder / "a.trust.h5")
    save_review(SAMPLE_SLIDE, Review("earlier"))
    add_to_summary([failure(Path("earlier.svs"), "reason")], folder)
    earlier = {path: path.read_bytes() for path in [*folder.iterdir(), *review_files()]}
    run = subprocess.run([sys.executable, "-c", CUT_SHORT, folder, data, handler], capture_output=True, text=True)
    assert {path: path.read_bytes() for path in [*folder.glob("[!.]*"), *review_files()]} == earlier
    return list(map(int, run.stdout.split())), run.stderr


@posix_only
def test_a_kill_in_mid_write_leaves_the_earlier_file_whole(planted_result, tmp_path, own_data):
    statuses, _ = cut_short(planted_result, tmp_path, own_data, "SIG_DFL")
    assert statuses == [-signal.SIGXFSZ] * 3
    assert len([*tmp_path.glob(".*.part"), *own_data.rglob(".*.part")]) == 3


@posix_only
def test_a_full_disk_leaves_the_earlier_file_whole_and_gets_one_sentence(planted_result, tmp_path, own_data):
    statuses, said = cut_short(planted_result, tmp_path, own_data, "SIG_IGN")
    assert statuses == [1, 1, 1]
    assert said.count("disk space.\n") == len(said.splitlines()) == 3
    assert [*tmp_path.glob(".*"), *own_data.rglob(".*")] == []


def test_all_of_a_folder_is_on_the_disk_before_it_is_renamed(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append((os.fstat(file).st_size, (tmp_path / "a").exists())))
    with atomic(tmp_path / "a") as scratch:
        scratch.mkdir()
        (scratch / "one").write_text("1")
        (scratch / "two").write_text("22")
    with atomic(tmp_path / "b") as scratch:
        scratch.write_text("333")
    assert sorted(flushed) == [(1, False), (2, False), (3, True)]


@pytest.mark.usefixtures("planted_result")  # So the encoder is cached.
def test_the_summary_survives_a_kill_and_a_second_run(slide, tmp_path):
    out, options = tmp_path / "out", ["--out", str(tmp_path / "out"), "--json", "--task"]
    command = [sys.executable, "-m", "napari_wsi_trust", "analyze", slide, SAMPLE_SLIDE, *options, "colon"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as batch:
        assert json.loads(batch.stdout.readline())["slide"] == "a.tiff"
        batch.kill()
    first = listed(out)
    assert first[0] == ("a.tiff", "colon", "a.trust.h5")
    for _ in range(2):
        assert main(["analyze", str(slide), *options, "lung"]) == 0
    assert listed(out) == [*first, ("a.tiff", "lung", "a-2.trust.h5")]


def test_nothing_is_written_to_the_slides_folder(slide, tmp_path):
    slide.parent.chmod(0o555)
    earlier = slide.parent.stat().st_mtime_ns  # Permissions do not bind an administrator, but any write changes this.
    assert main(["analyze", str(slide), "--out", str(tmp_path)]) == 0
    save_review(slide, Review("benign"))
    assert main(["export", str(tmp_path / "a.trust.h5"), "--format=report", f"--out={tmp_path}/a.html"]) == 0
    assert (list(slide.parent.iterdir()), slide.parent.stat().st_mtime_ns) == ([slide], earlier)
    slide.parent.chmod(0o755)


def test_users_text_stays_text(planted_result, tmp_path):
    words = '=<script>"&amp;\n{{ 1 }}é'
    text = words + "\x00\x1b\udc80"
    result = replace(with_slide_at(planted_result, Path("<script>.svs")), task=text, reasons=(text,), model=text)
    review = Review(text, text, (Region(shapely.box(0, 0, 9, 9), text),))
    slides = [contents_for("imagescope", result, review)]
    for format in ("asap", "imagescope"):
        root = ElementTree.fromstring(exported_text(slides, format).encode())
        assert words + "\N{REPLACEMENT CHARACTER}" * 3 in {element.get("Name") for element in root.iter()}
    assert json.loads(exported_text(slides, "qupath").encode())["review"]["pathologist_note"] == text
    page = exported_text(slides, "report").encode()
    assert b"<script" not in page
    assert b"&lt;script&gt;&#34;&amp;amp;\n{{ 1 }}" in page
    add_to_summary([verdict_row(result)], tmp_path)
    with (tmp_path / "summary.csv").open(encoding="utf-8", newline="") as file:
        [row] = csv.DictReader(file)
    assert row["task"].startswith(f"'{words}")


@pytest.mark.usefixtures("planted_result")  # So the encoder is cached.
def test_analysis_and_export_open_no_connection(slide):
    # An offline switch in the environment would prove nothing about the defaults.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_OFFLINE")}
    run = subprocess.run([sys.executable, "-c", WATCHED], capture_output=True, cwd=slide.parent, env=environment)
    assert run.returncode == 0, run.stderr
    assert b"NETWORK" not in run.stderr
