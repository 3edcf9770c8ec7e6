"""Choosing which map lies on the slide, and how strongly."""

import math
from functools import partial

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QComboBox, QSlider, QWidget

from napari_wsi_trust.result.maps import OVERLAY_OPACITY, MapKind, Overlay
from napari_wsi_trust.viewer.canvas.lens import POWER_AT_1_MPP, Lens
from napari_wsi_trust.viewer.canvas.lines import Lines
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import button, column, row

# A map is whole up to this magnification, and has faded to its outlines at twice that, where cells are read.
FILLED_UP_TO_POWER = 5
FADE_STEPS = 4


class MapChooser(QWidget):
    """One map shows at a time. Showing one in napari's layer list chooses and pins it too."""

    changed = Signal()

    def __init__(self, stage: Stage, overlays: Overlays, lens: Lens) -> None:
        super().__init__()
        self._stage = stage
        self._overlays = overlays
        self._lens = lens
        self._kind: MapKind | None = MapKind.ATTENTION
        self._pinned: str | None = None
        self._outlined: Overlay | None = None
        #: The map on the slide.
        self.shown: Overlay | None = None
        self.outlines = Lines(stage, "map outlines")
        self.kinds = {
            kind: button(kind.capitalize(), partial(self._toggle, kind), "Key M shows the next map.", checkable=True)
            for kind in MapKind
        }
        self.power = QComboBox(toolTip="Which magnification's map is shown. Auto follows the zoom.")
        self.opacity = QSlider(Qt.Orientation.Horizontal, maximum=100, toolTip="How strongly the map is drawn")
        self.opacity.setValue(round(100 * OVERLAY_OPACITY))
        self.power.setFixedWidth(76)
        self.opacity.setFixedWidth(80)
        self.hide_button = button("Hide", self.toggle_hidden, "The bare slide (key H, or hold V)", checkable=True)
        column(self, row(*self.kinds.values(), self.power, self.opacity, self.hide_button))
        self.power.activated.connect(self._pin)
        overlays.toggled.connect(self._follow_layer_list)
        stage.subject_changed.connect(partial(self._pin, 0))
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self._forget_outlines)
        for signal in (overlays.changed, stage.zoom_rested, stage.markings_hidden, self.opacity.valueChanged):
            signal.connect(self._apply)
        self._apply()

    def show_kind(self, kind: MapKind | None) -> None:
        """Show the map of this kind, or none."""
        self._kind = kind
        self._stage.hide_markings(False)
        self._apply()

    def next_kind(self) -> None:
        """Show the next map, and after the last one none."""
        drawn = {each.kind for each in self._overlays.drawn_maps()}
        kinds = [None, *(kind for kind in MapKind if kind in drawn or kind is self._kind)]
        self.show_kind(kinds[(kinds.index(self._kind) + 1) % len(kinds)])

    def toggle_hidden(self) -> None:
        """Show the bare slide, or bring back all that lay over it."""
        self._stage.hide_markings(not self._stage.markings_are_hidden)

    def _toggle(self, kind: MapKind) -> None:
        self.show_kind(None if kind is self._kind and not self._stage.markings_are_hidden else kind)

    def _pin(self, index: int) -> None:
        self._pinned = self.power.itemData(index)
        self._apply()

    def _follow_layer_list(self, overlay: Overlay, is_visible: bool) -> None:
        if is_visible:
            self._pinned = overlay.magnification.label
        self.show_kind(overlay.kind if is_visible else None)

    def _apply(self) -> None:
        drawn = self._overlays.drawn_maps()
        of_kind = [each for each in drawn if each.kind is self._kind]
        pinned = [each for each in of_kind if each.magnification.label == self._pinned]
        chosen = min(pinned or of_kind, key=self._doublings_from_view, default=None)
        self.shown = None if self._stage.markings_are_hidden else chosen
        self._overlays.show_only(self.shown.name if self.shown else None)
        if self.shown:
            layer = self._overlays.map_layers()[self.shown.name]
            opacity = self._filling() * self.opacity.value() / 100
            if layer.opacity != opacity:
                layer.opacity = opacity
        if not self._stage.markings_are_hidden:
            self._outline(chosen if chosen and self._filling() < 1 else None)
        self._show_choices(drawn)
        self.changed.emit()

    def _filling(self) -> float:
        """From 1 at low power to 0 at high. A small image is filled while all of it is in view."""
        subject = self._stage.subject
        screen_mpp = self._lens.screen_mpp
        if subject is None or screen_mpp is None:
            return 1
        filled_up_to = max(FILLED_UP_TO_POWER, self._lens.power_that_fits(subject.bounds))
        doublings = math.log2(POWER_AT_1_MPP / screen_mpp / filled_up_to)
        return round(float(np.clip(1 - doublings, 0, 1)) * FADE_STEPS) / FADE_STEPS

    def _outline(self, overlay: Overlay | None) -> None:
        """Their layer is hidden rather than removed, since zooming calls for it again and again."""
        if overlay and overlay is not self._outlined:
            self._outlined = overlay
            self.outlines.show(overlay.outlines())
        if (layer := self.outlines.layer) is not None and layer.visible != (overlay is not None):
            layer.visible = overlay is not None

    def _forget_outlines(self) -> None:
        self._outlined = None
        self.outlines.show([])

    def _show_choices(self, drawn: list[Overlay]) -> None:
        labels = list(dict.fromkeys(each.magnification.label for each in drawn))
        if [None, *labels] != [self.power.itemData(index) for index in range(self.power.count())]:
            self.power.clear()
            self.power.addItem("Auto", None)
            for label in labels:
                self.power.addItem(label.split()[0], label)
        self.power.setCurrentIndex(max(self.power.findData(self._pinned), 0))
        for kind, switch in self.kinds.items():
            switch.setChecked(self.shown is not None and kind is self._kind)
            switch.setEnabled(any(each.kind is kind for each in drawn))
        for needs_map in (self.power, self.opacity):
            needs_map.setEnabled(self.shown is not None)
        self.hide_button.setChecked(self._stage.markings_are_hidden)

    def _doublings_from_view(self, overlay: Overlay) -> float:
        return abs(math.log2((overlay.magnification.mpp or 1) / (self._lens.screen_mpp or 1)))
