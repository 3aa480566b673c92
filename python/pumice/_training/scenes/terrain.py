"""The bare earth, as a grid of heights."""

import math
from typing import NamedTuple

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import turned

_MOST_CELLS = 288
_FINEST_CELL = 0.3
# The gradient of a bank that is a wall.
SHEER = 1000.0
# A straight wall that is taller than this nearly always belongs to a building.
TALLEST_WALL = 6.0


class Crossing(NamedTuple):
    """Where a bridge would span a cutting, a river or a ditch."""

    x: float
    y: float
    z: float
    yaw: float
    length: float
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
        self.heights[rows, columns] = _graded(self.heights[rows, columns], height, outside, bank)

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


def _graded(heights: Floats, target: float | Floats, outside: Floats, bank: float) -> Floats:
    """A bank steepens with the distance, so that it meets even a steep hillside."""
    distance = np.maximum(outside, 0)
    slack = distance * (bank + 0.06 * distance)
    graded: Floats = np.clip(heights, target - slack, target + slack)
    return graded


def add_hills(terrain: Terrain, dice: Dice, steepness: float) -> None:
    """`steepness` is the typical gradient."""
    along, _ = turned(terrain.x, terrain.y, dice.angle())
    plane = dice.pick({0.0: 2, 1.0: 2, dice.uniform(0, 1): 5})
    terrain.heights += plane * steepness * along
    steepness *= 1 - plane
    wavelength = dice.scale(25, 400)
    shape = dice.pick({"rolling": 5, "ridged": 2, "peaks": 1.5, "waves": 0.7})
    if shape == "peaks":
        for _ in range(dice.integer(1, 5)):
            x, y = dice.around(terrain.radius / 2), dice.around(terrain.radius / 2)
            width = dice.scale(5, 80)
            distance = np.hypot(terrain.x - x, terrain.y - y) / width
            peak = np.maximum(1 - distance, 0) if dice.chance(0.3) else np.exp(-(distance**2))
            terrain.heights += dice.pick({1.3: 3, -1.0: 1}) * steepness * width * peak
    elif shape == "waves":
        u, v = turned(terrain.x, terrain.y, dice.angle())
        frequency = 2 * math.pi / wavelength
        waves = np.sin(u * frequency + dice.angle()) * np.cos(v * frequency * dice.uniform(0, 1))
        terrain.heights += 1.3 * steepness / frequency * waves
    else:
        decay = dice.uniform(0.15, 0.75)
        for octave in range(4):
            hills = terrain.noise(dice, wavelength)
            if shape == "ridged" and octave < 2:
                hills = dice.sign() * abs(hills)
            terrain.heights += 0.25 * steepness * wavelength * hills
            steepness, wavelength = steepness * decay, wavelength / 2.5


def add_summit(terrain: Terrain, dice: Dice) -> None:
    """One rounded hill that fills the square. Like a dome, it falls away on every side."""
    x, y = (w - dice.around(terrain.radius / 3) for w in (terrain.x, terrain.y))
    along, across = turned(x, y, dice.angle())
    width = terrain.radius * dice.scale(0.4, 2)
    distance = np.hypot(along / dice.scale(1, 1.8), across) / width
    terrain.heights += (
        dice.uniform(0.1, 1.4) * width * np.exp(-(distance ** dice.uniform(1.6, 2.6)))
    )


def add_roughness(terrain: Terrain, dice: Dice) -> None:
    """Hummocks, rocks and furrows, in patches."""
    patches = np.clip(terrain.noise(dice, dice.scale(20, 200)) + dice.around(1) + 0.5, 0, 1)
    for wavelength in (dice.scale(1, 4), dice.scale(4, 15)):
        height = wavelength * dice.scale(0.003, 0.08)
        terrain.heights += height * patches * terrain.noise(dice, wavelength)
    if dice.chance(0.1):
        along, _ = turned(terrain.x, terrain.y, dice.angle())
        terrain.heights += dice.uniform(0.03, 0.15) * patches * np.sin(along * dice.uniform(1, 6))


