"""A slide's tissue mask and embedded tiles, kept on disk between runs."""

import hashlib
import uuid
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.files import atomic
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import TissueMask, find_tissue


def cache_path(kind: str, *key: object) -> Path:
    """The release is part of every key, since it decides how pixels are read and tissue is found."""
    name = hashlib.sha256(repr((version("napari-wsi-trust"), key)).encode()).hexdigest()[:32]
    return platformdirs.user_cache_path("napari-wsi-trust") / kind / name


def file_key(path: Path) -> tuple[str, int]:
    """The fingerprint only samples a file, so its time of change counts too."""
    return fingerprint(path), path.stat().st_mtime_ns


def encoder_key(encoder: Encoder) -> tuple[object, ...]:
    return encoder.spec.model_dump_json(), encoder.arithmetic, encoder.rolls_out


def read_tensors(path: Path) -> dict[str, Tensor] | None:
    """None if the entry is absent, or was cut short by a power failure."""
    try:
        return load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        return None


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors))


class Batches:
    """A folder that only grows, by one file for each batch."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self) -> list[dict[str, Tensor]]:
        return list(filter(None, map(read_tensors, sorted(self._folder.glob("*.safetensors")))))

    def add(self, batch: dict[str, Tensor]) -> None:
        write_tensors(self._folder / f"{uuid.uuid4().hex}.safetensors", batch)


def cached_tissue(slide: Slide, mpp: float) -> TissueMask:
    """It may lack its thumbnail, which is not kept."""
    path = cache_path("tissue", file_key(slide.path), mpp)
    if path.exists() and path.stat().st_size:
        with np.load(path) as stored:
            return TissueMask(slide.bounds, stored["mask"], np.zeros((0, 0, 3), np.uint8))
    tissue = find_tissue(slide, mpp)
    if not tissue.damage:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, mask=tissue.mask)
    return tissue
