"""The feature files of CLAM, TRIDENT and STAMP, and our own in TRIDENT's layout."""

import pickle
from dataclasses import dataclass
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
# By the convention that 10x is 1 µm/px.
MAGNIFICATION_AT_1_MPP = 10


@dataclass(frozen=True)
class FeatureBag:
    kind: FeatureKind
    #: [rows, width]
    features: NDArray[np.floating]
    #: [rows, 2]: each tile's (x, y), in the unit of `tile_side`. Both are None unless the file gives both.
    corners: NDArray[np.floating] | None = None
    tile_side: float | None = None
    #: If not, the unit is µm.
    is_in_pixels: bool = True


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in FEATURE_SUFFIXES and not path.name.lower().endswith(RESULT_SUFFIX)


def read_bag(path: Path) -> FeatureBag:
    if not path.exists():
        raise TrustError(f"{path} does not exist; check the path.")
    with path.open("rb") as stream:
        try:
            bag = _read_pt(path) if path.suffix.lower() == ".pt" else _read_h5(h5py.File(stream), path)
        except (OSError, ValueError, TypeError, AttributeError, RuntimeError, EOFError, pickle.PickleError) as error:
            raise TrustError(f"{path.name} is damaged or is not a feature file; extract it again.") from error
    if not np.isfinite(bag.features).all():
        raise TrustError(f"{path.name} holds features that are NaN or infinite; extract it again.")
    return bag


def _read_pt(path: Path) -> FeatureBag:
    import torch

    features = torch.load(path, map_location="cpu", weights_only=True).detach()
    _require_bag(features.shape, path)
    return FeatureBag(FeatureKind(width=features.shape[1]), features.float().numpy())


def _read_h5(file: h5py.File, path: Path) -> FeatureBag:
    with file:
        features = file.get("features", file.get("feats"))
        if features is None:
            raise TrustError(f"{path.name} holds no features; use the file from the step that extracts them.")
        _require_bag(features.shape, path)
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
            width=features.shape[1],
            encoder=stated.get("encoder", stated.get("extractor")),
            tile_um=tile_um and float(tile_um),
            spec=EncoderSpec.model_validate_json(stated["encoder_spec"]) if "encoder_spec" in stated else None,
        )
        values = features[()] if features.dtype == np.float16 else features[()].astype(np.float32, copy=False)
        if side and coords and coords.shape == (len(values), 2):
            return FeatureBag(kind, values, coords[()].astype(float), float(side), is_in_pixels)
        return FeatureBag(kind, values)


def _require_bag(shape: tuple[int, ...], path: Path) -> None:
    if len(shape) != 2 or not all(shape):
        raise TrustError(f"{path.name} holds features of shape {tuple(shape)}; it needs a row for each tile.")
    if shape[0] * shape[1] > LARGEST_BAG_VALUES:
        raise TrustError(f"{path.name} holds over {LARGEST_BAG_VALUES:,} values; extract fewer or larger tiles.")


def write_bag(bag: FeatureBag, path: Path, slide_attributes: dict[str, Any]) -> None:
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
