"""The photograph of the slide's label."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent, QMouseEvent, QTransform
from qtpy.QtWidgets import QLabel, QWidget

from napari_wsi_trust.slide.label import read_label
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.widgets.controls import pixmap

LABEL_PX = 420


class LabelPopup(QLabel):
    """A window of its own, so that no screenshot of napari holds it, and a popup, so that it outlasts no slide."""

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.rect().contains(event.pos()):
            self.setPixmap(self.pixmap().transformed(QTransform().rotate(90)))
            self.adjustSize()
        else:
            self.close()

    def keyPressEvent(self, _event: QKeyEvent) -> None:
        self.close()


def show_label(subject: Subject, owner: QWidget) -> None:
    """Show the label in the middle of the window, until a key or a click elsewhere."""
    subject.require_unchanged()
    picture = pixmap(read_label(subject.path))
    popup = LabelPopup(owner, Qt.WindowType.Popup, toolTip="Click to turn it, and elsewhere to close it.")
    popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    fit = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    popup.setPixmap(picture.scaled(LABEL_PX, LABEL_PX, *fit))
    popup.adjustSize()
    popup.move(owner.window().geometry().center() - popup.rect().center())
    popup.show()
