"""Regions that the user draws and edits on the slide, with napari's own tools."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from napari.layers import Layer, Shapes
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.result.maps import Rgb
from napari_wsi_trust.slide.regions import Region
from napari_wsi_trust.viewer.canvas.layers import CAPTION, MARKING, LayerData, Subject, outlines_layer, placement
from napari_wsi_trust.viewer.canvas.outlines import Outlines
from napari_wsi_trust.viewer.canvas.pyramid import read_ahead
from napari_wsi_trust.viewer.canvas.shapes import as_geometry, as_shape
from napari_wsi_trust.viewer.canvas.stage import Stage
from napari_wsi_trust.viewer.widgets.background import Report

# napari cuts every shape into triangles, in Python, and does so again after each zoom.
MOST_SHAPES = 300
MOST_VERTICES = 20_000


class Sketch(QObject):
    """Its layer exists only while needed, and deleting the layer deletes no region.

    A region keeps its exact geometry until its shape is edited, although napari rounds vertices to float32.
    Where the regions are too many, only those that are drawn or reshaped become shapes, and the rest are a picture.
    """

    #: By the user, or by `change`.
    changed = Signal()
    picked = Signal(int)

    def __init__(self, stage: Stage, name: str, colour: str, fill: str = "transparent") -> None:
        super().__init__(stage)
        self._stage = stage
        self._name = name
        self._colour = colour
        self._fill = fill
        #: What is written beside a region.
        self.caption_of: Callable[[Region], str] = lambda _: ""
        #: The colour of each label, if they are to differ.
        self.colour_of: Callable[[str | None], Rgb] | None = None
        #: The label of the next shape that is drawn.
        self.next_label: Callable[[], str | None] = lambda: None
        self.regions: list[Region] = []
        #: For each shape, the index of its region, and its vertices as last seen.
        self._indices: list[int] = []
        self._vertices: list[NDArray[np.floating]] = []
        self._layer: Shapes | None = None
        self._picture: Layer | None = None
        #: Regions that `prepare` was given, and their picture.
        self._prepared: tuple[list[Region], LayerData | None] | None = None
        self._drawn_on: Subject | None = None
        self._is_writing = False
        self._put_pen_down = QTimer(self, singleShot=True, timeout=self.stop_drawing)
        stage.rescaled.connect(lambda: self.show(self.regions))

    @property
    def layer(self) -> Shapes | None:
        """Its layer, while there is one."""
        return self._layer if self._layer is not None and self._layer in self._stage.viewer.layers else None

    def show(self, regions: Iterable[Region]) -> None:
        """Draw these regions, without announcing a change."""
        self._take(regions)
        if self.regions:
            self._fill_layer()
        else:
            layer = self.layer
            self._layer = None
            self._stage.remove_marking(layer)
            self._draw_picture(None)

    def change(self, regions: Iterable[Region]) -> None:
        """Draw these regions as a change of the user's."""
        self._take(regions)
        self.changed.emit()  # First, so that an analysis runs while napari builds the layer.
        self._fill_layer()

    def prepare(self, regions: Iterable[Region], subject: Subject, report: Report) -> list[Region]:
        """Do the slow part of showing very many regions, on any thread, and return what to pass to `change`."""
        parts = _in_parts(regions, self.regions)
        geometries = [region.geometry for region in parts]
        picture = None if _are_few(geometries) else self._picture_of(geometries, subject)
        if picture and picture[1]["multiscale"]:
            read_ahead(picture[0], report)
        self._prepared = parts, picture
        return parts

    def _take(self, regions: Iterable[Region]) -> None:
        """The layer's shapes mean nothing until it is filled again."""
        if self._prepared and regions is self._prepared[0]:
            self.regions = self._prepared[0]
        else:
            self._prepared = None
            self.regions = _in_parts(regions, self.regions)
        self._indices = []
        self._is_writing = True

    def relabel(self, index: int, label: str | None) -> None:
        """Give one region another label."""
        self.regions[index] = replace(self.regions[index], label=label)
        self._write_labels()
        self.changed.emit()

    def draw(self, mode: str = "add_polygon_lasso") -> None:
        """Let the user draw one shape, after which dragging moves the slide again."""
        layer = self._in_hand()
        layer.current_edge_color = self._colour
        layer.current_face_color = self._fill
        layer.mode = mode

    def edit(self, index: int) -> None:
        """Let the user drag one region's corners."""
        layer = self._in_hand()
        if index not in self._indices:
            self._fill_layer(index)
        layer.mode = "direct"
        layer.selected_data = {self._indices.index(index)}

    def stop_drawing(self) -> None:
        """Make dragging move the slide again."""
        if (layer := self.layer) is not None:
            layer.mode = "pan_zoom"
            layer.selected_data = set()

    def _in_hand(self) -> Shapes:
        if self.layer is None:
            self.change(self.regions)  # A shape that crossed itself comes back as several.
        layer = self._made_layer() if self.layer is None else self.layer
        self._stage.hide_markings(False)
        layer.visible = True
        layer.selected_data = set()
        self._stage.viewer.layers.selection.active = layer
        return layer

    def _made_layer(self) -> Shapes:
        assert self._stage.subject is not None
        where = placement(self._stage.subject.mpp)
        layer = Shapes(ndim=2, name=self._name, opacity=1, metadata={MARKING: True}, **where)
        layer.events.data.connect(self._follow_edit)
        layer.events.features.connect(self._read_shapes)  # All that pasting announces.
        layer.selected_data.events.items_changed.connect(self._follow_selection)
        self._layer = layer
        self._stage.add_marking(layer)
        self._stage.keep_edges_thin(layer)
        return layer

    def _fill_layer(self, *in_hand: int) -> None:
        assert self._stage.subject is not None
        geometries = [region.geometry for region in self.regions]
        are_few = _are_few(geometries)
        picture = self._prepared[1] if self._prepared else None
        self._prepared = None
        if not are_few and picture is None:
            rest = [each for index, each in enumerate(geometries) if index not in in_hand]
            picture = self._picture_of(rest, self._stage.subject) if rest else None
        self._draw_picture(picture)
        self._drawn_on = self._stage.subject
        layer = self._made_layer() if self.layer is None and (are_few or in_hand) else self.layer
        if layer is None:
            self._vertices = []
            self._is_writing = False
            return
        where = placement(self._stage.subject.mpp)
        self._is_writing = True
        layer.selected_data = set()
        layer.data = []
        layer.scale = where["scale"]
        layer.units = where["units"]
        self._indices = list(range(len(geometries)) if are_few else in_hand)
        if self._indices:
            vertices, kinds = zip(*(as_shape(geometries[index]) for index in self._indices), strict=True)
            layer.add(list(vertices), shape_type=list(kinds), edge_color=self._colour, face_color=self._fill)
        self._vertices = [each.copy() for each in layer.data]
        self._is_writing = False
        self._write_labels()
        self._stage.keep_edges_thin(layer)

    def _picture_of(self, geometries: list[shapely.Geometry], subject: Subject) -> LayerData:
        return outlines_layer(Outlines(geometries, subject.bounds, self._colour), f"{self._name} (outlines)", subject)

    def _draw_picture(self, picture: LayerData | None) -> None:
        layers = self._stage.viewer.layers
        if picture is None:
            self._stage.remove_marking(self._picture)
            self._picture = None
            return
        data, settings, kind = picture
        if self._picture is not None and self._picture in layers and tuple(self._picture.scale) == settings["scale"]:
            self._picture.data = data
        else:
            self._stage.remove_marking(self._picture)
            self._picture = Layer.create(data, settings, kind)
            self._stage.add_marking(self._picture)

    def _write_labels(self) -> None:
        if (layer := self.layer) is not None and self._indices:
            self._is_writing = True
            shown = [self.regions[index] for index in self._indices]
            layer.features = {CAPTION: [self.caption_of(region) for region in shown]}
            layer.feature_defaults = {CAPTION: ""}
            if self.colour_of and layer.nshapes == len(shown):
                layer.edge_color = np.array([self.colour_of(region.label) for region in shown]) / 255
            self._is_writing = False

    def _follow_edit(self, event: Any) -> None:
        # Removing a triangle's corner removes the triangle, and napari calls that a change.
        is_fewer = event.action == "changed" and len(event.source.data) < len(self._indices)
        if (event.action == "removed" or is_fewer) and not self._is_writing:
            self._forget(event.data_indices)
            self._write_labels()
            self.changed.emit()
        if event.action in ("added", "changed", "removed"):
            self._read_shapes()

    def _forget(self, shapes: Iterable[int]) -> None:
        for shape in sorted(shapes, reverse=True):
            if shape < len(self._indices):
                gone = self._indices.pop(shape)
                del self.regions[gone], self._vertices[shape]
                self._indices = [index - (index > gone) for index in self._indices]

    def _read_shapes(self) -> None:
        # napari finishes an open shape when the slide is switched, and that shape is not of the new slide.
        if self._is_writing or (layer := self.layer) is None or self._drawn_on is not self._stage.subject:
            return
        before = list(self.regions)
        self._forget(range(layer.nshapes, len(self._indices)))
        for shape, (vertices, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            if shape == len(self._indices):
                self._indices.append(len(self.regions))
                self.regions.append(Region(as_geometry(vertices, kind), self.next_label()))
            elif not np.array_equal(vertices, self._vertices[shape]):
                index = self._indices[shape]
                self.regions[index] = replace(self.regions[index], geometry=as_geometry(vertices, kind))
        self._vertices = [each.copy() for each in layer.data]
        if len(self.regions) > len(before):
            self._put_pen_down.start()
        if self.regions != before:
            self._write_labels()
            self.changed.emit()

    def _follow_selection(self) -> None:
        if (layer := self.layer) is not None and len(layer.selected_data) == 1:
            [shape] = layer.selected_data
            if shape < len(self._indices):  # One that is being drawn has no region yet.
                self.picked.emit(self._indices[shape])


def _are_few(geometries: list[shapely.Geometry]) -> bool:
    return len(geometries) <= MOST_SHAPES and shapely.get_num_coordinates(geometries).sum() <= MOST_VERTICES


def _in_parts(regions: Iterable[Region], present: list[Region]) -> list[Region]:
    """Each once, so that importing a file twice adds nothing. Those in `present` need no second look."""
    regions = list(regions)
    known = set(map(id, present))
    geometries = [region.geometry for region in regions]
    is_part = (shapely.get_type_id(geometries) <= shapely.GeometryType.POLYGON) & ~shapely.is_empty(geometries)
    if is_part.all() and known.issuperset(map(id, regions)):
        return regions
    parts = (
        [region] if is_whole else [Region(part, region.label) for part in parts_of(region.geometry)]
        for region, is_whole in zip(regions, is_part, strict=True)
    )
    return list(dict.fromkeys(itertools.chain.from_iterable(parts)))
