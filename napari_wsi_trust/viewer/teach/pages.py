"""The Teach dock's pages for similar places and for settings."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QListWidget, QListWidgetItem, QWidget

from napari_wsi_trust.encoder.presets import PRESETS
from napari_wsi_trust.errors import TrustError
from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.scale import magnification_label
from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.viewer.canvas.layers import Subject
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.teach.notebook import Notebook
from napari_wsi_trust.viewer.widgets.background import Errands
from napari_wsi_trust.viewer.widgets.controls import fill_term_box, term_box, tissue_icon

THUMBNAIL_PX = 72
# A place is shown with its surroundings, as this share of the view and of its thumbnail.
SHARE_OF_VIEW = 0.12
SHARE_OF_THUMBNAIL = 0.5
TILE_MPPS = (0.5, 1.0, 2.0, 4.0)


class SimilarPlaces(QListWidget):
    """Thumbnails, most alike first. A click goes there."""

    def __init__(self, lens: Lens) -> None:
        super().__init__(iconSize=QSize(THUMBNAIL_PX, THUMBNAIL_PX), focusPolicy=Qt.FocusPolicy.NoFocus)
        self.setViewMode(QListWidget.ViewMode.IconMode)
        self.setMovement(QListWidget.Movement.Static)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.places: Sequence[Box] = ()
        self._errands = Errands(self)
        self.itemClicked.connect(lambda item: lens.fly_to(self.places[self.row(item)], SHARE_OF_VIEW))

    def show_places(self, places: Sequence[Box], subject: Subject | None) -> None:
        """List the places, once their pictures have been read."""
        self.clear()
        self.places = places

        def fill(pictures: Future[list[Pixels]]) -> None:
            with suppress(TrustError, OSError):  # The canvas tells of a slide that has gone.
                for rank, pixels in enumerate(pictures.result() if self.places is places else (), start=1):
                    self.addItem(QListWidgetItem(tissue_icon(pixels), str(rank)))

        if places and subject:
            boxes = [_widened(place).clipped(subject.bounds) for place in places]
            self._errands.start(lambda: subject.pictures(boxes, THUMBNAIL_PX), fill)


class Settings(QWidget):
    """The lesson's encoder and magnification. Changing either keeps every stroke."""

    def __init__(self, notebook: Notebook) -> None:
        super().__init__()
        self._notebook = notebook
        self.encoder = term_box("a preset, timm name, Hub id or folder")
        self.encoder.setToolTip("An encoder that is not on this computer yet is downloaded once")
        self.magnification = QComboBox(toolTip="Lower is faster and sees architecture; higher follows finer borders")
        form = QFormLayout(self, rowWrapPolicy=QFormLayout.RowWrapPolicy.WrapAllRows)
        form.setContentsMargins(2, 4, 2, 2)
        form.addRow("Encoder", self.encoder)
        form.addRow("Magnification", self.magnification)
        self.encoder.activated.connect(self._take_encoder)
        self.encoder.lineEdit().returnPressed.connect(self._take_encoder)
        self.magnification.activated.connect(self._take_magnification)
        notebook.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        lesson = self._notebook.lesson
        fill_term_box(self.encoder, list(PRESETS), lesson.encoder_name)
        tile_mpps = sorted({*TILE_MPPS, lesson.tile_mpp})
        with QSignalBlocker(self.magnification):
            self.magnification.clear()
            for tile_mpp in tile_mpps:
                self.magnification.addItem(f"{magnification_label(tile_mpp)} ({tile_mpp:g} µm/px)", tile_mpp)
            self.magnification.setCurrentIndex(tile_mpps.index(lesson.tile_mpp))

    def _take_encoder(self) -> None:
        lesson = self._notebook.lesson
        if (name := self.encoder.currentText().strip()) and name != lesson.encoder_name:
            self._notebook.change(lesson.model_copy(update={"encoder": name}))

    def _take_magnification(self) -> None:
        self._notebook.change(self._notebook.lesson.model_copy(update={"tile_mpp": self.magnification.currentData()}))


def _widened(place: Box) -> Box:
    side_px = place.width / SHARE_OF_THUMBNAIL
    return Box(place.x - (side_px - place.width) / 2, place.y - (side_px - place.width) / 2, side_px, side_px)
