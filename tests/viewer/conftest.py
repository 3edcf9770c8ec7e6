"""These tests need a display, and a process of their own: timm crashes one that has a Mesa window open."""

import sys

import pytest
from qtpy.QtWidgets import QFileDialog
from slides import MARK
from test_dock import analyze

from napari_wsi_trust.result.review import Review
from napari_wsi_trust.slide.scope import WHOLE_SLIDE
from napari_wsi_trust.viewer.app import open_window
from napari_wsi_trust.viewer.reader import DOCK, PLUGIN


def new_window():
    viewer, dock = open_window(None)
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
def used_desk(qtbot, shared_window):
    """The window as the last test left it, since a new one and its worker take many seconds."""
    viewer, _ = shared_window
    _, dock = viewer.window.add_plugin_dock_widget(PLUGIN, DOCK)
    dock.settings.task.value, dock.settings.effort.value = "", "normal"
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


@pytest.fixture
def analysed(qtbot, used_desk, planted_slide):
    """Analysed anew only if the last test left another slide, a scope or a review."""
    viewer, dock = used_desk
    subject, dock.settings.task.value = dock.stage.subject, "colon"
    if not dock.result or (subject.path, subject.scope, subject.review) != (planted_slide, WHOLE_SLIDE, Review()):
        viewer.layers.clear()
        dock.open(planted_slide)
        analyze(qtbot, dock)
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
