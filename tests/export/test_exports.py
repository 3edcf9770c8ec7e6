import json
import shutil
from dataclasses import asdict, replace
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import box, geometry
from slides import MARK, MARK_IN_SCAN, SCAN
from verdicts import at_the_corner, contents_for

from napari_wsi_trust import TrustError
from napari_wsi_trust.annotations.read import read_regions
from napari_wsi_trust.batch.results import ResultsFolder
from napari_wsi_trust.cli import main
from napari_wsi_trust.export.contents import Contents
from napari_wsi_trust.export.formats import FORMATS, exported_text, write_export
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.review import Review, save_review
from napari_wsi_trust.result.store import load_result, save_result, with_slide_at
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.slide.geometry import Box, Grid
from napari_wsi_trust.slide.regions import Region, repaired

DRAWINGS = ["qupath", "asap", "imagescope"]
RING = box(MARK.x, MARK.y, MARK.x + 300, MARK.y + 300) - box(MARK.x + 100, MARK.y + 100, MARK.x + 200, MARK.y + 200)
REVIEW = Review("naevus", "Seen with a colleague.", (Region(RING, "naevus"),))
HOLED = shapely.box(0, 0, 100, 100) - shapely.MultiPolygon([box(10, 10, 40, 40), box(10, 60, 40, 90)])

points = st.tuples(st.floats(0, 100), st.floats(0, 100))
scribbles = st.lists(points, min_size=3, max_size=12).map(shapely.Polygon)
chessboards = st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=15).map(
    lambda squares: shapely.union_all([box(15 * x, 15 * y, 15 * x + 15, 15 * y + 15) for x, y in sorted(squares)])
)
areas = scribbles | chessboards | scribbles.map(lambda cut: HOLED - repaired([cut])[0])


@pytest.fixture(scope="module")
def planted_result(planted_result):
    """With a diagnosis, whatever the starter says."""
    return replace(planted_result, status=Status.REVIEW)


def export(result, folder):
    return ResultsFolder(folder).save(result)


def export_text(result, review, format):
    return exported_text([contents_for(format, result, review)], format)


def export_as(result, review, format, path, **options):
    write_export([contents_for(format, result, review)], format, path, **options)


def round_trip(result, review, format, folder):
    path = folder / f"a{FORMATS[format].suffix}"
    export_as(result, review, format, path)
    return read_regions(path, contents_for(format, result, review).bounds)


def covered(regions, words):
    return shapely.union_all([region.geometry for region in regions if words in (region.label or "")])


@pytest.mark.parametrize(("uncropped", "mark"), [(False, MARK_IN_SCAN), (True, MARK)])
def test_geojson_lands_on_the_tissue_in_qupaths_frame(planted_result, tmp_path, uncropped, mark):
    export_as(planted_result, Review(), "qupath", tmp_path / "a.geojson", uncropped=uncropped)
    features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert len(features) > len(planted_result.patches) + 1
    for feature in features:
        shape, properties = geometry.shape(feature["geometry"]), feature["properties"]
        assert json.loads(shapely.to_geojson(shape)) == feature["geometry"]  # So the rings were closed.
        assert shape.is_valid
        assert shape.intersection(box(mark.x, mark.y, mark.right, mark.bottom)).area > 0
        assert properties["classification"]["name"].startswith("Model suggests ")
        assert len(properties["classification"]["color"]) == 3
        assert planted_result.status in properties["name"]
        assert planted_result.status in properties["classification"]["name"]
        assert all(isinstance(value, str) for value in properties["metadata"].values())


def test_a_result_file_gives_back_everything(planted_result, tmp_path):
    save_result(planted_result, tmp_path / "a.trust.h5")
    loaded = load_result(tmp_path / "a.trust.h5")
    np.testing.assert_equal(asdict(loaded), asdict(planted_result))
    assert loaded.status is planted_result.status


def test_a_result_follows_its_slide_when_both_move(planted_result, tmp_path):
    export(with_slide_at(planted_result, tmp_path / "case" / "a.scn"), tmp_path / "case" / "out")
    shutil.move(tmp_path / "case", tmp_path / "archive")
    assert load_result(tmp_path / "archive" / "out" / "a.trust.h5").slide.path == tmp_path / "archive" / "a.scn"


def test_a_newer_or_foreign_result_file_is_refused(planted_result, tmp_path):
    path = tmp_path / "a.trust.h5"
    save_result(planted_result, path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(TrustError, match="newer"):
        load_result(path)
    path.write_text("notes")
    with pytest.raises(TrustError, match="not a result file"):
        load_result(path)


def test_an_export_replaces_only_its_own_earlier_files(planted_result, tmp_path):
    first, second = (with_slide_at(planted_result, tmp_path / folder / "a.svs") for folder in "xy")
    (tmp_path / "a.geojson").write_text("the user's own")
    names = [export(result, tmp_path)[1].name for result in (first, second, first, replace(first, task="lung"))]
    assert names == ["a-2.geojson", "a-3.geojson", "a-2.geojson", "a-4.geojson"]
    assert (tmp_path / "a.geojson").read_text() == "the user's own"


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("earlier")
    with pytest.raises(OSError, match=r"a\.txt"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "earlier")]


def test_an_export_spares_a_geojson_that_was_edited(planted_result, tmp_path):
    _, path = export(planted_result, tmp_path)
    export_as(planted_result, REVIEW, "qupath", path)
    edited = path.read_bytes()
    assert export(planted_result, tmp_path)[1].name == "planted é-2.geojson"
    assert path.read_bytes() == edited


