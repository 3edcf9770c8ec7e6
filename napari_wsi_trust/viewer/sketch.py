"""Regions that the user draws and edits on the slide, with napari's own tools."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Shapes
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.annotations.regions import Region
from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.viewer.layers import MARKING, Subject, placement
from napari_wsi_trust.viewer.shapes import as_geometry, as_shape
from napari_wsi_trust.viewer.stage import Stage


class Sketch(QObject):
    """Its layer exists only while needed, and deleting the layer deletes no region.

    A region keeps its exact geometry until its shape is edited, although napari rounds vertices to float32.
    """

    #: By the user, or by `change`.
    changed = Signal()
    picked = Signal(int)

    def __init__(self, stage: Stage, name: str, colour: str, fill: str = "transparent", anchor: str = "center") -> None:
        super().__init__(stage)
        self._stage, self._name, self._colour, self._fill, self._anchor = stage, name, colour, fill, anchor
        #: One for each shape.
        self.regions: list[Region] = []
        self._vertices: list[NDArray[np.floating]] = []
        self._layer: Shapes | None = None
        self._drawn_on: Subject | None = None
        self._is_writing = False
        self._put_pen_down = QTimer(self, singleShot=True, timeout=self.stop_drawing)
        stage.rescaled.connect(lambda: self.show(self.regions))

    @property
    def layer(self) -> Shapes | None:
        return self._layer if self._layer is not None and self._layer in self._stage.viewer.layers else None

    def show(self, regions: Iterable[Region]) -> None:
        self.regions = _in_parts(regions)
        if self.regions:
            self._fill_layer()
        else:
            layer, self._layer = self.layer, None
            self._stage.remove_marking(layer)

    def change(self, regions: Iterable[Region]) -> None:
        self.regions = _in_parts(regions)
        self.changed.emit()  # First, so that an analysis runs while napari builds the layer.
        self._fill_layer()

    def relabel(self, index: int, label: str | None) -> None:
        self.regions[index] = replace(self.regions[index], label=label)
        self._write_labels()
        self.changed.emit()

    def draw(self, mode: str = "add_polygon_lasso") -> None:
        """For one shape, after which dragging moves the slide again."""
        layer = self._in_hand()
        layer.current_edge_color, layer.current_face_color, layer.mode = self._colour, self._fill, mode

    def edit(self, index: int) -> None:
        layer = self._in_hand()
        layer.mode, layer.selected_data = "direct", {index}

    def stop_drawing(self) -> None:
        if (layer := self.layer) is not None:
            layer.mode, layer.selected_data = "pan_zoom", set()

    def _in_hand(self) -> Shapes:
        if (layer := self.layer) is None:
            self.change(self.regions)  # A shape that crossed itself comes back as several.
            layer = self.layer
            assert layer is not None
        self._stage.hide_markings(False)
        layer.visible, layer.selected_data, self._stage.viewer.layers.selection.active = True, set(), layer
        return layer

    def _fill_layer(self) -> Shapes:
        assert self._stage.subject is not None
        self._drawn_on, where = self._stage.subject, placement(self._stage.subject.mpp)
        if (layer := self.layer) is None:
            layer = self._layer = Shapes(ndim=2, name=self._name, opacity=1, metadata={MARKING: True}, **where)
            layer.events.data.connect(self._follow_edit)
            layer.events.features.connect(self._read_shapes)  # All that pasting announces.
            layer.selected_data.events.items_changed.connect(self._follow_selection)
            self._stage.add_marking(layer)
        self._is_writing = True
        layer.selected_data, layer.data = set(), []
        layer.scale, layer.units = where["scale"], where["units"]
        if self.regions:
            vertices, kinds = zip(*(as_shape(region.geometry) for region in self.regions), strict=True)
            layer.add(list(vertices), shape_type=list(kinds), edge_color=self._colour, face_color=self._fill)
        self._vertices, self._is_writing = [each.copy() for each in layer.data], False
        self._write_labels()
        self._stage.keep_edges_thin()
        return layer

    def _write_labels(self) -> None:
        if (layer := self.layer) is not None and self.regions:
            self._is_writing = True
            layer.features = {"label": [region.label or "" for region in self.regions]}
            layer.feature_defaults = {"label": ""}
            layer.text = {"string": "{label}", "color": self._colour, "size": 12, "anchor": self._anchor}
            self._is_writing = False

    def _follow_edit(self, event: Any) -> None:
        # Removing a triangle's corner removes the triangle, and napari calls that a change.
        is_fewer = event.action == "changed" and len(event.source.data) < len(self.regions)
        if (event.action == "removed" or is_fewer) and not self._is_writing:
            for index in sorted(event.data_indices, reverse=True):
                del self.regions[index : index + 1], self._vertices[index : index + 1]
            self._write_labels()
            self.changed.emit()
        if event.action in ("added", "changed", "removed"):
            self._read_shapes()

    def _read_shapes(self) -> None:
        # napari finishes an open shape when the slide is switched, and that shape is not of the new slide.
        if self._is_writing or (layer := self.layer) is None or self._drawn_on is not self._stage.subject:
            return
        before, self.regions = self.regions, []
        for index, (vertices, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            is_new = index >= len(before)
            if not is_new and np.array_equal(vertices, self._vertices[index]):
                self.regions.append(before[index])
            else:
                label = None if is_new else before[index].label
                self.regions.append(Region(as_geometry(vertices, kind), label))
        self._vertices = [each.copy() for each in layer.data]
        if len(self.regions) > len(before):
            self._put_pen_down.start()
        if self.regions != before:
            self._write_labels()
            self.changed.emit()

    def _follow_selection(self) -> None:
        if (layer := self.layer) is not None and len(layer.selected_data) == 1:
            self.picked.emit(*layer.selected_data)


def _in_parts(regions: Iterable[Region]) -> list[Region]:
    """Each once, so that importing a file twice adds nothing."""
    return list(dict.fromkeys(Region(part, each.label) for each in regions for part in parts_of(each.geometry)))
