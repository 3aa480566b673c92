"""Draws what a network trains on: crops of the tiles, and generated scenes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pumice._training import scenes
from pumice._training.classes import Classes
from pumice._training.dice import Dice, Floats
from pumice._training.scenes.points import Kind, Points, join, unlabel_lone_roofs
from pumice._training.scenes.remodelling import remodel
from pumice._training.tiles import Tile

# The most points to a square voxel side that a crop keeps. More would add work, but few voxels.
DENSEST = 50
# A crop's greatest side, in cells.
WIDEST = 12


class Group(NamedTuple):
    """Several clouds, which a network sees apart. `clouds` numbers each point's, from 0."""

    positions: Floats
    labels: NDArray[np.int16]
    clouds: NDArray[np.int16]
    cloud_count: int


def group_of(parts: list[Points]) -> Group:
    sizes = [len(part.labels) for part in parts]
    return Group(*join(parts), np.arange(len(parts), dtype=np.int16).repeat(sizes), len(parts))


class Sampler:
    """`scene_share` of the clouds are generated. If any are, half the crops are remodelled too."""

    def __init__(
        self, tiles: list[Tile], classes: Classes, voxel_size: float, scene_share: float
    ) -> None:
        self._tiles, self._scene_share = tiles, scene_share
        self._labels, self._kinds = classes.labels, classes.kinds()
        self._densest = DENSEST / voxel_size**2
        # A tile counts for more the more points it has of a class that is rare in the folder.
        counts = np.array([classes.counts(tile.code_counts) for tile in tiles], np.float64)
        weights = (counts / np.maximum(counts.sum(axis=0), 1) ** 0.75).sum(axis=1) ** 0.75
        self._weights = weights / weights.sum()

    def draw(self, dice: Dice, points: int, cloud_points: int) -> Group:
        """Clouds of about `cloud_points` each, until there are about `points` in all."""
        parts: list[Points] = []
        left = points
        while not parts or (left > cloud_points / 2 and len(parts) < 256):
            size = cloud_points * dice.scale(0.4, 2)
            is_generated = dice.chance(self._scene_share)
            part = scenes.generate(dice, size) if is_generated else self._crop(dice, size)
            if len(part.labels):
                parts.append(part)
                left -= len(part.labels)
        return group_of(parts)

    def _crop(self, dice: Dice, size: float) -> Points:
        tile = self._tiles[dice.arrays.choice(len(self._tiles), p=self._weights)]
        ends = tile.runs["count"].cumsum()
        cell = tile.runs["cell"][np.searchsorted(ends, dice.integer(1, tile.size))]
        # The centre is one of the cell's points, since a small cloud may fill little of a cell.
        x, y = (cell + 0.5) * tile.cell_size
        near = tile.read(x, y, 0.501 * tile.cell_size, 0.01).positions
        if len(near):
            x, y = near[dice.integer(0, len(near) - 1), :2] + np.array([x, y])

        density = tile.density(cell)
        share = min(self._densest / density, 1)
        if dice.chance(0.5):
            share *= dice.scale(0.03 if self._scene_share and density > 4 else 0.4, 1)
        side = min(math.sqrt(size / (density * share)), WIDEST * tile.cell_size)
        crop = tile.read(x, y, side / 2, share)
        labels = np.where(crop.is_held_out, np.int16(Kind.UNKNOWN), self._labels[crop.codes])
        kinds = self._kinds[self._labels[crop.codes]]
        if Kind.GROUND in self._kinds[len(Kind) :]:
            unlabel_lone_roofs(labels, kinds)
        points = Points(crop.positions, labels)
        if len(labels):
            points.positions[:, 2] -= points.positions[0, 2]
        if self._scene_share and dice.chance(0.5):
            stretch = dice.scale(0.7, 1.4), dice.scale(0.7, 1.4), dice.scale(0.7, 1.5)
            points.positions[:] *= np.array(stretch, np.float32)
            points = remodel(points, kinds, dice)
        return points
