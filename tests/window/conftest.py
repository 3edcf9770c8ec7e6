"""These tests need a display, and a process of their own: timm crashes one that has a Mesa window open."""

import sys

import pytest
from qtpy.QtWidgets import QFileDialog

from napari_wsi_trust.viewer.app import open_window


@pytest.fixture
def window(qtbot):
    viewer, dock = open_window(None)
    viewer.window.resize(1300, 900)
    yield viewer, dock
    dock.client.shut_down()
    viewer.close()
    assert "torch" not in sys.modules


@pytest.fixture
def choose(monkeypatch):
    """Answer the next file dialogs with this path."""

    def answer(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer
