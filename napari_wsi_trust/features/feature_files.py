"""The feature files of CLAM, TRIDENT and STAMP, and our own in TRIDENT's layout."""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.files import buffered
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.result.store import RESULT_SUFFIX

FEATURE_SUFFIXES = (".h5", ".hdf5", ".pt")
LARGEST_BAG_VALUES = 500_000_000
CLAM_WIDTH = 1024
CLAM_IS_RESNET = {"resnet50": True, "resnet50_trunc": True, "uni": False, "uni_v1": False}
# By the convention that 10x is 1 µm/px.
MAGNIFICATION_AT_1_MPP = 10


@dataclass(frozen=True)
class FeatureBag:
    """The features of one slide's tiles."""

    kind: FeatureKind
    #: [rows, width]
    features: NDArray[np.floating]
    #: [rows, 2]: each tile's (x, y), in the unit of `tile_side`. Both are None unless the file gives both.
    corners: NDArray[np.floating] | None = None
    tile_side: float | None = None
    #: If not, the unit is µm.
    is_in_pixels: bool = True


def is_feature_file(path: Path) -> bool:
    """Whether a path is named as a feature file is."""
    return path.suffix.lower() in FEATURE_SUFFIXES and not path.name.lower().endswith(RESULT_SUFFIX)


def read_bag(path: Path, encoder: str | None = None) -> FeatureBag:
    """Read a feature file. `encoder` names what made it, and holds only if the file names nothing, as with CLAM."""
    if not path.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    with path.open("rb") as stream:
        try:
            bag = _read_pt(path) if path.suffix.lower() == ".pt" else _read_h5(h5py.File(stream), path)
        except pickle.UnpicklingError as error:
            raise TrustError(f"{path.name} is not a plain array of features; use the tool's .h5 file.") from error
        except (OSError, ValueError, TypeError, AttributeError, RuntimeError, EOFError, pickle.PickleError) as error:
            raise TrustError(f"{path.name} is damaged or is not a feature file; extract it again.") from error
    if not np.isfinite(bag.features).all():
        raise TrustError(f"{path.name} holds features that are NaN or infinite; extract it again.")
    return _named(bag, encoder, path) if encoder and not bag.kind.encoder else bag


def _named(bag: FeatureBag, encoder: str, path: Path) -> FeatureBag:
    """CLAM's ResNet-50 and UNI both give 1024 values, but a ResNet's come out of a ReLU and are never negative."""
    is_from_resnet = bool((bag.features >= 0).all())
    if bag.kind.width == CLAM_WIDTH and encoder in CLAM_IS_RESNET and CLAM_IS_RESNET[encoder] != is_from_resnet:
        found = "no negative values, as from ResNet-50" if is_from_resnet else "negative values, as from UNI"
        raise TrustError(f"{path.name} is not from {encoder}: it has {found}; extract all files with one encoder.")
    return replace(bag, kind=bag.kind.model_copy(update={"encoder": encoder}))


def _read_pt(path: Path) -> FeatureBag:
    import torch

    # TRIDENT saves a NumPy array. Nothing is unpickled but tensors and what makes an array of floats.
    rebuild: Any = np.zeros(0).__reduce__()[0]
    rebuilders = [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    floats = [type(np.dtype(kind)) for kind in (np.float16, np.float32, np.float64)]
    allowed: list[Any] = [*rebuilders, np.ndarray, np.dtype, *floats]
    with torch.serialization.safe_globals(allowed):
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(loaded, torch.Tensor | np.ndarray):
        raise TrustError(f"{path.name} holds a {type(loaded).__name__} and not one array; use the tool's .h5 file.")
    rows, width = _bag_shape(loaded.shape, path)
    return FeatureBag(FeatureKind(width=width), torch.as_tensor(loaded).detach().float().numpy().reshape(rows, width))


def _read_h5(file: h5py.File, path: Path) -> FeatureBag:
    with file:
        features = file.get("features", file.get("feats"))
        if features is None:
            raise TrustError(f"{path.name} holds no features; use the file from the step that extracts them.")
        rows, width = _bag_shape(features.shape, path)
        coords = file.get("coords")
        stated: dict[str, Any] = {**(coords.attrs if coords else {}), **features.attrs, **file.attrs}
        stated = {key: value.decode() if isinstance(value, bytes) else value for key, value in stated.items()}
        tile_um = side = stated.get("tile_size_um", stated.get("tile_size"))
        is_in_pixels = stated.get("unit") != "um"
        if is_in_pixels:
            side = stated.get("patch_size_level0")
            if "target_magnification" in stated and "patch_size" in stated:
                tile_um = float(stated["patch_size"]) * MAGNIFICATION_AT_1_MPP / float(stated["target_magnification"])
        kind = FeatureKind(
            width=width,
            encoder=stated.get("encoder", stated.get("extractor")),
            tile_um=tile_um and float(tile_um),
            spec=EncoderSpec.model_validate_json(stated["encoder_spec"]) if "encoder_spec" in stated else None,
        )
        values = features[()] if features.dtype == np.float16 else features[()].astype(np.float32, copy=False)
        values = values.reshape(rows, width)
        if side and coords and _without_ones(coords.shape) == (rows, 2):
            return FeatureBag(kind, values, coords[()].reshape(rows, 2).astype(float), float(side), is_in_pixels)
        return FeatureBag(kind, values)


def _without_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Some tools keep a batch axis of length 1."""
    while len(shape) > 2 and 1 in shape[:-1]:
        index = shape.index(1)
        shape = shape[:index] + shape[index + 1 :]
    return tuple(shape)


def _bag_shape(stored: tuple[int, ...], path: Path) -> tuple[int, int]:
    shape = _without_ones(stored)
    if len(shape) != 2 or not all(shape):
        raise TrustError(f"{path.name} holds features of shape {tuple(stored)}; it needs a row for each tile.")
    if shape[0] * shape[1] > LARGEST_BAG_VALUES:
        raise TrustError(f"{path.name} holds over {LARGEST_BAG_VALUES:,} values; extract fewer or larger tiles.")
    return shape[0], shape[1]


def write_bag(bag: FeatureBag, path: Path, slide_attributes: dict[str, Any]) -> None:
    """Write features that this package made, in TRIDENT's layout."""
    assert bag.kind.spec and bag.kind.tile_um and bag.corners is not None and bag.tile_side
    with buffered(path) as stream, h5py.File(stream, "w") as file:
        file.create_dataset("features", data=bag.features).attrs.update(
            encoder=bag.kind.encoder, encoder_spec=bag.kind.spec.model_dump_json()
        )
        file.create_dataset("coords", data=bag.corners.round().astype(np.int64)).attrs.update(
            slide_attributes,
            patch_size=bag.kind.spec.field_px,
            patch_size_level0=round(bag.tile_side),
            target_magnification=MAGNIFICATION_AT_1_MPP * bag.kind.spec.field_px / bag.kind.tile_um,
            overlap=0,
        )
