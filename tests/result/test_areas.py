"""Maps of squares as areas and outlines."""

import itertools

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from napari_wsi_trust.result.areas import NO_CLASS, ClassMap
from napari_wsi_trust.slide.geometry import Grid

NAMES = ("a", "b", "c")


@given(arrays(np.int8, (6, 7), elements=st.integers(0, 2)), arrays(float, (6, 7), elements=st.floats(0, 1)))
def test_areas_add_up_to_the_tissue_and_outlines_are_valid_and_apart(classes, tissue):
    found = ClassMap(Grid(30, 50, 200, 6, 7), 0.5, NAMES, classes, tissue)
    assert sum(found.areas_mm2().values()) == pytest.approx(tissue.sum() * 0.01)
    outlines = [found.outline(name) for name in NAMES]
    assert all(shapely.is_valid(outlines))
    assert all(one.intersection(other).area < 1e-6 for one, other in itertools.combinations(outlines, 2))


def test_a_planted_block_has_its_place_and_area_also_inside_an_outline():
    classes = np.full((100, 100), NO_CLASS, np.int8)
    classes[10:50, 20:100] = 1
    found = ClassMap(Grid(300, 500, 20, 100, 100), 0.5, NAMES, classes, np.ones((100, 100), bool))
    assert found.areas_mm2() == pytest.approx({"a": 0, "b": 0.32, "c": 0})
    assert found.outline("b").bounds == (700, 700, 2300, 1500)
    assert found.outline("b").area == pytest.approx(1600 * 800, rel=0.001)
    assert found.outline("a").is_empty
    assert found.areas_mm2(shapely.Point(1200, 700).buffer(300))["b"] == pytest.approx(np.pi * 0.15**2 / 2, rel=0.01)
    for nowhere in (shapely.box(-90, -90, -10, -10), shapely.Polygon()):
        assert found.areas_mm2(nowhere)["b"] == 0
