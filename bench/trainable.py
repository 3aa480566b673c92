"""MinkUNet with batch norm, for training, on pumice.torch or on a module with spconv's API."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import nn
from workloads import Voxels

import pumice.torch as pt

WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)


class Unit(nn.Module):
    """A layer and its batch norm."""

    def __init__(self, spconv: ModuleType | None, kind: str, level: int, *channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels[1])
        size = {"same": (3,), "point": (1,), "down": (2, 2), "up": (2,)}[kind]
        if spconv is None:
            make = {"down": pt.StridedConv, "up": pt.InverseConv}.get(kind, pt.SubmanifoldConv)
            self.conv = make(*channels, *size, bias=False)
        else:
            name = {"down": "SparseConv3d", "up": "SparseInverseConv3d"}.get(kind, "SubMConv3d")
            key = f"{size[0]} {level}"
            self.conv = getattr(spconv, name)(*channels, *size, bias=False, indice_key=key)

    def forward(self, x: Any, shortcut: Any = None, relu: bool = True) -> Any:
        x = self.conv(x)
        features = self.norm(x.features)
        if shortcut is not None:
            features += shortcut.features
        return with_features(x, features.relu_() if relu else features)


def with_features(x: Any, features: torch.Tensor) -> Any:
    return (x.with_features if isinstance(x, pt.SparseTensor) else x.replace_feature)(features)


class Block(nn.Module):
    def __init__(self, spconv: ModuleType | None, level: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Unit(spconv, "same", level, inputs, outputs)
        self.second = Unit(spconv, "same", level, outputs, outputs)
        self.shortcut = Unit(spconv, "point", level, inputs, outputs) if inputs != outputs else None

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x), self.shortcut(x, relu=False) if self.shortcut else x)


class MinkUNet(nn.Module):
    def __init__(self, spconv: ModuleType | None) -> None:
        super().__init__()

        def blocks(level: int, inputs: int, outputs: int) -> list[nn.Module]:
            return [Block(spconv, level, width, outputs) for width in (inputs, outputs)]

        self.stem = nn.Sequential(Unit(spconv, "same", 0, 4, 32), Unit(spconv, "same", 0, 32, 32))
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level in range(4):
            fine, coarse = WIDTHS[level : level + 2]
            halve = Unit(spconv, "down", level, fine, fine)
            self.down.append(nn.Sequential(halve, *blocks(level + 1, fine, coarse)))
            below, width = WIDTHS[7 - level : 9 - level]
            self.up.insert(0, Unit(spconv, "up", level, below, width))
            self.merge.insert(0, nn.Sequential(*blocks(level, width + fine, width)))
        self.head = nn.Linear(WIDTHS[-1], 19)

    def forward(self, x: Any) -> torch.Tensor:
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = up(x)
            x = merge(with_features(x, torch.cat([x.features, levels.pop().features], 1)))
        return self.head(x.features)


def training_step(spconv: ModuleType | None, voxels: Voxels) -> Callable[[], None]:
    """Forward and backward under fp16 autocast, with every map rebuilt."""
    model = MinkUNet(spconv).cuda()
    parameters = list(model.parameters())
    indices = torch.from_numpy(voxels).cuda()
    features = torch.randn(len(voxels), 4, device="cuda")
    extent = ((voxels[:, 1:].max(axis=0) // 16 + 1) * 16).tolist()
    make = pt.SparseTensor if spconv is None else spconv.SparseConvTensor

    def step() -> None:
        with torch.autocast("cuda", torch.float16):
            scores = model(make(features, indices, extent, 1))
        scores.float().square().mean().backward()
        for parameter in parameters:
            parameter.grad = None

    return step
