"""napari's camera, in the slide's pixels and a pathologist's magnifications."""

import napari
from qtpy.QtCore import QEvent, QObject, QTimer

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.viewer.canvas.layers import slide_point, world_point
from napari_wsi_trust.viewer.canvas.stage import Stage

WHOLE_SLIDE_SHARE = 0.98
# By the convention that 10x is 1 µm/px.
POWER_AT_1_MPP = 10


class Lens(QObject):
    """A new slide fills the view, and goes on filling it as the window changes size until the user moves it."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._stage = stage
        self._viewer: napari.Viewer = stage.viewer
        self._is_fitted = False
        self._after_resize = QTimer(self, singleShot=True, timeout=self._fit_again)
        for signal in (stage.subject_changed, stage.rescaled):
            signal.connect(self.show_whole_slide)

    @property
    def _slide_mpp(self) -> float | None:
        return self._stage.subject.mpp if self._stage.subject else None

    @property
    def screen_mpp(self) -> float | None:
        """The µm that a pixel of the screen spans, or None if the slide's scale is not known."""
        return 1 / float(self._viewer.scene.camera.zoom) if self._slide_mpp else None

    def in_view(self) -> Box:
        """Return what the canvas shows, which may reach beyond the slide."""
        camera = self._viewer.scene.camera
        rows, cols = self._viewer.canvas.size
        x, y = slide_point(camera.center, self._slide_mpp)
        step_px = 1 / camera.zoom / (self._slide_mpp or 1)
        return Box(x - cols * step_px / 2, y - rows * step_px / 2, cols * step_px, rows * step_px)

    def power_that_fits(self, box: Box) -> float:
        """Return the highest magnification at which all of the box is in view."""
        rows, cols = self._viewer.canvas.size
        return float(POWER_AT_1_MPP * min(cols / box.width, rows / box.height) / (self._slide_mpp or 1))

    def magnify(self, power: float) -> None:
        """Zoom to a magnification, such as 20 for 20x."""
        self._is_fitted = False
        self._viewer.scene.camera.zoom = power / POWER_AT_1_MPP

    def centre_on(self, x: float, y: float) -> None:
        """Move a point of the slide to the middle of the view."""
        self._is_fitted = False
        self._viewer.scene.camera.center = world_point(x, y, self._slide_mpp)

    def fly_to(self, box: Box, share_of_view: float = 0.7) -> None:
        """Move and zoom so that the box fills this share of the view."""
        self.centre_on(box.x + box.width / 2, box.y + box.height / 2)
        self.magnify(share_of_view * self.power_that_fits(box))

    def show_whole_slide(self) -> None:
        """Fill the view with the slide."""
        if self._stage.subject:
            self.fly_to(self._stage.subject.bounds, WHOLE_SLIDE_SHARE)
            self._is_fitted = True

    def eventFilter(self, _canvas: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.MouseButtonPress, QEvent.Type.Wheel, QEvent.Type.NativeGesture):
            self._is_fitted = False
        elif event.type() == QEvent.Type.Resize:
            self._after_resize.start()
        return False

    def _fit_again(self) -> None:
        if self._is_fitted:
            self.show_whole_slide()
