"""Challenging a verdict with a region or a strike."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from gestures import LASSO, LEFT_HALF, click, drag, named, open_tab, press, show_result, wait_for_verdict
from qtpy.QtCore import Qt
from slides import MPP, SCAN

from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.slide.scope import WHOLE_SLIDE


def test_a_region_or_a_strike_changes_the_verdict_and_the_verdict_says_so(qtbot, analysed, choose, tmp_path):
    viewer, dock = analysed
    whole, challenge = dock.result, dock.challenge
    open_tab(dock, "Challenge")
    click(qtbot, challenge.draw_region)
    drag(qtbot, dock, LASSO)
    wait_for_verdict(qtbot, dock)
    assert dock.verdict.headline.text().endswith("in the chosen region")
    assert dock.result.slide.tissue_mm2 == pytest.approx(whole.slide.tissue_mm2 / 2, rel=0.05)
    assert "% left out" in dock.verdict.measures.text()

    click(qtbot, challenge.draw_strike)
    drag(qtbot, dock, LASSO)
    wait_for_verdict(qtbot, dock)
    assert "is left to analyse" in dock.message.text()
    assert ("not up to date" in dock.verdict.status.text(), dock.exports.result_entry.isEnabled()) == (True, False)
    click(qtbot, dock.undo_button)
    click(qtbot, challenge.clear_region)
    wait_for_verdict(qtbot, dock)
    assert (dock.result.slide.scope, dock.result.patches) == (WHOLE_SLIDE, whole.patches)

    press(qtbot, dock, "p")
    press(qtbot, dock, "k")
    wait_for_verdict(qtbot, dock)
    assert "some tissue left out" in dock.verdict.headline.text()
    assert whole.patches[0].box not in [patch.box for patch in dock.result.patches]
    click(qtbot, challenge.clear_strikes)

    in_qupath = shapely.Polygon(np.subtract(LEFT_HALF.corners(), (SCAN.x, SCAN.y)))
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "Feature", "geometry": in_qupath.__geo_interface__}))
    choose(tmp_path / "a.geojson")
    click(qtbot, challenge.import_region)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.left_out_share == pytest.approx(0.5, abs=0.03)

    qtbot.keyClick(challenge.sensitivity, Qt.Key.Key_Home)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.scope.sensitivity < 0.5
    clear_share = (viewer.layers["not analysed"].data[..., 3] == 0).mean()
    assert clear_share * SCAN.width * SCAN.height * MPP**2 / 1e6 == pytest.approx(dock.result.slide.tissue_mm2)
    challenge.show_mask.click()
    assert named(viewer, "not analysed") == []
    click(qtbot, challenge.clear_region)
    click(qtbot, challenge.reset_sensitivity)
    wait_for_verdict(qtbot, dock)
    assert dock.result.slide.scope == WHOLE_SLIDE


def test_a_challenge_goes_to_the_model_that_gave_the_verdict_and_never_to_its_namesake(analysed, tmp_path):
    _, dock = analysed
    namesakes = [shutil.copytree(STARTER_MODEL, tmp_path / folder / "starter") for folder in "ab"]
    for count, folder in enumerate(namesakes, start=1):
        with (folder / "config.json").open("a") as config:
            config.write(" " * count)
        dock.settings.add_model(folder)
    assert {STARTER_MODEL, *namesakes} <= set(dock.settings.model.choices)
    dock.settings.model.value = namesakes[0]
    assert dock.settings.request().model == namesakes[0]

    finding = dock.result
    dock.gallery.step(1)
    dock.challenge.strike_patch.click()
    assert dock.run.request.model_folder == STARTER_MODEL
    dock.stop()
    show_result(dock, foreign := replace(finding, model_digest="another"))
    dock.challenge.region.change([Region(shapely.box(0, 0, 9000, 9000), None)])
    assert (dock.result is foreign, dock.run.is_running) == (True, False)
    assert "from another model" in dock.message.text()
