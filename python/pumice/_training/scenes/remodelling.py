"""Moves real points onto generated terrain, and builds among them."""

import numpy as np
from numpy.typing import NDArray

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.buildings import RoofRelief
from pumice._training.scenes.landforms import add_hills, shape_land
from pumice._training.scenes.points import Kind, Points, join, turned
from pumice._training.scenes.shapes import Rays, Solid
from pumice._training.scenes.terrain import Terrain
from pumice._training.scenes.towns import Town


def remodel(points: Points, kinds: NDArray[np.int16], dice: Dice) -> Points:
    """`points` lie around the origin, and `kinds` says which are ground and which buildings."""
    x, y, z = points.positions.T
    is_ground = kinds == Kind.GROUND
    if is_ground.sum() < 20:
        return points
    terrain = Terrain(max(float(abs(points.positions[:, :2]).max()), 5))
    has_buildings = np.mean(kinds == Kind.BUILDING) > 0.05
    if has_buildings:
        # Anything rougher would bend the roofs out of shape.
        add_hills(terrain, dice, dice.scale(0.03, 0.45))
    elif dice.chance(0.8):
        shape_land(terrain, dice, 0.7)
    surveyed = _ground_grid(terrain, points.positions[is_ground])
    terrain.heights += surveyed
    solids: list[Solid] = []
    if not has_buildings and dice.chance(0.6):
        town = Town(terrain, dice)
        town.build(dice.pick({"country": 1, "suburb": 4, "city": 1.5, "industry": 2, "depots": 2}))
        solids = town.solids
    positions = np.column_stack([x, y, z + terrain.sample(terrain.heights - surveyed, x, y)])
    moved = Points(positions, points.labels)
    return _with_solids(moved, is_ground, terrain, solids, dice) if solids else moved


def _ground_grid(terrain: Terrain, ground: Floats) -> Floats:
    """The mean height of the nearest ground points, from ever finer squares that hold any."""
    cells = np.clip((ground[:, :2] + terrain.radius) / (2 * terrain.radius), 0, 0.999)
    grid = np.zeros((1, 1))
    for level in range(1, 7):
        side = 2**level
        index = (cells[:, 0] * side).astype(np.intp) * side + (cells[:, 1] * side).astype(np.intp)
        counts = np.bincount(index, minlength=side**2).reshape(side, side)
        sums = np.bincount(index, ground[:, 2], side**2).reshape(side, side)
        coarse = grid.repeat(2, 0).repeat(2, 1) if level > 1 else ground[:, 2].mean()
        grid = np.where(counts > 0, sums / np.maximum(counts, 1), coarse)
    nearest = np.arange(terrain.cells) * len(grid) // terrain.cells
    return grid[np.ix_(nearest, nearest)].astype(np.float32)


def _with_solids(
    points: Points, is_ground: NDArray[np.bool_], terrain: Terrain, solids: list[Solid], dice: Dice
) -> Points:
    """A point that a solid hides gives way to one on it. Most trees over a roof are felled."""
    x, y, z = points.positions.T
    is_built_on = terrain.sample(terrain.is_taken.astype(np.float32), x, y) > 0.9
    below = np.minimum(z, terrain.sample(terrain.heights, x, y))
    lean = turned(dice.uniform(0, 0.3), 0.0, dice.angle())
    rays = Rays(np.column_stack([x, y, np.where(is_built_on, below, z)]), lean)
    hits = rays.hit_solids(solids, dice)
    is_kept = np.ones(len(x), np.bool_)
    is_kept[hits.rays] = (z[hits.rays] > hits.z + 0.5) & dice.chance(0.15)
    # A pulse gives several points in a tree, but only one on a roof.
    is_seen = hits.has_echo & (is_ground[hits.rays] | dice.chances(len(hits.rays), 0.5))
    heights = hits.z + dice.normals(len(hits.z), 0.02) + RoofRelief(terrain, dice).at(rays, hits)
    added = Points(rays.at(hits.rays, heights), hits.kinds)
    return join([points.select(is_kept), added.select(is_seen)])
