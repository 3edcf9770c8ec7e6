"""A real scheduler and two worker processes, all on loopback."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import h5py
import numpy as np
import pytest
from cohorts import HEADER, epidermis, tile_rows, write_sheet
from distributed import Client, LocalCluster
from slides import dermis, write_tiff

from napari_wsi_trust.batch import analyzing, cluster
from napari_wsi_trust.batch.summary import read_summary
from napari_wsi_trust.cli import main
from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.model.folder import load_model

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# It shares the tests' cache, and has no nanny to bring it back.
WORKER = f"""
import asyncio, sys
from pathlib import Path
import platformdirs
from distributed import Worker

async def serve():
    async with Worker(sys.argv[1], name=sys.argv[2], nthreads=1, dashboard=False, **{LOOPBACK}) as worker:
        await worker.finished()

platformdirs.user_cache_path = lambda _name: Path(sys.argv[3])
asyncio.run(serve())
"""


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=0, scheduler_port=0, scheduler_kwargs={"dashboard": False}, **LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def workers(client, own_cache, planted_result):  # The result, so that the encoder is downloaded.
    with ExitStack() as stack:
        processes = {}
        for name in ("first", "second"):
            command = [sys.executable, "-c", WORKER, client.scheduler.address, name, own_cache]
            processes[name] = stack.enter_context(subprocess.Popen(command, cwd=own_cache))
            stack.callback(processes[name].kill)
        client.wait_for_workers(2, timeout=120)
        yield processes


@pytest.fixture
def on_cluster(client, workers):
    return ["--scheduler", client.scheduler.address]


@pytest.fixture
def slides(tmp_path, monkeypatch):
    """Seven slides, of which one is broken and two share a name. The path is relative, as users type it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slides" / "more").mkdir(parents=True)
    (tmp_path / "slides" / "broken.svs").write_text("not a slide")
    for number, name in enumerate(["a", "b", "c", "d", "e", "more/a"]):
        write_tiff(tmp_path / "slides" / f"{name}.tiff", dermis(900, 400)[:, 100 * number :][:, :400])
    return "slides"


def table(folder):
    return sorted(read_summary(folder)[1], key=lambda row: row["path"])


def test_a_worker_killed_in_mid_run_changes_no_result(client, workers, on_cluster, slides, tmp_path, capsys):
    def run(out, *options):
        assert main(["analyze", slides, "--task", "colon", "--json", "--out", out, *options]) == 1
        printed = capsys.readouterr()
        # A worker may die with its files written and its answer unsent, and the next finds the work done.
        lines = [json.loads(line) | {"seconds": 0, "skipped": None} for line in printed.out.splitlines()]
        return sorted(lines, key=lambda line: line["path"]), printed.err

    def busy():
        return [worker.name for worker in client.cluster.scheduler.workers.values() if worker.processing]

    with ThreadPoolExecutor() as background:
        running = background.submit(run, "far", *on_cluster)
        while not running.done() and not (any(tmp_path.glob("far/*.geojson")) and "first" in busy()):
            time.sleep(0.005)
        workers["first"].kill()
        far, said = running.result()
    near, _ = run("near")
    assert "will be tried again" in said
    assert far == near
    assert [line["slide"] for line in far if line["status"] == "failed"] == ["broken.svs"]
    assert table(tmp_path / "far") == table(tmp_path / "near")
    far_files, near_files = (
        {path.name: path.read_bytes() for path in tmp_path.glob(f"{out}/*.geojson")} for out in ("far", "near")
    )
    assert (len(far_files), far_files) == (6, near_files)
    assert "0 done, 6 done before, 1 failed" in run("far", *on_cluster)[1]
    assert list(client.run(lambda: analyzing._analyzer.cache_info().misses).values()) == [1]


def test_workers_embed_what_this_machine_would(on_cluster, slides, tmp_path):
    for out, options in (("far", on_cluster), ("near", [])):
        assert main(["embed", slides, "--tile-mpp", "1", "--out", out, *options]) == 1
    assert table(tmp_path / "far")[:-1] == table(tmp_path / "near")[:-1]
    assert "is from another slide" in table(tmp_path / "far")[-1]["reasons"]
    for name in "abcde":
        with h5py.File(f"far/{name}.h5") as far, h5py.File(f"near/{name}.h5") as near:
            assert np.array_equal(far["features"], near["features"])


def test_workers_do_all_the_embedding_of_training(on_cluster, tmp_path, monkeypatch):
    rows = [["slide", "task", "term"]]
    for term, layer in (("dermis", dermis), ("epidermis", epidermis)):
        for width in (1010, 1020):
            rows.append([write_tiff(tmp_path / f"{term} {width}.tiff", layer(width, 100), mpp=1), "skin", term])
    command = ["train", str(write_sheet(tmp_path / "cohort.csv", rows)), "--steps", "10", "--calibration-folds", "2"]
    monkeypatch.setattr(Encoder, "embed", lambda *_: pytest.fail("This machine embedded a field."))
    assert main([*command, "--negative=none", "--out", str(tmp_path / "model"), *on_cluster]) == 0
    assert load_model(tmp_path / "model").config.tasks[0].terms == ("dermis", "epidermis")


def test_workers_embed_the_mosaics_of_training(on_cluster, tmp_path, monkeypatch):
    sheet = write_sheet(tmp_path / "cohort.csv", [HEADER, *tile_rows(tmp_path)[::6]])
    options = ["--negative=normal", "--mosaics", "4", "--steps", "10"]
    sizes, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *call: sizes.append(len(call[1])) or embed(*call))
    assert main(["train", str(sheet), "--out", str(tmp_path / "model"), *options, *on_cluster]) == 0
    assert sizes == [1] * 4  # Only the two tiles, at each scale, as calibration analyses them.


def test_a_cluster_that_cannot_work_gets_one_sentence(on_cluster, slides, monkeypatch, capsys):
    def said(*options):
        assert main(["analyze", f"{slides}/a.tiff", *options]) == 1
        return capsys.readouterr().err.splitlines()[-1]

    assert "'abacus' is not available" in said(*on_cluster, "--device", "abacus")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "No Dask scheduler answers" in said("--scheduler", f"127.0.0.1:{closed.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "napari_wsi_trust.batch.cluster", None)
    assert '".[cluster]"' in said(*on_cluster)
