"""Compare the CPU time of reading a model's tiles from a JPEG 2000 SVS and from the same pixels in JPEG.

python benchmarks/speed/jpeg_2000.py SLIDE

SLIDE is a small SVS in JPEG 2000, whose first page fits in memory. It is taken as a 40x scan, then as a 20x one.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Slide

TILE_PX = 224
MOST_TILES = 100


def write_jpeg_copy(source: Path, target: Path) -> None:
    """With the same levels, at the quality that Aperio's scanners use."""
    with tifffile.TiffFile(source) as tiff, tifffile.TiffWriter(target) as writer:
        full = Image.fromarray(tiff.pages[0].asarray())
        for page in (page for page in tiff.pages if page.is_tiled):
            level = np.asarray(full.resize((page.imagewidth, page.imagelength), Image.Resampling.BOX))
            writer.write(level, tile=(256, 256), compression="jpeg", compressionargs={"level": 70}, metadata=None)


def milliseconds_a_tile(path: Path, side_px: int) -> float:
    with Slide(path) as slide:
        corners = itertools.product(*(range(0, side - side_px, side_px) for side in (slide.height, slide.width)))
        boxes = [Box(x, y, side_px, side_px) for y, x in itertools.islice(corners, MOST_TILES)]
        started = time.process_time()
        for box in boxes:
            slide.read(box, TILE_PX, TILE_PX)
        return 1000 * (time.process_time() - started) / len(boxes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slide", type=Path)
    source = parser.parse_args().slide
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.tif")
        write_jpeg_copy(source, copy)
        for scan, side_px in (("40x", 4 * TILE_PX), ("20x", 2 * TILE_PX)):
            wavelet_ms, jpeg_ms = (milliseconds_a_tile(path, side_px) for path in (source, copy))
            print(f"A 10x tile of a {scan} scan: {wavelet_ms:.1f} ms in JPEG 2000, {jpeg_ms:.1f} ms in JPEG")


if __name__ == "__main__":
    main()
