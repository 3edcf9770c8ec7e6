"""The one reading of an annotation file."""

import json

import pytest
import shapely

from napari_wsi_trust import TrustError
from napari_wsi_trust.annotations.drawing import read_drawing
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.training.cohort.regions import labelled_areas

BOUNDS = Box(0, 0, 2000, 1000)
OUTER = shapely.box(0, 0, 900, 500)
INNER = shapely.box(200, 100, 500, 400)


def feature(geometry, name, **properties):
    return {
        "type": "Feature",
        "geometry": geometry.__geo_interface__,
        "properties": {"classification": name} | properties,
    }


@pytest.fixture
def drawn(tmp_path):
    def drawn(*features):
        (tmp_path / "a.geojson").write_text(json.dumps(features))
        return read_drawing(str(tmp_path / "a.geojson"), BOUNDS)

    return drawn


def sizes(areas):
    return {name: area.area for name, area in areas.items()}


def test_a_tumour_nested_in_benign_tissue_is_kept_and_cut_out_of_it(drawn):
    drawing = drawn(feature(OUTER, "Benign", childObjects=[feature(INNER, "Tumor")]))
    assert [(region.label, region.geometry.area) for region in drawing.regions] == [("Benign", 450e3), ("Tumor", 90e3)]
    assert sizes(drawing.areas_by_class()) == {"benign": 360e3, "tumor": 90e3}


@pytest.mark.parametrize(
    ("outer", "inner", "term"),
    [
        ("Tumor", "Ignore*", "tumor"),
        ("Tumor", "Fold*", "tumor"),
        ("Tumor", "Exclusion", "tumor"),
        ("_0", "_2", "of the row"),
        ("metastases", "normal", "metastases"),
    ],
)
def test_an_exclusion_is_cut_out_for_analysis_and_training_alike(drawn, tmp_path, outer, inner, term):
    assert drawn(feature(OUTER, outer), feature(INNER, inner)).area().area == 360e3
    assert sizes(labelled_areas(tmp_path / "a.geojson", BOUNDS, 1, "of the row")) == {term: 360e3}


def test_qupaths_region_class_excludes_nothing_and_is_no_term(drawn):
    drawing = drawn(feature(OUTER, "Tumor"), feature(INNER, "Region*"))
    assert (drawing.area().area, sizes(drawing.areas_by_class())) == (450e3, {"tumor": 450e3})
    assert drawn(feature(INNER, "Region*")).area().equals(INNER)


def test_normal_tissue_beside_metastases_is_a_term(drawn):
    drawing = drawn(feature(INNER, "metastases"), feature(shapely.box(600, 0, 700, 100), "normal"))
    assert sizes(drawing.areas_by_class()) == {"metastases": 90e3, "normal": 10e3}


def test_exclusions_alone_leave_the_rest_of_the_slide_and_an_island_stays(drawn):
    assert drawn(feature(INNER, "Ignore*")).area().area == 2e6 - 90e3
    assert drawn(feature(OUTER, "Ignore*"), feature(INNER, "Tumor")).area().equals(INNER)
    with pytest.raises(TrustError, match="no area of your own"):
        drawn(feature(OUTER, "Model suggests tumor")).area()


@pytest.mark.parametrize("kind", [{"objectType": "cell"}, {"object_type": "detection"}, {"objectType": "tile"}])
def test_detections_are_regions_only_where_nothing_was_drawn(drawn, kind):
    drawing = drawn(feature(OUTER, "Tumor"), feature(INNER, "Positive", **kind))
    assert sizes(drawing.areas_by_class()) == {"tumor": 450e3}
    assert drawing.left_out == "Left out 1 cell(s) or detection(s) in a.geojson."
    assert sizes(drawn(feature(INNER, "Tumor", **kind)).areas_by_class()) == {"tumor": 90e3}
