"""What every kind of slide file comes down to: levels of pixels, and what the file says about them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box

Pixels = NDArray[np.uint8]
Colour = tuple[int, int, int]
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
# Larger reads go piece by piece, which bounds memory on slides that have no pyramid.
LARGEST_READ_PX = 2048
CONVERT = "export it as an RGB OME-TIFF, with QuPath or the scanner's software"


class OtherReaderError(TrustError):
    """The file is sound, but of a kind that is left to other napari readers."""


class DecodeError(Exception):
    """Some of the pixels asked for are damaged."""


def damaged(path: Path, cause: object) -> TrustError:
    """The error for a file that is broken."""
    return TrustError(f"{path.name} is damaged or incomplete ({cause}); copy or export it again.")


def unread_kind(path: Path, format_name: str, cause: object) -> TrustError:
    """The error for a sound file that uses a part of its format that is not read."""
    return OtherReaderError(f"{path.name} is a kind of {format_name} that is not read ({cause}); {CONVERT}.")


def multiplex(path: Path) -> TrustError:
    """The error for an image that is neither one grey plane nor a picture in colour."""
    return OtherReaderError(
        f"{path.name} is a multiplex image or a stack of planes; "
        "export one channel or an RGB picture, or view it with another napari reader."
    )


class Level(Protocol):
    """The slide at one scale."""

    @property
    def downsample(self) -> float: ...

    @property
    def size_px(self) -> tuple[int, int]: ...

    @property
    def tile_px(self) -> tuple[int, int]:
        """Width and height of the parts that are decoded, and so can be damaged, one by one."""

    def read(self, col: int, row: int, width: int, height: int) -> Image.Image:
        """RGB or RGBA pixels, counted in this level's own. They may reach past its edges. Raises DecodeError."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """An open slide file."""

    #: Finest first.
    levels: Sequence[Level]
    #: The scanned part of the glass, if the file says.
    bounds: Box | None = None
    #: µm per pixel across and down, if the file says.
    mpp_xy: tuple[float, float] | None = None
    background: Colour = WHITE
    icc_profile: bytes | None = None
    #: How many planes of focus the file holds. The levels are of one.
    focal_planes: int = 1
    close: Callable[[], object] = lambda: None
