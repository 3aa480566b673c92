"""The training loop."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from pumice._training.batches import Clouds, VoxelSize, voxelize
from pumice._training.model_file import Classifier
from pumice._training.optimizer import Optimizer
from pumice._training.scenes.points import Kind

_RATE, _TUNING_RATE = 4e-3, 1e-3
_WARM_UP, _STEADY = 0.03, 0.3
# In this last share of the steps, the network learns with the statistics that a run will use.
_FROZEN_NORMS = 0.25
# Real buildings are less regular than generated ones, and would otherwise be missed too often.
_BUILDING_WEIGHT = 2.5
# On any other CPU, a step gains little or nothing from bfloat16.
# PyTorch 2.4 cannot tell.
_HAS_AMX = hasattr(torch.cpu, "_is_amx_tile_supported") and torch.cpu._is_amx_tile_supported()


@dataclass(frozen=True)
class Schedule:
    steps: int
    is_tuning: bool

    def rate(self, step: int) -> float:
        """It rises, stays and then falls to nothing. Steps count from 1."""
        done = (step - 0.5) / self.steps
        shape = min(done / _WARM_UP, 1, (1 - done) / (1 - _STEADY))
        return shape * (_TUNING_RATE if self.is_tuning else _RATE)

    def updates_norms(self, step: int) -> bool:
        return not self.is_tuning and step <= math.ceil((1 - _FROZEN_NORMS) * self.steps)


def loss_of(
    network: nn.Module, parts: list[Clouds], targets: Tensor, size: VoxelSize, points: int
) -> Tensor:
    """The cross-entropy of the classes that each label allows. The divisor, `points`, is fixed, so
    that the mean of several processes' losses is the loss of their joint batch."""
    x, shares, _ = voxelize(parts, size, len(targets))
    device = targets.device.type
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda" or _HAS_AMX):
        logits: Tensor = network(x).features
    allowed = logits.float().softmax(dim=1) @ targets.T
    losses = -(shares * (allowed + 1e-30).log()).sum(dim=0)
    return (losses.sum() + (_BUILDING_WEIGHT - 1) * losses[Kind.BUILDING]) / points


def train(
    classifier: Classifier,
    batches: Iterator[list[Clouds]],
    schedule: Schedule,
    points: int,
    after_step: Callable[[int, Tensor], bool],
) -> None:
    """Calls `after_step` with each step's number and loss, and stops if that returns False."""
    network: nn.Module = classifier.network
    targets = torch.from_numpy(classifier.classes.targets()).to(next(network.parameters()).device)
    optimizer = Optimizer(network)
    parallel = network
    if distributed.is_initialized():
        parallel = nn.parallel.DistributedDataParallel(network)
    for step, parts in enumerate(batches, 1):
        if network.training != schedule.updates_norms(step):
            network.train(not network.training)
        loss = loss_of(parallel, parts, targets, classifier.voxel_size, points)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step(schedule.rate(step))
        if not after_step(step, loss.detach()):
            return
