"""MinkUNet with batch norm, for training, on pumice.torch or on a module with spconv's API."""

from types import ModuleType
from typing import Any

import torch
from torch import nn
from workloads import Voxels

import pumice.torch as pt

WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)
LOSS_SCALE = 1024
SIZES = {"same": (3,), "point": (1,), "down": (2, 2), "up": (2,)}


class OwnLayers:
    Sequential, Residual = pt.Sequential, pt.Residual

    def conv(self, kind: str, _level: int, *channels: int) -> nn.Module:
        make = {"down": pt.StridedConv, "up": pt.InverseConv}.get(kind, pt.SubmanifoldConv)
        return make(*channels, *SIZES[kind], bias=False)


class SpconvLayers:
    def __init__(self, spconv: ModuleType) -> None:
        class Residual(spconv.SparseModule):
            def __init__(self, body: nn.Module, shortcut: nn.Module | None) -> None:
                super().__init__()
                self.body, self.shortcut = body, shortcut

            def forward(self, x: Any) -> Any:
                out = self.body(x)
                out.features.add_((x if self.shortcut is None else self.shortcut(x)).features)
                return out

        self._spconv = spconv
        self.Sequential, self.Residual = spconv.SparseSequential, Residual

    def conv(self, kind: str, level: int, *channels: int) -> nn.Module:
        name = {"down": "SparseConv3d", "up": "SparseInverseConv3d"}.get(kind, "SubMConv3d")
        key = f"{SIZES[kind][0]} {level}"
        return getattr(self._spconv, name)(*channels, *SIZES[kind], bias=False, indice_key=key)


def with_features(x: Any, features: torch.Tensor) -> Any:
    return (x.with_features if isinstance(x, pt.SparseTensor) else x.replace_feature)(features)


class MinkUNet(nn.Module):
    def __init__(self, spconv: ModuleType | None) -> None:
        super().__init__()
        layers = OwnLayers() if spconv is None else SpconvLayers(spconv)
        chain = layers.Sequential

        def unit(kind: str, level: int, inputs: int, outputs: int) -> list[nn.Module]:
            return [
                layers.conv(kind, level, inputs, outputs),
                nn.BatchNorm1d(outputs),
                nn.ReLU(True),
            ]

        def block(level: int, inputs: int, outputs: int) -> list[nn.Module]:
            body = unit("same", level, inputs, outputs) + unit("same", level, outputs, outputs)[:2]
            shortcut = (
                None if inputs == outputs else chain(*unit("point", level, inputs, outputs)[:2])
            )
            return [layers.Residual(chain(*body), shortcut), nn.ReLU(True)]

        def blocks(level: int, inputs: int, outputs: int) -> list[nn.Module]:
            return block(level, inputs, outputs) + block(level, outputs, outputs)

        self.stem = chain(*unit("same", 0, 4, 32), *unit("same", 0, 32, 32))
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level in range(4):
            fine, coarse = WIDTHS[level : level + 2]
            self.down.append(
                chain(*unit("down", level, fine, fine), *blocks(level + 1, fine, coarse))
            )
            below, width = WIDTHS[7 - level : 9 - level]
            self.up.insert(0, chain(*unit("up", level, below, width)))
            self.merge.insert(0, chain(*blocks(level, width + fine, width)))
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


class TrainingStep:
    """Forward and backward under fp16 autocast, with every map rebuilt. Every library gets the same
    weights and features."""

    def __init__(self, spconv: ModuleType | None, voxels: Voxels, device: str = "cuda") -> None:
        self._is_spconv, self._device = spconv is not None, device
        self._model = MinkUNet(spconv).to(device)
        self._parameters = list(self._model.parameters())
        random = torch.Generator().manual_seed(0)
        for weight in self._parameters:
            if weight.ndim > 1:
                own = self._in_own_layout(weight.detach())
                own.copy_(torch.randn(own.shape, generator=random) / 30)
        self._model.head.bias.detach().zero_()
        self._indices = torch.from_numpy(voxels).to(device)
        self._features = torch.randn(len(voxels), 4, generator=random).to(device)
        extent = ((voxels[:, 1:].max(axis=0) // 16 + 1) * 16).tolist()
        self._grid = extent, int(voxels[:, 0].max()) + 1
        self._make = pt.SparseTensor if spconv is None else spconv.SparseConvTensor

    def _in_own_layout(self, weight: torch.Tensor) -> torch.Tensor:
        """A view of a filter as [x, y, z, in, out]."""
        if not self._is_spconv or weight.ndim < 5:
            return weight
        if weight.shape[1] == 1:
            return weight.view(1, 1, 1, weight.shape[-1], -1)
        return weight.permute(1, 2, 3, 4, 0)

    def _differentiate(self, autocasts: bool) -> None:
        with torch.autocast(self._device, torch.float16, enabled=autocasts):
            scores = self._model(self._make(self._features, self._indices, *self._grid))
        # Without a scale, most gradients would round to zero in fp16.
        (LOSS_SCALE * scores.float().square().mean()).backward()

    def _forget(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def __call__(self) -> None:
        self._differentiate(True)
        self._forget()

    def gradients(self, autocasts: bool) -> torch.Tensor:
        """All of them in one vector, in the same order for every library."""
        self._differentiate(autocasts)
        parts = [self._in_own_layout(each.grad).flatten() for each in self._parameters]
        self._forget()
        return torch.cat(parts)
