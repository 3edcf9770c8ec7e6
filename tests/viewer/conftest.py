"""These tests need a display, and a process of their own: timm crashes one that has a Mesa window open."""

import sys

import pytest
from gestures import analyze, show_result
from qtpy.QtWidgets import QFileDialog
from slides import MARK
from verdicts import verdict

from napari_wsi_trust.files import STARTER_MODEL
from napari_wsi_trust.result.maps import MapKind
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.docks import frame_of
from napari_wsi_trust.viewer.reader import DOCK, PLUGIN


def new_window():
    viewer, dock = open_window(None)
    dock.window().showNormal()
    viewer.window.resize(1366, 700)  # What a 1366 x 768 screen leaves.
    yield viewer, dock
    dock.client.shut_down()
    viewer.close()
    assert not {"torch", "timm"} & set(sys.modules)


@pytest.fixture
def window(qtbot):
    yield from new_window()


@pytest.fixture(scope="session")
def shared_window(qapp):
    yield from new_window()


@pytest.fixture
def used_desk(qtbot, shared_window, monkeypatch):
    """The window as the last test left it, since a new one and its worker take many seconds."""
    viewer, _ = shared_window
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, DOCK)
    dock.settings.model.value = STARTER_MODEL
    dock.settings.task.value = "colon"
    dock.settings.effort.value = "normal"
    dock.maps.show_kind(MapKind.ATTENTION)
    dock.measure.last_class = None
    frame_of(dock).raise_()
    monkeypatch.setattr("napari_wsi_trust.viewer.analyze.edits._histories", {})
    dock.tabs.setCurrentIndex(0)
    dock.window().activateWindow()
    qtbot.waitUntil(dock.window().isActiveWindow)
    return viewer, dock


@pytest.fixture
def desk(used_desk):
    viewer, dock = used_desk
    viewer.layers.clear()
    dock.stage.follow_viewer()
    return viewer, dock


@pytest.fixture(scope="session")
def first_result():
    """The planted slide's, once a test has analysed it."""
    return []


@pytest.fixture
def analysed(qtbot, desk, planted_slide, first_result):
    """The planted slide with a clear finding of one focus, whatever the starter makes of it."""
    viewer, dock = desk
    dock.open(planted_slide)
    if not first_result:
        analyze(qtbot, dock)
        first_result.append(dock.result)
    show_result(dock, verdict(first_result[0], "clear", finding=True))
    dock.lens.fly_to(MARK)
    return viewer, dock


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialogs with this path."""

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer
