"""One file of a DICOM slide: its header, and its frames as they are stored."""

import mmap
import re
import struct
import threading
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom import Dataset, encaps
from pydicom.filereader import read_partial

PER_FRAME_TAG = 0x52009230
# These are searched for in the bytes: pydicom takes a minute to parse what a large slide says of its frames.
COLUMN_POSITION = re.compile(rb"\x48\x00\x1e\x02(?:SL\x04\x00|\x04\x00\x00\x00)(.{4})", re.DOTALL)
ROW_POSITION = re.compile(rb"\x48\x00\x1f\x02(?:SL\x04\x00|\x04\x00\x00\x00)(.{4})", re.DOTALL)
PIXEL_DATA = re.compile(rb"\xe0\x7f\x10\x00(?:O[BW]\x00\x00)?.{4}", re.DOTALL)
ITEM_HEADER_BYTES = 8
STREAM_STARTS = (b"\xff\xd8", b"\xff\x4f")


class DicomFile:
    """A level, a plane of one, or a part of either. Reading is safe from several threads."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._lock = threading.Lock()
        try:
            with warnings.catch_warnings(action="ignore"):  # Of every value that strays from the standard.
                self.header = read_partial(self._file, stop_when=lambda tag, *_: tag >= PER_FRAME_TAG)
                self.header.decode()
        except BaseException:
            self.close()
            raise
        self._header_end = self._file.tell()

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    @property
    def is_level(self) -> bool:
        """Whether it is part of the scan, and not a label, an overview or a thumbnail."""
        return "VOLUME" in self.header.get("ImageType", ())

    @property
    def size_px(self) -> tuple[int, int]:
        return int(self.header.TotalPixelMatrixColumns), int(self.header.TotalPixelMatrixRows)

    @property
    def tile_px(self) -> tuple[int, int]:
        return int(self.header.Columns), int(self.header.Rows)

    @property
    def mpp_xy(self) -> tuple[float, float] | None:
        measures = _first(_first(self.header, "SharedFunctionalGroupsSequence"), "PixelMeasuresSequence")
        down_mm, across_mm = measures.get("PixelSpacing") or (0, 0)
        return (1000 * float(across_mm), 1000 * float(down_mm)) if down_mm and across_mm else None

    @property
    def icc_profile(self) -> bytes | None:
        return _first(self.header, "OpticalPathSequence").get("ICCProfile") or None

    @property
    def origin(self) -> tuple[float, float, float]:
        """Where its first pixel lies on the glass: x, y, and the depth of focus."""
        corner = _first(self.header, "TotalPixelMatrixOriginSequence")
        shared = _first(_first(self.header, "SharedFunctionalGroupsSequence"), "PlanePositionSlideSequence")
        x, y, z = (
            corner.get(name) or shared.get(name) for name in (f"{a}OffsetInSlideCoordinateSystem" for a in "XYZ")
        )
        return float(x or 0), float(y or 0), float(z or 0)

    @property
    def first_frame(self) -> int:
        """How many frames of its level come before its own, in other files."""
        return int(self.header.get("ConcatenationFrameOffsetNumber") or 0)

    @cached_property
    def tiles(self) -> list[tuple[int, int]]:
        """The column and row of each frame's tile."""
        width, height = self.tile_px
        count = int(self.header.get("NumberOfFrames") or 1)
        if self.header.get("DimensionOrganizationType") != "TILED_FULL":
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                lefts, tops = (
                    np.frombuffer(b"".join(tag.findall(content, self._header_end, self._pixels_start)), "<i4") - 1
                    for tag in (COLUMN_POSITION, ROW_POSITION)
                )
            if (lefts % width).any() or (tops % height).any():
                raise NotImplementedError("its tiles overlap, or do not lie on a grid")
            if len(lefts) == len(tops) == count:
                return list(zip((lefts // width).tolist(), (tops // height).tolist(), strict=True))
            if count > 1 and self.header.get("DimensionOrganizationType"):
                raise ValueError("it does not say where each tile lies")
        cols = -(-self.size_px[0] // width)
        rows = -(-self.size_px[1] // height)
        return [(index % cols, index // cols % rows) for index in range(self.first_frame, self.first_frame + count)]

    def frame(self, index: int) -> bytes:
        """A frame as it is stored. Raises ValueError or IndexError if the file ends before it."""
        with self._lock:
            if not self.header.file_meta.TransferSyntaxUID.is_compressed:
                size_bytes = self.tile_px[0] * self.tile_px[1] * self.header.SamplesPerPixel
                self._file.seek(self._pixels_start + index * size_bytes)
                return self._file.read(size_bytes)
            start = self._frame_starts[index]
            end = self._frame_starts[index + 1] if index + 1 < len(self._frame_starts) else None
            self._file.seek(start)
            fragments = []
            for fragment in encaps.generate_fragments(self._file):
                fragments.append(fragment)
                if self._file.tell() == end:
                    break
            return b"".join(fragments)

    @cached_property
    def _pixels_start(self) -> int:
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = next((found.end() for found in [PIXEL_DATA.search(content, self._header_end)] if found), None)
        if start is None:
            raise ValueError("it ends before its pixels")
        return start

    @cached_property
    def _frame_starts(self) -> list[int]:
        self._file.seek(self._pixels_start)
        try:
            offsets = encaps.parse_basic_offsets(self._file)
            first = self._file.tell()
            if offsets:
                return [first + offset for offset in offsets]
            _, starts = encaps.parse_fragments(self._file)
        except struct.error as error:
            raise ValueError("it ends within its pixels") from error
        return starts if len(starts) <= len(self.tiles) else list(filter(self._starts_a_stream, starts))

    def _starts_a_stream(self, offset: int) -> bool:
        self._file.seek(offset + ITEM_HEADER_BYTES)
        return self._file.read(2) in STREAM_STARTS


def _first(dataset: Dataset, sequence: str) -> Dataset:
    """The first item of a sequence, or an empty one."""
    return next(iter(dataset.get(sequence) or ()), Dataset())