def add_cliffs(terrain: Terrain, dice: Dice) -> None:
    """One scarp, or the benches of a quarry. Their height varies, and may fade to nothing."""
    wavelength = dice.scale(50, 400)
    if dice.chance(0.3):
        x, y = dice.around(terrain.radius / 2), dice.around(terrain.radius / 2)
        distance = np.hypot(terrain.x - x, terrain.y - y) - dice.scale(6, 60)
        distance += dice.uniform(0, 8) * terrain.noise(dice, 50)
    else:
        distance = 0.3 * wavelength * terrain.noise(dice, wavelength)
        distance -= distance[terrain.index(dice.around(terrain.radius / 2)), terrain.cells // 2]
    distance += dice.scale(0.1, 2) * terrain.noise(dice, dice.scale(6, 25))
    share = np.clip(1 + dice.uniform(0, 0.8) * terrain.noise(dice, dice.scale(40, 200)), 0, 1.5)
    typical = dice.scale(1.5, 45)
    for _ in range(dice.pick({1: 4, 2: 2, 3: 2, 5: 1})):
        height = typical * dice.uniform(0.5, 1.4)
        width = height / dice.scale(1, 30)
        terrain.heights += height * share * np.clip(distance / width, 0, 1)
        distance -= width + dice.scale(3, 40)


def add_terraces(terrain: Terrain, dice: Dice) -> None:
    """Turns part of the slopes into steps along their contours."""
    rise, riser = dice.scale(0.7, 6), dice.uniform(0.05, 0.5)
    steps = terrain.heights / rise
    whole = np.floor(steps)
    stepped = rise * (whole + np.clip((steps - whole - 0.5) / riser + 0.5, 0, 1))
    share = np.clip(2 * terrain.noise(dice, 150) + 1, 0, dice.uniform(0.7, 1))
    terrain.heights += share * (stepped - terrain.heights)


def add_retaining_wall(terrain: Terrain, dice: Dice) -> None:
    """A straight step, or one with a corner, that follows the streets. It may end in a ramp."""
    x, y = (dice.sign() * (w - dice.around(terrain.radius / 2)) for w in (terrain.x, terrain.y))
    along, across = (x, y) if dice.chance(0.5) else (y, x)
    ramp = np.clip(along / dice.pick({0.3: 1, dice.uniform(10, 60): 2}), 0, 1)
    share = ramp if dice.chance(0.7) else np.ones_like(ramp)
    terrain.heights += (
        dice.sign() * dice.scale(0.5, TALLEST_WALL) * share * np.clip(across / 0.3, 0, 1)
    )


def add_platform(terrain: Terrain, dice: Dice, bounds: tuple[float, float, float, float]) -> None:
    """A yard between walls. One that is raised meets the land along a side, and a roof does not."""
    x, y, half_x, half_y = bounds
    form = dice.pick({"level": 3, "sunken": 1, "ramp": 0.7})
    if form == "ramp":
        rows, columns = terrain.window(*bounds)
        across_x, across_y = terrain.x[rows] - x, terrain.y[:, columns] - y
        along, half = (across_x, half_x) if dice.chance(0.5) else (across_y, half_y)
        run = 2 * half * dice.uniform(0.25, 1)
        share = np.clip((half + dice.sign() * along) / run, 0, 1)
        terrain.heights[rows, columns] += min(dice.scale(0.7, 4), 0.4 * run) * share
        return
    sides = (x - half_x, y), (x + half_x, y), (x, y - half_y), (x, y + half_y)
    heights = [terrain.height(*side) for side in sides]
    floor = min(heights) - dice.scale(1, 7) if form == "sunken" else max(heights)
    floor = min(floor, min(heights) + TALLEST_WALL)
    is_walled = max(heights) - floor < 1.5 * TALLEST_WALL and dice.chance(0.8)
    terrain.level(*bounds, floor, SHEER if is_walled else dice.scale(0.6, 3))


def add_earthwork(terrain: Terrain, dice: Dice) -> None:
    """A road, an embankment, a cutting, a ditch or a river, across the whole square."""
    lift, width, bank = dice.pick(
        {
            (0.0, dice.uniform(3, 12), dice.pick({dice.scale(0.6, 5): 2, SHEER: 1})): 3,
            (dice.scale(1, 13), dice.scale(3, 40), dice.scale(0.3, 1.6)): 4,
            (-dice.scale(2, 10), dice.scale(5, 40), dice.scale(0.4, 3)): 2,
            (-dice.scale(2, 10), dice.scale(5, 40), SHEER): 1.5,
            (-dice.scale(0.5, 2.5), dice.scale(0.5, 8), SHEER): 1,
            (-dice.scale(0.4, 2.5), dice.scale(0.3, 3), dice.scale(0.5, 2)): 2,
        }
    )
    yaw, offset = dice.angle(), dice.around(terrain.radius / 2)
    frequency, phase = 1 / dice.scale(15, 150), dice.angle()
    swing = dice.uniform(0, 0.6) / frequency if dice.chance(0.6) else 0
    stations: Floats = np.linspace(
        -1.5 * terrain.radius, 1.5 * terrain.radius, 48, dtype=np.float32
    )
    sideways: Floats = offset + swing * np.sin(stations * frequency + phase)
    line = turned(stations, sideways, -yaw)
    natural = terrain.sample(terrain.heights, *line)
    profile = np.convolve(np.pad(natural, 3, "edge"), np.full(7, 1 / 7), "valid") + lift

    along, across = turned(terrain.x, terrain.y, yaw)
    outside = abs(across - offset - swing * np.sin(along * frequency + phase)) - width / 2
    target = np.interp(along, stations, profile).astype(np.float32)
    terrain.heights = _graded(terrain.heights, target, outside, bank)
    terrain.is_taken |= outside < 0
    if lift < 0:
        at = dice.integer(18, 29)
        x, y, z = float(line[0][at]), float(line[1][at]), float(natural[at])
        span = width - 2 * lift / bank + min(-2 * lift, 6)
        terrain.crossings.append(Crossing(x, y, z, yaw + math.pi / 2, span, -lift))


def add_heaps(terrain: Terrain, dice: Dice) -> None:
    """Mounds and hollows a few metres across."""
    for _ in range(dice.integer(1, 12)):
        x, y, width = dice.around(terrain.radius), dice.around(terrain.radius), dice.scale(3, 20)
        rows, columns = terrain.window(x, y, width, width)
        cone = width - np.hypot(terrain.x[rows] - x, terrain.y[:, columns] - y)
        heap = np.clip(cone, 0, width * dice.uniform(0.4, 1))
        terrain.heights[rows, columns] += dice.sign() * dice.uniform(0.2, 0.75) * heap


def shape_land(terrain: Terrain, dice: Dice, ruggedness: float) -> None:
    """`ruggedness`, from 0 to 1, makes steep slopes and breaks in them likelier."""
    slopes = {(0.0, 3.0): 1.3 - ruggedness, (3.0, 18.0): 0.6, (18.0, 52.0): ruggedness}
    degrees = dice.uniform(*dice.pick(slopes))
    add_hills(terrain, dice, math.tan(math.radians(degrees)))
    if degrees > 4 and dice.chance(0.3):
        add_terraces(terrain, dice)
    # A larger square has room for more.
    for _ in range(1 + int(terrain.radius / 90)):
        if dice.chance(0.45 * ruggedness):
            add_cliffs(terrain, dice)
        if dice.chance(0.45):
            add_earthwork(terrain, dice)
    if dice.chance(0.15):
        add_heaps(terrain, dice)
    if dice.chance(0.7):
        add_roughness(terrain, dice)
