import gzip
import json
import math
import zipfile

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from slides import MARK, SCAN

from napari_wsi_trust import TrustError
from napari_wsi_trust.annotations import read
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import write_export
from napari_wsi_trust.result.review import Review
from napari_wsi_trust.slide.geometry import Box

WHOLE = Box(0, 0, 5000, 5000)
SQUARE = Box(10, 20, 100, 100).corners()
POLYGON = {"type": "Polygon", "coordinates": [[*SQUARE, SQUARE[0]]]}


def feature(geometry=POLYGON, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def asap(points, kind="Polygon", group="Tumor"):
    vertices = "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(points))
    annotation = f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{vertices}</Coordinates></Annotation>'
    return f"<ASAP_Annotations><Annotations>{annotation}</Annotations></ASAP_Annotations>"


def scope_region(points, kind=0, negative=0, text=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}"><Vertices>{vertices}</Vertices></Region>'


def scope_layer(*regions, name="Tumor", attribute="Description"):
    attributes = f'<Attributes><Attribute Name="{attribute}" Value=""/></Attributes>'
    return f'<Annotation Name="{name}">{attributes}<Regions>{"".join(regions)}</Regions></Annotation>'


def imagescope(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Reads text as an XML file, and anything else as GeoJSON."""
    folder = tmp_path_factory.mktemp("注釈 é")

    def load(content, bounds=WHOLE, **options):
        is_xml = isinstance(content, str)
        path = folder / ("a.xml" if is_xml else "a.geojson")
        path.write_text(content if is_xml else json.dumps(content), encoding="utf-8")
        return read_regions(path, bounds, **options)

    return load


@pytest.mark.parametrize(
    ("document", "label"),
    [
        ([feature(classification={"name": "Tumor", "colorRGB": -1}, measurements=[])], "Tumor"),
        (feature(object_type="annotation", classification="Tumör "), "Tumör "),
        ({"type": "FeatureCollection", "features": [feature(classification={"names": ["A", "B"]})]}, "A: B"),
        (feature(objectType="cell", name="no class", measurements={"a": math.nan, "b": "NaN"}), None),
        ({"type": "Feature", "geometry": POLYGON, "properties": None}, None),
        ([feature(None), feature(classification=None)], None),
        ({"type": "GeometryCollection", "geometries": [POLYGON]}, None),
        (POLYGON, None),
        (
            feature(classification={"name": "1+", "parentClass": {"name": "B", "parentClass": {"name": "A"}}}),
            "A: B: 1+",
        ),
        ({"type": "Feature", "properties": {"objectType": "root", "childObjects": [feature()]}}, None),
        (feature(None, childObjects=[feature(None, childObjects=[feature(classification="Tumor")])]), "Tumor"),
    ],
)
def test_every_qupath_dialect_gives_the_same_square(load, document, label):
    (region,) = load(document)
    assert (region.geometry.bounds, region.geometry.area, region.label) == ((10, 20, 110, 120), 10_000, label)


def test_packed_geojson_reads_like_plain(load, tmp_path):
    (tmp_path / "a.geojson.GZ").write_bytes(gzip.compress(json.dumps(POLYGON).encode("utf-8-sig")))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps(POLYGON))
        archive.writestr("__MACOSX/._a.geojson", "resource fork")
    assert read_regions(tmp_path / "a.geojson.GZ", WHOLE) == read_regions(tmp_path / "a.zip", WHOLE) == load(POLYGON)


def test_only_qupath_counts_from_the_scanned_area(load):
    assert load(POLYGON, SCAN)[0].geometry.bounds[:2] == (SCAN.x + 10, SCAN.y + 20)
    assert load(POLYGON, SCAN, uncropped=True)[0].geometry.bounds[:2] == (10, 20)
    assert load(asap(SQUARE), SCAN)[0].geometry.bounds[:2] == (10, 20)


def test_imagescopes_xml_is_refused_where_the_scanned_area_is_offset(load):
    with pytest.raises(TrustError, match="may swap the axes"):
        load(imagescope(scope_layer(scope_region(SQUARE))), SCAN)


@pytest.mark.parametrize("uncropped", [False, True])
def test_our_export_returns_to_its_place_as_suggestions(load, planted_result, tmp_path, uncropped):
    write_export([Contents.of_result(planted_result, Review())], "qupath", tmp_path / "a.geojson", uncropped=uncropped)
    regions = read_regions(tmp_path / "a.geojson", SCAN, uncropped=uncropped)
    assert any(
        0 < region.geometry.area < 1e6 and region.geometry.intersects(shapely.Polygon(MARK.corners()))
        for region in regions
    )
    assert regions[-1].geometry.equals(shapely.Polygon(SCAN.corners()))
    assert all(region.is_suggestion for region in regions)
    assert not any(region.is_suggestion for region in load([POLYGON, feature(classification="Tumor")]))


def test_points_and_lines_keep_their_kind(load):
    documents = {
        "Point": [{"type": "Point", "coordinates": [10, 20, 3]}, asap(SQUARE[:1], "Dot")],
        "MultiPoint": [{"type": "MultiPoint", "coordinates": SQUARE}, asap(SQUARE, "PointSet")],
        "LineString": [
            {"type": "LineString", "coordinates": SQUARE},
            asap(SQUARE[:2], "Measurement"),
            imagescope(scope_layer(scope_region(SQUARE[:2], kind=3))),
        ],
    }
    for kind, alike in documents.items():
        assert {(r.geometry.geom_type, r.geometry.has_z) for each in alike for r in load(each)} == {(kind, False)}


def test_crossing_outlines_keep_all_that_they_enclose(load):
    bow_tie, twice_round = [(0, 0), (10, 10), (10, 0), (0, 10)], SQUARE * 2
    spur = [*SQUARE, SQUARE[0], (0, 0)]
    assert [load(asap(ring))[0].geometry.area for ring in (bow_tie, twice_round, spur)] == [50, 10_000, 10_000]
    assert load(asap(spur))[0].geometry.geom_type == "Polygon"


def test_a_hole_and_its_island_are_read_alike_from_both_formats_that_have_them(load):
    hole, island = Box(30, 40, 50, 50).corners(), Box(40, 50, 10, 10).corners()
    (expected,) = load({"type": "MultiPolygon", "coordinates": [[SQUARE, hole], [island]]})
    layer = scope_layer(scope_region(SQUARE, kind=1), scope_region(hole, negative=1), scope_region(island))
    ring, inside, other_layer = load(imagescope(layer, scope_layer(scope_region(SQUARE))))
    assert expected.geometry.area == 10_000 - 2500 + 100
    assert ring.geometry.union(inside.geometry).equals(expected.geometry)
    assert other_layer.geometry.area == 10_000


def test_an_imagescope_ellipse_fills_the_box_between_its_two_corners(load):
    (region,) = load(imagescope(scope_layer(scope_region([(300, 20), (100, 120)], kind=2))))
    assert region.geometry.bounds == pytest.approx((100, 20, 300, 120))
    assert region.geometry.area == pytest.approx(math.pi * 100 * 50, rel=1e-3)


def test_xml_labels_are_found_where_people_type_them(load):
    plain, noted = scope_region(SQUARE), scope_region(SQUARE, text="Note")
    layers = [scope_layer(noted), scope_layer(noted, name=""), scope_layer(plain, name="", attribute="CaP")]
    regions = load(imagescope(*layers, scope_layer(plain, name="")))
    assert [region.label for region in regions] == ["Tumor", "Note", "CaP", None]
    assert [load(asap(SQUARE, group=group))[0].label for group in ("A &amp; B", "None")] == ["A & B", None]


def test_decimal_commas_are_read(load):
    assert load(asap([("1,5", "2,25")], "Dot"))[0].geometry == shapely.Point(1.5, 2.25)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=9))
def test_any_outline_is_the_same_valid_area_in_every_format(load, ring):
    regions = load(feature({"type": "Polygon", "coordinates": [ring]}, classification="Tumor"))
    assert regions == load(asap(ring)) == load(imagescope(scope_layer(scope_region(ring))))
    for region in regions:
        assert region.geometry.is_valid
        assert 0 < region.geometry.area <= shapely.MultiPoint(ring).convex_hull.area + 1e-9


KINDS = ["Feature", "FeatureCollection", "Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString"]
scraps = st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=2), st.lists, max_leaves=12)
shapes = st.fixed_dictionaries({"type": st.sampled_from(KINDS), "coordinates": scraps, "features": scraps})
damaged_xml = st.builds(
    lambda text, at, scrap: text[:at] + scrap + text[at + 1 :],
    st.sampled_from([asap(SQUARE), imagescope(scope_layer(scope_region(SQUARE, kind=2)))]),
    st.integers(0, 300),
    st.sampled_from(["", "<", "e99", "nan", '"']),
)


@pytest.mark.parametrize("documents", [shapes, st.builds(feature, shapes, classification=scraps), damaged_xml])
@given(st.data())
def test_any_file_gives_valid_regions_or_one_sentence(load, documents, data):
    try:
        assert all(region.geometry.is_valid for region in load(data.draw(documents)))
    except TrustError as error:
        assert "\n" not in str(error)
        assert "export it as" in str(error)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e "Tumor">]>' + asap(SQUARE, group="&e;"), "never expanded"),
        ("", "it is empty"),
        ("<html/>", "starts with <html>"),
        (asap([("nan", 1)], "Dot"), "not a position"),
        (asap(SQUARE).replace(' Y="20"', ""), "'Y' is missing"),
        (imagescope(scope_layer(scope_region(SQUARE, kind="Polygon"))), "no region type"),
        ({"images": []}, "other than GeoJSON"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(TrustError, match=cause):
        load(content)


def test_a_file_past_the_limit_is_refused_packed_or_not(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "LARGEST_FILE_MB", 1)
    content = b" " * 10**6 + b"[]"
    (tmp_path / "a.json").write_bytes(content)
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.geojson", content)
    for name in ("a.json", "a.gz", "a.zip"):
        with pytest.raises(TrustError, match="over 1 MB"):
            read_regions(tmp_path / name, WHOLE)
