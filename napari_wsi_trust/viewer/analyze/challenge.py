"""Changing which tissue the verdict is about."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import shapely
from napari.layers import Layer
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QSlider, QWidget

from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope, united_wkt
from napari_wsi_trust.viewer.analyze.edits import Edits
from napari_wsi_trust.viewer.analyze.exports import Exports
from napari_wsi_trust.viewer.analyze.gallery import Gallery
from napari_wsi_trust.viewer.analyze.measure import DRAW_TIP
from napari_wsi_trust.viewer.canvas.layers import Subject, not_tissue_layer
from napari_wsi_trust.viewer.canvas.sketch import Sketch
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, heading, row

if TYPE_CHECKING:
    from napari_wsi_trust.slide.tissue.mask import TissueMask

SENSITIVITY_STEPS = 3
STEPS_PER_DOUBLING = 2


class Challenge(QWidget):
    """What is chosen here is part of the review, and so is saved and undone like any edit."""

    def __init__(self, stage: Stage, edits: Edits, gallery: Gallery, exports: Exports, notice: Notice) -> None:
        super().__init__()
        self._stage = stage
        self._edits = edits
        self._gallery = gallery
        self._exports = exports
        self._notice = notice
        self._shown = WHOLE_SLIDE
        self._shaded: Scope | None = None
        self._found: TissueMask | None = None
        self._shade: Layer | None = None
        self.region = Sketch(stage, "analyse only", "#009e73")
        self.struck_out = Sketch(stage, "struck out", "black", "#00000030")
        self.draw_region = button("Draw", lambda: self._draw(self.region), DRAW_TIP)
        self.import_region = button("Import…", self._import_region, "From QuPath, ASAP or ImageScope")
        self.clear_region = button("Whole slide", lambda: self.region.change([]), "Drop the region.")
        self.draw_strike = button("Draw", lambda: self._draw(self.struck_out), DRAW_TIP)
        self.strike_patch = button("This patch", self._strike_patch, "The patch chosen under Evidence (key K)")
        self.clear_strikes = button("Clear", lambda: self.struck_out.change([]))
        self.show_mask = QCheckBox("Shade what is not analysed", toggled=self._draw_mask)
        self.sensitivity = QSlider(
            Qt.Orientation.Horizontal,
            minimum=-SENSITIVITY_STEPS,
            maximum=SENSITIVITY_STEPS,
            pageStep=1,
            tracking=False,
            toolTip="Further right, paler things count as tissue.",
        )
        self.reset_sensitivity = button("Usual", lambda: self.sensitivity.setValue(0))
        column(
            self,
            heading("Analyse only a region"),
            row(self.draw_region, self.import_region, self.clear_region),
            heading("Strike out ink, folds or a patch"),
            row(self.draw_strike, self.strike_patch, self.clear_strikes),
            heading("What counts as tissue"),
            row(QLabel("Less"), self.sensitivity, QLabel("More"), self.reset_sensitivity),
            self.show_mask,
        ).addStretch()
        for sketch in (self.region, self.struck_out):
            sketch.changed.connect(self._take_scope)
        self.sensitivity.valueChanged.connect(self._take_sensitivity)
        gallery.itemSelectionChanged.connect(self._enable)
        stage.review_changed.connect(self._follow_review)
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self._show_subject)
        self._enable()

    def _show_subject(self) -> None:
        self.show_mask.setChecked(False)
        self._found = None
        self._show(WHOLE_SLIDE)
        self._follow_review()

    def _follow_review(self) -> None:
        subject = self._stage.subject
        scope = WHOLE_SLIDE
        if subject:
            scope = subject.review.chosen_scope if subject.review else subject.scope
        if scope != self._shown:
            self._show(scope)
        self._enable()
        self._draw_mask()

    def _show(self, scope: Scope) -> None:
        self._shown = scope
        for sketch, wkt in ((self.region, scope.region_wkt), (self.struck_out, scope.struck_out_wkt)):
            sketch.show([Region(shapely.from_wkt(wkt), None)] if wkt else [])
        with QSignalBlocker(self.sensitivity):
            self.sensitivity.setValue(round(math.log2(scope.sensitivity) * STEPS_PER_DOUBLING))

    def _enable(self) -> None:
        subject = self._stage.subject
        self.setEnabled(bool(subject and subject.mpp and self._edits.history))
        self.clear_region.setEnabled(bool(self.region.regions))
        self.clear_strikes.setEnabled(bool(self.struck_out.regions))
        self.strike_patch.setEnabled(self._gallery.chosen is not None)
        self.reset_sensitivity.setEnabled(self.sensitivity.value() != 0)

    def _draw(self, sketch: Sketch) -> None:
        sketch.draw()
        self._notice.say(DRAW_TIP)

    def _import_region(self) -> None:
        with self._notice.reporting():
            if drawing := self._exports.ask_for_drawing():
                self.region.change([Region(drawing.area(), None)])
                self._notice.say(drawing.left_out or self._notice.text())

    def _strike_patch(self) -> None:
        if patch := self._gallery.chosen:
            self.struck_out.change([*self.struck_out.regions, Region(shapely.Polygon(patch.box.corners()), None)])

    def _take_sensitivity(self) -> None:
        self._take_scope()
        self.show_mask.setChecked(True)

    def _take_scope(self) -> None:
        self._shown = Scope(
            region_wkt=united_wkt([region.geometry for region in self.region.regions]),
            struck_out_wkt=united_wkt([region.geometry for region in self.struck_out.regions]),
            sensitivity=2 ** (self.sensitivity.value() / STEPS_PER_DOUBLING),
        )
        self._edits.change(replace(self._edits.review, chosen_scope=self._shown))

    def _draw_mask(self) -> None:
        subject = self._stage.subject
        if not (subject and self.show_mask.isChecked()):
            self._stage.remove_marking(self._shade)
            self._shade = None
            self._shaded = None
            return
        if subject.scope == self._shaded:
            return
        with self._notice.reporting():
            shade, settings, kind = not_tissue_layer(self._analysed_tissue(subject), subject)
            self._shaded = subject.scope
            if self._shade is not None and self._shade in self._stage.viewer.layers:
                self._shade.data = shade
            else:
                self._shade = Layer.create(shade, settings, kind)
                self._stage.add_marking(self._shade)

    def _analysed_tissue(self, subject: Subject) -> "TissueMask":
        from napari_wsi_trust.slide.tissue.mask import find_tissue, with_sensitivity  # Too slow for opening the dock.

        assert subject.slide and subject.mpp
        self._found = self._found or find_tissue(subject.slide, subject.mpp)
        sensitivity = subject.scope.sensitivity
        tissue = self._found if sensitivity == 1 else with_sensitivity(self._found, subject.mpp, sensitivity)
        return subject.scope.applied_to(tissue)
