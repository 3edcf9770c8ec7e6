"""The current slide, and the layers that the docks lay over it."""

import gc
import importlib
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer, Shapes, Vectors
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.canvas.layers import (
    MARKING,
    OVERLAY_OF,
    SUBJECT,
    LayerData,
    Subject,
    placement,
    show_scale_bar,
)
from napari_wsi_trust.viewer.canvas.napari_tuning import QuickPanning, revealing, selection_kept
from napari_wsi_trust.viewer.widgets.keys import Keys
from napari_wsi_trust.viewer.widgets.pacer import Pacer

EDGE_SCREEN_PX = 2.2
# Until the dock has been drawn, which a busy thread slows severalfold.
IMPORT_DELAY_MS = 700
# Every outline is cut into triangles anew, which is too slow for each step of a zoom.
ZOOM_REST_MS = 60


class Stage(QObject):
    """The current slide is the one last opened. It takes the place of the one before, whose work is all saved.

    A slide that another reader opened is only hidden, and is current again when it is selected or shown.
    """

    subject_changed = Signal()
    rescaled = Signal()
    #: By any edit of the current slide's review, and by undoing one.
    review_changed = Signal()
    markings_hidden = Signal(bool)
    #: Any layer has been added, removed or changed.
    layers_changed = Signal()
    view_changed = Signal()
    zoom_rested = Signal()
    pointer_moved = Signal()
    #: The Analyze dock, which owns the stage, has been closed.
    released = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.subject: Subject | None = None
        self.markings_are_hidden = False
        self.keys = Keys(self)
        self.panning = QuickPanning(self)
        self._known: set[Subject] = set()
        self._hidden: list[Layer] = []
        self._revealer = Pacer(self)
        # Deferred, so that a reader's slide and overlays are all there, and nothing changes the list in mid-event.
        self._soon = QTimer(self, singleShot=True, timeout=self.follow_viewer)
        self._after_zoom = QTimer(self, singleShot=True, interval=ZOOM_REST_MS, timeout=self._rest_from_zoom)
        self._connections = [
            (viewer.layers.events, self._follow_layers),
            (viewer.layers.events.inserted, self._follow_soon),
            (viewer.layers.events.removed, self._follow_soon),
            (viewer.layers.selection.events.active, self._follow_soon),
            (viewer.scene.camera.events.zoom, self._follow_zoom),
            (viewer.scene.camera.events.center, self._follow_camera),
            (viewer.cursor.events.position, self._follow_pointer),
        ]
        for event, slot in self._connections:
            event.connect(slot)
        self._importing = threading.Thread(target=_import_for_layers, daemon=True)
        QTimer(self, singleShot=True, timeout=self._importing.start).start(IMPORT_DELAY_MS)

    def release(self) -> None:
        """Leave the viewer to napari."""
        layers = self.viewer.layers
        self.hide_markings(False)
        self.released.emit()
        for event, slot in [*self._connections, *((layer.events.visible, self._follow_soon) for layer in layers)]:
            event.disconnect(slot)
        for timer in (self._soon, self._after_zoom):
            timer.stop()
        self._revealer.cancel()
        self.panning.serve(None)
        self.keys.attach(None)
        for layer in list(layers):
            if MARKING in layer.metadata:  # Without the dock, edits to them would not be saved.
                self.remove(layer)

    def _follow_layers(self, _event: object) -> None:
        self.layers_changed.emit()

    def _follow_zoom(self) -> None:
        self._after_zoom.start()
        self.view_changed.emit()

    def _follow_camera(self) -> None:
        self.view_changed.emit()

    def _follow_pointer(self) -> None:
        self.pointer_moved.emit()

    def _follow_soon(self) -> None:
        self._soon.start()

    def _rest_from_zoom(self) -> None:
        self.zoom_rested.emit()
        for layer in self._over_slide():
            if layer.visible:
                self.keep_edges_thin(layer)

    def follow_viewer(self) -> None:
        """Work out from napari's layers which slide is the current one."""
        layers = self.viewer.layers
        slides = {subject: layer for layer in layers if (subject := _subject_of(layer))}
        new = [subject for subject in slides if subject not in self._known]
        for subject, layer in slides.items():
            layer.events.visible.connect(self._follow_soon)
            if layer.visible and subject in self._known and subject is not self.subject:
                layers.selection.active = layer  # The user opened its eye.
        selected = [subject for subject, layer in slides.items() if layer == layers.selection.active]
        kept = [self.subject] if self.subject in slides else list(slides)
        subject = next(reversed(new or selected or kept), None)
        self._known = set(slides)
        if subject is not self.subject:
            self._switch_to(subject, slides)

    def _switch_to(self, subject: Subject | None, slides: dict[Subject, Image]) -> None:
        self.hide_markings(False)
        self.subject = subject
        self.panning.serve(slides[subject] if subject else None)
        for each, layer in slides.items():
            if each is not subject and (each.overview or each.missing):
                self.remove(layer)
            else:
                layer.visible = each is subject
        if subject:
            self._sink(slides[subject])
            self.viewer.layers.selection.active = slides[subject]
            show_scale_bar(self.viewer)
        self.subject_changed.emit()

    def _sink(self, slide: Image) -> None:
        """A new slide arrives on top, where it would cover the layers that docks keep from slide to slide."""
        layers = self.viewer.layers
        lowest = min(map(layers.index, [slide, *self._over_slide()]))
        if lowest != layers.index(slide):
            layers.move(layers.index(slide), lowest)

    def add(self, layers: list[LayerData]) -> None:
        """Make the slide among these layers the current one."""
        for layer in layers:
            self.viewer.add_layer(Layer.create(*layer))
        self.follow_viewer()

    def slide_layer(self) -> Image:
        """Return the current slide's layer."""
        return next(layer for layer in self.viewer.layers if layer.metadata.get(SUBJECT) is self.subject)

    def remove_slide(self) -> None:
        """Close the current slide."""
        self.remove(self.slide_layer())

    def set_scale(self, mpp: float) -> None:
        """Give the current slide another scale."""
        assert self.subject is not None
        self.subject.mpp = mpp
        place(self.slide_layer(), placement(mpp))
        self.rescaled.emit()

    def insert(self, index: int, layer: Layer) -> None:
        """Add a layer without selecting it. While all is hidden, it waits to be shown with the rest."""
        if self.markings_are_hidden and layer.visible:
            layer.visible = False
            self._hidden.append(layer)
        with selection_kept(self.viewer.layers):
            self.viewer.layers.insert(index, layer)

    def remove(self, layer: Layer) -> None:
        """Take a layer out. napari would then search all of its objects for garbage, for a fifth of a second."""
        was_frozen = gc.get_freeze_count() > 0
        gc.freeze()
        try:
            self.viewer.layers.remove(layer)
        finally:
            if not was_frozen:
                gc.unfreeze()

    def add_marking(self, layer: Layer) -> None:
        """Lay a layer of a dock's own on top."""
        self.insert(len(self.viewer.layers), layer)
        if isinstance(layer, Shapes):
            steps = revealing(layer, self.panning.canvas, is_editable=True)
            next(steps, None)  # Before the next frame.
            self._revealer.start(steps)

    def remove_marking(self, layer: Layer | None) -> None:
        """Take the layer off, if it is there."""
        layers = self.viewer.layers
        if layer is not None and layer in layers:
            # napari would select a neighbour, and selecting another slide switches to it.
            if layer in layers.selection:
                layers.selection = [each for each in layers if self.subject and _subject_of(each) is self.subject]
            selected = list(layers.selection)
            self.remove(layer)
            layers.selection = selected

    def hide_markings(self, are_hidden: bool) -> None:
        """Show the bare slide, or bring back all that lay over it."""
        if are_hidden == self.markings_are_hidden:
            return
        self.markings_are_hidden = True  # Meanwhile no change of a layer's is taken for the user's.
        if are_hidden:
            self._hidden = [layer for layer in self._over_slide() if layer.visible]
        for layer in self._hidden:
            layer.visible = not are_hidden
        self.markings_are_hidden = are_hidden
        self.markings_hidden.emit(are_hidden)
        if not are_hidden:
            self._hidden = []
            self._after_zoom.start()

    def _over_slide(self) -> list[Layer]:
        return [layer for layer in self.viewer.layers if MARKING in layer.metadata or OVERLAY_OF in layer.metadata]

    def keep_edges_thin(self, layer: Layer) -> None:
        """Make the layer's lines equally thick on the screen at any zoom."""
        width_px = EDGE_SCREEN_PX / self.viewer.scene.camera.zoom / layer.scale[0]
        if isinstance(layer, Shapes):
            layer.current_edge_width = width_px
            layer.edge_width = width_px
            layer.events.edge_width()  # The setter does not redraw.
        elif isinstance(layer, Vectors) and layer.edge_width != width_px:
            layer.edge_width = width_px


