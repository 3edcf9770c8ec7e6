"""What the colours on the slide mean."""

import numpy as np
from qtpy.QtWidgets import QSizePolicy

from napari_wsi_trust.result.maps import (
    FOCUS_COLOURS,
    NOT_EXAMINED,
    PATCH_COLOUR,
    UNDER_INK_COLOUR,
    Rgb,
    class_colour,
)
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.viewer.canvas.layers import LEGEND
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.canvas.tools.map_chooser import MapChooser
from napari_wsi_trust.viewer.widgets.charts import Legend

MOST_CLASSES = 12
DECISIONS = {None: "focus", True: "confirmed", False: "rejected"}


class ColourKey(Legend):
    """It is one line high, and lies outside the canvas so that it covers no tissue."""

    def __init__(self, stage: Stage, overlays: Overlays, chooser: MapChooser) -> None:
        super().__init__()
        self._stage = stage
        self._overlays = overlays
        self._chooser = chooser
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        for signal in (chooser.changed, stage.review_changed):
            signal.connect(self._follow_map)

    def model_colours(self) -> list[tuple[str, Rgb]]:
        """Return what else the model has put on the slide, and in which colour."""
        subject = self._stage.subject
        findings = self._overlays.findings
        shown = self._chooser.shown
        if subject is None or findings is None or self._stage.markings_are_hidden:
            return []
        decisions: set[bool | None] = {focus.is_confirmed for focus in subject.review.foci} if subject.review else set()
        if isinstance(findings, Result) and findings.foci:
            decisions.add(None)
        entries = [(words, FOCUS_COLOURS[decision]) for decision, words in DECISIONS.items() if decision in decisions]
        if findings.patches:
            entries.append(("patch", PATCH_COLOUR))
        if findings.slide.under_ink_wkt:
            entries.append(("under ink", UNDER_INK_COLOUR))
        if shown and shown.magnification.coverage < 1 and np.isnan(shown.values).any():
            entries.append(("not examined", NOT_EXAMINED))
        return entries

    def own_colours(self) -> list[tuple[str, Rgb]]:
        """Return the classes of the pathologist's regions and of other docks' layers, with their colours."""
        subject = self._stage.subject
        if subject is None or subject.review is None or self._stage.markings_are_hidden:
            return []
        labels = list(dict.fromkeys(region.label for region in subject.review.regions if region.label))
        entries = [(label, class_colour(label)) for label in labels[:MOST_CLASSES]]
        for layer in self._stage.viewer.layers:
            if layer.visible:
                entries += layer.metadata.get(LEGEND, [])
        return list(dict.fromkeys(entries))

    def _follow_map(self) -> None:
        self.show_colours(self._chooser.shown.scale if self._chooser.shown else None, self.model_colours())
