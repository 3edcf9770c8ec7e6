"""What a tiling says of the tissue."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from slides import dermis, write_tiff

from napari_wsi_trust.encoder.encoder import Encoder
from napari_wsi_trust.encoder.presets import DINOV2_MIDDLE
from napari_wsi_trust.features.tiling import Tiling
from napari_wsi_trust.slide.slide import Slide


def test_tissue_under_ink_is_measured_and_outlined(tmp_path):
    with Slide(write_tiff(tmp_path / "a.tiff", dermis(800, 400), mpp=1)) as slide:
        tiling = Tiling(slide, 1, (1,), [Encoder(DINOV2_MIDDLE, "cpu", exact=True)])
        assert (tiling.under_ink_mm2, tiling.record().under_ink_wkt) == (0, None)
        ink = np.zeros((100, 200), bool)
        ink[:25, 50:150] = True
        tiling.mask = replace(tiling.mask, under_ink=ink)
        assert (tiling.under_ink_mm2, tiling.widest_ink_um) == pytest.approx((0.04, 100))
        assert shapely.from_wkt(tiling.record().under_ink_wkt).bounds == (200, 0, 600, 100)