def place(layer: Layer, settings: dict[str, Any]) -> None:
    """Move the layer to where these settings from `placement` put it."""
    is_there = all(np.array_equal(getattr(layer, key), settings[key]) for key in ("scale", "translate"))
    if not is_there or "pixel" in str(layer.units[0]):
        layer.scale = settings["scale"]
        layer.translate = settings["translate"]
        layer.units = settings["units"]


def _import_for_layers() -> None:
    """napari would import these for its first Image and its first Shapes layer, and hold up the window."""
    for name in ("scipy.ndimage", "pandas"):
        importlib.import_module(name)


def _subject_of(layer: Layer) -> Subject | None:
    """Adopts another reader's layer, if it shows the whole of a file that we can read."""
    is_known = SUBJECT in layer.metadata or OVERLAY_OF in layer.metadata
    if not is_known and isinstance(layer, Image) and layer.source.path:
        layer.metadata[SUBJECT] = None
        with suppress(TrustError, OSError):
            slide = Slide(Path(layer.source.path))
            if tuple(layer.level_shapes[0]) == (slide.height, slide.width):
                adopted = Subject.of(slide)
                layer.metadata[SUBJECT] = adopted
                place(layer, placement(adopted.mpp))
    subject: Subject | None = layer.metadata.get(SUBJECT)
    return subject
