"""What is on the canvas: the current slide and its overlays."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer, Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.maps import MapKind, Overlay, overlays
from napari_wsi_trust.result.types import Findings
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.canvas.layers import (
    MARKING,
    OVERLAY_NAME,
    OVERLAY_OF,
    PATCHES,
    SUBJECT,
    LayerData,
    Subject,
    map_layer,
    patches_layer,
    placement,
    show_scale_bar,
)
from napari_wsi_trust.viewer.canvas.napari_tuning import QuickPanning, revealing, selection_kept
from napari_wsi_trust.viewer.widgets.pacer import Pacer

EDGE_SCREEN_PX = 3
# Until the dock has been drawn, which a busy thread slows severalfold.
IMPORT_DELAY_MS = 700


class Stage(QObject):
    """The current slide is the one last opened, selected or shown. Only it is visible, and only it has overlays."""

    subject_changed = Signal()
    rescaled = Signal()
    maps_changed = Signal()
    #: The user showed or hid this Overlay in the layer list.
    map_toggled = Signal(object, bool)
    view_changed = Signal()
    pointer_moved = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.subject: Subject | None = None
        #: What the overlays show.
        self.findings: Findings | None = None
        self.markings_are_hidden = False
        self._maps: list[Overlay] = []
        self._is_switching = False
        # Deferred, so that a reader's slide and overlays are all there, and nothing changes the list in mid-event.
        self._soon = QTimer(self, singleShot=True, timeout=self.follow_viewer)
        self._connections = [
            (viewer.layers.events.inserted, self._follow_soon),
            (viewer.layers.events.removed, self._follow_soon),
            (viewer.layers.selection.events.active, self._follow_soon),
            (viewer.scene.camera.events.zoom, self._follow_zoom),
            (viewer.scene.camera.events.center, self._follow_camera),
            (viewer.cursor.events.position, self._follow_pointer),
        ]
        for event, slot in self._connections:
            event.connect(slot)
        # Every outline is cut into triangles anew, which is too slow for each step of a zoom.
        self._after_zoom = QTimer(self, singleShot=True, interval=60, timeout=self.keep_edges_thin)
        self._known: set[Subject] = set()
        #: The overlays that show `findings`, by name.
        self._up_to_date: set[str] = set()
        self.pacer = Pacer(self)
        self._revealer = Pacer(self)
        self.panning = QuickPanning(self)
        self._importing = threading.Thread(target=_import_for_layers, daemon=True)
        QTimer(self, singleShot=True, timeout=self._importing.start).start(IMPORT_DELAY_MS)

    def release(self) -> None:
        layers = self.viewer.layers
        self.hide_markings(False)
        eyes = [(layer.events.visible, slot) for layer in layers for slot in (self._follow_eye, self._follow_soon)]
        for event, slot in [*self._connections, *eyes]:
            event.disconnect(slot)
        for timer in (self._soon, self._after_zoom):
            timer.stop()
        self.pacer.cancel()
        self._revealer.cancel()
        self.panning.serve(None)
        for marking in self._markings():  # Without the dock, edits to them would not be saved.
            layers.remove(marking)

    def _follow_zoom(self) -> None:
        self._after_zoom.start()
        self.view_changed.emit()

    def _follow_camera(self) -> None:
        self.view_changed.emit()

    def _follow_pointer(self) -> None:
        self.pointer_moved.emit()

    def _follow_soon(self) -> None:
        self._soon.start()

    def follow_viewer(self) -> None:
        slides = {subject: layer for layer in self.viewer.layers if (subject := _subject_of(layer))}
        new = [subject for subject in slides if subject not in self._known]
        for subject, layer in slides.items():
            layer.events.visible.connect(self._follow_soon)
            if layer.visible and subject in self._known and subject is not self.subject:
                self.viewer.layers.selection.active = layer  # The user opened its eye.
        selected = [subject for subject, layer in slides.items() if layer == self.viewer.layers.selection.active]
        kept = [self.subject] if self.subject in slides else list(slides)
        subject = next(reversed(new or selected or kept), None)
        self._known = set(slides)
        if subject is not self.subject:
            self.subject = subject
            self.findings = None
            self._maps = []
            self.markings_are_hidden = False
            self.pacer.cancel()
            self.panning.serve(slides[subject] if subject else None)
            for each, layer in slides.items():
                layer.visible = each is subject
            self.subject_changed.emit()
            self.draw(subject.result if subject else None)
            if subject:
                show_scale_bar(self.viewer)
            if len(slides) > 1:
                self.viewer.reset_view()
        self.maps_changed.emit()

    def add(self, layers: list[LayerData]) -> None:
        for layer in layers:
            self.viewer.add_layer(Layer.create(*layer))
        self.follow_viewer()

    def slide_layer(self) -> Image:
        return next(layer for layer in self.viewer.layers if layer.metadata.get(SUBJECT) is self.subject)

    def remove_slide(self) -> None:
        self.viewer.layers.remove(self.slide_layer())

    def set_scale(self, mpp: float) -> None:
        assert self.subject is not None
        self.subject.mpp = mpp
        _place(self.slide_layer(), placement(mpp))
        self._up_to_date.clear()
        self.rescaled.emit()
        self.draw(self.subject.result)
        self.viewer.reset_view()

    def draw(self, findings: Findings | None) -> None:
        """Make the overlays show `findings`. Layers that exist keep the user's opacity and visibility."""
        self.pacer.cancel()
        self._take(findings)
        for layer in [layer for layer in self.viewer.layers if OVERLAY_OF in layer.metadata]:
            if layer.metadata[OVERLAY_OF] is not self.subject or layer.metadata[OVERLAY_NAME] not in self._names():
                self.viewer.layers.remove(layer)
        _at_once(self._drawing(is_final=True))

    def draw_gradually(self, findings: Findings, *, is_final: bool) -> None:
        """napari takes long to make, change or remove a layer. So this takes turns with the window, and removes none.

        Until `is_final`, a hidden map is brought up to date only when it is shown.
        """
        self._take(findings)
        self.pacer.start(self._drawing(is_final=is_final))

    def _take(self, findings: Findings | None) -> None:
        if findings is not self.findings:
            self.findings = findings
            self._maps = overlays(findings) if findings else []
            self._up_to_date.clear()

    def _names(self) -> list[str]:
        """Of the overlays that the findings have, lowest first."""
        return [each.name for each in self._maps] + [PATCHES] * bool(self.findings and self.findings.patches)

    def _drawing(self, *, is_final: bool) -> Iterator[None]:
        for layer in self._patches():
            if layer.nshapes and PATCHES not in self._names():
                layer.data = []
        for name in sorted(self._names(), key=lambda name: not name.startswith((MapKind.ATTENTION, PATCHES))):
            layer = self._overlays().get(name)
            if layer is None or (name not in self._up_to_date and (is_final or layer.visible or name == PATCHES)):
                yield from self._drawing_of(name)
                yield
                self.maps_changed.emit()
                yield
        self.maps_changed.emit()

    def _drawing_of(self, name: str) -> Iterator[None]:
        findings = self.findings
        subject = self.subject
        layers = self.viewer.layers
        assert findings and subject
        overlay = next((each for each in self._maps if each.name == name), None)
        data, settings, kind = map_layer(overlay, findings, subject) if overlay else patches_layer(findings, subject)
        layer = self._overlays().get(name)
        if layer is None:
            layer = Layer.create(data, settings, kind)
            yield
            names = self._names()
            present = self._overlays()
            below = [present[each] for each in names[: names.index(name)] if each in present]
            below += [each for each in layers if each.metadata.get(SUBJECT) is subject]
            layer.visible = not overlay and not self.markings_are_hidden
            self._insert(max(map(layers.index, below), default=-1) + 1, layer)
            if not overlay:
                yield from revealing(layer, self.panning.canvas, is_editable=False)
        elif overlay and not np.array_equal(layer.data, data):
            layer.data = data
        elif not overlay and not _has_shapes(layer, data, settings["features"]):
            layer.data = [(corners, "rectangle") for corners in data]
            layer.features = settings["features"]
            layer.edge_color = settings["edge_color"][0]
            layer.face_color = settings["face_color"]
        layer.name = name
        layer.editable = False
        layer.events.visible.connect(self._follow_eye)
        _place(layer, settings)
        self._up_to_date.add(name)
        if not overlay:
            self.keep_edges_thin()

    def _insert(self, index: int, layer: Layer) -> None:
        with selection_kept(self.viewer.layers):
            self.viewer.layers.insert(index, layer)

    def _follow_eye(self, event: Any) -> None:
        for overlay in self._maps:
            if overlay.name == event.source.metadata[OVERLAY_NAME] and not self._is_switching:
                self.map_toggled.emit(overlay, event.source.visible)

    def maps(self) -> dict[str, Image]:
        """Their layers by name, lowest first."""
        return {name: layer for name, layer in self._overlays().items() if name != PATCHES}

    def drawn_maps(self) -> list[Overlay]:
        layers = self.maps()
        return [each for each in self._maps if each.name in layers]

    def show_only(self, name: str | None) -> None:
        if name and name not in self._up_to_date:
            _at_once(self._drawing_of(name))
        self._is_switching = True
        for each, layer in self.maps().items():
            if self._maps and layer.visible != (each == name):
                layer.visible = each == name
        self._is_switching = False

    def add_marking(self, layer: Layer) -> None:
        self._insert(len(self.viewer.layers), layer)
        if isinstance(layer, Shapes):
            steps = revealing(layer, self.panning.canvas, is_editable=True)
            next(steps, None)  # Before the next frame.
            self._revealer.start(steps)
        self.hide_markings(False)

    def remove_marking(self, layer: Layer | None) -> None:
        layers = self.viewer.layers
        if layer is not None and layer in layers:
            # napari would select a neighbour, and selecting another slide switches to it.
            if layer in layers.selection:
                layers.selection = [each for each in layers if self.subject and _subject_of(each) is self.subject]
            selected = list(layers.selection)
            layers.remove(layer)
            layers.selection = selected

    def hide_markings(self, are_hidden: bool) -> None:
        """The patches too. Whoever chooses the map hides that."""
        if are_hidden != self.markings_are_hidden:
            self.markings_are_hidden = are_hidden
            for layer in self._markings() + self._patches():
                layer.visible = not are_hidden
        self.maps_changed.emit()

    def _overlays(self) -> dict[str, Layer]:
        return {layer.metadata[OVERLAY_NAME]: layer for layer in self.viewer.layers if OVERLAY_OF in layer.metadata}

    def _markings(self) -> list[Layer]:
        return [layer for layer in self.viewer.layers if MARKING in layer.metadata]

    def _patches(self) -> list[Layer]:
        return [layer for name, layer in self._overlays().items() if name == PATCHES]

    def keep_edges_thin(self) -> None:
        for layer in self._markings() + self._patches():
            if isinstance(layer, Shapes):
                layer.current_edge_width = EDGE_SCREEN_PX / self.viewer.scene.camera.zoom / layer.scale[0]
                layer.edge_width = layer.current_edge_width
                layer.events.edge_width()  # The setter does not redraw.


def _import_for_layers() -> None:
    """napari would import these for its first Image and its first Shapes layer, and hold up the window."""
    for name in ("scipy.ndimage", "pandas"):
        importlib.import_module(name)


def _at_once(steps: Iterator[None]) -> None:
    for _ in steps:
        pass


def _has_shapes(layer: Layer, corners: list[Any], features: dict[str, list[Any]]) -> bool:
    is_like = layer.nshapes == len(corners) and layer.features.to_dict("list") == features
    return bool(is_like and np.allclose(layer.data, corners, rtol=0, atol=0.1))


def _place(layer: Layer, settings: dict[str, Any]) -> None:
    if not np.array_equal(layer.scale, settings["scale"]) or "pixel" in str(layer.units[0]):
        layer.scale = settings["scale"]
        layer.translate = settings["translate"]
        layer.units = settings["units"]


def _subject_of(layer: Layer) -> Subject | None:
    """Adopts another reader's layer, if it shows the whole of a file that we can read."""
    if (
        SUBJECT not in layer.metadata
        and OVERLAY_OF not in layer.metadata
        and isinstance(layer, Image)
        and layer.source.path
    ):
        layer.metadata[SUBJECT] = None
        with suppress(TrustError, OSError), Slide(Path(layer.source.path)) as slide:
            if tuple(layer.level_shapes[0]) == (slide.height, slide.width):
                layer.metadata[SUBJECT] = adopted = Subject.of(slide)
                _place(layer, placement(adopted.mpp))
    subject: Subject | None = layer.metadata.get(SUBJECT)
    return subject
