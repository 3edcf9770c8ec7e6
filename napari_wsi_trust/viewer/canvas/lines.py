"""Outlines that the user cannot edit. As napari's vectors they need no triangles, and so may be long."""

from collections.abc import Sequence

import numpy as np
import shapely
from napari.layers import Vectors
from numpy.typing import NDArray

from napari_wsi_trust.annotations.shapes import parts_of
from napari_wsi_trust.result.maps import Rgb
from napari_wsi_trust.viewer.canvas.layers import CAPTION, MARKING, placement
from napari_wsi_trust.viewer.canvas.stage import Stage, place


class Lines:
    """One layer of outlines, which exists while there are any."""

    def __init__(self, stage: Stage, name: str) -> None:
        self._stage = stage
        self._name = name
        self._layer: Vectors | None = None

    @property
    def layer(self) -> Vectors | None:
        """Its layer, while there is one."""
        return self._layer if self._layer is not None and self._layer in self._stage.viewer.layers else None

    def show(self, outlines: Sequence[tuple[shapely.Geometry, Rgb]], captions: Sequence[str] = ()) -> None:
        """Draw each geometry's edge in its colour, and the captions beside the first ones."""
        edges = [segments_of(geometry) for geometry, _ in outlines]
        counts = [len(each) for each in edges]
        if not any(counts) or self._stage.subject is None:
            self._stage.remove_marking(self._layer)
            self._layer = None
            return
        ends = np.concatenate(edges)[..., ::-1] - 0.5
        vectors = np.stack([ends[:, 0], ends[:, 1] - ends[:, 0]], axis=1)
        colours = np.repeat([(*colour, 255) for _, colour in outlines], counts, axis=0) / 255
        where = placement(self._stage.subject.mpp)
        if (layer := self.layer) is None:
            look = {"vector_style": "line", "opacity": 1, "edge_color": colours}
            layer = Vectors(vectors, name=self._name, metadata={MARKING: True}, **look, **where)
            self._layer = layer
            self._stage.add_marking(layer)
        else:
            if not np.array_equal(layer.data, vectors):
                layer.data = vectors
            layer.edge_color = colours
            place(layer, where)
        layer.metadata[CAPTION] = [(each[:, 0], text) for each, text in zip(edges, captions, strict=False) if len(each)]
        self._stage.keep_edges_thin(layer)


def segments_of(geometry: shapely.Geometry) -> NDArray[np.float64]:
    """Return the straight pieces of a geometry's edge, as [pieces, their two ends, x and y]."""
    lines = [part.boundary if part.area else part for part in parts_of(geometry)]
    points, line_indices = shapely.get_coordinates(shapely.get_parts(lines), return_index=True)
    return np.asarray(np.stack([points[:-1], points[1:]], axis=1)[np.diff(line_indices) == 0])
