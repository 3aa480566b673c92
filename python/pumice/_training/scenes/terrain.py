"""The bare earth, as a grid of heights."""

from typing import NamedTuple

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.shapes import Box

_MOST_CELLS = 288
_FINEST_CELL = 0.3
# The gradient of a bank that is a wall.
SHEER = 1000.0
# A straight wall that is taller than this nearly always belongs to a building.
TALLEST_WALL = 6.0
# A ditch is covered by a slab, and anything deeper is spanned by a bridge.
DEEPEST_DITCH = 2.5


class Crossing(NamedTuple):
    """Where a bridge would be. Its deck is at the height `z`, and `depth` above the land."""

    deck: Box
    z: float
    depth: float


class Terrain:
    """A square around the origin, which starts flat. Heights are indexed by x and then y."""

    def __init__(self, radius: float) -> None:
        self.radius = radius
        self.cells = min(_MOST_CELLS, int(2 * radius / _FINEST_CELL) + 2)
        self.cell = 2 * radius / (self.cells - 1)
        self.axis = np.linspace(-radius, radius, self.cells, dtype=np.float32)
        self.x, self.y = self.axis[:, None], self.axis[None, :]
        self.heights: Floats = np.zeros((self.cells, self.cells), np.float32)
        # Roads and buildings, on which nothing else is put.
        self.is_taken = np.zeros(self.heights.shape, np.bool_)
        self.crossings: list[Crossing] = []

    def in_cells(self, coordinates: Floats) -> Floats:
        """From the square's edge. A place outside it moves to the nearest cell."""
        cells: Floats = np.clip((coordinates + self.radius) / self.cell, 0, self.cells - 1.001)
        return cells

    def sample(self, grid: Floats, x: Floats, y: Floats) -> Floats:
        """Interpolates a grid like `heights`."""
        u, v = self.in_cells(x), self.in_cells(y)
        row, column = np.floor(u), np.floor(v)
        first = (row * self.cells + column).astype(np.intp)
        a, b, c, d = (grid.take(first + step) for step in (0, 1, self.cells, self.cells + 1))
        near, far = a + (b - a) * (v - column), c + (d - c) * (v - column)
        values: Floats = near + (far - near) * (u - row)
        return values

    def index(self, coordinate: float) -> int:
        return min(max(round((coordinate + self.radius) / self.cell), 0), self.cells - 1)

    def height(self, x: float, y: float) -> float:
        return float(self.heights[self.index(x), self.index(y)])

    def is_free(self, box: Box) -> bool:
        """Whether the box reaches the square, and nothing is at its centre yet."""
        is_inside = max(abs(box.x), abs(box.y)) < self.radius + box.length / 2
        return is_inside and not self.is_taken[self.index(box.x), self.index(box.y)]

    def take(self, box: Box) -> None:
        self.is_taken[self.window(*box.bounds())] = True

    def window(self, x: float, y: float, half_x: float, half_y: float) -> tuple[slice, slice]:
        return (
            slice(self.index(x - half_x), self.index(x + half_x) + 1),
            slice(self.index(y - half_y), self.index(y + half_y) + 1),
        )

    def level(
        self, x: float, y: float, half_x: float, half_y: float, height: float, bank: float
    ) -> None:
        """Cuts and fills a rectangle to one height, with banks whose gradient starts at `bank`."""
        rows, columns = self.window(x, y, half_x + 10, half_y + 10)
        outside = np.maximum(abs(self.x[rows] - x) - half_x, abs(self.y[:, columns] - y) - half_y)
        self.heights[rows, columns] = grade(self.heights[rows, columns], height, outside, bank)

    def noise(self, dice: Dice, wavelength: float) -> Floats:
        """A smooth random grid, whose values vary by about 1 over half a wavelength."""
        place = (self.axis + self.radius) * (2 / max(wavelength, 2 * self.cell))
        knots = int(place[-1]) + 6
        grid = dice.normals(knots * knots, 2).reshape(knots, knots)
        for _ in range(2):
            shifted = place + dice.uniform(0, 1)
            first, t = shifted.astype(np.intp), (shifted % 1)[:, None]
            # These are the weights of a cubic B-spline, times 6.
            weights = (1 - t) ** 3, 3 * t**3 - 6 * t**2 + 4, 3 * (t + t**2 - t**3) + 1, t**3
            grid = np.sum([grid[first + k] * (w / 6) for k, w in enumerate(weights)], axis=0).T
        return np.ascontiguousarray(grid)


def grade(heights: Floats, target: float | Floats, outside: Floats, bank: float) -> Floats:
    """A bank steepens with the distance, so that it meets even a steep hillside."""
    distance = np.maximum(outside, 0)
    slack = distance * (bank + 0.06 * distance)
    graded: Floats = np.clip(heights, target - slack, target + slack)
    return graded
