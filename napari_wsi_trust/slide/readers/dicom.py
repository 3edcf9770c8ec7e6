"""DICOM slides. OpenSlide goes by their headers, which converters often get wrong, and refuses planes of focus."""

import functools
import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid
from pydicom.errors import BytesLengthException, InvalidDicomError

from napari_wsi_trust.slide.readers import codecs
from napari_wsi_trust.slide.readers.colour import holds_ycbcr, rgb_from_ycbcr
from napari_wsi_trust.slide.readers.dicom_file import DicomFile
from napari_wsi_trust.slide.readers.source import DecodeError, Pixels, Source, damaged, multiplex, unread_kind
from napari_wsi_trust.slide.readers.tiled import TiledLevel, downsample_of, require_within_limits, shrinks_of
from napari_wsi_trust.slide.scenes import chosen_index, describe

HEADER_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, struct.error)
JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
SAMPLED_FRAMES = 5


class StoredLevel:
    """The files of one size, and of each tile the frame in the middle plane of focus."""

    def __init__(self, files: Sequence[DicomFile]) -> None:
        self.files = sorted(files, key=lambda file: (file.origin[2], file.first_frame))
        self.first = self.files[0]
        self._syntax = self.first.header.file_meta.TransferSyntaxUID
        self._is_called_rgb = self.first.header.PhotometricInterpretation == "RGB"
        self._frames = defaultdict(list)
        for file in self.files:
            for index, tile in enumerate(file.tiles):
                self._frames[tile].append((file, index))
        self.planes = max(map(len, self._frames.values()))

    def tile(self, shrink: int, col: int, row: int) -> Image.Image | None:
        """RGB pixels, or None for a tile that was not scanned."""
        if (col, row) not in self._frames:
            if self.first.header.get("DimensionOrganizationType") == "TILED_FULL":
                raise DecodeError("a file of the series is missing")
            return None
        try:
            pixels = self._decoded(self._stream((col, row)), shrink)
            tile = Image.fromarray(rgb_from_ycbcr(pixels) if self._is_ycbcr else pixels).convert("RGB")
        except codecs.CODEC_ERRORS as error:
            raise DecodeError(error) from error
        return tile.reduce(shrink) if tile.width * shrink > self.first.tile_px[0] else tile

    def _stream(self, tile: tuple[int, int]) -> bytes:
        planes = self._frames[tile]
        file, index = planes[(len(planes) - 1) // 2]
        return file.frame(index)

    def _decoded(self, stream: bytes, shrink: int) -> Pixels:
        if self._syntax in JPEG:
            return codecs.decode_jpeg(stream, is_called_rgb=self._is_called_rgb, shrink=shrink)
        if self._syntax in UNCOMPRESSED:
            width, height = self.first.tile_px
            samples = np.frombuffer(stream, np.uint8)
            if self.first.header.get("PlanarConfiguration"):
                return np.moveaxis(samples.reshape(3, height, width), 0, -1)
            return samples.reshape(height, width, 3)
        return np.asarray(imagecodecs.jpeg2k_decode(codecs.shrunk_jpeg_2000(stream, shrink)))

    @cached_property
    def _is_ycbcr(self) -> bool:
        """Whether the decoder's output is. The colour of the glass decides, and only without any does the header."""
        tiles = list(self._frames)
        samples = []
        is_converted = self._syntax in JPEG
        for index in np.unique(np.linspace(0, len(tiles) - 1, SAMPLED_FRAMES, dtype=int)):
            with suppress(*codecs.CODEC_ERRORS):
                stream = self._stream(tiles[index])
                samples.append(self._decoded(stream, 1)[::4, ::4])
                is_converted |= self._syntax in uid.JPEG2000TransferSyntaxes and codecs.names_its_colours(stream)
        seen = holds_ycbcr(samples)
        return not (is_converted or self._is_called_rgb) if seen is None else seen


def open_dicom(path: Path, paths: Sequence[Path], scene_number: int | None) -> Source:
    """One scene of the series whose files are `paths`. Messages name `path`."""
    with ExitStack() as opened:
        try:
            files = []
            for each in paths:
                files.append(DicomFile(each))
                opened.callback(files[-1].close)
            scenes = _scenes(files, path)
            names = [describe(None, *scene[0].size_px) for scene in scenes]
            pyramid = _pyramid(scenes[chosen_index(path, scene_number, names)])
            full = pyramid[1]
            require_within_limits(path.name, pyramid[max(pyramid)].first.size_px, 3 * math.prod(full.first.tile_px))
            levels = _levels(pyramid)
            source = functools.partial(Source, mpp_xy=full.first.mpp_xy, icc_profile=full.first.icc_profile)
        except NotImplementedError as error:
            raise unread_kind(path, "DICOM", error) from error
        # A broken length makes pydicom ask for gigabytes at once.
        except (*HEADER_ERRORS, BytesLengthException, InvalidDicomError, MemoryError) as error:
            raise damaged(path, error) from error
        for level in levels:
            opened.callback(level.forget)
        return source(levels=levels, focal_planes=full.planes, close=opened.pop_all().close)


def _scenes(files: Sequence[DicomFile], path: Path) -> list[list[DicomFile]]:
    """The files of each scanned area, largest first."""
    distinct = {file.header.SOPInstanceUID: file for file in files if file.is_level}
    levels = sorted(distinct.values(), key=lambda file: -math.prod(file.size_px))
    if not levels:
        raise ValueError("it holds a label or an overview, and no scan")
    for header in (file.header for file in levels):
        syntax = header.file_meta.TransferSyntaxUID
        if header.SamplesPerPixel != 3 or header.get("NumberOfOpticalPaths", 1) != 1:
            raise multiplex(path)
        if header.BitsAllocated != 8:
            raise NotImplementedError(f"it has {header.BitsAllocated} bits a sample")
        if syntax not in (*JPEG, *UNCOMPRESSED, *uid.JPEG2000TransferSyntaxes):
            raise NotImplementedError(f"it is compressed as {syntax.name}")
    scenes = list[list[DicomFile]]()
    for file in levels:
        fitting = [scene for scene in scenes if _belongs_to(file, scene[0])]
        if fitting:
            min(fitting, key=lambda scene: math.dist(scene[0].origin[:2], file.origin[:2])).append(file)
        elif not scenes or file.mpp_xy == levels[0].mpp_xy:
            scenes.append([file])
    return scenes


def _belongs_to(file: DicomFile, full: DicomFile) -> bool:
    if file.size_px == full.size_px:
        return file.origin[:2] == full.origin[:2]
    return _downsample(file, full) is not None


def _downsample(file: DicomFile, full: DicomFile) -> float | None:
    stated = file.mpp_xy[0] / full.mpp_xy[0] if file.mpp_xy and full.mpp_xy else None
    return downsample_of(file.size_px, full.size_px, file.tile_px, stated)


def _pyramid(files: Sequence[DicomFile]) -> dict[float, StoredLevel]:
    by_downsample = defaultdict(list)
    for file in files:
        by_downsample[_downsample(file, files[0]) or 1.0].append(file)
    return {downsample: StoredLevel(by_downsample[downsample]) for downsample in sorted(by_downsample)}


def _levels(pyramid: dict[float, StoredLevel]) -> list[TiledLevel]:
    levels = []
    for (downsample, stored), next_downsample in zip(pyramid.items(), [*list(pyramid)[1:], math.inf], strict=True):
        width, height = stored.first.size_px
        tile_width, tile_height = stored.first.tile_px
        levels += [
            TiledLevel(
                functools.partial(stored.tile, shrink),
                downsample=downsample * shrink,
                size_px=(width // shrink, height // shrink),
                tile_px=(tile_width // shrink, tile_height // shrink),
            )
            for shrink in shrinks_of(stored.first.size_px, stored.first.tile_px, downsample, next_downsample)
        ]
    return levels
