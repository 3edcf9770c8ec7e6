"""The patches that the model zoomed into, as pictures."""

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QResizeEvent
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem, QStyle

from napari_wsi_trust.result.types import Patch
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, pixmap, plain_tooltip
from napari_wsi_trust.wording import percent

PICTURE_PX = 52
COLUMNS = 2


class Gallery(QListWidget):
    def __init__(self, stage: Stage, lens: Lens, notice: Notice) -> None:
        super().__init__(iconSize=QSize(PICTURE_PX, PICTURE_PX), isWrapping=True, wordWrap=True)
        self._stage = stage
        self._lens = lens
        self._notice = notice
        self._patches: tuple[Patch, ...] = ()
        self.setFlow(QListView.Flow.LeftToRight)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setStyleSheet("font-size: 8pt")
        self.itemSelectionChanged.connect(self._fly)
        self.itemClicked.connect(self._fly)
        stage.subject_changed.connect(lambda: self._show(()))
        stage.maps_changed.connect(lambda: self._show(stage.findings.patches if stage.findings else ()))

    @property
    def chosen(self) -> Patch | None:
        return next((self._patches[self.row(item)] for item in self.selectedItems()), None)

    def step(self, by: int) -> None:
        if self._patches:
            self.setCurrentRow((self.currentRow() + by) % len(self._patches) if self.chosen else 0)
            self._fly()

    def _fly(self) -> None:
        if self.chosen and self._stage.subject:
            self._lens.fly_to(self.chosen.box.clipped(self._stage.subject.bounds))

    def _show(self, patches: tuple[Patch, ...]) -> None:
        subject = self._stage.subject
        if patches == self._patches:
            return
        self.clear()
        self._patches = patches
        if subject and patches:
            with self._notice.reporting():
                pictures = subject.pictures([patch.box.clipped(subject.bounds) for patch in patches], PICTURE_PX)
                for rank, (patch, picture) in enumerate(zip(patches, pictures, strict=True), start=1):
                    icon = QIcon(pixmap(picture))
                    text = f"{rank}. {patch.term}\n{percent(patch.uncertainty)} uncertain"
                    icon.addPixmap(pixmap(picture), QIcon.Mode.Selected)  # Qt would tint the stain.
                    item = QListWidgetItem(icon, text, self)
                    item.setToolTip(plain_tooltip(f"{text}: the model's opinion of this patch on its own."))
        self._fit_columns()

    def _fit_columns(self) -> None:
        scroll_bar_px = self.style().pixelMetric(QStyle.PixelMetric.PM_ScrollBarExtent)
        size = QSize((self.contentsRect().width() - scroll_bar_px - 6) // COLUMNS, PICTURE_PX + 4)
        for index in range(self.count()):
            self.item(index).setSizeHint(size)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()
