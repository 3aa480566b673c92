"""A simulated airborne laser scanner."""

import math
from collections.abc import Iterator

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.buildings import RoofRelief
from pumice._training.scenes.plants import Vegetation
from pumice._training.scenes.points import Kind, Points, join, touches, turned
from pumice._training.scenes.shapes import Box, Rays, Rows, Solid
from pumice._training.scenes.terrain import Terrain
from pumice._training.scenes.walls import Walls

# Surveys differ on whether a plant between these heights is ground, so it is left unlabelled.
_DOUBTFUL_HEIGHTS = 0.06, 0.22
_LOWEST_ROOF = 1.5
# Some surveys count the leaves that lie this close to a roof or a wall as part of the building.
_CREEPER_REACH = 0.8


class Scanner:
    """One survey's instrument and habits. `density` is its pulses to a square metre."""

    def __init__(self, dice: Dice, density: float) -> None:
        self._dice, self._density = dice, density
        self._pattern = dice.pick({"random": 3, "lines": 4, "zigzag": 2, "grid": 0.7})
        self._returns = dice.pick({"all": 5, "first and last": 2.5, "last": 1.5, "first": 0.7})
        self._opacity = dice.uniform(0.1, 0.75)
        self._wall_echo = dice.pick({0.0: 1, 1.0: 2, dice.uniform(0.1, 1): 2})
        self._widest_lean = dice.pick({0.0: 1, 0.2: 2, 0.5: 3})
        is_dense = density > 4
        # Sparse surveys are flown higher, or are older.
        self._noise = dice.scale(0.008, 0.05 if is_dense else 0.15) * dice.chance(0.95)
        self._drift = dice.scale(0.01, 0.06 if is_dense else 0.4) * (self._noise > 0)
        # Overlapping strips disagree, sideways and in height.
        errors = np.array([self._drift, self._drift, self._noise / 2], np.float32)
        self._misfit = errors * dice.scale(0.5, 2 if is_dense else 4)
        # In a sparse survey, a plant must rise above these errors to be told from the ground.
        self._blur = 0 if is_dense else self._noise + self._drift / 2

    def scan(
        self, area: Box, terrain: Terrain, solids: list[Solid], vegetation: Vegetation
    ) -> Points:
        dice = self._dice
        walls, relief, strips = Walls(terrain, dice), RoofRelief(terrain, dice), []
        for x, y in self._strips(area):
            lean = turned(dice.uniform(0, self._widest_lean), 0.0, dice.angle())
            ends = walls.ray_ends(x, y, lean, self._wall_echo)
            if len(ends.labels):
                points = self._fire(ends, lean, terrain, solids, relief, vegetation)
                points.positions[:] += self._misfit * dice.uniforms(3, -1, 1)
                strips.append(points)
        if not strips:
            # The whole of a small scene may lie in a cliff's shadow.
            return Points(np.empty((0, 3), np.float32), np.empty(0, np.int16))
        points = join(strips)
        _label_creepers(points, terrain)
        for axis, deviation in enumerate((self._drift, self._drift, self._noise)):
            points.positions[:, axis] += dice.normals(len(points.labels), deviation)
        if dice.chance(0.35):
            points = _with_gaps(points, dice, area)
        if dice.chance(0.07):
            # In a filtered cloud, the ground between the holes has edges like those of roofs.
            removed = Kind.BUILDING, Kind.UNKNOWN, dice.pick({Kind.VEGETATION: 1, Kind.BRIDGE: 1})
            points = points.select(~np.isin(points.labels, removed))
        return _with_strays(points, dice) if dice.chance(0.3) and len(points.labels) else points

    def _strips(self, area: Box) -> Iterator[tuple[Floats, Floats]]:
        dice = self._dice
        count = dice.pick({1: 4, 2: 3, 3: 1})
        for strip in range(count):
            x, y = self._aim(area, self._density / count)
            if strip and dice.chance(0.6):
                is_covered = turned(x, y, dice.angle())[0] > dice.around(area.width / 3)
                x, y = x[is_covered], y[is_covered]
            yield x, y
        if dice.chance(0.2):
            # Pulses crowd at a strip's edge, where the mirror turns.
            edge = area.part(0, dice.around(area.width / 2), area.length, area.width / 25)
            yield self._aim(edge, self._density * dice.scale(1.5, 6))

    def _aim(self, area: Box, density: float) -> tuple[Floats, Floats]:
        """Where one strip's pulses would reach the ground."""
        dice = self._dice
        if self._pattern == "random":
            count = int(density * area.length * area.width) + 1
            u, v = (dice.uniforms(count, -side / 2, side / 2) for side in area[2:4])
            return area.on_map(u, v)
        reach = math.hypot(area.length, area.width) / 2
        stretch = 1 if self._pattern == "grid" else dice.scale(0.8, 2.3)
        step, gap = 1 / (stretch * math.sqrt(density)), stretch / math.sqrt(density)
        along = np.arange(-reach, reach, step, dtype=np.float32)[None, :]
        across = np.arange(-reach, reach, gap, dtype=np.float32)[:, None]
        u, v = along + 0 * across, across + 0 * along
        if self._pattern != "grid":
            u += dice.uniforms(len(v), 0, step)[:, None]
            v += dice.normals(len(v), gap * dice.uniform(0, 0.25))[:, None]
            v += dice.around(0.2) / reach * along**2
        if self._pattern == "zigzag":
            v[::2] += gap * np.clip(dice.around(0.8) + along / dice.uniform(100, 400), -1, 1)
        u, v = turned(u.ravel(), v.ravel(), dice.angle())
        is_inside = (abs(u) < area.length / 2) & (abs(v) < area.width / 2)
        return area.on_map(u[is_inside], v[is_inside])

    def _fire(
        self,
        ends: Points,
        lean: tuple[float, float],
        terrain: Terrain,
        solids: list[Solid],
        relief: RoofRelief,
        vegetation: Vegetation,
    ) -> Points:
        dice = self._dice
        x, y, ground = ends.positions.T
        rays = Rays(ends.positions, lean)

        # Each pulse ends on the ground or on a solid, unless leaves have used it up before.
        end, kinds = ground.copy(), ends.labels.copy()
        end += dice.normals(len(x)) * terrain.sample(vegetation.litter, x, y)
        has_echo = np.ones(len(x), np.bool_)
        hits = rays.hit_solids(solids, dice)
        end[hits.rays], kinds[hits.rays] = hits.z + relief.at(rays, hits), hits.kinds
        # A roof that runs into a hillside cannot be told from a bank or a terrace.
        clearance = hits.z - terrain.sample(terrain.heights, *rays.at(hits.rays, hits.z)[:, :2].T)
        is_sunken = (hits.kinds == Kind.BUILDING) & ~hits.is_wall & (clearance < _LOWEST_ROOF)
        is_doubtful = np.isin(hits.solids, hits.solids[is_sunken])
        kinds[hits.rays[is_doubtful]] = Kind.UNKNOWN
        is_lost = hits.is_wall & ~dice.chances(len(hits.rays), self._wall_echo)
        has_echo[hits.rays] = hits.has_echo & ~is_lost

        ray, z = rays.hit_crowns(vegetation.crowns, dice)
        brush = terrain.sample(vegetation.undergrowth, x, y)
        brushed = np.flatnonzero((brush > 0.02) & dice.chances(len(x), dice.uniform(0.15, 0.8)))
        ray = np.r_[ray, brushed]
        z = np.r_[z, ground[brushed] + brush[brushed] * dice.uniforms(len(brushed), 0.2, 1)]
        is_seen = z > end[ray]
        ray, z = ray[is_seen], z[is_seen]
        # A receiver cannot part two echoes that are close together.
        is_spent = dice.chances(len(ray), self._opacity) | (z - end[ray] < dice.uniform(0.3, 1.5))
        last = end.copy()
        np.maximum.at(last, ray[is_spent], z[is_spent])
        has_echo &= last == end
        ray, z = ray[z >= last[ray]], z[z >= last[ray]]

        above = z - terrain.sample(terrain.heights, *rays.at(ray, z)[:, :2].T)
        by_height = np.array([Kind.GROUND, Kind.UNKNOWN, Kind.VEGETATION], np.int16)
        leaves = by_height[np.searchsorted(_DOUBTFUL_HEIGHTS, above - self._blur)]
        ended = np.flatnonzero(has_echo)
        ray, z, kinds = np.r_[ended, ray], np.r_[end[ended], z], np.r_[kinds[ended], leaves]
        kept = self._recorded(ray, z, last)
        return Points(rays.at(ray[kept], z[kept]), kinds[kept])

    def _recorded(self, ray: Rows, z: Floats, last: Floats) -> Rows:
        """The echoes that this instrument keeps."""
        first = last.copy()
        np.maximum.at(first, ray, z)
        is_first, is_last = z == first[ray], z == last[ray]
        return np.flatnonzero(
            {
                "all": is_first | is_last | self._dice.chances(len(z), 0.7),
                "first and last": is_first | is_last,
                "last": is_last,
                "first": is_first,
            }[self._returns]
        )


