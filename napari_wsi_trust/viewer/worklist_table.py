"""The worklist's table."""

from collections.abc import Sequence

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.result.maps import STATUS_COLOURS
from napari_wsi_trust.result.types import Status
from napari_wsi_trust.viewer.widgets import plain_tooltip
from napari_wsi_trust.viewer.worklist_cases import Case, Worklist
from napari_wsi_trust.wording import percent

#: Each one's width in pixels and its explanation.
COLUMNS = {
    "Need": (58, "The order of need for review: by status, then the least probable term first."),
    "Slide": (120, "Click a row to open it."),
    "Status": (90, "Only a supported term is backed by validation. Point at a status for its reasons."),
    "Model's term": (200, "With its probability; or why the slide failed."),
    "Your term": (80, "As you accepted or corrected it in the Analyze dock."),
}
STATUS_COLUMN = list(COLUMNS).index("Status")


class CaseTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__(0, len(COLUMNS))
        self._by_need: Sequence[Case] = ()
        self.setHorizontalHeaderLabels(list(COLUMNS))
        for column, (width_px, meaning) in enumerate(COLUMNS.values()):
            self.setColumnWidth(column, width_px)
            self.horizontalHeaderItem(column).setToolTip(meaning)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.setWordWrap(False)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.sortByColumn(0, Qt.SortOrder.AscendingOrder)

    def cases(self) -> list[Case]:
        """In the order shown."""
        return [self._by_need[int(self.item(row, 0).text()) - 1] for row in range(self.rowCount())]

    def fill(self, worklist: Worklist, selected: Case | None) -> None:
        self._by_need = worklist.by_need()
        self.setSortingEnabled(False)
        self.setRowCount(len(self._by_need))
        for row, case in enumerate(self._by_need):
            cells = row + 1, worklist.name_of(case), case.status, _model_term(case), _own_term(case)
            for column, content in enumerate(cells):
                item = QTableWidgetItem()
                item.setData(Qt.ItemDataRole.DisplayRole, content)
                if tooltip := _reasons(case) if column == STATUS_COLUMN else str(content):
                    item.setToolTip(plain_tooltip(tooltip))
                self.setItem(row, column, item)
            if case.status in list(Status):
                self.item(row, STATUS_COLUMN).setBackground(QColor(*STATUS_COLOURS[Status(case.status)]))
                self.item(row, STATUS_COLUMN).setForeground(QColor("white"))
        self.setSortingEnabled(True)
        self.clearSelection()
        if selected in self._by_need:
            self.selectRow(self.cases().index(selected))


def _reasons(case: Case) -> str:
    return " ".join(case.summary.get("reasons", []))


def _model_term(case: Case) -> str:
    if "headline" not in case.summary:
        return _reasons(case)
    if case.status == Status.UNFAMILIAR:
        return f"Nearest guess: {case.summary['headline']}"
    return f"{case.summary['headline']} ({percent(case.probability or 0)})"


def _own_term(case: Case) -> str:
    try:
        return case.review().term or ""
    except TrustError as error:
        return str(error)
