"""The tiles that the canvas shows: decoded on all cores, and kept for when the view comes back."""

import itertools
import math
import os
import threading
import uuid
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from PIL import Image

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Pixels

TILE_PX = 256
# 200 MB for all open slides together, which is ten to forty screens.
KEPT_TILES = 1000
THREADS = min(os.cpu_count() or 1, 8)

#: A tile's top and left, in its level's pixels.
Corner = tuple[int, int]

_kept: OrderedDict[tuple[uuid.UUID, Corner], Pixels] = OrderedDict()
_kept_lock = threading.Lock()  # napari can be set to read in a thread of its own.
_decoders = ThreadPoolExecutor(THREADS, "slide tiles")


class Picture(Protocol):
    """A slide, or something drawn over one. Its sizes and boxes are in level-0 pixels."""

    width: int
    height: int

    def glance(self, box: Box, width_px: int, height_px: int) -> Pixels: ...


class TiledLevel:
    """The whole picture, stretched to the given size. It is a Picture itself."""

    def __init__(self, picture: Picture, height_px: int, width_px: int, channels: int) -> None:
        self._picture = picture
        self._height_px = height_px
        self._width_px = width_px
        self.channels = channels
        self.width = picture.width
        self.height = picture.height
        #: Across and down, in level-0 pixels.
        self.steps_px = self.width / width_px, self.height / height_px
        self._id = uuid.uuid4()  # Not the level itself, which would keep a closed slide's file open.

    def read(self, rows: range, cols: range) -> Pixels:
        """Return these rows and columns of the level."""
        pixels = np.empty((len(rows), len(cols), self.channels), np.uint8)
        corners = list(itertools.product(_tile_starts(rows), _tile_starts(cols)))
        for (top, left), tile in self._tiles(corners).items():
            row = top - rows.start
            col = left - cols.start
            part = tile[max(-row, 0) : len(rows) - row, max(-col, 0) : len(cols) - col]
            pixels[max(row, 0) : row + TILE_PX, max(col, 0) : col + TILE_PX] = part
        return pixels

    def glance(self, box: Box, width_px: int, height_px: int) -> Pixels:
        """Return a box within the picture, at the given size."""
        corners = np.divide([(box.x, box.y), (box.right, box.bottom)], self.steps_px)
        near, far = corners.clip(0, (self._width_px, self._height_px))
        left, top = np.floor(near).astype(int)
        right, bottom = np.ceil(far).astype(int)
        region = Image.fromarray(self.read(range(top, bottom), range(left, right)))
        part = near[0] - left, near[1] - top, far[0] - left, far[1] - top
        return np.asarray(region.resize((width_px, height_px), Image.Resampling.BOX, part))

    def _tiles(self, corners: Sequence[Corner]) -> dict[Corner, Pixels]:
        with _kept_lock:
            tiles = {corner: _kept.pop((self._id, corner)) for corner in corners if (self._id, corner) in _kept}
        if missing := [corner for corner in corners if corner not in tiles]:
            # Neighbours go to the same thread, because they may need the same tile of the file.
            share = math.ceil(len(missing) / THREADS)
            # Another level uses the threads itself, and would wait for ever if this one held them.
            each = map if isinstance(self._picture, TiledLevel) else _decoders.map
            for decoded in each(self._decode, [missing[i : i + share] for i in range(0, len(missing), share)]):
                tiles |= decoded
        with _kept_lock:
            _kept.update(((self._id, corner), tile) for corner, tile in tiles.items())
            while len(_kept) > KEPT_TILES:
                _kept.popitem(last=False)
        return tiles

    def _decode(self, corners: Sequence[Corner]) -> dict[Corner, Pixels]:
        step_x_px, step_y_px = self.steps_px
        tiles = {}
        for top, left in corners:
            width = min(self._width_px - left, TILE_PX)
            height = min(self._height_px - top, TILE_PX)
            box = Box(left * step_x_px, top * step_y_px, width * step_x_px, height * step_y_px)
            tiles[top, left] = self._picture.glance(box, width, height)
        return tiles


def _tile_starts(span: range) -> range:
    return range(span.start - span.start % TILE_PX, span.stop, TILE_PX)
