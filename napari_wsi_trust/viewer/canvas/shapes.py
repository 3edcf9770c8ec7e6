"""Geometry as the vertices of napari's shapes, and back."""

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from napari_wsi_trust.slide.regions import line, outline, repaired

POINT_RADIUS_PX = 8
ELLIPSE_VERTICES = 64


def as_shape(geometry: Geometry) -> tuple[NDArray[np.float64], str]:
    """Return the vertices and the kind of shape for one polygon, line or point."""
    if geometry.geom_type == "LineString":
        return _row_first(shapely.get_coordinates(geometry)), "path"
    polygon = shapely.orient_polygons(geometry if geometry.area else geometry.buffer(POINT_RADIUS_PX, quad_segs=1))
    shell = list(polygon.exterior.coords)
    # napari draws a hole where the outline goes to it and comes back along the same edge.
    holes = [point for ring in polygon.interiors for point in (*ring.coords, shell[0])]
    return _row_first(np.array((shell + holes)[:-1])), "polygon"


def as_geometry(vertices: NDArray[np.floating], kind: str) -> Geometry:
    """Return a shape as a valid geometry, which is empty if the shape encloses nothing."""
    points = vertices[:, ::-1].astype(float) + 0.5
    if kind == "ellipse":  # Given by the corners of its box.
        angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)[:, None]
        axes = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
        points = points.mean(0) + np.cos(angles) * axes[0] + np.sin(angles) * axes[1]
    return repaired([(line if kind in ("line", "path") else outline)(points.tolist())])[0]


def _row_first(points: NDArray[np.float64]) -> NDArray[np.float64]:
    return points[:, ::-1] - 0.5
