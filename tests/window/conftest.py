"""These tests need a display, and a process of their own: timm crashes one that has a Mesa window open."""

import sys

import pytest
from qtpy.QtWidgets import QFileDialog

from napari_wsi_trust.viewer.app import open_window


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


@pytest.fixture(scope="module")
def module_window(qapp):
    yield from new_window()


@pytest.fixture
def desk(qtbot, module_window):
    """An emptied window that a module's tests share, since a new one and its worker take many seconds."""
    viewer, dock = module_window
    viewer.layers.clear()
    dock.stage.follow_viewer()
    dock.settings.task.value, dock.settings.effort.value = "", "normal"
    dock.tabs.setCurrentIndex(0)
    dock.window().activateWindow()
    qtbot.waitUntil(dock.window().isActiveWindow)
    return viewer, dock


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialogs with this path."""

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer
