"""What is on the canvas: the current slide and its overlays."""

import importlib
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.types import Findings
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.layers import (
    OVERLAY_NAME,
    OVERLAY_OF,
    PATCHES,
    SUBJECT,
    LayerData,
    Subject,
    overlay_layers,
    placement,
    show_scale_bar,
)

PATCH_EDGE_SCREEN_PX = 3


class Stage(QObject):
    """The current slide is the one last opened or selected. Only it is visible, and only it has overlays."""

    subject_changed = Signal()
    maps_changed = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.subject: Subject | None = None
        # Deferred, so that a reader's slide and overlays are all there, and nothing changes the list in mid-event.
        self._soon = QTimer(self, singleShot=True, timeout=self.follow_viewer)
        for event in (
            viewer.layers.events.inserted,
            viewer.layers.events.removed,
            viewer.layers.selection.events.active,
        ):
            event.connect(self._follow_soon)
        viewer.scene.camera.events.zoom.connect(self._keep_edges_thin)
        self._known: set[Subject] = set()
        self._pending: list[tuple[list[str], LayerData]] = []
        self._next_layer = QTimer(self, singleShot=True, interval=20, timeout=self._draw_next)
        # A Shapes layer would import pandas in mid-analysis, and hold up the window.
        threading.Thread(target=importlib.import_module, args=["pandas"], daemon=True).start()

    def release(self) -> None:
        layers = self._viewer.layers
        for emitter in (layers.events, layers.selection.events, self._viewer.scene.camera.events):
            emitter.disconnect(self)
        self._soon.stop()
        self._next_layer.stop()

    def _follow_soon(self) -> None:
        self._soon.start()

    def follow_viewer(self) -> None:
        slides = {subject: layer for layer in self._viewer.layers if (subject := _subject_of(layer))}
        new = [subject for subject in slides if subject not in self._known]
        selected = [subject for subject, layer in slides.items() if layer == self._viewer.layers.selection.active]
        kept = [self.subject] if self.subject in slides else list(slides)
        subject = next(reversed(new or selected or kept), None)
        self._known = set(slides)
        if subject is not self.subject:
            self.subject = subject
            for each, layer in slides.items():
                layer.visible = each is subject
            self.subject_changed.emit()
            self.draw(subject.result if subject else None)
            if subject:
                show_scale_bar(self._viewer)
            if len(slides) > 1:
                self._viewer.reset_view()
        self.maps_changed.emit()

    def add(self, layers: list[LayerData]) -> None:
        for layer in layers:
            self._viewer.add_layer(Layer.create(*layer))
        self.follow_viewer()

    def slide_layer(self) -> Image:
        return next(layer for layer in self._viewer.layers if layer.metadata.get(SUBJECT) is self.subject)

    def remove_slide(self) -> None:
        self._viewer.layers.remove(self.slide_layer())

    def set_scale(self, mpp: float) -> None:
        assert self.subject is not None
        self.subject.mpp = mpp
        _place(self.slide_layer(), placement(mpp))
        self.draw(self.subject.result)
        self._viewer.reset_view()

    def draw(self, findings: Findings | None, *, gradually: bool = False) -> None:
        """Make the overlays show `findings`. Layers that exist keep the user's opacity and visibility.

        napari takes long over each new layer, so `gradually` lets the window answer between them.
        """
        wanted = overlay_layers(findings, self.subject) if findings and self.subject else []
        names = [settings["name"] for _, settings, _ in wanted]
        for layer in [layer for layer in self._viewer.layers if OVERLAY_OF in layer.metadata]:
            if layer.metadata[OVERLAY_OF] is not self.subject or layer.metadata[OVERLAY_NAME] not in names:
                self._viewer.layers.remove(layer)
        self._pending = [(names[:position], layer) for position, layer in enumerate(wanted)]
        self._draw_next()
        while self._pending and not gradually:
            self._draw_next()

    def _draw_next(self) -> None:
        if self._pending:
            self._draw_layer(*self._pending.pop(0))
            self._next_layer.start()
        if not self._pending:
            self._keep_edges_thin()
        self.maps_changed.emit()

    def _draw_layer(self, names_below: list[str], wanted: LayerData) -> None:
        (data, settings, kind), layers, present = wanted, self._viewer.layers, self._overlays()
        layer = present.get(settings["name"])
        if layer is not None and kind == "shapes" and not _has_shapes(layer, data, settings["features"]):
            layers.remove(layer)
            layer = None
        if layer is None:
            selected, layer = list(layers.selection), Layer.create(data, settings, kind)
            below = [layers.index(present[name]) for name in names_below if name in present]
            layers.insert(below[-1] + 1 if below else len(layers), layer)
            layers.selection = selected
        elif kind == "image" and not np.array_equal(layer.data, data):
            layer.data = data
        layer.name, layer.editable = settings["name"], False
        layer.events.visible.connect(self._follow_soon)
        _place(layer, settings)

    def maps(self) -> dict[str, Image]:
        """The attention and uncertainty layers by name, lowest first."""
        return {name: layer for name, layer in self._overlays().items() if name != PATCHES}

    def show_only(self, name: str | None) -> None:
        for each, layer in self.maps().items():
            layer.visible = each == name
        self.maps_changed.emit()

    def _overlays(self) -> dict[str, Layer]:
        return {layer.metadata[OVERLAY_NAME]: layer for layer in self._viewer.layers if OVERLAY_OF in layer.metadata}

    def _keep_edges_thin(self) -> None:
        if (patches := self._overlays().get(PATCHES)) is not None:
            patches.edge_width = PATCH_EDGE_SCREEN_PX / self._viewer.scene.camera.zoom / patches.scale[0]
            patches.events.edge_width()  # The setter does not redraw.


def _has_shapes(layer: Layer, corners: list[Any], features: dict[str, list[Any]]) -> bool:
    return bool(layer.features.to_dict("list") == features and np.allclose(layer.data, corners, rtol=0, atol=0.1))


def _place(layer: Layer, settings: dict[str, Any]) -> None:
    if not np.array_equal(layer.scale, settings["scale"]) or "pixel" in str(layer.units[0]):
        layer.scale, layer.translate, layer.units = settings["scale"], settings["translate"], settings["units"]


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
