"""The pathologist's own regions and rulers."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import shapely
from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QLabel, QListView, QSizePolicy, QWidget

from napari_wsi_trust.annotations.drawing import Drawing
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.export.sentences import area_text, length_text
from napari_wsi_trust.result.maps import class_colour, offers_terms
from napari_wsi_trust.result.review import prepare_saving
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.edits import Edits
from napari_wsi_trust.viewer.analyze.exports import Exports
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.sketch import Sketch
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.background import Report, waited_for
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, fill_term_box, row, term_box

DRAW_TIP = "Hold the mouse button and trace around it."
RULER_TIP = "Drag along what you want to measure."
LEAST_LIST_PX = 44
SWATCH_PX = 10
AROUND_REGION_PX = 50
MOST_CLASSES = 50


class _Rows(QAbstractListModel):
    """The rulers and then the regions. A row is worded only when it is shown, since there may be 50,000."""

    def __init__(self, rulers: Sketch, regions: Sketch) -> None:
        super().__init__(rulers)
        self._rulers = rulers
        self._regions = regions
        self._counts = 0, 0

    def follow_sketches(self) -> None:
        counts = len(self._rulers.regions), len(self._regions.regions)
        if counts == self._counts:
            self.dataChanged.emit(self.index(0), self.index(sum(counts) - 1))
        else:
            self.beginResetModel()
            self._counts = counts
            self.endResetModel()

    def place_of(self, row_index: int) -> tuple[Sketch, int]:
        ruler_count = self._counts[0]
        return (self._rulers, row_index) if row_index < ruler_count else (self._regions, row_index - ruler_count)

    def index_of(self, sketch: Sketch, index: int) -> QModelIndex:
        return self.index(index if sketch is self._rulers else index + self._counts[0])

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return sum(self._counts)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        sketch, position = self.place_of(index.row())
        if position >= len(sketch.regions):
            return None
        region = sketch.regions[position]
        if role == Qt.ItemDataRole.DisplayRole:
            return sketch.caption_of(region) or "no class yet"
        if role == Qt.ItemDataRole.DecorationRole:
            return QColor(*sketch.colour_of(region.label)) if sketch.colour_of else QColor("black")
        return None


class Measure(QWidget):
    """A new region takes the class last used, and has that class's colour."""

    def __init__(self, stage: Stage, lens: Lens, edits: Edits, exports: Exports, notice: Notice) -> None:
        super().__init__()
        self._stage = stage
        self._lens = lens
        self._edits = edits
        self._exports = exports
        self._notice = notice
        self.last_class: str | None = None
        self._typing_in: object = None
        self.regions = Sketch(stage, "my regions", "#003cc8")
        self.rulers = Sketch(stage, "my rulers", "black")
        self.regions.colour_of = class_colour
        self.regions.next_label = lambda: self.last_class
        self.rulers.next_label = self._free_ruler_name
        #: What each sketch was last given, or gave.
        self._shown: dict[Sketch, tuple[Region, ...]] = {self.regions: (), self.rulers: ()}
        self._rows = _Rows(self.rulers, self.regions)
        self.list = QListView(minimumHeight=LEAST_LIST_PX, uniformItemSizes=True)
        self.list.setLayoutMode(QListView.LayoutMode.Batched)
        self.list.setIconSize(QSize(SWATCH_PX, SWATCH_PX))
        self.list.setModel(self._rows)
        self.list.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.label = term_box("class or name")
        self.draw_button = button("Region", self.draw_region, DRAW_TIP)
        self.ruler_button = button("Ruler", self.draw_ruler, f"{RULER_TIP} (key U)")
        self.reshape = button("Reshape", self._reshape, "Drag the chosen one's corners.", checkable=True)
        self.delete = button("Delete", self._delete, "Delete the chosen one.")
        self.import_button = button("Import…", self._import, "From QuPath, ASAP or ImageScope")
        buttons = row(self.draw_button, self.ruler_button, self.reshape, self.delete, self.import_button)
        column(self, buttons, row(QLabel("Call it"), self.label), self.list).setStretchFactor(self.list, 1)
        self.label.editTextChanged.connect(self._relabel)
        self.list.selectionModel().selectionChanged.connect(self._show_chosen)
        self.list.clicked.connect(self._fly)
        for sketch in (self.regions, self.rulers):
            sketch.caption_of = self._caption
            sketch.changed.connect(lambda sketch=sketch: self._take(sketch))
            sketch.picked.connect(lambda index, sketch=sketch: self._choose(sketch, index))
        stage.subject_changed.connect(self._show_subject)
        for signal in (stage.review_changed, stage.rescaled):
            signal.connect(self._follow_review)
        self._show_subject()

    @property
    def chosen(self) -> tuple[Sketch, int] | None:
        """The sketch and the index of the ruler or region that is lit."""
        return next((self._rows.place_of(index.row()) for index in self.list.selectedIndexes()), None)

    def draw_region(self) -> None:
        """Let the user trace one region."""
        self._stop_reshaping()
        self.regions.draw()
        self._notice.say(DRAW_TIP)

    def draw_ruler(self) -> None:
        """Let the user drag one ruler."""
        if self.isEnabled():
            self._stop_reshaping()
            self.rulers.draw("add_line")
            self._notice.say(RULER_TIP)

    def _caption(self, region: Region) -> str:
        mm_per_px = (self._stage.subject.mpp or 0) / 1000 if self._stage.subject else 0
        area_mm2 = region.geometry.area * mm_per_px**2
        length_mm = region.geometry.length * mm_per_px
        size = area_text(area_mm2) if area_mm2 else length_mm and length_text(length_mm)
        return ": ".join(str(part) for part in (region.label, size) if part)

    def _free_ruler_name(self) -> str:
        taken = {ruler.label for ruler in self.rulers.regions}
        return next(name for number in itertools.count(1) if (name := f"Ruler {number}") not in taken)

    def _show_subject(self) -> None:
        self.reshape.setChecked(False)
        self.list.clearSelection()
        for sketch in self._shown:
            sketch.show([])
            self._shown[sketch] = ()
        self._follow_review()

    def _follow_review(self) -> None:
        review = self._edits.review
        subject = self._stage.subject
        self.setEnabled(self._edits.history is not None)
        self.ruler_button.setEnabled(bool(subject and subject.mpp))
        for sketch, regions in ((self.regions, review.regions), (self.rulers, review.rulers)):
            if regions is not self._shown[sketch] and regions != self._shown[sketch]:
                self._shown[sketch] = regions
                self.reshape.setChecked(False)
                sketch.show(regions)
        self._rows.follow_sketches()
        self._show_chosen()

    def _take(self, sketch: Sketch) -> None:
        is_drawn = ~shapely.is_empty([region.geometry for region in sketch.regions])
        regions = tuple(itertools.compress(sketch.regions, is_drawn))
        is_new = len(regions) == len(self._shown[sketch]) + 1
        self._shown[sketch] = regions
        review = self._edits.review
        edited = replace(review, rulers=regions) if sketch is self.rulers else replace(review, regions=regions)
        self._edits.change(edited, self._typing_in)
        self._rows.follow_sketches()
        if is_new:
            self._notice.say("")
            self._choose(sketch, len(sketch.regions) - 1)

    def _choose(self, sketch: Sketch, index: int) -> None:
        self.list.setCurrentIndex(self._rows.index_of(sketch, index))

    def _show_chosen(self) -> None:
        chosen = self.chosen
        for needs_choice in (self.reshape, self.delete, self.label):
            needs_choice.setEnabled(chosen is not None)
        if self._typing_in is None:
            label = chosen[0].regions[chosen[1]].label if chosen else None
            fill_term_box(self.label, self._classes() if chosen and chosen[0] is self.regions else [], label or "")
        if self.reshape.isChecked():
            self.reshape.setChecked(chosen is not None)
            self._reshape()

    def _classes(self) -> list[str]:
        result = self._stage.subject.result if self._stage.subject else None
        terms = result.probabilities if result and offers_terms(result) else ()
        own = [region.label for region in self.regions.regions if region.label]
        return list(dict.fromkeys([*own, *terms]))[:MOST_CLASSES]

    def _fly(self) -> None:
        if (chosen := self.chosen) and not (geometry := chosen[0].regions[chosen[1]].geometry).is_empty:
            left, top, right, bottom = geometry.envelope.buffer(AROUND_REGION_PX).bounds
            self._lens.fly_to(Box(left, top, right - left, bottom - top))

    def _reshape(self) -> None:
        if self.reshape.isChecked() and (chosen := self.chosen):
            chosen[0].edit(chosen[1])
        else:
            self._stop_reshaping()

    def _stop_reshaping(self) -> None:
        self.reshape.setChecked(False)
        for sketch in self._shown:
            sketch.stop_drawing()

    def _relabel(self, text: str) -> None:
        if chosen := self.chosen:
            sketch, index = chosen
            if sketch is self.regions:
                self.last_class = text.strip() or None
            self._typing_in = chosen
            try:
                sketch.relabel(index, text.strip() or None)
            finally:
                self._typing_in = None

    def _delete(self) -> None:
        if chosen := self.chosen:
            sketch, index = chosen
            self._stop_reshaping()
            self.list.clearSelection()
            sketch.change(sketch.regions[:index] + sketch.regions[index + 1 :])

    def _import(self) -> None:
        self._stop_reshaping()
        with self._notice.reporting():
            if drawing := self._exports.ask_for_drawing():
                joining = partial(self._joined_with, drawing)
                self.regions.change(waited_for(joining, "Drawing the regions", self.window()))
                self._notice.say(drawing.left_out)

    def _joined_with(self, drawing: Drawing, report: Report) -> list[Region]:
        assert self._stage.subject is not None
        if not drawing.regions:
            raise TrustError(f"{drawing.name} has no region of your own; draw one, or choose another file.")
        regions = self.regions.prepare([*self.regions.regions, *drawing.regions], self._stage.subject, report)
        prepare_saving(regions)
        return regions
