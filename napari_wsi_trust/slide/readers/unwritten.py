"""Telling a tile that was lost from one that was never scanned."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_wsi_trust.slide.readers.source import DecodeError, Level

# A stain's tint, in grey levels between the brightest and the dimmest channel.
FAINTEST_STAIN = 25
LEAST_STAINED_SHARE = 0.02
# In a coarser level's pixels: how far resampling and JPEG carry tissue from a tile into its neighbour.
BLEED_PX = 4


@dataclass(frozen=True)
class CheckedLevel:
    """A level on which a missing tile is damage if a coarser level shows tissue there."""

    level: Level
    coarser: Sequence[Level]

    @property
    def downsample(self) -> float:
        return self.level.downsample

    @property
    def size_px(self) -> tuple[int, int]:
        return self.level.size_px

    @property
    def tile_px(self) -> tuple[int, int]:
        return self.level.tile_px

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        region = self.level.read(col, row, width, height)
        if region.mode == "RGBA" and self.coarser:
            alpha = region.getchannel("A")
            if alpha.getextrema()[0] == 0 and self._lacks_tissue(alpha, col, row):
                raise DecodeError("a tile is empty where a smaller level shows tissue")
        return region

    def _lacks_tissue(self, alpha: Image.Image, col: int, row: int) -> bool:
        from scipy import ndimage  # Slow to import, and the window opens without it.

        for level in self.coarser:
            step = level.downsample / self.downsample
            width = int(alpha.width / step)
            height = int(alpha.height / step)
            if min(width, height) <= 2 * BLEED_PX:
                break
            is_empty = np.asarray(alpha.resize((width, height), Image.Resampling.BOX)) == 0
            is_empty = ndimage.minimum_filter(is_empty, 2 * BLEED_PX + 1, mode="constant")
            if not is_empty.any():
                break
            with suppress(DecodeError):
                seen = np.asarray(level.read(round(col / step), round(row / step), width, height).convert("RGBA"))
                written = seen[is_empty & (seen[..., 3] == 255)]
                if len(written):
                    is_stained = np.ptp(written[:, :3], axis=1) >= FAINTEST_STAIN
                    return bool(is_stained.mean() > LEAST_STAINED_SHARE)
        return False


def checked(levels: Sequence[Level]) -> list[Level]:
    """The levels, finest first, each checked against those that follow it."""
    return [CheckedLevel(level, levels[index + 1 :]) for index, level in enumerate(levels)]
