"""Land that people have shaped. Its planes, creases and walls look just like those of roofs, but
it joins the ground around it somewhere."""

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import turned
from pumice._training.scenes.terrain import SHEER, TALLEST_WALL, Terrain


def _axes(terrain: Terrain, dice: Dice, yaw: float) -> tuple[Floats, Floats]:
    """Coordinates about a random place."""
    x, y = (w - dice.around(0.7 * terrain.radius) for w in (terrain.x, terrain.y))
    return turned(x, y, yaw)


def add_facets(terrain: Terrain, dice: Dice) -> None:
    """A plateau or a basin. One side is gentle, and each other is a straight bank or wall."""
    along, across = _axes(terrain, dice, dice.angle())
    reach = dice.scale(6, 120)
    height = min(dice.scale(1.5, 30), reach * dice.uniform(0.1, 0.4))
    top = height + dice.around(0.08) * along + dice.around(0.08) * across
    surface = np.minimum(top, (along + 2 * reach) * dice.scale(0.04, 0.35))
    for _ in range(dice.integer(1, 3)):
        inwards = reach * dice.uniform(0.15, 0.8) - turned(along, across, dice.around(1.9))[0]
        if dice.chance(0.4):
            inwards = inwards + dice.scale(0.2, 4) * terrain.noise(dice, dice.scale(15, 100))
        bank = SHEER if height < TALLEST_WALL and dice.chance(0.4) else dice.scale(0.15, 1.3)
        surface = np.minimum(surface, inwards * bank)
    terrain.heights += dice.pick({1: 3, -1: 1}) * np.maximum(surface, 0)


def add_dike(terrain: Terrain, dice: Dice) -> None:
    """A long bank with plane sides, like a pitched roof. It may end at a bridge's abutment."""
    along, across = _axes(terrain, dice, dice.angle())
    height, crest = dice.scale(2, 16), dice.scale(0.5, 15)
    outside = abs(across - dice.around(0.002) * along**2) - crest
    surface = np.minimum(
        height + dice.around(0.04) * along, height - outside * dice.scale(0.2, 0.8)
    )
    if dice.chance(0.5):
        end = dice.around(terrain.radius / 2) - along
        surface = np.minimum(surface, end * dice.pick({0.6: 1, SHEER: 1}))
    terrain.heights += np.maximum(surface, 0)
    terrain.is_taken |= (surface > 0) & (outside < 0)


def add_ramp(terrain: Terrain, dice: Dice, yaw: float) -> None:
    """A street or a square that climbs between walls, and then runs on."""
    along, across = _axes(terrain, dice, yaw)
    height, gradient = dice.scale(1, TALLEST_WALL), dice.scale(0.04, 0.4)
    length = height / gradient + dice.scale(5, 80)
    rise = np.minimum(along + length / 2, (length / 2 - along) * dice.pick({1.0: 3, 100.0: 1}))
    bend = dice.around(0.01) * along**2 * dice.chance(0.4)
    is_inside = abs(across - bend) < dice.scale(2, 20)
    terrain.heights += is_inside * np.clip(rise * gradient, 0, height)
    terrain.is_taken |= is_inside & (rise > 0) & dice.chance(0.5)


def add_plots(terrain: Terrain, dice: Dice) -> None:
    """Levels the plots on a hillside, which leaves a step between each and its neighbours."""
    for _ in range(dice.integer(1, 2)):
        yaw = dice.pick({0.0: 1, dice.angle(): 1})
        along, across = _axes(terrain, dice, yaw)
        length, depth = dice.scale(8, 45), dice.scale(4, 25)
        across = across + dice.uniform(0, 6) * terrain.noise(dice, dice.scale(40, 200))
        row = np.round(across / depth)
        along = along + length * np.sin(7 * row)
        column = np.round(along / length)
        inward = turned(column * length - along, row * depth - across, -yaw)
        centres = terrain.sample(terrain.heights, terrain.x + inward[0], terrain.y + inward[1])
        # A hash gives each plot a number from 0 to 1.
        luck = np.sin(12.9898 * row + 78.233 * column + dice.angle()) * 437.5 % 1
        share = np.clip(3 * (luck - dice.uniform(0, 0.6)), 0, 1)
        step = np.clip(centres - terrain.heights, -TALLEST_WALL / 2, TALLEST_WALL / 2)
        terrain.heights += share * step


def add_staircase(terrain: Terrain, dice: Dice) -> None:
    """Level terraces from one side of the square to the other, straight or winding."""
    along, _ = _axes(terrain, dice, dice.angle())
    rise, bank = dice.uniform(0.6, TALLEST_WALL), SHEER
    if dice.chance(0.3):
        rise, bank = dice.scale(2, 35), dice.scale(0.8, 6)
    tread = max(dice.scale(7, 60), 3 * rise, 4 * terrain.cell)
    if dice.chance(0.4):
        wavelength = dice.scale(40, 300)
        along = along + wavelength * dice.scale(0.01, 0.12) * terrain.noise(dice, wavelength)
    steps, onto_tread = np.divmod(along, tread)
    terrain.heights += rise * steps + np.minimum(onto_tread * bank, rise)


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


def landscape(terrain: Terrain, dice: Dice, is_town: bool) -> None:
    room = 1 + int(terrain.radius / 70)
    for _ in range(dice.pick({0: 3, 1: 3, 2: 1}) * room):
        add_facets(terrain, dice)
    for _ in range(room):
        if dice.chance(0.1 if is_town else 0.3):
            add_dike(terrain, dice)
    if dice.chance(0.45 if is_town else 0.1):
        add_plots(terrain, dice)
    for _ in range(dice.pick({0: 3, 1: 1, 2: 1}) * room if is_town else 0):
        add_ramp(terrain, dice, dice.pick({0.0: 1, np.pi / 2: 1, dice.angle(): 2}))
