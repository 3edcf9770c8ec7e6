"""A napari whose private methods have gone or changed is left to work in its own way."""

import numpy as np
import pytest
from napari.layers import Image, Shapes
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from napari_wsi_trust import SAMPLE_SLIDE
from napari_wsi_trust.viewer.canvas.napari_tuning import QuickPanning, revealing
from napari_wsi_trust.viewer.reader import read


@pytest.fixture
def layer(qapp):
    pixels, *_ = read(SAMPLE_SLIDE)[0]
    finest = pixels[0] if isinstance(pixels, list) else pixels
    return Image([finest, np.zeros((8, 8, 3), np.uint8)], rgb=True, multiscale=True)


@pytest.mark.parametrize("change", ["none", "gone", "another parameter"])
def test_the_choice_of_level_is_replaced_only_while_it_is_the_one_we_know(layer, monkeypatch, change):
    if change != "none":
        changed = None if change == "gone" else lambda self, data_bbox_int, shape_threshold, displayed_axes, new: None
        monkeypatch.setattr(Image, "_update_level_and_corners", changed)
    parent = QObject()
    panning = QuickPanning(parent)
    panning.serve(layer)
    assert ("_update_level_and_corners" in vars(layer)) == (change == "none")
    panning.serve(None)
    assert "_update_level_and_corners" not in vars(layer)


def test_a_window_without_the_canvas_that_we_know_is_left_alone(layer):
    window = QWidget()
    panning = QuickPanning(window)
    panning.watch(window)
    panning.serve(layer)
    panning._read()
    assert not list(revealing(Shapes(), panning.canvas, is_editable=True))
