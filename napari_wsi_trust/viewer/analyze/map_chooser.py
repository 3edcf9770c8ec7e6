"""Choosing which map lies on the slide, and its legend."""

import math
from functools import partial

from qtpy.QtWidgets import QComboBox, QWidget

from napari_wsi_trust.result.maps import MapKind, Overlay
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.charts import Legend, plain_label
from napari_wsi_trust.viewer.widgets.controls import button, column, row


class MapChooser(QWidget):
    """One map shows at a time. Showing one in napari's layer list chooses and pins it too."""

    def __init__(self, stage: Stage, lens: Lens) -> None:
        super().__init__()
        self._stage = stage
        self._lens = lens
        self._kind: MapKind | None = MapKind.ATTENTION
        self._pinned: str | None = None
        #: The map of the chosen kind and magnification, whether or not overlays are hidden.
        self.shown: Overlay | None = None
        self.kinds = {
            kind: button(kind.capitalize(), partial(self._toggle, kind), "Key M shows the next map.", checkable=True)
            for kind in MapKind
        }
        self.hide_button = button("Hide all", self.toggle_hidden, "See the bare slide (key H)", checkable=True)
        self.power = QComboBox(toolTip="Which magnification's map is shown.")
        self.legend = Legend()
        self.meaning = plain_label()
        column(self, row(*self.kinds.values(), self.hide_button), self.power, self.meaning, self.legend)
        self.power.activated.connect(self._pin)
        stage.map_toggled.connect(self._follow_layer_list)
        stage.subject_changed.connect(partial(self._pin, 0))
        for signal in (stage.maps_changed, stage.view_changed):
            signal.connect(self._apply)
        self._apply()

    def next_kind(self) -> None:
        kinds = list(MapKind)
        self._choose(kinds[(kinds.index(self._kind) + 1) % len(kinds)] if self._kind else kinds[0])

    def toggle_hidden(self) -> None:
        self._stage.hide_markings(not self._stage.markings_are_hidden)

    def _toggle(self, kind: MapKind) -> None:
        self._choose(None if kind is self._kind and not self._stage.markings_are_hidden else kind)

    def _choose(self, kind: MapKind | None) -> None:
        self._kind = kind
        self._stage.hide_markings(False)

    def _pin(self, index: int) -> None:
        self._pinned = self.power.itemData(index)
        self._apply()

    def _follow_layer_list(self, overlay: Overlay, is_visible: bool) -> None:
        if is_visible:
            self._pinned = overlay.magnification.label
        self._choose(overlay.kind if is_visible else None)

    def _apply(self) -> None:
        maps = [each for each in self._stage.drawn_maps() if each.kind is (self._kind or MapKind.ATTENTION)]
        labels = [each.magnification.label for each in maps]
        nearest = min(maps, key=self._doublings_from_view, default=None)
        pinned = maps[labels.index(self._pinned)] if self._pinned in labels else None
        self.shown = pinned or nearest
        is_hidden = self._stage.markings_are_hidden
        visible = self.shown if self._kind and not is_hidden else None
        self._stage.show_only(visible.name if visible else None)

        if [None, *labels] != [self.power.itemData(index) for index in range(self.power.count())]:
            self.power.clear()
            self.power.addItem("", None)
            for label in labels:
                self.power.addItem(f"Pinned at {label}", label)
        self.power.setItemText(0, "Follows the zoom" + (f": {nearest.magnification.label}" if nearest else ""))
        self.power.setCurrentIndex(self.power.findData(self._pinned) if pinned else 0)
        for kind, switch in self.kinds.items():
            switch.setChecked(visible is not None and kind is self._kind)
        self.hide_button.setChecked(is_hidden)
        self.legend.set_scale(visible.scale if visible else None)
        self.meaning.setText(visible.scale.meaning if visible else "No map is shown.")
        self.setEnabled(bool(maps))

    def _doublings_from_view(self, overlay: Overlay) -> float:
        return abs(math.log2((overlay.magnification.mpp or 1) / (self._lens.screen_mpp or 1)))
