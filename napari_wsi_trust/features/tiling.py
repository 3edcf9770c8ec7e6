"""A slide's tissue, cut into tiles at each magnification of a ladder."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.spec import EncoderSpec
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.features.store import SlideStore
from napari_wsi_trust.features.tiles import Describer, TileSource
from napari_wsi_trust.model.ladder import Ladder, LadderSetting
from napari_wsi_trust.result.areas import outline_of
from napari_wsi_trust.result.types import SlideRecord
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.slide.identity import quick_fingerprint
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope, inside
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import THUMBNAIL_LONGEST_PX

STORED_THUMBNAIL_PX = 768


class Tiling:
    """A slide's tissue mask, and a source of tiles for each magnification."""

    def __init__(
        self,
        slide: Slide,
        mpp: float,
        ladder: LadderSetting,
        encoders: Sequence[Encoder],
        *,
        region: shapely.Geometry | None = None,
        scope: Scope = WHOLE_SLIDE,
    ) -> None:
        """There is an encoder for each magnification.

        The tissue inside `region` is taken for a whole case, as training needs. What `scope` leaves out is instead
        missing from the case.
        """
        spec = encoders[0].spec
        self.slide = slide
        self.mpp = mpp
        self.ladder = _ladder_on(slide, mpp, ladder, spec)
        if not self.ladder.resolved_count(mpp):
            raise ScaleError(
                f"{slide.path.name} is too coarse at {mpp:.3g} µm/px; check the scale, "
                f"or use a scan at {magnification_label(self.ladder.mpps[-1])} or finer."
            )
        self._store = SlideStore(slide)
        usual = self._store.tissue(mpp)
        found = self._store.tissue(mpp, scope.sensitivity)
        self.scope = scope
        self.mask = scope.applied_to(found)
        # A lower sensitivity leaves tissue out as surely as an outline does.
        whole = usual.mask | found.mask
        self.left_out_share = int(np.count_nonzero(whole & ~self.mask.mask)) / max(int(np.count_nonzero(whole)), 1)
        if region:
            self.mask = inside(self.mask, region)
        self.sources: list[TileSource] = []
        grid = Grid.covering(slide.bounds, spec.field_px * self.ladder.mpps[0] / mpp)
        within = None
        for encoder, squares_per_side in zip(encoders, self.ladder.squares_per_side, strict=True):
            source = TileSource(slide, self._store, self.mask, encoder, grid, squares_per_side, within)
            self.sources.append(source)
            grid = source.square_grid
            within = source.square_tissue > 0
        if not self.sources[-1].tile_tissue.any():
            if self.mask.damage:
                raise self.undecodable()
            if self.left_out_share:
                raise TrustError(
                    f"No tissue of {slide.path.name} is left to analyse; choose a region on the tissue, "
                    "strike out less, or raise the sensitivity."
                )
            raise TrustError(f"No tissue was found on {slide.path.name}; check that it is the right slide and scale.")

    @property
    def under_ink_mm2(self) -> float:
        """Return the area of the tissue that ink hides."""
        return self.mask.under_ink_mm2(self.mpp)

    @cached_property
    def widest_ink_um(self) -> float:
        """Return the diameter of the largest circle that fits into the tissue that ink hides."""
        if not self.mask.under_ink.any():
            return 0.0
        pixel_um = self.mpp * self.mask.box.width / self.mask.mask.shape[1]
        # Distances run between the centres of pixels, and the edge lies half a pixel nearer.
        return float((2 * ndimage.distance_transform_edt(np.pad(self.mask.under_ink, 1)).max() - 1) * pixel_um)

    def token_sources(self, describer: Describer) -> list[TileSource]:
        """Return the same tiles as `sources`, with a square for each of the encoder's tokens."""
        tokens = self.sources[0].encoder.spec.tokens_per_side
        return [
            TileSource(self.slide, self._store, self.mask, source.encoder, source.grid, tokens, None, describer)
            for source in self.sources
        ]

    def undecodable(self) -> TrustError:
        """Return the error for a slide of which nothing can be read."""
        name = self.slide.path.name
        return TrustError(f"The pixels of {name} cannot be decoded; copy or export it again as 8-bit RGB.")

    def record(self) -> SlideRecord:
        """Describe the slide and its tissue, for a result."""
        finest = self.sources[-1]
        # As fine as the mask, so that overlays follow the tissue's edge and not the squares'.
        parts = int(np.clip(THUMBNAIL_LONGEST_PX // max(finest.square_grid.shape), 1, 14))
        grid = finest.square_grid.split(parts)
        is_tissue_square = (finest.square_tissue > 0).repeat(parts, axis=0).repeat(parts, axis=1)
        shrink = -(-max(self.mask.thumbnail.shape) // STORED_THUMBNAIL_PX)
        return SlideRecord(
            path=self.slide.path.resolve(),
            fingerprint=quick_fingerprint(self.slide.path),
            mpp=self.mpp,
            bounds=self.slide.bounds,
            thumbnail=np.asarray(Image.fromarray(self.mask.thumbnail).reduce(shrink)),
            tissue=(self.mask.shares(grid) > 0.4) & is_tissue_square,
            tissue_grid=grid,
            tissue_mm2=self.mask.area_mm2(self.mpp),
            scope=self.scope,
            stated_mpp=self.slide.stated_mpp,
            left_out_share=self.left_out_share,
            under_ink_wkt=outline_of(self.mask.under_ink, self.mask.box).wkt if self.under_ink_mm2 else None,
        )


def _ladder_on(slide: Slide, mpp: float, setting: LadderSetting, spec: EncoderSpec) -> Ladder:
    if setting != "thumbnail":
        return Ladder(setting)
    # One pixel more, so that rounding never starts a second tile.
    whole_slide_mpp = (max(slide.bounds.width, slide.bounds.height) + 1) * mpp / spec.field_px
    return Ladder((whole_slide_mpp, whole_slide_mpp / spec.tokens_per_side))
