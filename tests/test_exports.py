import json
import shutil
from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest
from shapely import box, geometry
from slides import MARK, MARK_IN_SCAN

from napari_wsi_trust import TrustError
from napari_wsi_trust.annotations.export import export
from napari_wsi_trust.annotations.qupath import write_geojson
from napari_wsi_trust.files import atomic
from napari_wsi_trust.result.store import load_result, save_result, with_slide_at


@pytest.mark.parametrize(("uncropped", "mark"), [(False, MARK_IN_SCAN), (True, MARK)])
def test_geojson_lands_on_the_tissue_in_qupaths_frame(planted_result, tmp_path, uncropped, mark):
    write_geojson(planted_result, tmp_path / "a.geojson", uncropped=uncropped)
    features = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert len(features) == len(planted_result.patches) + 1
    for feature in features:
        shape, properties = geometry.shape(feature["geometry"]), feature["properties"]
        [ring] = feature["geometry"]["coordinates"]
        assert ring[0] == ring[-1]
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
