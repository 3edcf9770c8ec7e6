"""`wsi-trust embed`: a feature for every tile of tissue."""

from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import torch
from tqdm import tqdm

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.features.feature_files import MAGNIFICATION_AT_1_MPP, FeatureBag, write_bag
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.files import stem_of
from napari_wsi_trust.model.config import FeatureKind
from napari_wsi_trust.nn.trusted.pooling import substantial
from napari_wsi_trust.slide.readers.formats import fingerprint
from napari_wsi_trust.slide.slide import Slide

# Going down each column of a band of rows, the file's tiles that two rows share are decoded once.
BAND_ROWS = 8
# Cores fall idle at the end of each batch, and here nobody waits to see one.
BATCH_TILES = 64
#: The key of the work, by which a later run can tell that it is done.
KEY_ATTRIBUTE = "work"
#: The slide, scales and encoder. A file is replaced only by one that has the same, whatever release wrote it.
SOURCE_ATTRIBUTE = "made_from"


def feature_file_of(slide: Path, folder: Path) -> Path:
    """Return where a slide's features go. Sheets find them by the slide's name, so there is no second choice."""
    return folder / f"{stem_of(slide)}.h5"


def embed_slide(
    path: Path, folder: Path, encoder: Encoder, tile_mpp: float, given_mpp: float | None, key: str = ""
) -> Path:
    """Write `<name>.h5` in TRIDENT's layout, and return it."""
    spec = encoder.spec
    with Slide(path) as slide:
        mpp = slide.mpp(given_mpp)
        made_of = f"{fingerprint(path)} {mpp} {tile_mpp} {spec.revision}{spec.first_blocks or ''}"
        out = feature_file_of(path, folder)
        if out.exists() and stated_in(out, SOURCE_ATTRIBUTE) != made_of:
            raise TrustError(f"{out} is from another slide, scale or encoder; remove it, or choose another --out.")
        [source] = Tiling(slide, mpp, (tile_mpp,), [encoder]).sources
        tiles = np.flatnonzero(substantial(torch.from_numpy(source.tile_tissue)).numpy()).tolist()
        cols = source.grid.cols
        in_bands = sorted(tiles, key=lambda tile: (tile // cols // BAND_ROWS, tile % cols))
        with tqdm(total=len(tiles), unit="tile", leave=False, disable=None) as progress:
            for batch in source.batches(in_bands, max(BATCH_TILES, encoder.batch_size)):
                progress.update(len(source.embed(batch)))
    if source.unreadable:
        # A feature file cannot say that tissue is missing, and a negative verdict would rest on it.
        raise TrustError(f"{len(source.unreadable)} tiles of {path.name} cannot be decoded; copy or export it again.")
    features = source.gathered(tiles)[0][:, 0].float().numpy()
    kind = FeatureKind(width=features.shape[1], encoder=spec.name, tile_um=spec.field_px * tile_mpp, spec=spec)
    corners = np.array([(box.x, box.y) for box in map(source.grid.box, tiles)])
    attributes = {
        "name": stem_of(path),
        "level0_width": slide.width,
        "level0_height": slide.height,
        "level0_magnification": MAGNIFICATION_AT_1_MPP / mpp,
        SOURCE_ATTRIBUTE: made_of,
        KEY_ATTRIBUTE: key,
    }
    write_bag(FeatureBag(kind, features, corners, source.grid.step_px), out, attributes)
    return out


def stated_in(path: Path, attribute: str) -> str | None:
    """Return an attribute of a feature file that `embed_slide` wrote, or None."""
    with suppress(OSError, KeyError), path.open("rb") as stream, h5py.File(stream) as file:
        return str(file["coords"].attrs[attribute])
    return None
