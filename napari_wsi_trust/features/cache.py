"""The cache folder: where its entries lie, what names them, and how tensors are kept in it."""

from importlib.metadata import version
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.files import atomic, cache_folder
from napari_wsi_trust.slide.identity import digest_of

# It decides how pixels are read and tissue is found, so it is part of every key.
RELEASE = version("napari-wsi-trust")


def cache_name(*key: object) -> str:
    """Return a file name that stands for the key."""
    return digest_of(RELEASE, key)[:32]


def cache_path(kind: str, *key: object) -> Path:
    """Return the place of an entry, in a folder that only the user can enter."""
    return cache_folder() / kind / cache_name(*key)


def encoder_key(encoder: Encoder) -> tuple[object, ...]:
    """Return all that decides an encoder's features, fine-tuned weights included."""
    key = encoder.spec.model_dump_json(), encoder.arithmetic, encoder.rolls_out
    return (*key, encoder.tuning_key) if encoder.is_tuned else key


def read_tensors(path: Path) -> dict[str, Tensor] | None:
    """Read an entry. None if it is absent, or was cut short by a power failure."""
    try:
        return load(path.read_bytes())
    except (OSError, SafetensorError):
        return None


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write an entry, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors))
