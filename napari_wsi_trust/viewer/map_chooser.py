"""Choosing which map lies on the slide, and its legend."""

from qtpy.QtWidgets import QComboBox, QVBoxLayout, QWidget

from napari_wsi_trust.result.maps import ATTENTION, UNCERTAINTY
from napari_wsi_trust.viewer.charts import Legend, plain_label
from napari_wsi_trust.viewer.stage import Stage


class MapChooser(QWidget):
    """It follows the layer list too: the legend is always that of the topmost visible map."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage
        self.choice, self.legend, self.meaning = QComboBox(), Legend(), plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for widget in (self.choice, self.meaning, self.legend):
            layout.addWidget(widget)
        self.choice.activated.connect(self._choose)
        stage.maps_changed.connect(self._follow_stage)

    def _choose(self, index: int) -> None:
        self._stage.show_only(self.choice.itemData(index))

    def _follow_stage(self) -> None:
        maps = self._stage.maps()
        self.setVisible(bool(maps))
        names = [*maps, None]
        if names != [self.choice.itemData(index) for index in range(self.choice.count())]:
            self.choice.clear()
            for name in names:
                self.choice.addItem(f"Map: {name or 'none'}", name)
        top = next((name for name, layer in reversed(maps.items()) if layer.visible), None)
        self.choice.setCurrentIndex(names.index(top))
        scale = top and (ATTENTION if top.startswith("attention") else UNCERTAINTY)
        self.legend.set_scale(scale or None)
        self.meaning.setText(scale.meaning if scale else "")
