"""A slide's tissue, cut into fields at each rung of a ladder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from PIL import Image

from napari_wsi_trust.analysis.cache import Batches, cache_path, cached_tissue, encoder_key, file_key
from napari_wsi_trust.analysis.fields import FieldSource
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.nn.config import EncoderSpec
from napari_wsi_trust.nn.encoder import Encoder
from napari_wsi_trust.nn.ladder import Ladder, LadderSetting
from napari_wsi_trust.result.types import SlideRecord
from napari_wsi_trust.slide.formats import fingerprint
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue import THUMBNAIL_LONGEST_PX, TissueMask, find_tissue

STORED_THUMBNAIL_PX = 768


class TissueFields:
    def __init__(
        self,
        slide: Slide,
        mpp: float,
        ladder: LadderSetting,
        encoders: Sequence[Encoder],
        *,
        region: shapely.Geometry | None = None,
        cached: bool = False,
    ) -> None:
        """There is an encoder for each rung. With `region`, only the tissue inside it counts."""
        spec = encoders[0].spec
        self.slide, self.mpp, self.ladder = slide, mpp, _ladder_on(slide, mpp, ladder, spec)
        if not self.ladder.rungs_resolved(mpp):
            raise ScaleError(
                f"{slide.path.name} is too coarse at {mpp:.3g} µm/px; check the scale, "
                f"or use a scan at {magnification_label(self.ladder.mpps[-1])} or finer."
            )
        self.mask = (cached_tissue if cached else find_tissue)(slide, mpp)
        if region:
            self.mask = _inside(self.mask, region)
        self.sources: list[FieldSource] = []
        grid, within = Grid.covering(slide.bounds, spec.field_px * self.ladder.mpps[0] / mpp), None
        slide_key = (file_key(slide.path), mpp, region and region.wkb) if cached else None
        for encoder, cells_per_side in zip(encoders, self.ladder.cells_per_side, strict=True):
            source = FieldSource(slide, self.mask, encoder, grid, cells_per_side, within)
            if slide_key and not encoder.is_tuned:
                source.keep_in(Batches(cache_path("fields", slide_key, encoder_key(encoder), grid, cells_per_side)))
            self.sources.append(source)
            grid, within = source.cell_grid, source.cell_tissue > 0
        if not self.sources[-1].field_tissue.any():
            if self.mask.damage:
                raise self.undecodable()
            raise TrustError(f"No tissue was found on {slide.path.name}; check that it is the right slide and scale.")

    def undecodable(self) -> TrustError:
        name = self.slide.path.name
        return TrustError(f"The pixels of {name} cannot be decoded; copy or export it again as 8-bit RGB.")

    def record(self) -> SlideRecord:
        finest = self.sources[-1]
        # As fine as the mask, so that overlays follow the tissue's edge and not the cells'.
        parts = int(np.clip(THUMBNAIL_LONGEST_PX // max(finest.cell_grid.shape), 1, 14))
        grid = finest.cell_grid.split(parts)
        is_tissue_cell = (finest.cell_tissue > 0).repeat(parts, axis=0).repeat(parts, axis=1)
        shrink = -(-max(self.mask.thumbnail.shape) // STORED_THUMBNAIL_PX)
        return SlideRecord(
            path=self.slide.path.resolve(),
            fingerprint=fingerprint(self.slide.path),
            mpp=self.mpp,
            bounds=self.slide.bounds,
            thumbnail=np.asarray(Image.fromarray(self.mask.thumbnail).reduce(shrink)),
            tissue=(self.mask.shares(grid) > 0.4) & is_tissue_cell,
            tissue_grid=grid,
        )


def _ladder_on(slide: Slide, mpp: float, setting: LadderSetting, spec: EncoderSpec) -> Ladder:
    if setting != "thumbnail":
        return Ladder(setting)
    # One pixel more, so that rounding never starts a second field.
    whole_slide_mpp = (max(slide.bounds.width, slide.bounds.height) + 1) * mpp / spec.field_px
    return Ladder((whole_slide_mpp, whole_slide_mpp / spec.tokens_per_side))


def _inside(tissue: TissueMask, region: shapely.Geometry) -> TissueMask:
    box, (rows, cols) = tissue.box, np.nonzero(tissue.mask)
    x = box.x + (cols + 0.5) * box.width / tissue.mask.shape[1]
    y = box.y + (rows + 0.5) * box.height / tissue.mask.shape[0]
    mask = np.zeros_like(tissue.mask)
    mask[rows, cols] = shapely.contains_xy(region, x, y)
    return replace(tissue, mask=mask)