def _label_creepers(points: Points, terrain: Terrain) -> None:
    buildings = points.positions[points.labels == Kind.BUILDING]
    if not len(buildings):
        return
    leaves = np.flatnonzero(points.labels == Kind.VEGETATION)
    x, y, z = points.positions[leaves].T
    leaves = leaves[z - terrain.sample(terrain.heights, x, y) > _LOWEST_ROOF]
    is_creeper = touches(points.positions[leaves], buildings, _CREEPER_REACH)
    points.labels[leaves[is_creeper]] = Kind.BUILDING


def _with_gaps(points: Points, dice: Dice, area: Box) -> Points:
    """Water, wet asphalt and the space between strips give no points."""
    is_kept = np.ones(len(points.labels), np.bool_)
    for _ in range(dice.integer(1, 3)):
        u, v = turned(points.positions[:, 0], points.positions[:, 1], dice.angle())
        u = abs(u - dice.around(area.width / 2)) / (area.width * dice.scale(0.05, 1))
        v = abs(v - dice.around(area.width / 2)) / (area.width * dice.scale(0.02, 0.2))
        is_outside = (np.hypot(u, v) if dice.chance(0.5) else np.maximum(u, v)) > 1
        is_kept &= is_outside | ((points.labels != Kind.GROUND) & dice.chance(0.5))
    return points.select(is_kept)


def _with_strays(points: Points, dice: Dice) -> Points:
    """Echoes from below the ground, alone or in clumps, and from the air."""
    parts = [points]
    ground = points.positions[points.labels == Kind.GROUND]
    for _ in range(dice.integer(1, 20) if len(ground) else 0):
        count = dice.pick({1: 7, dice.integer(2, 60): 1})
        spread = np.array([1, 1, dice.uniform(0.05, 0.5)], np.float32) * dice.uniform(0.5, 4)
        strays = dice.normals(3 * count).reshape(count, 3) * spread * (count > 1)
        strays += ground[dice.integer(0, len(ground) - 1)]
        depth = dice.scale(1 if count == 1 else 5, 40)
        strays[:, 2] += -depth if dice.chance(0.8) else dice.uniform(10, 100)
        parts.append(Points(strays, np.full(count, Kind.CLUTTER, np.int16)))
    return join(parts)
