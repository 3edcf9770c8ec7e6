import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage
from slides import GLASS, MARK, SCAN, dermis, extent_of

from napari_wsi_trust.slide.scope import Scope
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


def tissue_of(thumbnail, tmp_path, mpp=16):
    Image.fromarray(thumbnail.round().clip(0, 255).astype(np.uint8)).save(tmp_path / "a.png")
    with Slide(tmp_path / "a.png") as slide:
        return find_tissue(slide, mpp)


def distance_from(row, col):
    rows, cols = np.mgrid[:100, :300]
    return np.hypot(rows - row, cols - col)


def test_colourless_fat_is_kept_whole_under_a_scanners_bands_and_air_under_the_coverslip_is_not():
    thumbnail = glass()
    thumbnail[SECTION] = dermis(80, 60)
    thumbnail[20:80:4, 100:200] = thumbnail[20:80, 100:200:4] = np.subtract(GLASS, 20)
    thumbnail[80:] = np.subtract(GLASS, 25) + np.random.default_rng(1).normal(0, 1.2, (20, 300, 1))
    thumbnail[..., 0] += 3 * np.sin(np.arange(300) / 6)
    mask = mask_of(thumbnail, mpp=16)
    assert mask[28:72, 28:192].all()
    assert not mask[:, 210:].any()
    assert not mask[88:].any()


def test_a_small_smooth_pool_of_blood_is_not_red_ink():
    thumbnail = glass()
    thumbnail[SECTION], thumbnail[40:60, 50:70] = dermis(80, 60), (200, 40, 55)
    assert mask_of(thumbnail)[40:60, 50:70].all()


@pytest.mark.parametrize("unscanned", [0, 255])
def test_a_small_biopsy_in_a_large_unscanned_area_is_found(unscanned):
    thumbnail = np.full((1000, 1500, 3), float(unscanned))
    thumbnail[:100, :125] = glass()[:, :125]
    thumbnail[SECTION] = dermis(80, 60)
    assert_only_the_section(mask_of(thumbnail, mpp=40))


@pytest.mark.parametrize("ink", [(20, 130, 70), (20, 70, 190), (0, 0, 0), (200, 30, 40)])
def test_a_dot_on_the_section_hides_tissue_and_a_ring_on_the_glass_does_not(tmp_path, ink):
    thumbnail = glass()
    thumbnail[SECTION], thumbnail[35:65, 195:225] = dermis(80, 60), dermis(30, 30)
    dot = distance_from(50, 60) < 20
    ring = np.abs(distance_from(50, 210) - 40) < 7
    thumbnail[dot | ring] = ink
    tissue = tissue_of(thumbnail, tmp_path)
    assert tissue.under_ink[dot].all()
    assert not tissue.under_ink[:, 100:].any()
    assert not (tissue.under_ink & tissue.mask).any()
    assert tissue.under_ink_mm2(16) == pytest.approx(dot.sum() * 0.016**2, rel=0.5)


def test_tissue_under_ink_follows_the_scope(tmp_path):
    thumbnail = glass()
    thumbnail[SECTION] = dermis(80, 60)
    thumbnail[distance_from(50, 60) < 15] = (20, 130, 70)
    tissue = tissue_of(thumbnail, tmp_path)
    left = shapely.box(0, 0, 60, 100).wkt
    kept = Scope(region_wkt=left).applied_to(tissue).under_ink
    rest = Scope(struck_out_wkt=left).applied_to(tissue).under_ink
    assert kept[:, :60].sum() == kept.sum() > 0
    assert np.array_equal(kept ^ rest, tissue.under_ink)


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0], [1, 0, 1]], ids=["light green", "methyl green", "fast green"])
def test_a_green_counterstain_is_tissue(order):
    thumbnail = glass()
    thumbnail[SECTION] = dermis(320, 240)[::4, ::4, order]
    assert_only_the_section(mask_of(thumbnail))


def test_a_fragment_wholly_under_clear_ink_is_known_by_its_grain(tmp_path):
    thumbnail = glass()
    thumbnail[35:65, 45:75] = dermis(120, 120)[::4, ::4]
    thumbnail[(distance_from(50, 60) < 35) | (distance_from(50, 200) < 35)] *= (0.15, 0.7, 0.45)
    under_ink = tissue_of(thumbnail, tmp_path).under_ink
    assert under_ink[40:60, 50:70].all()
    assert not under_ink[:, 100:].any()


@pytest.mark.parametrize(("ink", "cover"), [((70, 40, 160), 1), ((20, 70, 190), 0.7), ((25, 25, 28), 0.7)])
def test_violet_and_half_clear_dots_hide_tissue_too(tmp_path, ink, cover):
    thumbnail = glass()
    thumbnail[10:90, 10:200] = dermis(760, 320)[::4, ::4]
    dot = distance_from(50, 100) < 25
    thumbnail[dot] += cover * (ink - thumbnail[dot])
    tissue = tissue_of(thumbnail, tmp_path)
    assert tissue.under_ink[dot].mean() > 0.9
    assert not tissue.under_ink[distance_from(50, 100) > 32].any()
