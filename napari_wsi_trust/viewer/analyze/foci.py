"""The suspicious foci: outlined, listed, visited, and confirmed or rejected."""

from functools import partial

import numpy as np
import shapely
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy, QWidget

from napari_wsi_trust.export.sentences import area_text, length_text
from napari_wsi_trust.result.maps import FOCUS_COLOURS, UNDER_INK_COLOUR, Rgb, offers_terms
from napari_wsi_trust.result.review import JudgedFocus
from napari_wsi_trust.result.types import Focus, Result
from napari_wsi_trust.viewer.analyze.edits import Edits
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.lines import Lines
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import button, column, row

HIGH_POWERS = 10, 20
SHARE_OF_VIEW = 0.8
CHOSEN_COLOUR: Rgb = (0, 120, 255)
SWATCH_PX = 10
LEAST_LIST_PX = 40
DECISIONS = {None: "", True: ": confirmed", False: ": rejected"}


class Foci(QWidget):
    """A rejected focus is struck out, so that the model gives its verdict anew without it."""

    def __init__(self, stage: Stage, lens: Lens, edits: Edits) -> None:
        super().__init__()
        self._stage = stage
        self._lens = lens
        self._edits = edits
        self._result: Result | None = None
        self._judged: tuple[JudgedFocus, ...] = ()
        self._found_count = 0
        self._decisions: list[bool | None] = []
        #: The model's, most suspicious first, and then those that it no longer finds but the user has judged.
        self.listed: list[Focus] = []
        self.outlines = Lines(stage, "foci")
        self.ink = Lines(stage, "tissue under ink")
        self.list = QListWidget(minimumHeight=LEAST_LIST_PX, uniformItemSizes=True)
        self.list.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.next_button = button("Next focus (N)", partial(self.step, 1), "Shift+N goes back.")
        self.confirm = button("Confirm (Y)", partial(self._decide, True), "It is a lesion.", checkable=True)
        self.reject = button("Reject (X)", partial(self._decide, False), "Analyse without it.", checkable=True)
        column(self, row(self.next_button, self.confirm, self.reject), self.list).setStretchFactor(self.list, 1)
        self.list.itemSelectionChanged.connect(self._visit)
        self.list.itemClicked.connect(self._visit)
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self._show_anew)
        stage.review_changed.connect(self.refresh)
        self._show_anew()

    @property
    def chosen(self) -> Focus | None:
        """The focus that is lit in the list."""
        return next((self.listed[self.list.row(item)] for item in self.list.selectedItems()), None)

    def refresh(self) -> None:
        """Follow the slide's result and review."""
        result = self._stage.subject.result if self._stage.subject else None
        if result is not self._result or self._edits.review.foci is not self._judged:
            self._show(self.chosen)

    def step(self, by: int) -> None:
        """Go to the next focus at high power, or to the one before."""
        if self.listed:
            first_open = self._decisions.index(None) if None in self._decisions else 0
            index = (self.list.currentRow() + by) % len(self.listed) if self.chosen else first_open
            with QSignalBlocker(self.list):
                self.list.setCurrentRow(index)
            self._visit()

    def _show_anew(self) -> None:
        self._show(None)

    def _show(self, chosen: Focus | None) -> None:
        review = self._edits.review
        result = self._stage.subject.result if self._stage.subject else None
        self._result = result
        self._judged = review.foci
        found = list(result.foci) if result and offers_terms(result) else []
        gone = [judged for judged in review.foci if not any(map(judged.covers, found))]
        self._found_count = len(found)
        self.listed = [*found, *map(_as_focus, gone)]
        self._decisions = [review.decision_on(focus) for focus in self.listed]
        with QSignalBlocker(self.list):
            self.list.clear()
            for index, (focus, decision) in enumerate(zip(self.listed, self._decisions, strict=True)):
                number = f"{index + 1}. " if index < len(found) else ""
                text = f"{number}{length_text(focus.length_mm)} long, {area_text(focus.area_mm2)}{DECISIONS[decision]}"
                self.list.addItem(QListWidgetItem(_swatch(FOCUS_COLOURS[decision]), text))
                # Once a rejected focus has left the model's list, the next key goes to the first that is not judged.
                if chosen and focus.box == chosen.box and index < len(found):
                    self.list.setCurrentRow(index)
            if result and not self.listed:
                empty = QListWidgetItem("No suspicious focus." if offers_terms(result) else "No focus is offered.")
                empty.setFlags(Qt.ItemFlag.NoItemFlags)
                self.list.addItem(empty)
        ink_wkt = result.slide.under_ink_wkt if result else None
        self.ink.show([(shapely.from_wkt(ink_wkt), UNDER_INK_COLOUR)] if ink_wkt else [])
        self._show_chosen()

    def _show_chosen(self) -> None:
        chosen = self.chosen
        decision = self._decisions[self.list.currentRow()] if chosen else None
        self.next_button.setEnabled(bool(self.listed))
        for switch, stands_for in ((self.confirm, True), (self.reject, False)):
            switch.setEnabled(chosen is not None and self._edits.history is not None)
            switch.setChecked(decision is stands_for)
        colours = [
            CHOSEN_COLOUR if focus is chosen and each is None else FOCUS_COLOURS[each]
            for focus, each in zip(self.listed, self._decisions, strict=True)
        ]
        areas = [shapely.from_wkt(focus.outline_wkt) for focus in self.listed]
        numbers = [str(index + 1) for index in range(self._found_count)]
        self.outlines.show(list(zip(areas, colours, strict=True)), numbers)

    def _visit(self) -> None:
        if focus := self.chosen:
            fitting = SHARE_OF_VIEW * self._lens.power_that_fits(focus.box)
            centre = focus.x + focus.width / 2, focus.y + focus.height / 2
            is_too_large = fitting < min(HIGH_POWERS)
            self._lens.centre_on(*_most_suspicious_point(focus, self._result) if is_too_large else centre)
            self._lens.magnify(max(power for power in HIGH_POWERS if power <= max(fitting, min(HIGH_POWERS))))
        self._show_chosen()

    def _decide(self, is_confirmed: bool) -> None:
        """The same decision again opens the focus anew."""
        if focus := self.chosen:
            review = self._edits.review
            decision = None if review.decision_on(focus) is is_confirmed else is_confirmed
            self._edits.change(review.with_decision(focus, decision, self._result))


