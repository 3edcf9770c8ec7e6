"""Savings that reach below napari's public interface. Without any one of them the window is only slower."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import napari
import numpy as np
from napari.components import LayerList
from napari.layers import Image, Shapes
from napari.qt import QtViewer
from qtpy.QtCore import QObject, QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_wsi_trust.viewer.canvas.pyramid import LazyPixels

# napari wants a level at least as fine as the screen. At 10x, a level of 1.01 µm/px just misses that, and the next
# has four times the pixels.
LEAST_PIXELS_A_SCREEN_PIXEL = 0.9


def unwrapped(viewer: napari.Viewer) -> napari.Viewer:
    """A plugin is given a proxy, which inspects the call stack and wraps the answer at every access."""
    return getattr(viewer, "__wrapped__", viewer)


@contextmanager
def selection_kept(layers: LayerList) -> Iterator[None]:
    """Selecting a new layer, and then the old one again, is a third of the cost of adding it."""
    selected = list(layers.selection)
    layers._activate_on_insert = False
    try:
        yield
    finally:
        layers._activate_on_insert = True
        if set(layers.selection) != set(selected):
            layers.selection = selected


def revealing(layer: Shapes, canvas: Any, *, is_editable: bool) -> Iterator[None]:
    """The first frame of a Shapes layer builds five shaders and its letters. This spreads them over several.

    Three of them draw the highlights, which a layer that cannot be edited does without.
    """
    try:
        node = canvas.layer_to_visual[layer].node
        highlights = [node.shape_highlights, node.highlight_lines, node.highlight_vertices]
        parts = [node.shape_faces, node.text, *highlights * is_editable]
        font = node.text._font
    except (AttributeError, LookupError):
        return
    try:
        for part in parts + highlights:
            part.visible = False
        for letter in set("".join(np.ravel(layer.text.values))):
            yield
            font[letter]
        for part in parts:
            yield
            part.visible = True
            node.update()
    finally:  # Also when other work cuts this short.
        for part in parts:
            part.visible = True


class QuickPanning(QObject):
    """After a move napari draws the old pixels, reads the new ones, and draws again. This reads first.

    It acts on one layer, and only if our reader made it.
    """

    _moved = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._layer: Image | None = None
        self.canvas: Any = None
        self._list_model: QObject | None = None
        self._is_due = False
        # Qt delivers a queued signal before the repaint that the same move asked for.
        self._moved.connect(self._read, Qt.ConnectionType.QueuedConnection)

    def watch(self, window: QWidget) -> None:
        """Follow the camera of the canvas in `window`."""
        with suppress(AttributeError):
            view = window.findChild(QtViewer)
            self.canvas = view.canvas
            self._list_model = view.layers.model().sourceModel()
            self.canvas.view.camera.transform.changed.connect(self._note_move)

    def serve(self, layer: Image | None) -> None:
        """Act on this layer from now on, and leave the last one as napari made it."""
        if self._layer is not None:
            del self._layer._update_level_and_corners
        self._layer = None
        if layer is None or not layer.multiscale or not isinstance(layer.data[0], LazyPixels):
            return
        if _takes(layer, "_update_level_and_corners", ["data_bbox_int", "shape_threshold", "displayed_axes"]):
            choose = layer._update_level_and_corners
            layer._update_level_and_corners = lambda data_bbox_int, shape_threshold, displayed_axes: choose(
                data_bbox_int, np.multiply(shape_threshold, LEAST_PIXELS_A_SCREEN_PIXEL), displayed_axes
            )
            self._layer = layer

    def _note_move(self, _event: object) -> None:
        if self._layer is not None and not self._is_due:
            self._is_due = True
            self._moved.emit()

    def _read(self) -> None:
        self._is_due = False
        canvas = self.canvas
        layer = self._layer
        if not _takes(layer, "_update_draw", ["scale_factor", "corner_pixels_displayed", "shape_threshold"]):
            return
        # New pixels change nothing in the layer list, but repainting it would cost a second frame.
        with suppress(AttributeError, TypeError), QSignalBlocker(self._list_model):
            if layer is not None and layer in canvas.viewer.layers and canvas.viewer.dims.displayed == (0, 1):
                corners = canvas._viewbox_corners_in_world
                layer._update_draw(layer.scale_factor, corners, canvas._current_viewbox_size[::-1])


def _takes(owner: object, method_name: str, parameters: list[str]) -> bool:
    """Whether this napari still has the private method, with the parameters that we know."""
    method = getattr(owner, method_name, None)
    return callable(method) and list(inspect.signature(method).parameters) == parameters
