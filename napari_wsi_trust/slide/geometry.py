"""Boxes and grids, in level-0 pixels of the uncropped slide, counted from the first pixel's corner."""

import math
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Box:
    """A rectangle, by its top left corner and its size."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def corners(self) -> list[tuple[float, float]]:
        """The four (x, y) corners, clockwise from the top left."""
        return [(self.x, self.y), (self.right, self.y), (self.right, self.bottom), (self.x, self.bottom)]

    def clipped(self, to: "Box") -> "Box":
        """The part of this box that lies in another."""
        x, y = max(self.x, to.x), max(self.y, to.y)
        return Box(x, y, max(min(self.right, to.right) - x, 0), max(min(self.bottom, to.bottom) - y, 0))


@dataclass(frozen=True)
class Grid:
    """Squares of side `step_px` from the corner (x, y). The step is not rounded, so nothing drifts."""

    x: float
    y: float
    step_px: float
    rows: int
    cols: int

    @classmethod
    def covering(cls, box: Box, step_px: float) -> Self:
        """The smallest grid from the box's corner that covers it."""
        return cls(box.x, box.y, step_px, math.ceil(box.height / step_px), math.ceil(box.width / step_px))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    @property
    def extent(self) -> Box:
        return Box(self.x, self.y, self.cols * self.step_px, self.rows * self.step_px)

    def box(self, index: int) -> Box:
        """The square with this row-major index."""
        row, col = divmod(index, self.cols)
        return Box(self.x + col * self.step_px, self.y + row * self.step_px, self.step_px, self.step_px)

    def split(self, parts: int) -> "Grid":
        """The same area with each square cut into `parts` by `parts`."""
        return Grid(self.x, self.y, self.step_px / parts, self.rows * parts, self.cols * parts)
