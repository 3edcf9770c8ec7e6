"""The Worklist's table. A cell is worked out only when it is shown, so a long list costs no more than a short one."""

from dataclasses import dataclass
from pathlib import Path

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QRect, Qt
from qtpy.QtGui import QColor, QFont, QFontMetrics, QPainter
from qtpy.QtWidgets import QAbstractItemView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from napari_wsi_trust.batch.cases import Case
from napari_wsi_trust.export.sentences import cautions, scale_note
from napari_wsi_trust.result.maps import NOT_EXAMINED, Rgb, offers_terms, verdict_look
from napari_wsi_trust.teaching.measurement import Measurement
from napari_wsi_trust.viewer.widgets.controls import plain_tooltip
from napari_wsi_trust.viewer.worklist.listing import Listing
from napari_wsi_trust.viewer.worklist.slides import Agreement, ListedSlide
from napari_wsi_trust.wording import percent

Role = Qt.ItemDataRole

MARKS = {Agreement.AGREED: "✓ You agreed", Agreement.DISAGREED: "≠ You said", Agreement.OWN_WORDS: "You said"}
CURRENT_COLOUR = QColor(0, 100, 170, 150)
SELECTED_COLOUR = QColor(128, 128, 128, 90)
HEADING_COLOUR = QColor(128, 128, 128, 45)
DISAGREED_COLOUR = QColor(235, 120, 0)
PADDING_PX = 3
INDENT_PX = 12


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What a row shows: a name and a badge, and lines under them."""

    name: str
    badge: str
    colour: Rgb
    headline: str
    own_term: str = ""
    areas: str = ""
    tooltip: str = ""
    has_disagreement: bool = False


class _Rows(QAbstractTableModel):
    def __init__(self, table: "WorklistTable") -> None:
        super().__init__(table)
        self._table = table

    def rowCount(self, _parent: QModelIndex | None = None) -> int:
        return len(self._table.rows)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return 1

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> str | None:
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        cell = self._table.cell(index.row())
        text = ". ".join(filter(None, [cell.name, cell.headline, cell.own_term, cell.areas, cell.tooltip]))
        return plain_tooltip(text) if role == Role.ToolTipRole else text


class _Painter(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        table = self.parent()
        row = table.rows[index.row()]
        cell = table.cell(index.row())
        painter.save()
        if row == table.current:
            painter.fillRect(option.rect, CURRENT_COLOUR)
        elif option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, SELECTED_COLOUR)
        elif isinstance(row, Case):
            painter.fillRect(option.rect, HEADING_COLOUR)
        indent_px = INDENT_PX if row in table.in_cases else 0
        line = option.rect.adjusted(PADDING_PX + indent_px, PADDING_PX, -PADDING_PX, 0)
        line.setHeight(option.fontMetrics.height())
        badge = QRect(line)
        badge.setLeft(line.right() - option.fontMetrics.horizontalAdvance(cell.badge) - 2 * PADDING_PX)
        painter.fillRect(badge, QColor(*cell.colour))
        painter.setFont(option.font)
        painter.setPen(QColor("white"))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, cell.badge)
        bold = QFont(option.font)
        bold.setBold(True)
        ink = option.palette.text().color()
        # Slides' names differ at their ends.
        _write(painter, line.adjusted(0, 0, -badge.width(), 0), cell.name, bold, ink, Qt.TextElideMode.ElideMiddle)
        for text in filter(None, (cell.headline, cell.own_term, cell.areas)):
            line.translate(0, line.height())
            is_marked = cell.has_disagreement and text is cell.own_term
            font, colour = (bold, DISAGREED_COLOUR) if is_marked else (option.font, ink)
            _write(painter, line, text, font, colour, Qt.TextElideMode.ElideRight)
        painter.restore()


class WorklistTable(QTableView):
    """Cases and their slides. The lit row is always the slide on screen, whichever rows are selected."""

    def __init__(self) -> None:
        super().__init__(showGrid=True, minimumWidth=1)
        self._listing: Listing | None = None
        #: In the order shown.
        self.rows: list[Case | Path] = []
        self.current: Path | None = None
        #: The slides that stand under a heading.
        self.in_cases = set[Path]()
        self.setModel(_Rows(self))
        self.setItemDelegate(_Painter(self))
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().hide()
        self.verticalHeader().hide()
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The keys belong to the slide.

    def fill(self, listing: Listing, rows: list[Case | Path], current: Path | None) -> None:
        """Show these rows, and light the current slide's."""
        self._listing = listing
        if rows != self.rows:  # A reset forgets the selection.
            self.model().beginResetModel()
            self.rows = rows
            self.in_cases = {path for row in rows if isinstance(row, Case) for path in row.slides}
            self.model().endResetModel()
        for number, row in enumerate(rows):
            height_px = self._line_count(row) * self.fontMetrics().height() + 2 * PADDING_PX + 1
            if self.rowHeight(number) != height_px:
                self.setRowHeight(number, height_px)
        if current != self.current:
            self.current = current
            self.clearSelection()
            if current in rows:
                self.scrollTo(self.model().index(rows.index(current), 0))
        self.viewport().update()

    def slides(self) -> list[Path]:
        """Return the slides in the order shown."""
        return [row for row in self.rows if isinstance(row, Path)]

    def chosen_slides(self) -> list[Path]:
        """Return the selected slides and those of the selected cases, or else the current one."""
        rows = [self.rows[index.row()] for index in self.selectedIndexes()]
        paths = [path for row in rows for path in (row.slides if isinstance(row, Case) else [row])]
        return list(dict.fromkeys(paths)) or [path for path in self.slides() if path == self.current]

    def cell(self, number: int) -> Cell:
        """Return what a row shows."""
        assert self._listing is not None
        row = self.rows[number]
        if isinstance(row, Case):
            return _case_cell(self._listing, row)
        return _slide_cell(self._listing.name_of(row), self._listing.slides[row])

    def _line_count(self, row: Case | Path) -> int:
        assert self._listing is not None
        if isinstance(row, Case):
            return 2
        slide = self._listing.slides[row]
        return 1 + sum(map(bool, (slide.result or slide.failure, slide.review.term, slide.areas)))


