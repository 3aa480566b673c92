"""Turns groups of clouds into a network's input, on its device."""

import math
import signal
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

import pumice.torch as pt
from pumice._training.dice import Dice
from pumice._training.samples import Group, Sampler

VoxelSize: TypeAlias = tuple[float, float, float]

# The recent groups that stay on the device, to be shown again.
_KEPT_GROUPS = 512
_MOST_CLOUD_POINTS = 32_000


class Clouds(NamedTuple):
    """A `Group` on a device."""

    positions: Tensor
    labels: Tensor
    clouds: Tensor
    cloud_count: int


def on_device(group: Group, device: torch.device) -> Clouds:
    positions, labels, clouds = (torch.from_numpy(array).to(device) for array in group[:3])
    return Clouds(positions, labels, clouds, group.cloud_count)


def voxelize(
    parts: list[Clouds], voxel_size: VoxelSize, label_count: int
) -> tuple[pt.SparseTensor, Tensor, Tensor]:
    """The features "offset" and "constant", each label's share of a voxel, and each point's row."""
    positions = torch.cat([part.positions for part in parts])
    firsts = np.cumsum([0, *(part.cloud_count for part in parts)]).tolist()
    clouds = torch.cat(
        [part.clouds.int() + first for part, first in zip(parts, firsts, strict=False)]
    )
    labels = torch.cat([part.labels for part in parts])
    columns = labels[:, None] == torch.arange(-1, label_count, device=labels.device)
    columns[:, 0] = True
    positions /= positions.new_tensor(voxel_size)
    x, rows = pt.voxelize(positions, columns.float(), 1, batch=clouds, offsets=True)
    return x.with_features(x.features[:, :4].contiguous()), x.features[:, 4:], rows


def _moved(part: Clouds, dice: Dice, span: float) -> Clouds:
    """Turned, mirrored, stretched a little, shifted and now and then rounded."""
    angle = dice.angle()
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, sin, dice.around(0.02)], [-sin, cos, dice.around(0.02)], [0, 0, 1]])
    turn *= [dice.sign() * dice.scale(0.9, 1.1), dice.scale(0.9, 1.1), dice.scale(0.9, 1.1)]
    # Every level's grid is fixed in space, so the network must meet each alignment with it.
    shift = [dice.around(span) for _ in range(3)]
    is_upright = dice.chance(0.15)
    if is_upright:
        turn[:2, 2] = 0
    matrix = part.positions.new_tensor(np.vstack([turn, shift]))
    positions = torch.addmm(matrix[3], part.positions, matrix[:3])
    if is_upright:
        # A level surface may then lie just where two layers of voxels meet, at every level.
        positions[:, 2] -= positions[dice.integer(0, len(positions) - 1), 2].clone()
    if dice.chance(0.1):
        # A northing that was once stored in float32 has lost its decimetres.
        step = span * dice.scale(0.01, 0.045)
        positions[:, 1].div_(step).round_().mul_(step)
    return part._replace(positions=positions)


@dataclass(frozen=True)
class Feed(Dataset[Group]):
    """Each step has `groups` groups of `points` in all. One is new, and the others are replayed."""

    sampler: Sampler
    seed: tuple[int, ...]
    points: int
    groups: int

    def __getitem__(self, step: int) -> Group:
        cloud_points = min(self.points // 3, _MOST_CLOUD_POINTS)
        return self.sampler.draw(
            Dice(*self.seed, 0, step), self.points // self.groups, cloud_points
        )

    def start(self, steps: int, workers: int) -> Iterator[Group]:
        """Starts the processes that draw the new groups, which do not depend on their number."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=range(steps),
            num_workers=workers,
            collate_fn=lambda group: group,
            worker_init_fn=lambda _: signal.signal(signal.SIGINT, signal.SIG_IGN),  # type: ignore[arg-type]
            multiprocessing_context="fork" if workers else None,
            prefetch_factor=6 if workers else None,
        )
        return iter(loader)

    def batches(
        self, groups: Iterator[Group], device: torch.device, span: float
    ) -> Iterator[list[Clouds]]:
        """`span` is the side of the network's coarsest voxel."""
        dice = Dice(*self.seed, 1)
        kept: deque[Clouds] = deque(maxlen=_KEPT_GROUPS)
        for group in groups:
            kept.append(on_device(group, device))
            replayed = [kept[dice.integer(0, len(kept) - 1)] for _ in range(self.groups - 1)]
            yield [_moved(part, dice, span) for part in [kept[-1], *replayed]]
