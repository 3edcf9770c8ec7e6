"""The worklist's table. A cell is worked out only when it is shown, so a long list costs no more than a short one."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QTableView

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.maps import STATUS_COLOURS
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.viewer.widgets.controls import plain_tooltip
from napari_wsi_trust.viewer.worklist.cases import Case, Worklist
from napari_wsi_trust.wording import percent

#: Each one's heading, width in pixels and explanation.
COLUMNS = (
    ("Need", 58, "The order of need for review: by status, then the least probable term first."),
    ("Slide", 120, "Click a row to open it."),
    ("Status", 90, "Only a supported term is backed by validation. Point at a status for its reasons."),
    ("Model's term", 200, "With its probability; or why the slide failed."),
    ("Your term", 80, "As you accepted or corrected it in the Analyze dock."),
)
STATUS_COLUMN = 2
Role = Qt.ItemDataRole


class CaseRows(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        #: In the order shown.
        self.cases: list[Case] = []
        self._ranks: dict[Case, int] = {}
        self._name_of: Callable[[Case], str] = str
        self._own_terms: dict[Case, str] = {}

    def fill(self, worklist: Worklist) -> None:
        by_need = worklist.by_need()
        # A reset would scroll to the top whenever a slide is finished.
        is_new_list = len(by_need) != len(self.cases)
        if is_new_list:
            self.beginResetModel()
        self.cases = by_need
        self._ranks = {case: rank for rank, case in enumerate(by_need, start=1)}
        self._name_of = worklist.name_of
        self._own_terms = {}
        if is_new_list:
            self.endResetModel()

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self.cases)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> str | None:
        if orientation != Qt.Orientation.Horizontal:
            return None
        heading, _, meaning = COLUMNS[section]
        return heading if role == Role.DisplayRole else meaning if role == Role.ToolTipRole else None

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> object:
        case = self.cases[index.row()]
        column = index.column()
        if role == Role.DisplayRole:
            return self._content(case, column)
        if role == Role.ToolTipRole:
            tooltip = _reasons(case) if column == STATUS_COLUMN else str(self._content(case, column))
            return plain_tooltip(tooltip) if tooltip else None
        if column == STATUS_COLUMN and case.status in STATUS_COLOURS:
            if role == Role.BackgroundRole:
                return QColor(*STATUS_COLOURS[Status(case.status)])
            if role == Role.ForegroundRole:
                return QColor("white")
        return None

    def arrange(self, column: int, *, is_descending: bool) -> None:
        self.cases = sorted(self._ranks, key=lambda case: self._content(case, column), reverse=is_descending)

    def _content(self, case: Case, column: int) -> Any:
        return (self._ranks.get, self._name_of, _status, _model_term, self._own_term)[column](case)

    def _own_term(self, case: Case) -> str:
        if case not in self._own_terms:
            try:
                self._own_terms[case] = case.review().term or ""
            except (TrustError, OSError) as error:
                self._own_terms[case] = str(error)
        return self._own_terms[case]


class CaseTable(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self._rows = CaseRows(self)
        self._selected: Case | None = None
        self.setModel(self._rows)
        for column, (_, width_px, _) in enumerate(COLUMNS):
            self.setColumnWidth(column, width_px)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setStyleSheet("QHeaderView::section { padding: 2px }")
        header.setSortIndicator(0, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.sortIndicatorChanged.connect(self._arrange)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.setWordWrap(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)

    def cases(self) -> list[Case]:
        """In the order shown."""
        return self._rows.cases

    def fill(self, worklist: Worklist, selected: Case | None) -> None:
        self._rows.fill(worklist)
        self._selected = selected
        self._arrange()

    def _arrange(self) -> None:
        header = self.horizontalHeader()
        is_descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        self._rows.arrange(header.sortIndicatorSection(), is_descending=is_descending)
        self.viewport().update()
        self.clearSelection()
        if self._selected in self.cases():
            self.selectRow(self.cases().index(self._selected))


def _status(case: Case) -> str:
    return case.status


def _reasons(case: Case) -> str:
    return " ".join(case.summary.get("reasons", []))


def _model_term(case: Case) -> str:
    if "headline" not in case.summary:
        return _reasons(case)
    if case.status == Status.UNFAMILIAR:
        return f"Nearest guess: {case.summary['headline']}"
    return f"{case.summary['headline']} ({percent(case.probability or 0)})"
