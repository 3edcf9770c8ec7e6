"""Changing which tissue the verdict is about."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import shapely
from napari.layers import Layer
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QLabel, QSlider, QWidget

from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.slide.scope import WHOLE_SLIDE, Scope, united_wkt
from napari_wsi_trust.slide.slide import Slide
from napari_wsi_trust.viewer.analyze.annotation_files import AnnotationFiles
from napari_wsi_trust.viewer.analyze.gallery import Gallery
from napari_wsi_trust.viewer.canvas.layers import not_tissue_layer
from napari_wsi_trust.viewer.canvas.sketch import Sketch
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, heading, row

if TYPE_CHECKING:
    from napari_wsi_trust.slide.tissue.mask import TissueMask

DRAW_TIP = "Hold the mouse button and trace around it."
SENSITIVITY_STEPS = 3
STEPS_PER_DOUBLING = 2


class Challenge(QWidget):
    scope_changed = Signal()

    def __init__(self, stage: Stage, gallery: Gallery, files: AnnotationFiles, notice: Notice) -> None:
        super().__init__()
        self._stage = stage
        self._gallery = gallery
        self._files = files
        self._notice = notice
        self.region = Sketch(stage, "analyse only", "#009e73")
        self.struck_out = Sketch(stage, "struck out", "black", "#00000050")
        self._found: dict[float, TissueMask] = {}
        self._shade: Layer | None = None
        self.draw_region = button("Draw", lambda: self._draw(self.region), DRAW_TIP)
        self.import_region = button("Import…", self._import_region, "From QuPath, ASAP or ImageScope")
        self.clear_region = button("Whole slide", lambda: self.region.change([]), "Drop the region.")
        self.draw_strike = button("Draw", lambda: self._draw(self.struck_out), DRAW_TIP)
        self.strike_patch = button("This patch", self._strike_patch, "The patch chosen under Inspect (key K)")
        self.undo_strike = button("Undo", lambda: self.struck_out.change(self.struck_out.regions[:-1]))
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
            row(self.draw_strike, self.strike_patch, self.undo_strike, self.clear_strikes),
            heading("What counts as tissue"),
            row(QLabel("Less"), self.sensitivity, QLabel("More"), self.reset_sensitivity),
            self.show_mask,
        ).addStretch()
        for sketch in (self.region, self.struck_out):
            sketch.changed.connect(self._take_scope)
        self.sensitivity.valueChanged.connect(self._take_sensitivity)
        gallery.itemSelectionChanged.connect(self._enable)
        stage.subject_changed.connect(self._show_subject)
        stage.rescaled.connect(self._forget_mask)
        self._enable()

    def _show_subject(self) -> None:
        scope = self._stage.subject.scope if self._stage.subject else WHOLE_SLIDE
        for sketch, wkt in ((self.region, scope.region_wkt), (self.struck_out, scope.struck_out_wkt)):
            sketch.show([])
            sketch.show([Region(shapely.from_wkt(wkt), None)] if wkt else [])
        self.sensitivity.blockSignals(True)
        self.sensitivity.setValue(round(math.log2(scope.sensitivity) * STEPS_PER_DOUBLING))
        self.sensitivity.blockSignals(False)
        self._forget_mask()

    def _forget_mask(self) -> None:
        self._found = {}
        self.show_mask.setChecked(False)
        self._enable()

    def _enable(self) -> None:
        subject = self._stage.subject
        self.setEnabled(bool(subject and subject.mpp and not subject.missing))
        self.clear_region.setEnabled(bool(self.region.regions))
        self.strike_patch.setEnabled(self._gallery.chosen is not None)
        self.reset_sensitivity.setEnabled(self.sensitivity.value() != 0)
        for needs_strike in (self.undo_strike, self.clear_strikes):
            needs_strike.setEnabled(bool(self.struck_out.regions))

    def _draw(self, sketch: Sketch) -> None:
        sketch.draw()
        self._notice.say(DRAW_TIP)

    def _import_region(self) -> None:
        if regions := self._files.ask_for_regions(areas_only=True):
            self.region.change([replace(region, label=None) for region in regions])

    def _strike_patch(self) -> None:
        if patch := self._gallery.chosen:
            self.struck_out.change([*self.struck_out.regions, Region(shapely.Polygon(patch.box.corners()), None)])

    def _take_sensitivity(self) -> None:
        self._take_scope()
        self.show_mask.setChecked(True)

    def _take_scope(self) -> None:
        subject = self._stage.subject
        scope = Scope(
            region_wkt=united_wkt([region.geometry for region in self.region.regions]),
            struck_out_wkt=united_wkt([region.geometry for region in self.struck_out.regions]),
            sensitivity=2 ** (self.sensitivity.value() / STEPS_PER_DOUBLING),
        )
        self._enable()
        if subject and scope != subject.scope:
            subject.scope = scope
            self._notice.say("Click Analyze when you are ready.")
            self.scope_changed.emit()
            self._draw_mask()

    def _draw_mask(self) -> None:
        subject = self._stage.subject
        if not (subject and subject.mpp and self.show_mask.isChecked()):
            self._stage.remove_marking(self._shade)
            self._shade = None
            return
        with self._notice.reporting():
            tissue = subject.scope.applied_to(self._tissue(subject.path, subject.mpp, subject.scope.sensitivity))
            shade, settings, kind = not_tissue_layer(tissue, subject)
            if self._shade is not None and self._shade in self._stage.viewer.layers:
                self._shade.data = shade
            else:
                self._shade = Layer.create(shade, settings, kind)
                self._stage.add_marking(self._shade)

    def _tissue(self, path: Path, mpp: float, sensitivity: float) -> "TissueMask":
        from napari_wsi_trust.slide.tissue.mask import find_tissue, with_sensitivity  # Too slow for opening the dock.

        if not self._found:
            with Slide(path) as slide:
                self._found[1.0] = find_tissue(slide, mpp)
        if sensitivity not in self._found:
            self._found[sensitivity] = with_sensitivity(self._found[1.0], mpp, sensitivity)
        return self._found[sensitivity]
