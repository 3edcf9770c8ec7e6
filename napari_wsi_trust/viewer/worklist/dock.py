"""The Worklist dock: a folder of cases, analysed in the background and stepped through."""

from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path

import napari
from qtpy.QtCore import QModelIndex, Qt, QTimer
from qtpy.QtWidgets import QApplication, QComboBox, QFileDialog, QLineEdit

from napari_wsi_trust.batch.already_done import model_state
from napari_wsi_trust.batch.cases import Case
from napari_wsi_trust.errors import ScaleError, TrustError
from napari_wsi_trust.result.review import review_stamp
from napari_wsi_trust.training.progress import Output, Record
from napari_wsi_trust.viewer.analyze.dock import AnalyzeDock
from napari_wsi_trust.viewer.widgets.background import Errands, waited_for
from napari_wsi_trust.viewer.widgets.charts import plain_label
from napari_wsi_trust.viewer.widgets.command_dock import CommandDock
from napari_wsi_trust.viewer.widgets.controls import OneLine, button, column, row
from napari_wsi_trust.viewer.worklist.analyses import Analyses
from napari_wsi_trust.viewer.worklist.areas import AreasMenu
from napari_wsi_trust.viewer.worklist.listing import FILTERS, Listing
from napari_wsi_trust.viewer.worklist.menus import CaseMenu, ExportMenu
from napari_wsi_trust.viewer.worklist.slides import ListedSlide, Question
from napari_wsi_trust.viewer.worklist.table import WorklistTable

# Rows are looked up by the thousand, and the table need not be drawn for each.
REDRAW_MS = 200


