import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from slides import SCAN, corrupt_tile, dermis, extent_of, write_tiff

from napari_wsi_trust import ScaleError, TrustError
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.slide.tissue.mask import TissueMask
from napari_wsi_trust.viewer.canvas.layers import placement
from napari_wsi_trust.viewer.canvas.pyramid import pyramid

corners, sides = st.floats(0, 1e5), st.floats(50, 1e5)
boxes = st.builds(Box, corners, corners, sides, sides)
SQUARE = Box(2600, 1700, 320, 240)


@pytest.fixture(scope="module")
def square_slide(tmp_path_factory):
    """A black square near the far corner of a pyramid whose level sizes are rounded."""
    pixels = np.full((2051, 3001, 3), 255, np.uint8)
    pixels[SQUARE.y : SQUARE.bottom, SQUARE.x : SQUARE.right] = 0
    return Slide(write_tiff(tmp_path_factory.mktemp("square") / "square.tiff", pixels))


@given(boxes, st.floats(50, 5000), st.sampled_from([2, 4, 8]), st.data())
def test_a_grid_covers_its_box_and_its_squares_stay_in_their_tiles(box, step_px, parts, data):
    grid = Grid.covering(box, step_px)
    assert -1e-6 <= grid.extent.right - box.right < step_px + 1e-6
    assert -1e-6 <= grid.extent.bottom - box.bottom < step_px + 1e-6
    row, col = data.draw(st.integers(0, grid.rows - 1)), data.draw(st.integers(0, grid.cols - 1))
    tile = grid.box(row * grid.cols + col)
    last_square = grid.split(parts).box(((row + 1) * parts - 1) * grid.cols * parts + (col + 1) * parts - 1)
    assert (last_square.right, last_square.bottom) == pytest.approx((tile.right, tile.bottom))


@given(corners, corners, st.floats(1, 4000), st.floats(0.1, 4), st.integers(0, 2000))
def test_a_layers_pixel_edges_meet_the_slides(x, y, step_px, mpp, index):
    def edge(settings, position):
        return np.array(settings["translate"]) + np.array(settings["scale"]) * (np.array(position) - 0.5)

    on_slide = edge(placement(mpp), (y + index * step_px, x + index * step_px))
    assert edge(placement(mpp, x, y, step_px, step_px), (index, index)) == pytest.approx(on_slide, abs=1e-6)


@given(st.floats(2000, 2550), st.floats(1100, 1650), st.floats(0.8, 12))
def test_a_mark_is_read_at_its_place_at_any_scale(square_slide, x, y, step_px):
    side = round(1000 / step_px)
    pixels = square_slide.read(Box(x, y, side * step_px, side * step_px), side, side)
    found = extent_of(pixels[..., 1] < 128) * step_px + [x, y, x, y]
    # A rounded level does not say whether it was cut or stretched, which leaves up to one of its pixels in doubt.
    doubt_px = step_px / 2 + (4 if step_px > 3.9 else 0.5)
    assert found == pytest.approx([SQUARE.x, SQUARE.y, SQUARE.right, SQUARE.bottom], abs=doubt_px)


@given(st.integers(0, 99), st.floats(3, 400))
def test_shares_of_tissue_add_up_to_its_area(seed, step_px):
    box, mask = Box(70, 30, 400, 310), np.random.default_rng(seed).random((20, 30)) < 0.4
    shares = TissueMask(box, mask, None).shares(Grid.covering(box, step_px))
    assert shares.sum() * step_px**2 == pytest.approx(mask.mean() * 400 * 310, rel=1e-3)


spans = st.builds(
    slice, st.none() | st.integers(1650, 1750), st.none() | st.integers(1690, 2100), st.none() | st.integers(1, 9)
)


