"""What was worked out for the last slide, so that asking about it again takes no time."""

from collections import defaultdict
from collections.abc import Hashable

from napari_wsi_trust.features.cache import file_key
from napari_wsi_trust.features.tiles import KeptTiles
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import TissueMask, find_tissue, with_sensitivity


class SlideMemory:
    def __init__(self) -> None:
        self._slide_key: Hashable = None
        self._tuned_model: str | None = None
        self._masks: dict[float, TissueMask] = {}
        #: By the encoder and the grid that made them.
        self.tiles: defaultdict[Hashable, KeptTiles] = defaultdict(dict)

    def use_weights_of(self, tuned_model: str | None) -> None:
        """A model that tuned its encoder, named by its digest, shares tiles with no other."""
        if tuned_model != self._tuned_model:
            self.tiles.clear()
            self._tuned_model = tuned_model

    def tissue(self, slide: Slide, mpp: float, sensitivity: float = 1.0) -> TissueMask:
        """Asking for another slide's forgets all of this one."""
        slide_key = slide.path, file_key(slide.path), mpp
        if slide_key != self._slide_key:
            self.tiles.clear()
            self._masks = {1.0: find_tissue(slide, mpp)}
            self._slide_key = slide_key
        if sensitivity not in self._masks:
            self._masks[sensitivity] = with_sensitivity(self._masks[1.0], mpp, sensitivity)
        return self._masks[sensitivity]