class WorklistDock(CommandDock):
    """It asks what the Analyze dock's choices ask, and shares its results with that dock."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(napari_viewer)
        self._followed: AnalyzeDock | None = None
        self.listing: Listing | None = None
        self.question = Question(None)
        #: How many slides Analyze all began with, while it runs.
        self._batch_size = 0
        self._lookups: dict[Path, Future[ListedSlide]] = {}
        self._is_order_due = False
        self._errands = Errands(self)
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self.refresh)
        self.analyses = Analyses(self)
        self._build()
        self._lay_out()
        self.analyses.finished.connect(self._take_analysis)
        self.reviews_changed.connect(self._follow_reviews)
        # Another tab may have validated the model, and a recorded term may have ended a validation.
        self.came_to_front.connect(self._follow_choices)
        self.reviews_changed.connect(self._follow_choices)
        self.analyze_dock()
        self.message.say("Choose the organ in the Analyze tab, and then a folder of slides here.")
        self.refresh()

    @property
    def is_running(self) -> bool:
        """Whether Analyze all or a measurement is under way. Getting the next slide ready does not count."""
        return super().is_running or self._batch_size > 0

    @property
    def is_up_to_date(self) -> bool:
        """Whether every row has been looked up and drawn."""
        return not self._lookups and not self._redraw.isActive()

    def analyze_dock(self) -> AnalyzeDock:
        """Return the Analyze dock, and follow it if it is a new one."""
        dock = super().analyze_dock()
        if dock is not self._followed:
            self._followed = dock
            dock.stage.subject_changed.connect(self._follow_slide)
            dock.stage.released.connect(self._let_go)
            dock.run.finished.connect(self._follow_analysis)
            dock.settings.changed.connect(self._follow_choices)
            keys = {"PgDown": partial(self.step, 1), "PgUp": partial(self.step, -1)}
            dock.stage.keys.bind(keys, while_open=self)
        return dock

    def choose(self, folder: Path) -> None:
        """List a folder."""
        with self.message.reporting():
            self.listing = waited_for(lambda _: Listing.of(folder), "Finding the slides", self.window())
            self.message.say("")
            self._ask_again()

    def analyze_all(self) -> None:
        """Analyse each slide that has no result yet, in the order of the list."""
        if self.listing is None or self.is_running:
            return
        with self.message.reporting():
            if self._chosen_question() != self.question:
                self._ask_again()
            listed = (self.listing.slides[path] for case in self.listing.cases for path in case.slides)
            # Those that failed go last, so that one which is slow to fail holds up no other.
            waiting = sorted((slide for slide in listed if not slide.result), key=lambda slide: bool(slide.failure))
            self.analyses.add([slide.path for slide in waiting], self.question)
            self._batch_size = len(self.analyses.queue)
            self.show_count(0, self._batch_size)
            self.message.say("")
            self.refresh()

    def step(self, by: int) -> None:
        """Open the next slide of the list, or the one before."""
        if (path := self._neighbour(by)) is not None:
            self.open(path)

    def open(self, path: Path) -> None:
        """Show a slide with the result of its row."""
        self.message.say("")
        with self.message.reporting():
            dock = self.analyze_dock()
            dock.open(path, self.question.result_for(path))
            if self._current() != path:
                raise TrustError(dock.message.text())  # That dock may be behind this one.
        self._look_up([path])

    def regroup(self) -> None:
        """Show the cases as they are now, here and in the Analyze dock's tray."""
        assert self.listing is not None
        self.listing.regroup()
        self.message.say("")
        self._show_case()
        self.refresh()

    def typed_mpp(self) -> float | None:
        """Return the scale that the user has given for the folder, if any."""
        text = self.scale.text().strip()
        try:
            return float(text.replace(",", ".")) if text else None
        except ValueError:
            raise ScaleError(f"{text!r} is not a scale; enter a number such as 0.5, or nothing.") from None

    def take(self, record: Record) -> None:
        """Pass on each slide's areas."""
        super().take(record)
        if isinstance(record, Output):
            self.areas.take_line(record.text)

    def stop(self) -> None:
        """End all analysing and measuring."""
        self.analyses.stop()
        super().stop()
        self._batch_size = 0
        self.refresh()

    def shut_down(self) -> None:
        """End all work, and forget the list."""
        self.listing = None
        self._cancel_lookups()
        super().shut_down()

    def refresh(self) -> None:
        """Draw the list as it is now."""
        super().refresh()
        listing = self.listing
        for widget in (self.folder_button, self.scale):
            widget.setEnabled(not self.is_running)
        for widget in (self.analyze_button, self.areas_button):
            widget.setEnabled(listing is not None and not self.is_running)
        for widget in (self.previous_button, self.next_button, self.cases_button, self.export_button):
            widget.setEnabled(listing is not None)
        if listing is None:
            return
        if self._is_order_due and not self._lookups:
            # Not as each result arrives, or Next would lead to another slide than the one that was made ready.
            self._is_order_due = False
            listing.put_in_order()
        current = self._current()
        self.table.fill(listing, listing.rows(self.filter.currentText(), self.search.text(), current), current)
        request = self.question.request
        asked = f"{request.task or 'organ guessed'}, {request.model_folder.name}" if request else "no organ chosen"
        self.title.setText(f"{listing.folder.name} ({asked})")
        self.counts.setText(listing.counts())

    def _build(self) -> None:
        self.table = WorklistTable()
        self.title = OneLine("font-weight: bold")
        self.counts = plain_label("", "font-size: 8pt")
        self.filter = QComboBox()
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.scale = QLineEdit(placeholderText="µm/px", maximumWidth=54)
        self.folder_button = button("Folder…", self._ask_for_folder, "A folder of slides, or of a batch's results")
        self.analyze_button = button("Analyze all", self.analyze_all, "With the Analyze tab's organ and model")
        self.previous_button = button("Previous", partial(self.step, -1), "Key: Page Up")
        self.next_button = button("Next", partial(self.step, 1), "Key: Page Down")
        self.cases_button = button("Cases", lambda: None)
        self.areas_button = button("Areas", lambda: None, "Measure the slides shown with a taught classifier")
        self.export_button = button("Export", lambda: None)
        self.cases_button.setMenu(CaseMenu(self))
        self.areas = AreasMenu(self)
        self.areas_button.setMenu(self.areas)
        self.export_button.setMenu(ExportMenu(self))
        self.filter.addItems(list(FILTERS))
        self.scale.setToolTip("For images that state no scale. It holds for each slide whose scale you have not set.")
        self.filter.currentIndexChanged.connect(self._reorder)
        self.search.textChanged.connect(self.refresh)
        self.scale.editingFinished.connect(self._follow_choices)
        self.scale.textEdited.connect(self._forget_areas)
        self.table.clicked.connect(self._follow_click)

    def _lay_out(self) -> None:
        self.analyze_button.setStyleSheet("font-weight: bold; padding: 4px 2px")
        self.progress.setFormat("%v of %m")
        running = row(self.folder_button, self.analyze_button, self.stop_button, self.scale)
        finding = row(self.filter, self.search)
        stepping = row(self.previous_button, self.next_button, self.cases_button, self.areas_button, self.export_button)
        # What comes and goes lies last, so that no control moves.
        parts = running, self.title, finding, stepping, self.table, self.counts, self.progress, self.message
        layout = column(self, *parts)
        layout.setStretchFactor(self.table, 1)
        layout.setContentsMargins(2, 9, 2, 2)

    def _chosen_question(self) -> Question:
        assert self.listing is not None
        request = replace(self.analyze_dock().settings.request(), mpp=self.typed_mpp())
        return Question(request, self.listing.batch_results, model_state(request))

    def _question_so_far(self) -> Question:
        assert self.listing is not None
        try:
            return self._chosen_question()
        except (TrustError, OSError):
            return Question(None, self.listing.batch_results)  # Analyze all says what is missing.

    def _ask_again(self) -> None:
        """No row keeps an answer to another question."""
        assert self.listing is not None
        self.analyses.stop()
        self._cancel_lookups()
        self.question = self._question_so_far()
        for path, slide in self.listing.slides.items():
            self.listing.slides[path] = replace(slide, result=None, failure="")
        self._look_up(self.listing.slides)
        self._reorder()

    def _reorder(self) -> None:
        self._is_order_due = True
        self.refresh()

    def _look_up(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if earlier := self._lookups.get(path):
                earlier.cancel()
            self._lookups[path] = self._errands.start(partial(self.question.look_up, path), partial(self._take, path))

    def _cancel_lookups(self) -> None:
        for lookup in self._lookups.values():
            lookup.cancel()
        self._lookups = {}

    def _take(self, path: Path, lookup: Future[ListedSlide]) -> None:
        if self.listing and self._lookups.get(path) is lookup:
            del self._lookups[path]
            self.listing.update(lookup.result())
            if not self._redraw.isActive():
                self._redraw.start()

    def _take_analysis(self, path: Path, failure: str) -> None:
        assert self.listing is not None
        self.listing.slides[path] = replace(self.listing.slides[path], failure=failure)
        self._look_up([path])
        dock = self._followed
        if dock and path == self._current() and not failure and dock.result is None and not dock.run.is_running:
            self.open(path)
        if self._batch_size and self.analyses.queue:
            self.show_count(self._batch_size - len(self.analyses.queue), self._batch_size)
        elif self._batch_size:
            self._batch_size = 0
            self.analyses.stop()  # The worker's memory is freed.
            self._reorder()
            self._follow_choices()

    def _current(self) -> Path | None:
        subject = self._followed and self._followed.stage.subject
        return subject.path if subject and self.listing and subject.path in self.listing.slides else None

    def _neighbour(self, by: int) -> Path | None:
        slides = self.table.slides() if self.listing else []
        current = self._current()
        index = slides.index(current) + by if current in slides else 0
        while 0 <= index < len(slides):
            assert self.listing is not None
            if not self.listing.slides[slides[index]].failure:  # One that does not open would bar the way.
                return slides[index]
            index += by if current in slides else 1
        return None

    def _get_next_ready(self) -> None:
        """It waits for the current slide's verdict, which needs the processor first."""
        current = self._current()
        if self.listing is None or current is None or self.question.request is None:
            return
        has_verdict = self._followed is not None and self._followed.result is not None
        wanted = [self._neighbour(1)] if has_verdict else [current] if self._batch_size else []
        waiting = [path for path in wanted if path and not self.listing.slides[path].result]
        self.analyses.add(waiting, self.question, first=True)

    def _show_case(self) -> None:
        if self.listing and self._followed and (current := self._current()):
            case = self.listing.case_with(current)
            self._followed.tray.show_case(case.name, case.slides)

    def _let_go(self) -> None:
        self._followed = None
        self._redraw.start()

    def _follow_slide(self) -> None:
        if self.listing:
            self.refresh()
            self._show_case()
            self._get_next_ready()

    def _follow_analysis(self) -> None:
        if current := self._current():
            self._look_up([current])
            self._get_next_ready()

    def _follow_choices(self) -> None:
        if self.listing and self._followed and not self.is_running and self._question_so_far() != self.question:
            self._ask_again()

    def _follow_reviews(self) -> None:
        if self.listing:
            self._errands.start(partial(_with_changed_review, list(self.listing.slides.values())), self._take_changed)

    def _take_changed(self, changed: Future[list[Path]]) -> None:
        with self.message.reporting():
            self._look_up(path for path in changed.result() if self.listing and path in self.listing.slides)

    def _forget_areas(self) -> None:
        if self.listing:
            self.listing.forget_areas()
            self.refresh()

    def _follow_click(self, index: QModelIndex) -> None:
        assert self.listing is not None
        choosing = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
        if QApplication.keyboardModifiers() & choosing:
            return
        clicked = self.table.rows[index.row()]
        if isinstance(clicked, Case):
            clicked = clicked.slides[self.listing.conclusion(clicked).slide_index]
        self.open(clicked)
        self.table.selectRow(index.row())  # So that Shift and Ctrl go on from here.

    def _ask_for_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Choose a folder of slides"):
            self.choose(Path(folder))


def _with_changed_review(slides: list[ListedSlide]) -> list[Path]:
    return [each.path for each in slides if each.fingerprint and review_stamp(each.fingerprint) != each.review_stamp]
