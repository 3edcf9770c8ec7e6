"""The one layer that shows the map and the strokes."""

import math
from concurrent.futures import Future
from functools import partial

import numpy as np
from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.slide.geometry import Box
from napari_wsi_trust.slide.slide import Pixels
from napari_wsi_trust.viewer.canvas.layers import MARKING, placement
from napari_wsi_trust.viewer.canvas.lens import Lens
from napari_wsi_trust.viewer.canvas.stage import Stage, place
from napari_wsi_trust.viewer.teach.picture import Scene
from napari_wsi_trust.viewer.widgets.background import Errands

NAME = "taught classes"
# Around the view, so that a short drag uncovers nothing.
MARGIN_SHARE = 0.12
MOST_PIXELS = 900_000
AFTER_MOVE_MS = 80
# Without a graphics card each new picture costs a frame, which would slow the mapping.
WHILE_MAPPING_MS = 400


class MapLayer(QObject):
    """Holds only the view and its surroundings, drawn on another thread, so its cost is the same on any slide."""

    #: A picture has reached the canvas, and no newer one is due.
    drawn = Signal()

    def __init__(self, stage: Stage, lens: Lens, parent: QObject) -> None:
        super().__init__(parent)
        self.layer: Image | None = None
        self._stage = stage
        self._lens = lens
        self._scene: Scene | None = None
        self._errands = Errands(self)
        self._drawing: Future[Pixels] | None = None
        self._is_stale = False
        self._later = QTimer(self, singleShot=True, timeout=self.redraw)
        stage.view_changed.connect(self.follow_view)

    def show(self, scene: Scene | None) -> None:
        """Draw this scene now or, given None, take the layer off."""
        self._scene = scene
        if scene is None:
            self._drawing = None
            self._stage.remove_marking(self.layer)
            self.layer = None
        self.redraw()

    def follow_view(self) -> None:
        """Draw again shortly, for a view that has moved."""
        self._redraw_within(AFTER_MOVE_MS)

    def follow_mapping(self) -> None:
        """Draw again before long, for a map that has grown."""
        self._redraw_within(WHILE_MAPPING_MS)

    def redraw(self) -> None:
        """Draw again now, or as soon as the picture in hand is finished."""
        self._later.stop()
        subject = self._stage.subject
        self._is_stale = self._drawing is not None
        if self._is_stale or self._scene is None or subject is None:
            return
        view = self._lens.in_view()
        margin_px = MARGIN_SHARE * max(view.width, view.height)
        box = Box(view.x - margin_px, view.y - margin_px, view.width + 2 * margin_px, view.height + 2 * margin_px)
        box = box.clipped(subject.bounds)
        step_px = max(view.width / self._stage.viewer.canvas.size[1], math.sqrt(box.width * box.height / MOST_PIXELS))
        size_px = round(box.width / step_px), round(box.height / step_px)
        if min(size_px) > 0:
            self._drawing = self._errands.start(partial(self._scene.pixels, box, *size_px), partial(self._take, box))

    def _redraw_within(self, delay_ms: int) -> None:
        if self._scene and not (self._later.isActive() and self._later.remainingTime() < delay_ms):
            self._later.start(delay_ms)

    def _take(self, box: Box, drawing: Future[Pixels]) -> None:
        if drawing is not self._drawing or self._stage.subject is None:
            return
        self._drawing = None
        pixels = drawing.result()
        steps_px = box.width / pixels.shape[1], box.height / pixels.shape[0]
        where = placement(self._stage.subject.mpp, box.x, box.y, *steps_px)
        if self.layer is None or self.layer not in self._stage.viewer.layers:
            look = {"rgb": True, "contrast_limits": (0, 255), "interpolation2d": "linear"}
            self.layer = Image(pixels, name=NAME, metadata={MARKING: True}, **look, **where)
            self._stage.add_marking(self.layer)
        else:
            if not np.array_equal(self.layer.data, pixels):
                self.layer.data = pixels
            place(self.layer, where)
        if self._is_stale:
            self.redraw()
        else:
            self.drawn.emit()