def _as_focus(judged: JudgedFocus) -> Focus:
    left, top, right, bottom = map(round, judged.outline.bounds)
    return Focus(
        x=left,
        y=top,
        width=max(right - left, 1),
        height=max(bottom - top, 1),
        area_mm2=judged.area_mm2,
        length_mm=judged.length_mm,
        suspicion=0,
        outline_wkt=judged.outline_wkt,
    )


def _most_suspicious_point(focus: Focus, result: Result | None) -> tuple[float, float]:
    """The middle of the focus's square that most suggests a finding at the highest magnification."""
    area = shapely.from_wkt(focus.outline_wkt)
    if result:
        finest = result.magnifications[-1]
        belief = finest.belief_map[..., [term not in result.negative_terms for term in finest.belief]].sum(-1)
        rows, cols = np.nonzero(~np.isnan(belief))
        x = finest.grid.x + (cols + 0.5) * finest.grid.step_px
        y = finest.grid.y + (rows + 0.5) * finest.grid.step_px
        shapely.prepare(area)
        inside = np.flatnonzero(shapely.contains_xy(area, x, y))
        if len(inside):
            best = inside[belief[rows[inside], cols[inside]].argmax()]
            return float(x[best]), float(y[best])
    point = area.representative_point()
    return point.x, point.y


def _swatch(colour: Rgb) -> QIcon:
    square = QPixmap(SWATCH_PX, SWATCH_PX)
    square.fill(QColor(*colour))
    return QIcon(square)