def _case_cell(listing: Listing, case: Case) -> Cell:
    conclusion = listing.conclusion(case)
    slides = [listing.slides[path] for path in case.slides]
    disagreed = sum(slide.agreement is Agreement.DISAGREED for slide in slides)
    counts = f"{len(slides)} slide{'s' if len(slides) > 1 else ''}" + (f", {disagreed} disagreed" if disagreed else "")
    return Cell(
        name=f"{case.name} ({counts})",
        badge=slides[conclusion.slide_index].standing,
        colour=conclusion.colour,
        headline=conclusion.headline,
        tooltip="A case's conclusion is that of its most serious slide.",
    )


def _slide_cell(name: str, slide: ListedSlide) -> Cell:
    result = slide.result
    badge = slide.standing if slide.fingerprint or slide.failure else "…"
    colour = NOT_EXAMINED
    headline = slide.failure
    notes = []
    if result:
        words, colour = verdict_look(result)
        badge += f" {percent(result.confidence)}" if offers_terms(result) else ""
        headline = f"At {result.slide.mpp:.3g} µm/px: {result.headline}" if scale_note(result) else result.headline
        notes = [f"{words}.", *result.reasons, *cautions(result)]
    return Cell(
        name=name,
        badge=badge,
        colour=colour,
        headline=headline,
        own_term=f"{MARKS.get(slide.agreement, 'You said')}: {slide.review.term}" if slide.review.term else "",
        areas=_areas_text(slide.areas) if slide.areas else "",
        tooltip=" ".join(notes),
        has_disagreement=slide.agreement is Agreement.DISAGREED,
    )


def _areas_text(areas: Measurement) -> str:
    return "Area: " + ", ".join(f"{name} {percent(each / 100)}" for name, each in areas.percentages.items())


def _write(painter: QPainter, box: QRect, text: str, font: QFont, colour: QColor, elide: Qt.TextElideMode) -> None:
    painter.setFont(font)
    painter.setPen(colour)
    shown = QFontMetrics(font).elidedText(" ".join(text.split()), elide, box.width())
    painter.drawText(box, Qt.AlignmentFlag.AlignLeft, shown)
