"""Generated landscapes, as an airborne scanner would see them."""

import math

from pumice._training.dice import Dice
from pumice._training.scenes.landforms import (
    add_cliffs,
    add_earthwork,
    add_hills,
    add_summit,
    shape_land,
)
from pumice._training.scenes.landscaping import landscape
from pumice._training.scenes.plants import grow
from pumice._training.scenes.points import Points, unlabel_lone_roofs
from pumice._training.scenes.scanner import Scanner
from pumice._training.scenes.shapes import Box
from pumice._training.scenes.terrain import Terrain
from pumice._training.scenes.towns import Town

_WIDEST = 360
# For each: how common it is, the land's ruggedness, and the range of the trees' cover.
_CHARACTERS = {
    "smooth": (0.8, 1.0, (0, 0)),
    "summit": (0.4, 1.0, (0, 0)),
    "bare": (0.9, 1.0, (0, 0)),
    "quarry": (2.5, 0.6, (0.003, 0.3)),
    "forest": (1.1, 0.9, (0.5, 3)),
    "country": (1.8, 0.9, (0.01, 0.8)),
    "suburb": (2.4, 0.45, (0.04, 1.3)),
    "hill town": (1.2, 1.0, (0.1, 1.3)),
    "city": (2.2, 0.25, (0.02, 0.5)),
    "hill city": (1.2, 1.0, (0.01, 0.4)),
    "industry": (1.8, 0.1, (0.01, 0.3)),
    "depots": (1.3, 0.0, (0.0005, 0.1)),
}


def generate(dice: Dice, size: float) -> Points:
    """A scene around the origin with roughly `size` pulses, whose labels are kinds."""
    character = dice.pick({name: traits[0] for name, traits in _CHARACTERS.items()})
    _, ruggedness, covers = _CHARACTERS[character]
    density = dice.scale(*dice.pick({(0.12, 0.5): 2.5, (0.5, 4): 4, (4, 30): 3.5, (30, 100): 0.5}))
    if character in ("quarry", "bare", "industry", "depots") and density > 2 and dice.chance(0.6):
        density = dice.scale(0.12, 2)
    if character == "summit":
        density = dice.scale(2, 100)
        size = min(size, density * dice.scale(12, 50) ** 2)
    elif character in ("industry", "depots") and density > 2:
        # A hall must be seen with the land around it.
        size *= 3
    elif character == "smooth":
        size *= dice.scale(0.1, 1)
    side, stretch = min(max(math.sqrt(size / density), 12), _WIDEST), dice.scale(1, 1.5)
    area = Box(0, 0, side * stretch, side / stretch, dice.angle())

    terrain = Terrain(max(area.bounds()[2:]))
    if character == "smooth":
        add_hills(terrain, dice, math.tan(math.radians(dice.uniform(0, 55))) * dice.chance(0.7))
    elif character == "summit":
        add_summit(terrain, dice)
    elif character == "depots":
        add_hills(terrain, dice, dice.scale(0.002, 0.08) * dice.chance(0.8))
    elif character == "hill city":
        add_hills(terrain, dice, dice.scale(0.04, 0.3))
        if dice.chance(0.5):
            add_earthwork(terrain, dice)
    else:
        shape_land(terrain, dice, ruggedness)
    for _ in range(dice.integer(1, 3) if character == "quarry" else 0):
        add_cliffs(terrain, dice)
    is_built = character not in ("smooth", "summit", "bare", "quarry", "forest")
    if character not in ("smooth", "summit", "depots") and dice.chance(0.7):
        landscape(terrain, dice, is_built and character not in ("country", "industry"))
    town = Town(terrain, dice)
    if is_built:
        town.build("suburb" if character == "hill town" else character)
    town.build_bridges()
    vegetation = grow(terrain, dice, dice.scale(*covers) if covers[1] else 0)
    points = Scanner(dice, density).scan(area, terrain, town.solids, vegetation)
    if dice.chance(0.3 if character in ("smooth", "depots") else 0.6):
        # No real yard is quite level, and no real roof is quite flat.
        wavelength = dice.scale(8, 120)
        swell = wavelength * dice.scale(0.001, 0.012) * terrain.noise(dice, wavelength)
        points.positions[:, 2] += terrain.sample(swell, *points.positions[:, :2].T)
    unlabel_lone_roofs(points.labels, points.labels)
    return points