@given(spans | st.integers(1690, 1710), st.sampled_from([slice(2590, 2610), 2600, slice(-5, None)]))
def test_lazy_levels_index_like_arrays(square_slide, rows, cols):
    expected = np.broadcast_to(np.uint8(255), (2051, 3001, 3)).copy()
    expected[SQUARE.y : SQUARE.bottom, SQUARE.x : SQUARE.right] = 0
    np.testing.assert_array_equal(pyramid(square_slide)[0][rows, cols], expected[rows, cols])


def test_a_pyramid_halves_and_reads_nothing_until_asked(square_slide, monkeypatch):
    monkeypatch.setattr(square_slide, "glance", None)
    assert [level[:, :, :].shape for level in pyramid(square_slide)] == [
        (2051, 3001, 3),
        (1026, 1501, 3),
        (513, 751, 3),
    ]


def test_unscanned_glass_is_white_and_bounds_are_kept(planted_slide):
    with Slide(planted_slide) as slide:
        assert (slide.bounds, slide.mpp()) == (SCAN, 0.5)
        assert slide.read(Box(0, 0, 100, 100), 10, 10).min() == 255


def test_a_corrupt_tile_does_not_spoil_the_others(tmp_path):
    pixels = dermis(512, 256)
    with Slide(corrupt_tile(write_tiff(tmp_path / "a.tiff", pixels), 0)) as slide:
        with pytest.raises(TrustError, match="cannot be decoded"):
            slide.read(Box(0, 0, 256, 256), 256, 256)
        np.testing.assert_array_equal(slide.read(Box(256, 0, 256, 256), 256, 256), pixels[:, 256:])


@pytest.mark.parametrize("suffix", [".png", ".JPG"])
def test_a_plain_images_scale_is_asked_for_whatever_its_dpi(tmp_path, suffix):
    Image.fromarray(dermis(300, 200)).save(tmp_path / f"a{suffix}", dpi=(20000, 20000))
    with Slide(tmp_path / f"a{suffix}") as slide:
        with pytest.raises(ScaleError, match="does not state its scale"):
            slide.mpp()
        assert (slide.width, slide.height, slide.mpp(0.5)) == (300, 200, 0.5)


@pytest.mark.parametrize("mpp", [352.8, 264.6, 0.025])
def test_an_implausible_scale_in_the_file_is_refused_and_can_be_overridden(tmp_path, mpp):
    with Slide(write_tiff(tmp_path / "a.tiff", dermis(300, 300), mpp)) as slide:
        with pytest.raises(ScaleError, match="implausible"):
            slide.mpp()
        assert slide.mpp(0.25) == 0.25


@pytest.mark.parametrize("mpp", [0, -1, float("nan"), float("inf"), 1000])
def test_an_implausible_scale_from_the_user_is_refused(square_slide, mpp):
    with pytest.raises(ScaleError, match="implausible"):
        square_slide.mpp(mpp)


def test_a_long_thin_slide_gets_levels_down_to_one_that_fits_a_texture(tmp_path):
    pixels = np.zeros((64, 40_000, 3), np.uint8)
    with Slide(write_tiff(tmp_path / "a.tiff", pixels, factors=[1])) as slide:
        smallest = np.asarray(pyramid(slide)[-1])
    assert smallest.shape == (1, 625, 3)
    assert not smallest.any()


def test_tiles_are_decoded_once_and_the_oldest_are_forgotten(square_slide, monkeypatch):
    monkeypatch.setattr("napari_wsi_trust.viewer.canvas.tiles.KEPT_TILES", 4)
    level, decoded, glance = pyramid(square_slide)[0], [], square_slide.glance
    monkeypatch.setattr(square_slide, "glance", lambda box, *size: decoded.append(box) or glance(box, *size))
    for rows, cols, count in ((300, 300, 4), (512, 10, 4), (10, 600, 5), (512, 512, 6)):
        pixels = np.asarray(level[:rows, :cols])
        assert len(decoded) == count
        assert np.array_equal(pixels, square_slide.read(Box(0, 0, cols, rows), cols, rows))
