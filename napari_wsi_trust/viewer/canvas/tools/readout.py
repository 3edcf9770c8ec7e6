"""The maps' values under the pointer, in words."""

import numpy as np
from qtpy.QtCore import QEvent, QObject

from napari_wsi_trust.result.maps import HIGH_UNCERTAINTY, offers_terms
from napari_wsi_trust.result.types import Findings, Magnification
from napari_wsi_trust.slide.geometry import Grid
from napari_wsi_trust.viewer.canvas.layers import slide_point
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.map_chooser import MapChooser
from napari_wsi_trust.viewer.widgets.controls import OneLine
from napari_wsi_trust.wording import percent

# As multiples of average attention.
LOW_ATTENTION = 0.7
HIGH_ATTENTION = 1.5


class Readout(OneLine):
    """When the pointer leaves the tissue, or the slide moves from under it, this says what the map shows."""

    def __init__(self, stage: Stage, overlays: Overlays, chooser: MapChooser) -> None:
        super().__init__()
        self._stage = stage
        self._overlays = overlays
        self._chooser = chooser
        stage.pointer_moved.connect(self._follow_pointer)
        for signal in (stage.view_changed, chooser.changed):
            signal.connect(self._clear)

    def eventFilter(self, _canvas: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._clear()
        return False

    def _follow_pointer(self) -> None:
        subject = self._stage.subject
        findings = self._overlays.findings
        shown = self._chooser.shown
        if shown and subject and findings:
            x, y = slide_point(self._stage.viewer.cursor.position, subject.mpp)
            self._write(values_at(x, y, findings, shown.magnification))

    def _clear(self) -> None:
        self._write("")

    def _write(self, values: str) -> None:
        text = values or (self._chooser.shown.scale.meaning if self._chooser.shown else "")
        if text != self.text().strip():
            self.setText(text)


def values_at(x: float, y: float, findings: Findings, magnification: Magnification) -> str:
    """Return what one magnification makes of a point, in words. Off the tissue there are none."""
    spot = _square_at(x, y, findings.slide.tissue_grid)
    square = _square_at(x, y, magnification.grid)
    if spot is None or square is None or not findings.slide.tissue[spot]:
        return ""
    belief = magnification.belief_map[square]
    if np.isnan(belief).any():
        return f"Not examined at {magnification.label}"
    uncertainty = 1 - float(belief.sum())
    parts = [f"Here at {magnification.label.split()[0]}"]
    if offers_terms(findings) and uncertainty < HIGH_UNCERTAINTY:
        parts.append(f"suggests {list(magnification.belief)[belief.argmax()]}")
    parts.append(f"uncertainty {percent(uncertainty)}")
    parts.append(f"attention {_attention_in_words(magnification.attention_map[square])}")
    return " · ".join(parts)


def _attention_in_words(times_average: float) -> str:
    if times_average < LOW_ATTENTION:
        return "low"
    return "average" if times_average < HIGH_ATTENTION else "high"


def _square_at(x: float, y: float, grid: Grid) -> tuple[int, int] | None:
    row = int((y - grid.y) // grid.step_px)
    col = int((x - grid.x) // grid.step_px)
    return (row, col) if 0 <= row < grid.rows and 0 <= col < grid.cols else None
