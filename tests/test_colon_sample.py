"""The download is tried against a server of our own, on tiles that stand in for the atlas's."""

import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from PIL import Image
from slides import dermis

from napari_wsi_trust import Slide, TrustError, colon_sample
from napari_wsi_trust.cli import main
from napari_wsi_trust.slide.geometry import Box

PIXELS = dermis(1100, 900)
BOX = Box(100, 300, 800, 500)


def tile_names(box):
    cols = range(box.x // 254, (box.right - 1) // 254 + 1)
    return [f"{col}_{row}.jpeg" for row in range(box.y // 254, (box.bottom - 1) // 254 + 1) for col in cols]


@pytest.fixture
def atlas(tmp_path, monkeypatch):
    folder = tmp_path / "atlas"
    folder.mkdir()
    for name in tile_names(BOX):
        left, top = (int(index) * 254 for index in name.removesuffix(".jpeg").split("_"))
        tile = PIXELS[max(top - 1, 0) : top + 255, max(left - 1, 0) : left + 255]
        Image.fromarray(tile).save(folder / name, quality=98, subsampling=0)
    lines = [f"{file.name} {hashlib.sha256(file.read_bytes()).hexdigest()}\n" for file in sorted(folder.iterdir())]
    (tmp_path / "checksums.txt").write_text("".join(lines))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.folder = folder
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(colon_sample, "TILES_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(colon_sample, "CHECKSUMS", tmp_path / "checksums.txt")
    monkeypatch.setattr(colon_sample, "BOX", BOX)
    monkeypatch.setattr(colon_sample, "cache_folder", lambda: tmp_path / "cache")
    yield server
    take_down(server)


def take_down(server):
    server.shutdown()
    server.server_close()


def test_there_is_a_checksum_for_each_tile_of_the_piece():
    assert [line.split()[0] for line in colon_sample.CHECKSUMS.read_text().splitlines()] == tile_names(colon_sample.BOX)


def test_the_tiles_become_the_piece_with_its_scale_and_are_downloaded_once(atlas):
    progress = []
    path = colon_sample.fetch_colon_sample(lambda *counts: progress.append(counts))
    assert progress == [(done, 12) for done in range(1, 13)]
    with Slide(path) as slide:
        assert slide.mpp() == pytest.approx(1.1)
        piece = slide.read(slide.bounds, 800, 500).astype(int)
    assert np.abs(piece - PIXELS[300:800, 100:900]).mean() < 5 < np.abs(piece - PIXELS[301:801, 101:901]).mean()
    take_down(atlas)
    assert colon_sample.fetch_colon_sample(print) == path


def test_a_changed_tile_is_refused(atlas, tmp_path):
    Image.new("RGB", (256, 256)).save(atlas.folder / "1_2.jpeg")
    with pytest.raises(TrustError, match="checksums"):
        colon_sample.fetch_colon_sample(print)
    assert list(tmp_path.rglob("*.tiff")) == []


def test_with_no_network_the_demo_says_so_in_one_sentence(atlas, capsys):
    take_down(atlas)
    assert main(["demo", "colon"]) == 1
    assert capsys.readouterr().err == "The colon sample could not be downloaded; check the network, and try again.\n"
