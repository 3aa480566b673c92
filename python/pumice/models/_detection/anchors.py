"""Heads that score anchors, and give each box as its difference from one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from pumice.models._detection.backbones import NORM, dense_unit
from pumice.models._detection.heads import ByBranch, Group, Head
from pumice.recipe import Recipe

# Training starts with a score of 0.01 for every anchor.
_INITIAL_LOGIT = -math.log(99)


@dataclass(frozen=True)
class Anchor:
    size: Sequence[float]
    bottom: float
    yaw: float
    # The voxels that lie between two sites.
    stride: int = 8
    # Whether sites are the centres of cells, and do not reach from edge to edge of the range.
    is_centred: bool = False

    def attributes(self, recipe: Recipe, plane: Tensor) -> dict[str, Any]:
        assert recipe.range is not None and recipe.extent is not None
        sites = [cells // self.stride for cells in recipe.extent[:0:-1]]
        if sites != [plane.shape[3], plane.shape[2]] or min(sites) < 2:
            raise ValueError(
                f"the anchors' stride of {self.stride} gives {sites[0]} by {sites[1]} sites, but "
                f"the head has {plane.shape[3]} by {plane.shape[2]}; they must match"
            )
        axes = zip(recipe.range[:2], recipe.range[3:5], sites, strict=True)
        step = [
            (high - low) / (count if self.is_centred else count - 1) for low, high, count in axes
        ]
        shift = 0.5 if self.is_centred else 0
        origin = [recipe.range[axis] + shift * step[axis] for axis in (0, 1)]
        z = self.bottom + self.size[2] / 2
        return {"size": self.size, "z": z, "yaw": self.yaw, "origin": origin, "step": step}


@dataclass(frozen=True)
class AnchorCoding:
    # The numbers for each box: 7, one more if the yaw is a vector, and two more for a velocity.
    codes: int = 7
    # None without a classifier of directions.
    direction_bins: int | None = 2
    uses_direction: bool = True
    direction_offset: float = 0.78539
    direction_limit_offset: float = 0
    threshold: float = 0.1
    raw_scores: bool = False


@dataclass(frozen=True)
class Towers:
    """Gives the scores, and each named part of the box, 3x3 convolutions of their own."""

    layers: int
    channels: int
    parts: Mapping[str, int] = field(default_factory=dict)

    def make(self, in_channels: int, out_channels: int) -> nn.Sequential:
        modules = []
        for _ in range(self.layers):
            modules += dense_unit(nn.Conv2d(in_channels, self.channels, 3, padding=1, bias=False))
            in_channels = self.channels
        return nn.Sequential(*modules, nn.Conv2d(in_channels, out_channels, 3, padding=1))


class AnchorBranches(nn.Module):
    """The branches for some anchors, each of which has a score for each of `labels`."""

    def __init__(
        self,
        channels: int,
        anchors: Sequence[Anchor],
        labels: Sequence[int],
        coding: AnchorCoding,
        towers: Towers | None = None,
    ) -> None:
        super().__init__()
        self.anchors, self.labels, count = anchors, labels, len(anchors)
        self.conv_cls: Any
        self.conv_box: nn.Module
        if towers is None:
            self.conv_cls = scores = nn.Conv2d(channels, count * len(labels), 1)
            self.conv_box = nn.Conv2d(channels, count * coding.codes, 1)
            nn.init.normal_(self.conv_box.weight, std=0.001)
        else:
            self.conv_cls = towers.make(channels, count * len(labels))
            scores = self.conv_cls[-1]
            self.conv_box = nn.ModuleDict(
                {
                    f"conv_{name}": towers.make(channels, count * n)
                    for name, n in towers.parts.items()
                }
            )
        assert scores.bias is not None
        nn.init.constant_(scores.bias, _INITIAL_LOGIT)
        bins = coding.direction_bins
        self.conv_dir_cls = nn.Conv2d(channels, count * bins, 1) if bins else None

    def by_name(self) -> dict[str, nn.Module]:
        parts = self.conv_box if isinstance(self.conv_box, nn.ModuleDict) else {"": self.conv_box}
        box = {"box" + name.removeprefix("conv"): branch for name, branch in parts.items()}
        direction = {"dir_cls": self.conv_dir_cls} if self.conv_dir_cls else {}
        return {"cls": self.conv_cls, **box, **direction}


class AnchorHead(Head):
    op = "anchor_boxes"

    def __init__(
        self,
        recipe: Recipe,
        heads: Sequence[AnchorBranches],
        coding: AnchorCoding,
        groups: Sequence[Group],
        shared: nn.Conv2d | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self.coding, self.groups = recipe, coding, groups
        self.shared_conv = nn.Sequential(*dense_unit(shared, **NORM) if shared else ())
        self.rpn_heads: Any = nn.ModuleList(heads)

    def branches(self) -> ByBranch[nn.Module]:
        return [head.by_name() for head in self.rpn_heads]

    def describe(self, columns: ByBranch[range], plane: Any) -> dict[str, Any]:
        coding, entries = self.coding, []
        for head, own in zip(self.rpn_heads, columns, strict=True):
            # The parts of the box are joined first, and only then dealt to the anchors.
            box = [c for name in head.by_name() if name.startswith("box") for c in own[name]]
            for i, anchor in enumerate(head.anchors):
                entry = anchor.attributes(self.recipe, plane)
                entry["classes"], entry["scores"] = head.labels, own["cls"][i * len(head.labels)]
                entry["box"] = box[i * coding.codes : (i + 1) * coding.codes]
                if coding.direction_bins and coding.uses_direction:
                    entry["direction"] = own["dir_cls"][i * coding.direction_bins]
                entries.append(entry)
        return {
            "anchors": entries,
            "threshold": coding.threshold,
            "raw_scores": coding.raw_scores,
            "direction_bins": coding.direction_bins or 1,
            "direction_offset": coding.direction_offset,
            "direction_limit_offset": coding.direction_limit_offset,
        }

    def rename(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """OpenPCDet keeps a single head's branches one level up. For each of several heads it also
        stores the classes, counted from 1, which must be ours."""
        single, first = "dense_head.conv_", "dense_head.rpn_heads.0.conv_"
        renamed = {name.replace(single, first): tensor for name, tensor in tensors.items()}
        for index, head in enumerate(self.rpn_heads):
            name = f"dense_head.rpn_heads.{index}.head_label_indices"
            stored = (renamed.pop(name, torch.ones(0)) - 1).flatten().tolist()
            if len(stored) == len(head.labels) and stored != list(head.labels):
                raise ValueError(
                    f"{name} gives that head the classes {stored}, but the network's are "
                    f"{list(head.labels)}; list the classes in the order that they had in training"
                )
        return renamed
