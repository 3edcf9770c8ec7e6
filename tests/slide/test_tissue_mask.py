import numpy as np
import pytest
import tifffile
from scipy import ndimage
from slides import GLASS, MARK, SCAN, dermis, extent_of

from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import find_tissue, tissue_in

SECTION = np.s_[20:80, 20:100]


def glass(colour=GLASS):
    return (colour + np.random.default_rng(0).normal(0, 0.5, (100, 300, 3))).round()


def faded(pixels, strength):
    return GLASS - strength * (GLASS - pixels.astype(float))


def mask_of(thumbnail, mpp=8):
    return tissue_in(thumbnail.round().clip(0, 255).astype(np.uint8), mpp)


def assert_only_the_section(mask):
    assert mask[SECTION].mean() > 0.95
    assert extent_of(mask).tolist() == pytest.approx([20, 20, 100, 80], abs=3)


def test_the_mask_finds_planted_tissue(planted_slide):
    with Slide(planted_slide) as slide:
        tissue = find_tissue(slide, 0.5)
    found = extent_of(tissue.mask) * SCAN.width / tissue.mask.shape[1] + [SCAN.x, SCAN.y] * 2
    assert found == pytest.approx([MARK.x, MARK.y, MARK.right, MARK.bottom], abs=16)


@pytest.mark.parametrize("ink", [(20, 130, 70), (20, 70, 190), (25, 25, 28), (200, 30, 40)])
def test_a_stroke_of_ink_is_left_out_with_its_soft_edges(ink):
    cover = np.zeros((100, 300, 1))
    cover[:, 200:230] = 1
    cover = ndimage.gaussian_filter(cover, 2)
    thumbnail = glass() * (1 - cover) + cover * ink
    thumbnail[SECTION] = dermis(80, 60)
    assert_only_the_section(mask_of(thumbnail))


def test_the_brown_tail_of_a_black_stroke_is_left_out():
    thumbnail = glass()
    thumbnail[SECTION], thumbnail[40:60, 120:280] = dermis(80, 60), np.linspace((20, 16, 12), (112, 100, 84), 160)
    assert_only_the_section(mask_of(thumbnail))


@pytest.mark.parametrize("stain", [(190, 40, 60), (230, 90, 150), (120, 80, 45)], ids=["blood", "eosin", "DAB"])
def test_strong_stains_are_not_taken_for_ink(stain):
    thumbnail = glass()
    thumbnail[SECTION] = stain + np.random.default_rng(0).normal(0, 8, (60, 80, 1))
    assert_only_the_section(mask_of(thumbnail))


def test_faded_tissue_and_fat_are_kept_beside_a_dark_section():
    thumbnail = glass()
    thumbnail[SECTION], thumbnail[20:80, 110:190] = dermis(80, 60), faded(dermis(80, 60), 0.2)
    thumbnail[20:81:10, 210:281] = thumbnail[20:81, 210:281:10] = (236, 208, 226)
    mask = mask_of(thumbnail)
    assert min(mask[20:80, left : left + 80].mean() for left in (20, 110)) > 0.8
    assert mask[30:70, 220:270].all()  # The outermost cells of fat may be lost.
    assert not mask[:15].any()


@pytest.mark.parametrize("cast", [(0.75, 0.92, 0.78), (0.85, 0.85, 0.65), (0.8, 0.9, 1)])
def test_pale_tissue_is_kept_in_a_photograph_with_a_colour_cast(cast):
    thumbnail = glass()
    thumbnail[SECTION] = faded(dermis(80, 60), 0.3)
    assert_only_the_section(mask_of(thumbnail * cast))


def test_faded_tissue_is_not_taken_for_the_glass_where_that_is_pure_white():
    thumbnail = np.full((100, 300, 3), 255.0)
    thumbnail[SECTION] = 255 - 0.2 * (255 - dermis(320, 240)[::4, ::4])
    assert_only_the_section(mask_of(thumbnail))


@pytest.mark.parametrize("unscanned", [0, 255])
def test_a_large_unscanned_area_is_not_tissue_whether_white_or_black(unscanned):
    thumbnail = glass((232, 236, 230))
    thumbnail[SECTION], thumbnail[:, 125:] = dermis(80, 60), unscanned
    assert_only_the_section(mask_of(thumbnail))


def test_an_image_without_glass_is_all_tissue_and_noisy_glass_is_none():
    assert tissue_in(dermis(200, 200), 4).mean() > 0.95
    assert not mask_of(np.random.default_rng(0).normal(235, 2, (200, 200, 3)), 4).any()


def test_a_grey_scan_of_a_stained_section_has_tissue_where_it_is_dark():
    thumbnail = glass()
    thumbnail[SECTION] = dermis(80, 60)
    assert_only_the_section(mask_of(thumbnail[..., [1, 1, 1]]))


@pytest.mark.parametrize("width", [300, 110], ids=["mostly background", "mostly tissue"])
def test_on_a_dark_field_tissue_is_what_shines_and_what_lies_between_nuclei(width):
    thumbnail = glass(3)
    thumbnail[SECTION] += (0, 0, 40) if width < 300 else 0
    thumbnail[20:81:4, 20:101:4] = (5, 10, 200)
    assert_only_the_section(mask_of(thumbnail[:, :width]))


@pytest.mark.parametrize("camera_offset", [0, 100, 2000])
def test_a_sixteen_bit_fluorescence_slide_has_tissue_where_it_shines(tmp_path, camera_offset):
    signal = np.zeros((100, 300))
    signal[SECTION] = 4 * (255 - dermis(80, 60)[..., 1].astype(float))
    counts = np.random.default_rng(0).poisson(np.kron(signal, np.ones((4, 4))) + 5) + camera_offset
    tifffile.imwrite(tmp_path / "a.tif", counts.astype(np.uint16), tile=(128, 128))
    with Slide(tmp_path / "a.tif") as slide:
        assert_only_the_section(find_tissue(slide, 1).mask)
