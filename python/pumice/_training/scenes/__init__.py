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
from pumice._training.scenes.landscaping import add_staircase, landscape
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
    "terraces": (2.0, 0.0, (0.003, 0.3)),
    "quarry": (2.5, 0.6, (0.003, 0.3)),
    "forest": (1.1, 0.9, (0.5, 3)),
    "country": (1.8, 0.9, (0.01, 0.8)),
    "suburb": (2.4, 0.45, (0.04, 1.3)),
    "hill town": (1.2, 1.0, (0.1, 1.3)),
    "city": (2.2, 0.25, (0.02, 0.5)),
    "hill city": (1.2, 1.0, (0.01, 0.4)),
    "industry": (1.8, 0.1, (0.01, 0.3)),
    "depots": (1.6, 0.0, (0.003, 0.2)),
}
# Land with one kind of shape and few other clues.
_PLAIN = "smooth", "summit", "terraces", "depots"


def _shape(terrain: Terrain, dice: Dice, character: str) -> None:
    if character == "smooth":
        add_hills(terrain, dice, math.tan(math.radians(dice.uniform(0, 55))) * dice.chance(0.7))
    elif character == "summit":
        add_summit(terrain, dice)
    elif character == "depots":
        add_hills(terrain, dice, dice.scale(0.002, 0.08) * dice.chance(0.8))
    elif character == "terraces":
        add_hills(terrain, dice, dice.scale(0.005, 0.08) * dice.chance(0.5))
        add_staircase(terrain, dice)
    elif character == "hill city":
        add_hills(terrain, dice, dice.scale(0.04, 0.3))
        if dice.chance(0.5):
            add_earthwork(terrain, dice)
    else:
        shape_land(terrain, dice, _CHARACTERS[character][1])
    for _ in range(dice.integer(1, 3) if character == "quarry" else 0):
        add_cliffs(terrain, dice)
    if character not in _PLAIN and dice.chance(0.7):
        landscape(terrain, dice, character in ("suburb", "hill town", "city", "hill city"))


def generate(dice: Dice, size: float) -> Points:
    """A scene around the origin with roughly `size` pulses, whose labels are kinds."""
    character = dice.pick({name: traits[0] for name, traits in _CHARACTERS.items()})
    covers = _CHARACTERS[character][2]
    density = dice.scale(*dice.pick({(0.12, 0.5): 2.5, (0.5, 4): 4, (4, 30): 3.5, (30, 100): 0.5}))
    if character in ("quarry", "bare", "industry", "depots") and density > 2 and dice.chance(0.6):
        density = dice.scale(0.12, 2)
    if character == "summit":
        density = dice.scale(2, 100)
        size = min(size, density * dice.scale(12, 50) ** 2)
    elif character in ("industry", "depots") and density > 2:
        # A hall must be seen with the land around it.
        size *= 3
    elif character in ("smooth", "terraces"):
        size *= dice.scale(0.1, 1)
    side, stretch = min(max(math.sqrt(size / density), 12), _WIDEST), dice.scale(1, 1.5)
    area = Box(0, 0, side * stretch, side / stretch, dice.angle())

    terrain = Terrain(max(area.bounds()[2:]))
    _shape(terrain, dice, character)
    town = Town(terrain, dice)
    if character == "terraces" and dice.chance(0.2):
        town.build("country")
    elif character not in ("smooth", "summit", "bare", "terraces", "quarry", "forest"):
        town.build("suburb" if character == "hill town" else character)
    town.build_bridges()
    is_bare = not covers[1] or (character in _PLAIN and dice.chance(0.4))
    vegetation = grow(terrain, dice, 0 if is_bare else dice.scale(*covers))
    points = Scanner(dice, density).scan(area, terrain, town.solids, vegetation)
    if dice.chance(0.3 if character in _PLAIN else 0.6):
        # No real yard is quite level, and no real roof is quite flat.
        wavelength = dice.scale(8, 120)
        swell = wavelength * dice.scale(0.001, 0.012) * terrain.noise(dice, wavelength)
        points.positions[:, 2] += terrain.sample(swell, *points.positions[:, :2].T)
    unlabel_lone_roofs(points.labels, points.labels)
    return points
