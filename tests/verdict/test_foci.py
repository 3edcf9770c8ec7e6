import numpy as np
import pytest
import shapely

from napari_wsi_trust.analysis.windows import Windows
from napari_wsi_trust.model.task import LOWEST_BAR, Earned
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.verdict.foci import SuspicionMap


def map_of(suspicion):
    """Squares of 100 px, which are 50 µm at 0.5 µm/px."""
    return SuspicionMap(Grid(1000, 2000, 100, 20, 20), suspicion, np.ones((20, 20), np.float32), bar=3, outline_level=0)


def test_the_bar_rises_with_the_tissue():
    bars = [Earned(spread=2).bar(tiles) for tiles in (0.1, 1, 500, 10_000)]
    assert bars == pytest.approx([LOWEST_BAR, LOWEST_BAR, 1.44, 2.83], abs=0.01)


def test_foci_reach_to_the_outline_level_and_come_most_suspicious_first():
    suspicion = np.full((20, 20), -6, np.float32)
    suspicion[1:3, 2:10] = 1
    suspicion[1, 2] = 4
    suspicion[10:14, 10:14] = 9
    suspicion[17:, :5] = 2.9
    first, second = map_of(suspicion).foci(0.5, at_least_one=False)
    assert (first.x, first.y, first.width, first.height) == (2000, 3000, 400, 400)
    assert (first.area_mm2, second.area_mm2) == pytest.approx((0.04, 0.04))
    assert second.length_mm == pytest.approx(0.41, abs=0.02)
    assert shapely.from_wkt(second.outline_wkt).contains(shapely.Point(1950, 2200))


def test_a_finding_points_to_a_place_even_under_the_bar():
    suspicion = np.full((20, 20), -np.inf, np.float32)
    suspicion[5, 5:7] = -1, -3
    suspicion[10, :9] = -5
    assert map_of(suspicion).foci(0.5, at_least_one=False) == ()
    [focus] = map_of(suspicion).foci(0.5, at_least_one=True)
    assert (focus.x, focus.y, focus.width) == (1500, 2500, 200)


@pytest.mark.parametrize(("side", "least", "most"), [(1, 1.4, 1.6), (3, 7, 8)])
def test_a_window_favours_a_focus_over_a_lone_square(side, least, most):
    values = np.zeros((12, 12), np.float32)
    values[3 : 3 + side, 3 : 3 + side] = 9
    assert least < Windows(np.ones((12, 12), np.float32), 1).mean(values).max() < most


def test_a_window_holds_only_tissue_and_a_sliver_is_not_judged():
    tissue = np.zeros((12, 12), np.float32)
    tissue[:6] = tissue[10, 10] = 1
    values = np.arange(144, dtype=np.float32).reshape(12, 12)
    windows = Windows(tissue, 1)
    squares, weights = windows.around(5 * 12 + 4)
    assert windows.mean(values)[5, 4] == pytest.approx(weights @ values.ravel()[squares])
    assert squares.max() < 6 * 12
    assert windows.is_judged[:6].all()
    assert not windows.is_judged[6:].any()
