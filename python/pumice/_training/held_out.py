"""The points that a network does not learn from, and its scores on them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pumice._training import scenes
from pumice._training.batches import VoxelSize, on_device, voxelize
from pumice._training.classes import Classes
from pumice._training.dice import Dice
from pumice._training.samples import DENSEST, WIDEST, Group, group_of
from pumice._training.scenes.points import Kind, Points
from pumice._training.tiles import Tile

_WINDOW_POINTS = 60_000
_SCENE_POINTS = 12_000


def held_out_strips(tiles: list[Tile], classes: Classes, voxel: float, points: int) -> list[Group]:
    """Squares of the tiles' held-out strips, with about `points` in all. Each comes with the points
    around it, unlabelled."""
    windows = []
    for tile in tiles:
        cells = tile.runs["cell"][tile.runs["cell"][:, 0] * tile.cell_size < tile.held_out_x]
        if len(cells):
            density = tile.density(cells[len(cells) // 2])
            span = min(math.ceil(math.sqrt(_WINDOW_POINTS / density) / tile.cell_size), WIDEST)
            side, share = span * tile.cell_size, min(DENSEST / voxel**2 / density, 1)
            squares = np.unique(cells // span, axis=0)
            windows += [(tile, (square + 0.5) * side, side / 2, share) for square in squares]
    groups = []
    for index in np.random.default_rng(0).permutation(len(windows)):
        tile, (x, y), half, share = windows[index]
        crop = tile.read(x, y, half + tile.cell_size / 2, share)
        is_scored = crop.is_held_out & (abs(crop.positions[:, :2]).max(axis=1) < half)
        labels = np.where(is_scored, classes.labels[crop.codes], np.int16(Kind.UNKNOWN))
        if labels.any():
            groups.append(group_of([Points(crop.positions, labels)]))
            points -= len(labels)
        if points <= 0:
            break
    return groups


def held_out_scenes(points: int) -> list[Group]:
    """A seed's third number is 0 or 1 in training, so it never makes these scenes."""
    count = max(points // _SCENE_POINTS, 1)
    made = (scenes.generate(Dice(0, 0, 2, number), _SCENE_POINTS) for number in range(count))
    return [group_of([scene]) for scene in made if len(scene.labels)]


@dataclass(frozen=True)
class Scores:
    """`confusion` counts points by their true class and then the predicted one."""

    confusion: NDArray[np.int64]

    @property
    def points(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace()) / max(self.points, 1)

    @property
    def iou(self) -> list[float | None]:
        """None for a class that none of the points has."""
        right, true = self.confusion.diagonal(), self.confusion.sum(axis=1)
        unions = true + self.confusion.sum(axis=0) - right
        return [float(right[i] / unions[i]) if true[i] else None for i in range(len(true))]

    @property
    def mean_iou(self) -> float:
        known = [iou for iou in self.iou if iou is not None]
        return sum(known) / max(len(known), 1)

    def summary(self) -> dict[str, Any]:
        return {
            "scored_points": self.points,
            "accuracy": self.accuracy,
            "mean_iou": self.mean_iou,
            "iou": self.iou,
            "confusion": self.confusion.tolist(),
        }


@torch.no_grad()
def score(network: nn.Module, groups: list[Group], classes: Classes, size: VoxelSize) -> Scores:
    """Counts the points whose label allows just one class. The network must be in eval mode."""
    targets, count = classes.targets(), len(classes)
    class_of_label = np.where(targets.sum(axis=1) == 1, targets.argmax(axis=1), -1)
    confusion = np.zeros(count * count, np.int64)
    for group in groups:
        x, _, rows = voxelize([on_device(group, next(network.parameters()).device)], size, 0)
        predicted = network(x).features.argmax(dim=1)[rows].cpu().numpy()
        true = class_of_label[group.labels]
        confusion += np.bincount((true * count + predicted)[true >= 0], minlength=count * count)
    return Scores(confusion.reshape(count, count))