@pytest.mark.parametrize("format", DRAWINGS)
@given(drawn=st.lists(st.tuples(areas, st.sampled_from(["tumour", "Stroma: é <b>", None])), min_size=1, max_size=4))
def test_regions_survive_a_round_trip_with_their_holes(planted_result, tmp_path_factory, format, drawn):
    regions = [Region(shapely.affinity.translate(area, MARK.x, MARK.y), label) for area, label in drawn]
    result = replace(planted_result, patches=(), foci=(), slide=replace(planted_result.slide, mpp=None))
    back = round_trip(result, Review(regions=tuple(regions)), format, tmp_path_factory.getbasetemp())
    assert all(region.geometry.is_valid for region in back)
    for label in {region.label for region in regions}:
        before = repaired([region.geometry for region in regions if region.label == label])
        after = [region.geometry for region in back if region.label == label] or [shapely.Polygon()]
        difference = shapely.union_all(before, grid_size=1e-4) ^ shapely.union_all(after, grid_size=1e-4)
        assert difference.area <= 0.01 * sum(shapely.length(before))
    for feature in json.loads(export_text(result, Review(regions=tuple(regions)), "qupath"))["features"]:
        assert geometry.shape(feature["geometry"]).is_valid


@pytest.mark.parametrize("format", DRAWINGS)
def test_points_and_lines_survive_a_round_trip(planted_result, tmp_path, format):
    drawn = (
        Region(shapely.MultiPoint([(1, 2), (3, 4)]), "mitosis"),
        Region(shapely.LineString([(5, 6), (7, 8)]), None),
    )
    own = [r for r in round_trip(planted_result, Review(regions=drawn), format, tmp_path) if not r.is_suggestion]
    assert [(r.label, r.geometry.normalize()) for r in own] == [(r.label, r.geometry.normalize()) for r in drawn]


@pytest.mark.parametrize("format", DRAWINGS)
def test_the_two_opinions_stay_apart(planted_result, tmp_path, format):
    regions = round_trip(planted_result, REVIEW, format, tmp_path)
    assert {region.label for region in regions if not region.is_suggestion} == {"naevus"}
    assert covered(regions, "naevus").equals(RING)
    assert all(planted_result.status in region.label for region in regions if region.is_suggestion)
    assert covered(regions, "for the slide").equals(shapely.Polygon(SCAN.corners()))
    assert REVIEW.note in export_text(planted_result, REVIEW, format)


@pytest.mark.parametrize("format", DRAWINGS)
def test_each_square_is_outlined_by_the_finest_magnification_that_saw_it(planted_result, tmp_path, format):
    coarse, fine = planted_result.magnifications
    grid = Grid(SCAN.x, SCAN.y, 100, 4, 4)
    belief = np.full((4, 4, 2), np.nan, np.float32)
    belief[:3, :3], belief[1, 1] = (0.8, 0.1), (0.2, 0.2)
    tissue = np.ones((8, 8), bool)
    tissue[6:] = False
    benign = np.full((1, 1, 2), (0, 0.9), np.float32)
    result = replace(
        planted_result,
        slide=replace(planted_result.slide, tissue=tissue, tissue_grid=grid.split(2), tissue_mm2=1),
        magnifications=(
            replace(coarse, grid=Grid(SCAN.x, SCAN.y, 400, 1, 1), belief_map=benign),
            replace(fine, grid=grid, belief_map=belief),
        ),
    )
    regions = round_trip(result, Review(), format, tmp_path)
    first, second = coarse.belief
    expected = {
        f"{first} at 10x": box(0, 0, 300, 300) - box(100, 100, 200, 200),
        "high uncertainty at 10x": box(100, 100, 200, 200),
        f"{second} at 2.5x": box(300, 0, 400, 300),
    }
    for words, area in expected.items():
        drawn = shapely.affinity.translate(covered(regions, words), -SCAN.x, -SCAN.y)
        assert drawn.hausdorff_distance(area) < 18  # Corners are cut by half a square of the tissue's grid.
    assert covered(regions, f"{second} at 10x").is_empty


def test_imagescope_is_refused_where_the_scanned_area_is_offset(planted_result):
    with pytest.raises(TrustError, match="use QuPath's GeoJSON"):
        exported_text([Contents.of_result(planted_result)], "imagescope")


def test_asap_gets_declared_groups_and_whole_orders(planted_result):
    root = ElementTree.fromstring(export_text(planted_result, REVIEW, "asap"))
    assert {each.get("PartOfGroup") for each in root.iter("Annotation")} < {g.get("Name") for g in root.iter("Group")}
    for coordinates in root.iter("Coordinates"):
        assert [int(each.get("Order")) for each in coordinates] == list(range(len(coordinates)))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bounds", [SCAN, Box(0, 0, 0, 0)])
def test_a_feature_files_result_exports_without_pixels(planted_result, format, bounds):
    slide = replace(planted_result.slide, mpp=None, bounds=bounds, thumbnail=np.zeros((0, 0, 3), np.uint8))
    result = replace(planted_result, slide=slide, patches=planted_result.patches if bounds.width else (), foci=())
    text = export_text(result, Review(), format)
    assert result.status.value in text.lower() and result.term in text
    assert "<img" not in text


@pytest.mark.parametrize("format", FORMATS)
def test_the_command_adds_the_review_and_spares_an_edited_file(planted_result, tmp_path, capsys, format):
    save_review(planted_result.slide.path, REVIEW)
    out = tmp_path / f"b{FORMATS[format].suffix}"
    result = replace(planted_result, slide=replace(planted_result.slide, bounds=at_the_corner(SCAN)))
    command = ["export", str(export(result, tmp_path)[0]), "--format", format, "--out", str(out)]
    assert [main(command), main(command)] == [0, 0]
    assert REVIEW.note.encode() in out.read_bytes()
    out.write_text("edited")
    assert (main(command), out.read_text()) == (1, "edited")
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == 0
    assert main([*command[:-1], str(tmp_path / "slide.svs")]) == 1
