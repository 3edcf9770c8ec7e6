"""However the same tissue is stored, the analysis must say the same."""

import numpy as np
import pytest
from PIL import Image
from slides import (
    GLASS,
    MPP,
    SCAN,
    empty_tiles,
    sample_pixels,
    swapped_profile,
    write_dicom,
    write_leica,
    write_ome,
    write_svs,
    write_tiff,
)

from napari_wsi_trust import analyze


@pytest.fixture(scope="module")
def pixels():
    """Tissue at the corner where the grid of tiles starts, with glass beyond it."""
    pixels = np.full((1280, 1536, 3), GLASS, np.uint8)
    pixels[:850, :1100] = sample_pixels()[-850:, :1100]
    return pixels


@pytest.fixture(scope="module")
def expected(pixels, tmp_path_factory):
    return analyze(write_tiff(tmp_path_factory.mktemp("same") / "a.tiff", pixels), task="colon")


def at_40x(pixels):
    image = Image.fromarray(pixels)
    return np.asarray(image.resize((image.width * 2, image.height * 2), Image.Resampling.LANCZOS))


def in_leica_scan(pixels):
    margins = (0, SCAN.height - pixels.shape[0]), (0, SCAN.width - pixels.shape[1]), (0, 0)
    return np.pad(pixels, margins, constant_values=GLASS)


FORMS = {
    "svs": lambda folder, pixels: write_svs(folder / "a.svs", pixels),
    "svs at 40x": lambda folder, pixels: write_svs(folder / "a.svs", at_40x(pixels), MPP / 2),
    "dicom": write_dicom,
    "ome": lambda folder, pixels: write_ome(folder / "a.ome.tif", pixels),
    "striped": lambda folder, pixels: write_tiff(folder / "a.tif", pixels, factors=[1], tile=None),
    "offset": lambda folder, pixels: write_leica(folder / "a.scn", in_leica_scan(pixels)),
    "transparent": lambda folder, pixels: empty_tiles(write_tiff(folder / "a.tif", pixels, factors=[1]), range(25, 30)),
    "icc": lambda folder, pixels: write_tiff(folder / "a.tif", pixels[..., ::-1], iccprofile=swapped_profile()),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_tissue_gives_the_same_verdict(form, pixels, expected, tmp_path):
    result = analyze(FORMS[form](tmp_path, pixels), task="colon")
    assert result.term == expected.term
    assert result.probabilities == pytest.approx(expected.probabilities, abs=0.05)
