"""napari's camera, in the slide's pixels and a pathologist's magnifications."""

import napari

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.viewer.canvas.layers import slide_point, world_point
from napari_wsi_trust.viewer.canvas.stage import Stage


class Lens:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._viewer: napari.Viewer = stage.viewer

    @property
    def _slide_mpp(self) -> float | None:
        return self._stage.subject.mpp if self._stage.subject else None

    @property
    def screen_mpp(self) -> float | None:
        """None if the slide's scale is not known."""
        return 1 / float(self._viewer.scene.camera.zoom) if self._slide_mpp else None

    def in_view(self) -> Box:
        camera = self._viewer.scene.camera
        (rows, cols) = self._viewer.canvas.size
        x, y = slide_point(camera.center, self._slide_mpp)
        step_px = 1 / camera.zoom / (self._slide_mpp or 1)
        return Box(x - cols * step_px / 2, y - rows * step_px / 2, cols * step_px, rows * step_px)

    def magnify(self, power: float) -> None:
        if self._slide_mpp:
            self._viewer.scene.camera.zoom = power / 10  # 10x is 1 µm/px.

    def centre_on(self, x: float, y: float) -> None:
        self._viewer.scene.camera.center = world_point(x, y, self._slide_mpp)

    def fly_to(self, box: Box, share_of_view: float = 0.7) -> None:
        rows, cols = self._viewer.canvas.size
        self.centre_on(box.x + box.width / 2, box.y + box.height / 2)
        fitting = min(cols / box.width, rows / box.height) / (self._slide_mpp or 1)
        self._viewer.scene.camera.zoom = share_of_view * fitting

    def show_whole_slide(self) -> None:
        if self._stage.subject:
            self.fly_to(self._stage.subject.bounds, 0.95)
