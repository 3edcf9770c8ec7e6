"""The pathologist's own term, note and regions. Every edit is saved at once."""

import itertools

import shapely
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QComboBox, QLabel, QListWidget, QPlainTextEdit, QSizePolicy, QWidget

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.review import Review, Stamp, load_review, review_stamp, save_review
from napari_wsi_trust.result.types import Result
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.analyze.annotation_files import AnnotationFiles
from napari_wsi_trust.viewer.analyze.challenge import DRAW_TIP
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.sketch import Sketch
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, plain_tooltip, row

NOTE_PX = 46
LIST_PX = 44
AROUND_REGION_PX = 50


class Record(QWidget):
    def __init__(self, stage: Stage, lens: Lens, files: AnnotationFiles, notice: Notice) -> None:
        super().__init__()
        self._stage = stage
        self._lens = lens
        self._files = files
        self._notice = notice
        self._offered: str | None = None
        self._stamp: Stamp | None = None
        self._listed: list[Region] = []
        self.sketch = Sketch(stage, "my regions", "#003cc8")
        self.saved = Notice()
        self.term = _term_box()
        self.region_term = _term_box()
        self.accept = button("Accept model's", lambda: self.term.setEditText(self._offered))
        self.note = QPlainTextEdit(placeholderText="Note. It goes into exports.", tabChangesFocus=True)
        self.note.setFixedHeight(NOTE_PX)
        self.note.setStyleSheet("QPlainTextEdit { border: 1px solid grey }")
        self.regions = QListWidget(minimumHeight=LIST_PX, uniformItemSizes=True)
        self.regions.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.draw = button("Draw region", self._draw, DRAW_TIP)
        self.reshape = button("Reshape", self._reshape, "Drag the chosen region's corners.", checkable=True)
        self.delete = button("Delete", self._delete, "Delete the chosen region.")
        self.import_button = button("Import…", self._import, "From QuPath, ASAP or ImageScope")
        column(
            self,
            row(QLabel("Your term"), self.term, self.accept),
            self.note,
            row(self.draw, self.reshape, self.delete, self.import_button),
            self.regions,
            row(QLabel("Region's term"), self.region_term),
            self.saved,
        ).setStretchFactor(self.regions, 1)
        self.term.editTextChanged.connect(self._save)
        self.note.textChanged.connect(self._save)
        self.region_term.editTextChanged.connect(self._relabel)
        self.regions.itemSelectionChanged.connect(self._show_chosen)
        self.regions.itemClicked.connect(self._fly)
        self.sketch.changed.connect(self._follow_sketch)
        self.sketch.picked.connect(self.regions.setCurrentRow)
        stage.rescaled.connect(self._save_scale)
        stage.subject_changed.connect(self._show_subject)
        self._show_subject()

    def offer(self, result: Result | None) -> None:
        """The model's terms, to choose from. None is ever filled in unasked."""
        self._offered = result.term if result else None
        self.accept.setEnabled(result is not None)
        self.accept.setToolTip(plain_tooltip(f"Record {result.term} as your own term.") if result else "")
        own = [region.label for region in self.sketch.regions if region.label]
        terms = list(dict.fromkeys([*(result.probabilities if result else ()), *own]))
        for box in (self.term, self.region_term):
            if terms != [box.itemText(index) for index in range(box.count())]:
                with QSignalBlocker(box):
                    typed = box.currentText()
                    box.clear()
                    box.addItems(terms)
                    box.setCurrentIndex(-1)
                    box.setEditText(typed)

    def _show_subject(self) -> None:
        subject = self._stage.subject
        self.saved.say("Your edits are saved as you make them." if subject and not subject.missing else "")
        if subject and not subject.missing:
            subject.review = None  # Read anew, since the same slide may be open twice.
            with self.saved.reporting():
                subject.review = load_review(subject.path, subject.fingerprint)
                self._stamp = review_stamp(subject.fingerprint)
        review = subject.review if subject else None
        self.setEnabled(review is not None)
        review = review or Review()
        with QSignalBlocker(self.term), QSignalBlocker(self.note):
            self.term.setEditText(review.term or "")
            self.note.setPlainText(review.note)
        self.sketch.show([])
        self.sketch.show(review.regions)
        self.regions.clear()
        self._listed = []
        self._list_regions()

    def _save_scale(self) -> None:
        self._listed = []
        self._list_regions()
        if self._stamp:  # Only a slide that has a review.
            self._save()

    def _save(self) -> None:
        subject = self._stage.subject
        if subject and subject.review:
            is_empty = shapely.is_empty([region.geometry for region in self.sketch.regions])
            regions = tuple(itertools.compress(self.sketch.regions, ~is_empty))
            subject.review = Review(self.term.currentText().strip() or None, self.note.toPlainText(), regions)
            with self.saved.reporting():
                if review_stamp(subject.fingerprint) != self._stamp:
                    raise TrustError("This review was changed in another window; close the slide and open it again.")
                save_review(subject.path, subject.review, mpp=subject.mpp, slide_fingerprint=subject.fingerprint)
                self._stamp = review_stamp(subject.fingerprint)
                self.saved.say("Saved.")
            if self.saved.text() != "Saved.":  # The tab may be out of sight.
                self._notice.say(f"Your edit is not saved. {self.saved.text()}", is_problem=True)

    @property
    def _chosen(self) -> int | None:
        return next((self.regions.row(item) for item in self.regions.selectedItems()), None)

    def _follow_sketch(self) -> None:
        is_new = len(self.sketch.regions) == self.regions.count() + 1
        self._list_regions()
        if is_new:
            self._notice.say("")
            self.regions.setCurrentRow(self.regions.count() - 1)
        self._save()

    def _list_regions(self) -> None:
        listed = self._listed
        regions = list(self.sketch.regions)
        self._listed = regions
        if regions and len(regions) == len(listed):
            for index, (region, earlier) in enumerate(zip(regions, listed, strict=True)):
                if region is not earlier:
                    self.regions.item(index).setText(*self._described([region], first=index + 1))
            return
        with QSignalBlocker(self.regions):
            self.regions.clear()
            self.regions.addItems(self._described(regions, first=1))
        self._show_chosen()

    def _described(self, regions: list[Region], first: int) -> list[str]:
        mpp = self._stage.subject and self._stage.subject.mpp
        areas_mm2 = shapely.area([region.geometry for region in regions]) * ((mpp or 0) / 1000) ** 2
        return [
            f"{number}. {region.label or 'no term yet'}" + f", {area_mm2:.3g} mm²" * (area_mm2 > 0)
            for number, (region, area_mm2) in enumerate(zip(regions, areas_mm2.tolist(), strict=True), start=first)
        ]

    def _show_chosen(self) -> None:
        chosen = self._chosen
        for needs_region in (self.reshape, self.delete, self.region_term):
            needs_region.setEnabled(chosen is not None)
        with QSignalBlocker(self.region_term):
            self.region_term.setEditText("" if chosen is None else self.sketch.regions[chosen].label or "")
        if self.reshape.isChecked():
            self.reshape.setChecked(chosen is not None)
            self._reshape()

    def _fly(self) -> None:
        if self._chosen is not None and not (geometry := self.sketch.regions[self._chosen].geometry).is_empty:
            left, top, right, bottom = geometry.envelope.buffer(AROUND_REGION_PX).bounds
            self._lens.fly_to(Box(left, top, right - left, bottom - top))

    def _draw(self) -> None:
        self._stop_reshaping()
        self.sketch.draw()
        self._notice.say(DRAW_TIP)

    def _reshape(self) -> None:
        if self.reshape.isChecked() and self._chosen is not None:
            self.sketch.edit(self._chosen)
        else:
            self.sketch.stop_drawing()

    def _stop_reshaping(self) -> None:
        self.reshape.setChecked(False)
        self.sketch.stop_drawing()

    def _relabel(self, text: str) -> None:
        if self._chosen is not None:
            self.sketch.relabel(self._chosen, text.strip() or None)

    def _delete(self) -> None:
        self._stop_reshaping()
        self.sketch.change([region for index, region in enumerate(self.sketch.regions) if index != self._chosen])

    def _import(self) -> None:
        self._stop_reshaping()
        if imported := self._files.ask_for_regions():
            self.sketch.change([*self.sketch.regions, *imported])


def _term_box() -> QComboBox:
    box = QComboBox(editable=True)
    box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
    box.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.lineEdit().setPlaceholderText("choose or type")
    box.setCompleter(None)
    box.wheelEvent = lambda event: event.ignore()  # Scrolling past must not change a diagnosis.
    return box
