"""OME-Zarr folders, through zarr."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from PIL import Image

from napari_wsi_trust.slide.readers.codecs import CODEC_ERRORS
from napari_wsi_trust.slide.readers.colour import eight_bit, is_bright_field, rgb_order, white_level
from napari_wsi_trust.slide.readers.source import BLACK, WHITE, DecodeError, Source, damaged, multiplex, unread_kind
from napari_wsi_trust.slide.readers.tiled import TiledLevel, downsample_of, require_within_limits
from napari_wsi_trust.slide.scale import MICRONS_IN
from napari_wsi_trust.slide.scenes import chosen_index, describe, is_overview

METADATA_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, FileNotFoundError)
#: Before version 0.3 the axes were always these, and not named.
FIRST_AXES = "tczyx"
SAMPLED_CHUNKS = 16


@dataclass(frozen=True)
class Plane:
    """The middle plane of focus of one level's array, at the first time."""

    array: Any
    axes: list[str]
    #: The indices of the channels, in the order in which they are shown.
    channels: list[int]
    #: The size of a pixel across and down, in the axes' units.
    spacing: tuple[float, float]

    @property
    def size_px(self) -> tuple[int, int]:
        return self.length("x"), self.length("y")

    @property
    def tile_px(self) -> tuple[int, int]:
        return self.array.chunks[self.axes.index("x")], self.array.chunks[self.axes.index("y")]

    def length(self, axis: str) -> int:
        """The array's length along an axis, which is 1 if it has no such axis."""
        return int(self.array.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def samples(self, col: int, row: int) -> NDArray[Any]:
        """One chunk, as [rows, cols, channels]."""
        width, height = self.tile_px
        kept = {"y": slice(row * height, (row + 1) * height), "x": slice(col * width, (col + 1) * width)}
        kept["c"] = slice(None)
        try:
            samples = self.array[tuple((kept | {"z": (self.length("z") - 1) // 2}).get(axis, 0) for axis in self.axes)]
        except CODEC_ERRORS as error:
            raise DecodeError(error) from error
        left = [axis for axis in self.axes if axis in kept]
        ordered = np.transpose(samples, [left.index(axis) for axis in kept if axis in left])
        return np.atleast_3d(ordered)[..., self.channels]

    def spread_sample(self) -> list[NDArray[Any]]:
        """Some samples from all over the plane."""
        cols, rows = (math.ceil(side / tile) for side, tile in zip(self.size_px, self.tile_px, strict=True))
        indices = np.unique(np.linspace(0, cols * rows - 1, SAMPLED_CHUNKS, dtype=int)).tolist()
        return [self.samples(index % cols, index // cols)[::4, ::4].copy() for index in indices]


@dataclass(frozen=True)
class Scene:
    """One multiscale image, with its levels finest first."""

    name: str | None
    planes: list[Plane]
    mpp_xy: tuple[float, float] | None


def open_zarr(path: Path, scene_number: int | None) -> Source:
    """One scene of an OME-Zarr folder."""
    try:
        scenes = _scenes(path)
        names = [describe(scene.name, *scene.planes[0].size_px) for scene in scenes]
        scene = scenes[chosen_index(path, scene_number, names)]
        full = scene.planes[0]
        smallest = scene.planes[-1]
        require_within_limits(path.name, smallest.size_px, math.prod(full.array.chunks) * full.array.dtype.itemsize)
        if full.length("c") not in (1, 3) or (full.length("c") == 1 and full.length("z") * full.length("t") > 1):
            raise multiplex(path)
        samples = smallest.spread_sample()
        white = 255 if full.array.dtype == np.uint8 else white_level(samples)
        if full.length("c") == 3 and (white != 255 or not is_bright_field(samples)):
            raise multiplex(path)
    except (*METADATA_ERRORS, DecodeError) as error:
        raise damaged(path, error) from error
    levels = [
        TiledLevel(
            functools.partial(_tile, plane, white), downsample=downsample, size_px=plane.size_px, tile_px=plane.tile_px
        )
        for plane in scene.planes
        if (downsample := downsample_of(plane.size_px, full.size_px, plane.tile_px, plane.spacing[0] / full.spacing[0]))
    ]
    background = WHITE if white == 255 else BLACK
    planes = full.length("z") * full.length("t")
    return Source(levels=levels, mpp_xy=scene.mpp_xy, background=background, focal_planes=planes)


def zarr_scene_count(path: Path) -> int:
    """How many scenes a folder holds. One that cannot be read counts as one, to fail in its turn."""
    try:
        return len(_scenes(path))
    except Exception:  # Opening it says what is wrong.
        return 1


def _tile(plane: Plane, white: float, col: int, row: int) -> Image.Image | None:
    samples = plane.samples(col, row)
    if samples.shape[-1] == 3 and not samples.any():
        return None  # zarr gives zeros for a chunk that is not on disk.
    pixels = samples if samples.dtype == np.uint8 else eight_bit(samples, white)
    return Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _scenes(path: Path) -> list[Scene]:
    root = zarr.open_group(path, mode="r")
    # bioformats2raw puts each image into a numbered group.
    numbers = sorted((each.name for each in path.iterdir() if each.name.isdecimal()), key=int)
    groups = [root] if "multiscales" in _metadata(root) else [root[number] for number in numbers]
    scenes = [_scene(group, image) for group in groups for image in _metadata(group).get("multiscales", [])[:1]]
    if not scenes:
        raise unread_kind(path, "Zarr", "it is a plate, or has no multiscale image")
    finest_mpp = min((scene.mpp_xy[0] for scene in scenes if scene.mpp_xy), default=None)
    scans = [scene for scene in scenes if not is_overview(scene.name, scene.mpp_xy and scene.mpp_xy[0], finest_mpp)]
    return scans or scenes[:1]


def _metadata(group: Any) -> dict[str, Any]:
    """From version 0.5 on, it is kept under one key."""
    return dict(group.attrs.get("ome", group.attrs))


def _scene(group: Any, image: dict[str, Any]) -> Scene:
    described = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", FIRST_AXES)]
    axes = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in described]
    across = axes.index("x")
    down = axes.index("y")
    labels = [channel.get("label") or "" for channel in _metadata(group).get("omero", {}).get("channels", [])]
    planes = []
    for dataset in image["datasets"]:
        array = group[dataset["path"]]
        steps = [*dataset.get("coordinateTransformations", []), *image.get("coordinateTransformations", [])]
        scale = np.prod([np.ones(len(axes)), *(step["scale"] for step in steps if step["type"] == "scale")], axis=0)
        is_colour = "c" in axes and array.shape[axes.index("c")] == 3
        planes.append(Plane(array, axes, rgb_order(labels) if is_colour else [0], (scale[across], scale[down])))
    planes.sort(key=lambda plane: -plane.size_px[0])
    mpp_x = float(planes[0].spacing[0]) * MICRONS_IN.get(described[across].get("unit", ""), 0)
    mpp_y = float(planes[0].spacing[1]) * MICRONS_IN.get(described[down].get("unit", ""), 0)
    return Scene(image.get("name"), planes, (mpp_x, mpp_y) if mpp_x and mpp_y else None)
