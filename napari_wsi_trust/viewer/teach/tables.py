"""The classes with their areas, and the areas inside the user's outlines."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from napari_wsi_trust.result.maps import Rgb
from napari_wsi_trust.teaching.lesson import Lesson
from napari_wsi_trust.teaching.measurement import colours_of, percentages_of

ROW_PX = 20
TOTAL = "all tissue"
NAME, AREA, PERCENT = range(3)


class ClassTable(QTableWidget):
    """A row for each class, numbered by its key, and then `unclear` and the sum. A double click renames."""

    #: By the user.
    chosen = Signal()
    renamed = Signal(str, str)

    def __init__(self) -> None:
        super().__init__(0, 3)
        self._names: list[str] = []
        self._shown: list[str] = []
        _make_compact(self)
        self.setHorizontalHeaderLabels(["Class", "Area, mm²", "% of tissue"])
        self.horizontalHeader().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        self.setEditTriggers(QAbstractItemView.EditTrigger.DoubleClicked)
        self.cellClicked.connect(lambda row, _: self.choose(row))
        # Queued, since showing the new name would otherwise replace the cell while Qt is still writing to it.
        self.cellChanged.connect(self._follow_edit, Qt.ConnectionType.QueuedConnection)
        self._index = 0

    @property
    def class_name(self) -> str | None:
        """The class that the brush paints."""
        return self._names[self._index] if self._names else None

    def choose(self, index: int) -> None:
        """Give the brush this class, if there is one."""
        is_class = index < len(self._names)
        self._index = index if is_class else self._index
        self.selectRow(self._index)
        if is_class:
            self.chosen.emit()

    def show_classes(self, lesson: Lesson) -> None:
        """List the lesson's classes. Areas stay as long as the names do."""
        colours = colours_of(lesson)
        with QSignalBlocker(self):
            if lesson.names != self._names:
                self.clearContents()
            self._names = lesson.names
            self._shown = list(colours)
            self.setRowCount(len(colours) + 1)
            self.setVerticalHeaderLabels([*(str(key) for key in range(1, len(colours))), "", ""])
            for row, name in enumerate([*colours, TOTAL]):
                item = QTableWidgetItem(_swatch(colours[name]), name) if row < len(colours) else QTableWidgetItem(name)
                if row >= len(self._names):
                    item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                self.setItem(row, NAME, item)
        self._index = max(min(self._index, len(self._names) - 1), 0)
        self.selectRow(self._index)
        self.setFixedHeight(ROW_PX * (self.rowCount() + 1) + 6)

    def show_areas(self, areas_mm2: Mapping[str, float]) -> None:
        """Fill in the areas. A class that is not among them is left blank."""
        percentages = percentages_of(areas_mm2)
        figures = [(areas_mm2[name], percentages[name]) if name in areas_mm2 else None for name in self._shown]
        figures.append((sum(areas_mm2.values()), 100) if areas_mm2 else None)
        with QSignalBlocker(self):
            for row, each in enumerate(figures):
                self.setItem(row, AREA, _figure(_mm2(each[0]) if each else ""))
                self.setItem(row, PERCENT, _figure(f"{each[1]:.1f}" if each else ""))

    def _follow_edit(self, row: int, _column: int) -> None:
        if row < len(self._names):
            self.renamed.emit(self._names[row], self.item(row, NAME).text())


class OutlineTable(QTableWidget):
    """A row for each of the user's outlines, and a column for each class."""

    def __init__(self) -> None:
        super().__init__()
        _make_compact(self)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.verticalHeader().setDefaultSectionSize(2 * ROW_PX - 6)
        self.verticalHeader().setMaximumWidth(90)

    def show_areas(self, names: Sequence[str], areas: Sequence[Mapping[str, float]]) -> None:
        """Show each outline's areas under its name."""
        classes = list(areas[0]) if areas else []
        self.setRowCount(len(areas))
        self.setColumnCount(len(classes))
        self.setHorizontalHeaderLabels(classes)
        self.setVerticalHeaderLabels(list(names))
        for row, areas_mm2 in enumerate(areas):
            for column, (name, percent) in enumerate(percentages_of(areas_mm2).items()):
                self.setItem(row, column, _figure(f"{_mm2(areas_mm2[name])} mm²\n{percent:.1f}%"))
        self.resizeColumnsToContents()


def _make_compact(table: QTableWidget) -> None:
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    table.setStyleSheet("QHeaderView::section { padding: 0 4px }")
    table.setCornerButtonEnabled(False)
    table.verticalHeader().setMinimumSectionSize(ROW_PX)
    table.verticalHeader().setDefaultSectionSize(ROW_PX)
    table.horizontalHeader().setFixedHeight(ROW_PX)
    table.horizontalHeader().setDefaultSectionSize(88)


def _mm2(area_mm2: float) -> str:
    return f"{area_mm2:.3f}" if area_mm2 < 1 else f"{area_mm2:.2f}"


def _figure(text: str) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    item.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
    item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item


def _swatch(colour: Rgb) -> QIcon:
    square = QPixmap(14, 14)
    square.fill(QColor(*colour))
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon
