"""Challenging a verdict with a region or a strike."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from gestures import LASSO, LEFT_HALF, drag, open_tab, press, wait_for_verdict
from qtpy.QtCore import Qt
from slides import MPP, SCAN
from test_dock import click, named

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
    assert "% left out" in dock.verdict.measures["Tissue"].text()

    click(qtbot, challenge.draw_strike)
    drag(qtbot, dock, LASSO)
    wait_for_verdict(qtbot, dock)
    assert "is left to analyse" in dock.message.text()
    assert ("not up to date" in dock.verdict.status.text(), dock.export_button.isEnabled()) == (True, False)
    click(qtbot, challenge.undo_strike)
    click(qtbot, challenge.clear_region)
    wait_for_verdict(qtbot, dock)
    assert (dock.result.headline, dock.result.probabilities) == (whole.headline, whole.probabilities)

    press(qtbot, dock, "n")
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


def test_a_strike_never_switches_the_model_unasked(qtbot, analysed):
    _, dock = analysed
    foreign = dock.stage.subject.result = replace(dock.result, model="another")
    dock.gallery.step(1)
    dock.challenge.strike_patch.click()
    assert (dock.result is foreign, dock.client.is_busy) == (True, False)
    assert "from the model another" in dock.message.text()
