"""The shapes of open country: hills, cliffs, and the earthworks that cross them."""

import math

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import turned
from pumice._training.scenes.shapes import Box
from pumice._training.scenes.terrain import DEEPEST_DITCH, SHEER, Crossing, Terrain, grade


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
    graded = grade(terrain.heights, target, outside, bank)
    at = dice.integer(18, 29)
    x, y = float(line[0][at]), float(line[1][at])
    if lift < 0:
        span = width - 2 * lift / bank + min(-2 * lift, 6)
        breadth = dice.scale(3, 20 if -lift > DEEPEST_DITCH else 50)
        deck = Box(x, y, span, breadth, yaw + math.pi / 2)
        terrain.crossings.append(Crossing(deck, float(natural[at]), -lift))
    elif lift > 3.5 and dice.chance(0.5):
        # The embankment stops for an overpass or a viaduct.
        span = dice.scale(8, 120)
        graded = np.where(abs(along - stations[at]) < span / 2, terrain.heights, graded)
        terrain.crossings.append(
            Crossing(Box(x, y, span + 2, width, yaw), float(profile[at]), lift)
        )
    terrain.heights = graded
    terrain.is_taken |= outside < 0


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
