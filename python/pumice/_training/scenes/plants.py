"""Trees, shrubs and undergrowth."""

import math
from typing import NamedTuple

import numpy as np

from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import turned
from pumice._training.scenes.shapes import Crowns
from pumice._training.scenes.terrain import Terrain

_MOST_PLANTS = 9000


class Vegetation(NamedTuple):
    crowns: Crowns
    # The height of grass, crops and brush, on the terrain's grid.
    undergrowth: Floats
    # The deviation that stones, tufts and dead leaves give to a point on the ground.
    litter: Floats


def _places(terrain: Terrain, dice: Dice, radius: float, cover: float) -> tuple[Floats, Floats]:
    """Where plants stand whose crowns would cover about that share of the land."""
    extent = terrain.radius
    pattern = dice.pick({"patches": 6, "even": 2, "rows": 1.5 if cover < 0.6 else 0})
    count = int(min(cover * 4 * extent**2 / (math.pi * radius**2), _MOST_PLANTS))
    if pattern == "patches":
        wooded = min(dice.uniform(0.2, 0.6) + cover / 3, 1)
        count = min(int(count / wooded), 2 * _MOST_PLANTS)
    x, y = dice.uniforms(count, -extent, extent), dice.uniforms(count, -extent, extent)
    if pattern == "rows":
        spacing = radius * dice.scale(2.5, 20)
        y = np.round(y / spacing) * spacing + dice.around(spacing) + dice.normals(count, radius / 8)
        x, y = turned(x, y, dice.pick({0.0: 1, dice.angle(): 1}))
    is_kept = terrain.sample(terrain.is_taken.astype(np.float32), x, y) < 0.3
    if pattern == "patches" and count:
        woods = terrain.sample(terrain.noise(dice, dice.scale(20, 200)), x, y)
        is_kept &= woods <= np.quantile(woods, wooded)
    return x[is_kept], y[is_kept]


def _stand(terrain: Terrain, dice: Dice, shape: str, cover: float) -> list[Crowns]:
    """Plants of one shape, each made of several crowns."""
    height, slenderness, depth = {
        "broad": (dice.scale(4, 30), dice.uniform(0.2, 0.5), dice.uniform(0.45, 0.95)),
        "conical": (dice.scale(5, 40), dice.uniform(0.1, 0.22), dice.uniform(0.5, 0.95)),
        "umbrella": (dice.scale(5, 22), dice.uniform(0.15, 0.4), dice.uniform(0.15, 0.35)),
        "shrub": (dice.scale(0.7, 4), dice.uniform(0.5, 1.2), 1.2),
    }[shape]
    x, y = _places(terrain, dice, height * slenderness, cover)
    count = len(x)
    heights = height * np.exp(dice.normals(count, dice.uniform(0.1, 0.35)))
    radius = heights * slenderness * dice.uniforms(count, 0.75, 1.25)
    half = heights * depth / 2
    ground = terrain.sample(terrain.heights, x, y)
    centre = ground + heights - half
    path = (
        dice.scale(0.03 if shape == "shrub" else 0.08, 0.9)
        * np.sqrt(half)
        * dice.uniforms(count, 0.6, 1.6)
    )
    if shape == "conical":
        tiers = (-0.65, 1.0), (-0.25, 0.75), (0.2, 0.5), (0.65, 0.22)
        crowns = [Crowns(x, y, centre + half * z, radius * r, half * 0.4, path) for z, r in tiers]
    else:
        crowns = [Crowns(x, y, centre, 0.7 * radius, 0.85 * half, path)]
        lobes = 2 if shape == "shrub" else dice.integer(3, 9)
        for _ in range(lobes):
            size = dice.uniforms(count, 0.7, 1.3) / math.sqrt(lobes + 1)
            azimuth, up = dice.uniforms(count, 0, 2 * math.pi), dice.uniforms(count, -0.6, 0.9)
            out = radius * (1.1 - size) * np.sqrt(1 - up**2)
            place = x + out * np.cos(azimuth), y + out * np.sin(azimuth), centre + 0.7 * half * up
            crowns.append(Crowns(*place, radius * size, (half + radius) * size * 0.45, path))
    if shape != "shrub":
        trunk = 0.1 + heights / 100
        crowns.append(Crowns(x, y, ground + heights / 3, trunk, heights / 2.5, trunk))
    return crowns


def grow(terrain: Terrain, dice: Dice, cover: float) -> Vegetation:
    """`cover` is the trees' crowns' area over the land's. Above 1 they form a closed forest."""
    shapes = {"broad": 6.0, "conical": 3.0, "umbrella": 1.0, "shrub": 1.0}
    parts = [c for _ in range(2) for c in _stand(terrain, dice, dice.pick(shapes), cover / 2)]
    parts += _stand(terrain, dice, "shrub", min(cover, 0.6) * dice.scale(0.05, 1.2))
    undergrowth = np.zeros_like(terrain.heights)
    if cover > 0 and dice.chance(0.55):
        patches = np.clip(3 * terrain.noise(dice, dice.scale(5, 100)) - dice.uniform(0, 4), 0, 1)
        undergrowth = dice.scale(0.25, 2) * patches * ~terrain.is_taken
    litter = np.zeros_like(terrain.heights)
    if dice.chance(0.5):
        patches = np.clip(terrain.noise(dice, dice.scale(10, 150)) + dice.around(1), 0, 1)
        litter = dice.scale(0.02, 0.2) * min(terrain.cell, 1) ** 2 * patches * ~terrain.is_taken
    crowns = Crowns(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    return Vegetation(crowns, undergrowth, litter)
