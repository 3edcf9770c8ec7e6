"""Adding, renaming, recolouring and removing classes."""

import itertools

from qtpy.QtCore import Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QWidget

from napari_wsi_trust.teaching.measurement import colours_of
from napari_wsi_trust.viewer.teach.notebook import Notebook
from napari_wsi_trust.viewer.teach.tables import NAME, ClassTable
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, row
from napari_wsi_trust.wording import canonical


class ClassButtons(QWidget):
    """The buttons under the table of classes, which act on the chosen one."""

    #: With a sentence about what was done.
    remarked = Signal(str)

    def __init__(self, notebook: Notebook, table: ClassTable, notice: Notice) -> None:
        super().__init__()
        self._notebook = notebook
        self._table = table
        self._notice = notice
        self.add = button("Add class", self._add)
        self.remove = button("Remove", self._remove, "The chosen class, and its strokes on every slide")
        column(self, row(self.add, button("Colour…", self._recolour), self.remove))
        table.renamed.connect(self._rename)

    def _add(self) -> None:
        lesson = self._notebook.lesson
        index = len(lesson.classes)
        names = (f"class {number}" for number in itertools.count(index + 1))
        with self._notice.reporting():
            self._notebook.change(lesson.with_class(next(n for n in names if n not in map(canonical, lesson.names))))
            self._table.choose(index)
            self._table.editItem(self._table.item(index, NAME))

    def _rename(self, old_name: str, new_name: str) -> None:
        with self._notice.reporting():
            self._change(old_name, name=new_name)
        self._table.show_classes(self._notebook.lesson)  # A name that was refused is put back.

    def _recolour(self) -> None:
        if name := self._table.class_name:
            chosen = QColorDialog.getColor(QColor(*colours_of(self._notebook.lesson)[name]), self)
            if chosen.isValid():
                self._change(name, colour=chosen.getRgb()[:3])

    def _change(self, old_name: str, **changes: object) -> None:
        lesson = self._notebook.lesson
        changed = lesson.classes[lesson.names.index(old_name)].model_copy(update=changes)
        self._notebook.change(lesson.with_class_changed(old_name, changed))

    def _remove(self) -> None:
        if name := self._table.class_name:
            self._notebook.change(self._notebook.lesson.with_class_changed(name, None))
            self.remarked.emit(f"Removed {name} and its strokes on every slide. Undo brings them back.")
