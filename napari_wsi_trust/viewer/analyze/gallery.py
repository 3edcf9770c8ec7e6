"""The patches that the model zoomed into, as a strip of pictures."""

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QListView, QListWidget, QListWidgetItem

from napari_wsi_trust.result.maps import offers_terms
from napari_wsi_trust.result.types import Patch
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.overlays import Overlays
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.controls import Notice, plain_tooltip, tissue_icon
from napari_wsi_trust.wording import percent

PICTURE_PX = 46
CAPTION_PX = 16
SCROLL_BAR_PX = 16


class Gallery(QListWidget):
    """Choosing a patch moves the view to it."""

    def __init__(self, stage: Stage, overlays: Overlays, lens: Lens, notice: Notice) -> None:
        super().__init__(iconSize=QSize(PICTURE_PX, PICTURE_PX), styleSheet="font-size: 7pt")
        self._stage = stage
        self._overlays = overlays
        self._lens = lens
        self._notice = notice
        self._patches: tuple[Patch, ...] = ()
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setWrapping(False)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setFixedHeight(PICTURE_PX + CAPTION_PX + SCROLL_BAR_PX + 4)
        self.itemSelectionChanged.connect(self._fly)
        self.itemClicked.connect(self._fly)
        overlays.changed.connect(self._follow_findings)

    @property
    def chosen(self) -> Patch | None:
        """The patch that is lit."""
        return next((self._patches[self.row(item)] for item in self.selectedItems()), None)

    def step(self, by: int) -> None:
        """Go to the next patch, or to the one before."""
        if self._patches:
            self.setCurrentRow((self.currentRow() + by) % len(self._patches) if self.chosen else 0)
            self._fly()

    def _fly(self) -> None:
        if self.chosen and self._stage.subject:
            self._lens.fly_to(self.chosen.box.clipped(self._stage.subject.bounds))

    def _follow_findings(self) -> None:
        findings = self._overlays.findings
        patches = findings.patches if findings else ()
        if patches != self._patches:
            self._list(patches)
        for index in range(self.count()):
            patch = patches[index]
            opinion = f": on its own it suggests {patch.term}" if findings and offers_terms(findings) else ""
            text = f"Patch {index + 1}{opinion} (uncertainty {percent(patch.uncertainty)})"
            self.item(index).setToolTip(plain_tooltip(text))

    def _list(self, patches: tuple[Patch, ...]) -> None:
        subject = self._stage.subject
        self.clear()
        self._patches = patches
        if subject and patches:
            with self._notice.reporting():
                pictures = subject.pictures([patch.box.clipped(subject.bounds) for patch in patches], PICTURE_PX)
                for rank, picture in enumerate(pictures, start=1):
                    item = QListWidgetItem(tissue_icon(picture), str(rank), self)
                    item.setSizeHint(QSize(PICTURE_PX + 4, PICTURE_PX + CAPTION_PX))
