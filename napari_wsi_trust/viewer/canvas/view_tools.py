"""What every slide viewer has: magnifications, an overview, a ruler and the label."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeyEvent, QMouseEvent, QTransform
from qtpy.QtWidgets import QLabel, QWidget

from napari_wsi_trust.slide.label import read_label
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.navigator import Navigator
from napari_wsi_trust.viewer.canvas.sketch import Sketch
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, button, column, pixmap, row

POWERS = (2, 4, 10, 20, 40)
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


class ViewTools(QWidget):
    def __init__(self, stage: Stage, lens: Lens, notice: Notice) -> None:
        super().__init__()
        self._stage = stage
        self._notice = notice
        self.navigator = Navigator(stage, lens, notice)
        self.ruler = Sketch(stage, "ruler", "black", anchor="upper_left")
        self.fit = button("Fit", lens.show_whole_slide, "The whole slide (key 0)")
        self.powers = [
            button(f"{power}x", partial(lens.magnify, power), f"{10 / power:g} µm/px (key {key})")
            for key, power in enumerate(POWERS, start=1)
        ]
        self.ruler_button = button("Ruler", self._measure, "Drag along what you want to measure (key U)")
        self.label_button = button("Label", self._show_label, "Show the slide's label. It is never stored.")
        self.overview_button = button("Overview", self._toggle_overview, "Show or hide it (key O)", checkable=True)
        self.overview_button.setChecked(True)
        line = row(self.fit, *self.powers, self.ruler_button, self.label_button, self.overview_button)
        line.setSpacing(2)
        column(self, line)
        self.ruler.changed.connect(self._write_lengths)
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self._show_subject)
        self._show_subject()

    def _show_subject(self) -> None:
        subject = self._stage.subject
        self.ruler.show([])
        self.setEnabled(subject is not None)
        self.label_button.setEnabled(bool(subject and not subject.missing))
        for needs_scale in (*self.powers, self.ruler_button):
            needs_scale.setEnabled(bool(subject and subject.mpp))

    def _toggle_overview(self) -> None:
        self.navigator.set_wanted(self.overview_button.isChecked())

    def _measure(self) -> None:
        self.ruler.change([])
        self.ruler.draw("add_line")

    def _write_lengths(self) -> None:
        assert self._stage.subject and self._stage.subject.mpp
        for index, region in enumerate(self.ruler.regions):
            length = f"{region.geometry.length * self._stage.subject.mpp:.0f} µm"
            if region.label != length:
                self.ruler.relabel(index, length)

    def _show_label(self) -> None:
        assert self._stage.subject is not None
        with self._notice.reporting():
            picture = pixmap(read_label(self._stage.subject.path))
            popup = LabelPopup(self, Qt.WindowType.Popup, toolTip="Click to turn it, and elsewhere to close it.")
            popup.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            fit = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
            popup.setPixmap(picture.scaled(LABEL_PX, LABEL_PX, *fit))
            popup.adjustSize()
            popup.move(self.window().geometry().center() - popup.rect().center())
            popup.show()
