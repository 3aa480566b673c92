"""Heads that give a heat map of centres for each class, and a box at each site."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import nn

import pumice.torch as pt
from pumice.models._detection.backbones import dense_unit
from pumice.models._detection.heads import ByBranch, Group, Head
from pumice.recipe import Recipe

# The channels of each branch that decoding reads. Those up to "vel" are the box, in order.
BRANCH_CHANNELS = {"center": 2, "center_z": 1, "dim": 3, "rot": 2, "vel": 2, "iou": 1}
# Training starts with a score of 0.1 for every site.
_INITIAL_LOGIT = -2.19

# Makes a branch, given its output channels and its number of convolutions.
MakeBranch: TypeAlias = Callable[[int, int], nn.Sequential]


@dataclass(frozen=True)
class CentreCoding:
    # The classes of each head.
    heads: Sequence[Sequence[int]]
    # The output channels and the number of convolutions of each branch. Those of "hm" are classes.
    branches: Mapping[str, tuple[int, int]]
    heat_map_layers: int
    # A centre must lie inside this: the least x, y and z, and then the greatest.
    range: Sequence[float]
    has_velocity: bool
    stride: int = 8
    top_k: int = 500
    threshold: float | None = 0.1
    # For each class, the exponent of the predicted IoU in its score.
    iou_weights: Sequence[float] | None = None


def dense_branches(channels: int, bias: bool = True, **norm: float) -> MakeBranch:
    def make(outputs: int, layers: int) -> nn.Sequential:
        convs = [nn.Conv2d(channels, channels, 3, padding=1, bias=bias) for _ in range(layers - 1)]
        hidden = [nn.Sequential(*dense_unit(conv, **norm)) for conv in convs]
        return nn.Sequential(*hidden, nn.Conv2d(channels, outputs, 3, padding=1))

    return make


def sparse_branches(channels: int, kernel_size: int, bias: bool = True) -> MakeBranch:
    def make(outputs: int, layers: int) -> nn.Sequential:
        size = 1, kernel_size, kernel_size
        convs = [pt.SubmanifoldConv(channels, channels, size, bias=bias) for _ in range(layers - 1)]
        hidden = [pt.Sequential(conv, nn.BatchNorm1d(channels), nn.ReLU()) for conv in convs]
        return pt.Sequential(*hidden, pt.SubmanifoldConv(channels, outputs, 1))

    return make


class CentreHead(Head):
    op = "center_boxes"

    def __init__(
        self,
        recipe: Recipe,
        make_branch: MakeBranch,
        coding: CentreCoding,
        groups: Sequence[Group],
        shared: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.recipe, self.coding, self.groups = recipe, coding, groups
        self.shared_conv = nn.Sequential(*shared)
        self.heads_list: Any = nn.ModuleList()
        for labels in coding.heads:
            shapes = {**coding.branches, "hm": (len(labels), coding.heat_map_layers)}
            branches: Any = {name: make_branch(*shape) for name, shape in shapes.items()}
            nn.init.constant_(branches["hm"][-1].bias, _INITIAL_LOGIT)
            self.heads_list.append(nn.ModuleDict(branches))

    def branches(self) -> ByBranch[nn.Module]:
        return [dict(head.items()) for head in self.heads_list]

    def describe(self, columns: ByBranch[range], plane: Any) -> dict[str, Any]:
        assert self.recipe.range is not None
        coding, entries = self.coding, []
        parts = list(BRANCH_CHANNELS)[: 5 if coding.has_velocity else 4]
        step = [
            coding.stride * size for size in np.broadcast_to(self.recipe.voxel_size, 3)[:2].tolist()
        ]
        for labels, own in zip(coding.heads, columns, strict=True):
            box = [column for name in parts for column in own[name]]
            entry: dict[str, Any] = {"classes": labels, "scores": own["hm"][0], "box": box}
            if (weights := coding.iou_weights) is not None:
                entry |= {"iou": own["iou"][0], "iou_weights": [weights[label] for label in labels]}
            entries.append({**entry, "origin": self.recipe.range[:2], "step": step})
        threshold = {} if coding.threshold is None else {"threshold": coding.threshold}
        return {"heads": entries, "top_k": coding.top_k, "range": coding.range, **threshold}


def default_head(
    recipe: Recipe,
    tasks: Sequence[Sequence[str]],
    make: MakeBranch,
    shared: Sequence[nn.Module] = (),
) -> CentreHead:
    """With OpenPCDet's settings for nuScenes, where centres may lie a little outside the range."""
    assert recipe.range is not None
    names = [name for task in tasks for name in task]
    heads = [[names.index(name) for name in task] for task in tasks]
    branches = {name: (channels, 2) for name, channels in BRANCH_CHANNELS.items() if name != "iou"}
    beyond = -7.2, -7.2, -5, 7.2, 7.2, 7
    limits = [bound + more for bound, more in zip(recipe.range, beyond, strict=True)]
    coding = CentreCoding(heads, branches, 2, limits, has_velocity=True)
    groups = [Group(labels, 0.2, 1000, 83) for labels in heads]
    return CentreHead(recipe, make, coding, groups, shared)
