"""Retaining walls, which a grid of heights can hold only as steep ramps.

A scanner must see them just as it sees a building's walls. Otherwise a network would tell a terrace
from a roof by the look of its edge, which real scans do not allow.
"""

import numpy as np
from numpy.typing import NDArray

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import Kind, Points, join
from pumice._training.scenes.terrain import Terrain

_LOWEST_WALL = 0.4
# A wall has this share of the rise across three cells, where an even slope has a third.
_ABRUPTNESS = 0.55
_SLIVER_WIDTH, _SLIVER_HEIGHT = 9.0, 1.2
# The heights above its end at which a ray is tested for land in its way.
_SHADOW_HEIGHTS = [1.3**step for step in range(11)]


def _spread(grid: Floats, extreme: np.ufunc, back: int, ahead: int) -> Floats:
    """The extreme in a square around each cell, which reaches so many cells back and ahead."""
    for _ in range(2):
        grid, covered = np.pad(grid, ((back, ahead), (0, 0)), "edge"), 1
        while step := min(covered, back + ahead + 1 - covered):
            grid, covered = extreme(grid[:-step], grid[step:]), covered + step
        grid = grid.T
    return grid


class Walls:
    """The abrupt steps of a finished terrain. Some have a parapet or a railing."""

    def __init__(self, terrain: Terrain, dice: Dice) -> None:
        self._terrain, self._dice = terrain, dice
        self._foot = _spread(terrain.heights, np.minimum, 0, 1)
        self._top = _spread(terrain.heights, np.maximum, 0, 1)
        around = _spread(self._top, np.maximum, 1, 1) - _spread(self._foot, np.minimum, 1, 1)
        self._is_wall = self._top - self._foot > np.maximum(_ABRUPTNESS * around, _LOWEST_WALL)
        self._is_sliver = self._find_slivers()
        self._has_parapet = terrain.noise(dice, 60) > dice.around(1.5) + 0.5
        self._parapet_height, self._parapet_width = dice.uniform(0.4, 1.3), dice.scale(0.05, 0.6)

    def ray_ends(self, x: Floats, y: Floats, lean: tuple[float, float], echo: float) -> Points:
        """Where the pulses that are aimed at these places meet the bare land. Those in a shadow are
        left out. A wall that faces the scanner gains points, if it has an `echo`."""
        terrain, dice = self._terrain, self._dice
        z = terrain.sample(terrain.heights, x, y)
        kinds = np.full(len(z), Kind.GROUND, np.int16)
        cells = self._cells(x, y)
        kinds[self._is_sliver[cells]] = Kind.UNKNOWN
        at = np.flatnonzero(self._is_wall[cells])
        cells = cells[0][at], cells[1][at]
        foot, top = self._foot[cells], self._top[cells]
        share = (z[at] - foot) / (top - foot)

        # The face's area as the scanner sees it, over the area of the ramp that stands for it.
        nearer = terrain.sample(terrain.heights, x[at] + 0.1 * lean[0], y[at] + 0.1 * lean[1])
        counts = dice.arrays.poisson(echo * np.clip(10 * (z[at] - nearer), 0, 20))
        face = np.column_stack([x[at], y[at], foot]).repeat(counts, axis=0)
        face[:, 2] += dice.uniforms(len(face)) * (top - foot).repeat(counts)

        z[at] = np.where(share > 0.5, top, foot)
        is_parapet = abs(share - 0.5) * terrain.cell < self._parapet_width / 2
        is_parapet &= self._has_parapet[cells] & (top - foot > 1)
        z[at[is_parapet]] = top[is_parapet] + self._parapet_height
        kinds[at[is_parapet]] = Kind.CLUTTER

        is_lit = np.ones(len(z), np.bool_)
        for rise in _SHADOW_HEIGHTS:
            is_lit &= self._foot[self._cells(x + rise * lean[0], y + rise * lean[1])] < z + rise
        # Surveys differ on whether a retaining wall's face is ground.
        faces = Points(face, np.full(len(face), Kind.UNKNOWN, np.int16))
        return join([Points(np.column_stack([x, y, z]), kinds).select(is_lit), faces])

    def _find_slivers(self) -> NDArray[np.bool_]:
        """Narrow pieces of high land that walls have cut off. They look just like sheds."""
        heights, reach = self._terrain.heights, round(_SLIVER_WIDTH / 2 / self._terrain.cell)
        opened = _spread(_spread(heights, np.minimum, reach, reach), np.maximum, reach, reach)
        is_by_wall = _spread(self._is_wall.astype(np.float32), np.maximum, reach, reach) > 0
        return is_by_wall & (heights - opened > _SLIVER_HEIGHT)

    def _cells(self, x: Floats, y: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        rows, columns = self._terrain.in_cells(x), self._terrain.in_cells(y)
        return rows.astype(np.intp), columns.astype(np.intp)
