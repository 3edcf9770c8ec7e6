"""The maps' values under the pointer, in napari's text overlay."""

import numpy as np
from qtpy.QtCore import QObject

from napari_wsi_trust.result.maps import HIGH_UNCERTAINTY, UNCLEAR
from napari_wsi_trust.result.types import Magnification, SlideRecord
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.viewer.analyze.map_chooser import MapChooser
from napari_wsi_trust.viewer.canvas.layers import slide_point
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.wording import percent


class Readout(QObject):
    def __init__(self, stage: Stage, chooser: MapChooser) -> None:
        super().__init__(stage)
        self._stage = stage
        self._chooser = chooser
        self._text = ""
        for signal in (stage.pointer_moved, stage.maps_changed, stage.view_changed):
            signal.connect(self._follow_pointer)

    def _follow_pointer(self) -> None:
        stage = self._stage
        shown = self._chooser.shown
        text = ""
        if shown and stage.subject and stage.findings and not stage.markings_are_hidden:
            x, y = slide_point(stage.viewer.cursor.position, stage.subject.mpp)
            text = values_at(x, y, stage.findings.slide, shown.magnification)
        self.write(text)

    def write(self, text: str) -> None:
        if text != self._text:
            self._text = text
            overlay = self._stage.viewer.canvas.overlays.text
            overlay.update({"text": text, "position": "top_right", "font_size": 9, "box": True, "visible": bool(text)})


def values_at(x: float, y: float, slide: SlideRecord, magnification: Magnification) -> str:
    """Nothing, off the tissue."""
    spot = _square_at(x, y, slide.tissue_grid)
    cell = _square_at(x, y, magnification.grid)
    if spot is None or cell is None or not slide.tissue[spot]:
        return ""
    belief = magnification.belief_map[cell]
    if np.isnan(belief).any():
        return f"Not examined at {magnification.label}"
    uncertainty = 1 - float(belief.sum())
    term = UNCLEAR if uncertainty >= HIGH_UNCERTAINTY else list(magnification.belief)[belief.argmax()]
    return (
        f"At {magnification.label}\nLocal term: {term}\nUncertainty: {percent(uncertainty)}\n"
        f"Attention: {magnification.attention_map[cell]:.1f} times even"
    )


def _square_at(x: float, y: float, grid: Grid) -> tuple[int, int] | None:
    row, col = int((y - grid.y) // grid.step_px), int((x - grid.x) // grid.step_px)
    return (row, col) if 0 <= row < grid.rows and 0 <= col < grid.cols else None
