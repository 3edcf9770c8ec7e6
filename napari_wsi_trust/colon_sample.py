"""A piece of a real colon carcinoma, downloaded on request from the atlas that published it."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pooch
import tifffile
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import RESOURCES, atomic, cache_folder
from napari_wsi_trust.slide.geometry import Box

TASK = "colon"
CREDIT = (
    "Mucinous adenocarcinoma of the colon, from Patoloji Atlası / Histopathology Atlas (Balcı et al., "  # noqa: RUF001
    "patolojiatlasi.com), CC BY 4.0. The starter model was built with this slide in view."
)
COMMIT = "2b0e01b47f0961668c1cb4646d2c4890f50a7300"
# The second finest level of the slide's DeepZoom pyramid.
TILES_URL = f"https://raw.githubusercontent.com/pathologyatlas/mucinous-adenocarcinoma-colon/{COMMIT}/HE_files/15/"
CHECKSUMS = RESOURCES / "colon_checksums.txt"
BOX = Box(400, 10000, 4000, 3800)
TILE_PX = 254
OVERLAP_PX = 1
# The atlas states no scale. This one is model-estimated from the size of cells, to about 30%.
MPP = 1.1
DOWNLOADS_AT_ONCE = 6


def fetch_colon_sample(report: Callable[[int, int], None]) -> Path:
    """Return the piece as a slide in the user's cache. The first call downloads 5 MB, and reports each tile."""
    folder = cache_folder() / "samples"
    path = folder / "colon-carcinoma.tiff"
    if path.exists():
        return path
    pooch.get_logger().setLevel("WARNING")  # It would print a line for each tile.
    tiles = pooch.create(folder / COMMIT, TILES_URL)
    tiles.load_registry(CHECKSUMS)
    piece = Image.new("RGB", (int(BOX.width), int(BOX.height)))
    Path(tiles.abspath).mkdir(parents=True, exist_ok=True)
    downloads = ThreadPoolExecutor(DOWNLOADS_AT_ONCE)
    try:
        for done, file in enumerate(downloads.map(functools.partial(_download, tiles), tiles.registry), start=1):
            with Image.open(file) as tile:
                piece.paste(tile, _corner_of(file))
            report(done, len(tiles.registry))
    finally:
        downloads.shutdown(cancel_futures=True)
    _write_slide(piece, path)
    return path


def _download(tiles: pooch.Pooch, name: str) -> Path:
    try:
        return Path(tiles.fetch(name))
    except OSError as error:
        if error.errno:  # The disk's errors have a number, and the network's have none.
            raise
        raise TrustError("The colon sample could not be downloaded; check the network, and try again.") from error
    except ValueError as error:
        raise TrustError("The colon sample did not match its checksums and was not used; try again later.") from error


def _corner_of(file: Path) -> tuple[int, int]:
    """Where a tile lies in the piece. All but the first row and column begin with their neighbour's last pixels."""
    col, row = map(int, file.stem.split("_"))
    return max(col * TILE_PX - OVERLAP_PX, 0) - int(BOX.x), max(row * TILE_PX - OVERLAP_PX, 0) - int(BOX.y)


def _write_slide(piece: Image.Image, path: Path) -> None:
    with atomic(path) as scratch, tifffile.TiffWriter(scratch) as tiff:
        for factor in (1, 4):
            tiff.write(
                np.asarray(piece.reduce(factor)),
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 92},
                resolution=(1e4 / MPP / factor,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(factor > 1),
                description=CREDIT.encode(),
                metadata=None,
            )
