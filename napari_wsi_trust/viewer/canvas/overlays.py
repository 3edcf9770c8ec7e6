"""The layers that show what an analysis found: its maps and its patches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_wsi_trust.result.maps import MapKind, Overlay, overlays
from napari_wsi_trust.result.types import Findings
from napari_wsi_trust.viewer.canvas.layers import OVERLAY_NAME, OVERLAY_OF, PATCHES, SUBJECT, map_layer, patches_layer
from napari_wsi_trust.viewer.canvas.napari_tuning import revealing
from napari_wsi_trust.viewer.canvas.stage import Stage, place
from napari_wsi_trust.viewer.widgets.pacer import Pacer


class Overlays(QObject):
    """Only the current slide has any."""

    changed = Signal()
    #: The user showed or hid this Overlay in napari's layer list.
    toggled = Signal(object, bool)

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._stage = stage
        self._layers = stage.viewer.layers
        #: What the layers show.
        self.findings: Findings | None = None
        self.pacer = Pacer(self)
        self._maps: list[Overlay] = []
        #: The layers that show `findings`, by name.
        self._up_to_date: set[str] = set()
        self._is_switching = False
        stage.subject_changed.connect(self._draw_anew)
        stage.rescaled.connect(self._draw_anew)
        stage.released.connect(self._release)

    def draw(self, findings: Findings | None) -> None:
        """Make the layers show the findings now."""
        self.pacer.cancel()
        self._take(findings)
        self._remove_unneeded()
        _at_once(self._drawing(is_final=True))

    def draw_gradually(self, findings: Findings, *, is_final: bool) -> None:
        """Draw in turns with the window, since napari takes long to make or change a layer. None is removed.

        Until `is_final`, a hidden map is brought up to date only when it is shown.
        """
        self._take(findings)
        self.pacer.start(self._drawing(is_final=is_final))

    def map_layers(self) -> dict[str, Image]:
        """Return the maps' layers by name, lowest first."""
        return {name: layer for name, layer in self._by_name().items() if name != PATCHES}

    def drawn_maps(self) -> list[Overlay]:
        """Return the maps that have a layer."""
        layers = self.map_layers()
        return [each for each in self._maps if each.name in layers]

    def show_only(self, name: str | None) -> None:
        """Show the map of this name, and hide the others."""
        if name and name not in self._up_to_date:
            _at_once(self._drawing_of(name))
        self._is_switching = True
        for each, layer in self.map_layers().items():
            if self._maps and layer.visible != (each == name):
                layer.visible = each == name
        self._is_switching = False

    def _draw_anew(self) -> None:
        self._up_to_date.clear()
        self._take(self._stage.subject.result if self._stage.subject else None)
        self._hand_on_layers()
        self._remove_unneeded()
        # Nothing of the last slide's is left in sight.
        self.show_only(None)
        if PATCHES in self._by_name():
            _at_once(self._drawing_of(PATCHES))
        self.pacer.start(self._drawing(is_final=True))
        self.changed.emit()

    def _hand_on_layers(self) -> None:
        """Filling the last slide's layers anew is several times faster than making others."""
        lacking = set(self._names()) - set(self._by_name())
        for layer in self._layers:
            if layer.metadata.get(OVERLAY_NAME) in lacking:
                layer.metadata[OVERLAY_OF] = self._stage.subject

    def _remove_unneeded(self) -> None:
        for layer in [layer for layer in self._layers if OVERLAY_OF in layer.metadata]:
            is_ours = layer.metadata[OVERLAY_OF] is self._stage.subject
            if not is_ours or layer.metadata[OVERLAY_NAME] not in self._names():
                self._stage.remove(layer)

    def _release(self) -> None:
        self.pacer.cancel()
        for layer in self._by_name().values():
            layer.events.visible.disconnect(self._follow_eye)

    def _take(self, findings: Findings | None) -> None:
        if findings is not self.findings:
            self.findings = findings
            self._maps = overlays(findings) if findings else []
            self._up_to_date.clear()

    def _names(self) -> list[str]:
        """Of the layers that the findings need, lowest first."""
        names = [each.name for each in self._maps]
        return [*names, PATCHES] if self.findings and self.findings.patches else names

    def _by_name(self) -> dict[str, Layer]:
        return {
            layer.metadata[OVERLAY_NAME]: layer
            for layer in self._layers
            if OVERLAY_OF in layer.metadata and layer.metadata[OVERLAY_OF] is self._stage.subject
        }

    def _drawing(self, *, is_final: bool) -> Iterator[None]:
        patches = self._by_name().get(PATCHES)
        if patches is not None and patches.nshapes and PATCHES not in self._names():
            patches.data = []
        for name in sorted(self._names(), key=lambda name: not name.startswith((MapKind.ATTENTION, PATCHES))):
            layer = self._by_name().get(name)
            if layer is None or (name not in self._up_to_date and (is_final or layer.visible or name == PATCHES)):
                yield from self._drawing_of(name)
                yield
                self.changed.emit()
                yield
        self.changed.emit()

    def _drawing_of(self, name: str) -> Iterator[None]:
        findings = self.findings
        subject = self._stage.subject
        assert findings and subject
        overlay = next((each for each in self._maps if each.name == name), None)
        data, settings, kind = map_layer(overlay, findings, subject) if overlay else patches_layer(findings, subject)
        layer = self._by_name().get(name)
        if layer is None:
            layer = Layer.create(data, settings, kind)
            yield
            self._stage.insert(self._index_for(name), layer)
            if not overlay:
                yield from revealing(layer, self._stage.panning.canvas, is_editable=False)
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
        place(layer, settings)
        self._up_to_date.add(name)
        if not overlay:
            self._stage.keep_edges_thin(layer)

    def _index_for(self, name: str) -> int:
        names = self._names()
        present = self._by_name()
        below = [present[each] for each in names[: names.index(name)] if each in present]
        below += [layer for layer in self._layers if layer.metadata.get(SUBJECT) is self._stage.subject]
        return int(max(map(self._layers.index, below), default=-1)) + 1

    def _follow_eye(self, event: Any) -> None:
        if self._is_switching or self._stage.markings_are_hidden:
            return
        for overlay in self._maps:
            if overlay.name == event.source.metadata[OVERLAY_NAME]:
                self.toggled.emit(overlay, event.source.visible)


def _at_once(steps: Iterator[None]) -> None:
    for _ in steps:
        pass


def _has_shapes(layer: Layer, corners: list[Any], features: dict[str, list[Any]]) -> bool:
    is_like = layer.nshapes == len(corners) and layer.features.to_dict("list") == features
    return bool(is_like and np.allclose(layer.data, corners, rtol=0, atol=0.1))
