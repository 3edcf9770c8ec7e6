"""Teaching a classifier of tissue, and measuring areas with it."""

from pathlib import Path
from typing import TYPE_CHECKING

from napari_wsi_trust.api.arguments import PathLike

if TYPE_CHECKING:
    from napari_wsi_trust.teaching.measurement import Measurement


def teach(
    sheet: PathLike, out: PathLike, *, encoder: str = "dinov2-middle", tile_mpp: float = 1.0, device: str = "auto"
) -> Path:
    """Teach a classifier from classed outlines, and return its folder.

    Args:
        sheet: A CSV or xlsx sheet with the columns `slide`, `region` and perhaps `mpp`.
        out: A new folder for the classifier.
        encoder: A preset, a timm name or a folder.
        tile_mpp: µm per pixel at which it looks.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
    """
    from napari_wsi_trust.training.teach import teach_from_sheet

    teach_from_sheet(Path(sheet), Path(out), encoder=encoder, tile_mpp=tile_mpp, device=device)
    return Path(out)


def measure(
    path: PathLike,
    classifier: PathLike,
    *,
    region: PathLike | None = None,
    mpp: float | None = None,
    device: str = "auto",
) -> "Measurement":
    """Return the area and outline of each taught class on one slide. The classifier is not validated.

    Args:
        path: A slide or an image.
        classifier: A folder that `teach` or the Teach tab saved.
        region: An annotation file, whose areas alone are measured.
        mpp: µm per pixel, in place of what the file states.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
    """
    from napari_wsi_trust.batch.measuring import measure_one

    within = None if region is None else Path(region)
    return measure_one(Path(path).absolute(), Path(classifier).resolve(), region=within, mpp=mpp, device=device)
