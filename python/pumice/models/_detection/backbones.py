"""The sparse and the dense backbones. Coordinates are in the order z, y, x."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

import pumice.torch as pt
from pumice._engine.sites import PerAxis

NORM: dict[str, Any] = {"eps": 1e-3, "momentum": 0.01}


def sparse_unit(conv: pt.SubmanifoldConv | pt.StridedConv) -> pt.Sequential:
    return pt.Sequential(conv, nn.BatchNorm1d(conv.out_channels, **NORM), nn.ReLU())


def dense_unit(conv: nn.Conv2d | nn.ConvTranspose2d, **norm: Any) -> list[nn.Module]:
    return [conv, nn.BatchNorm2d(conv.out_channels, **norm), nn.ReLU()]


def downsample(
    inputs: int, outputs: int, size: PerAxis, stride: PerAxis, padding: PerAxis
) -> pt.Sequential:
    return sparse_unit(pt.StridedConv(inputs, outputs, size, stride, padding, bias=False))


class ResidualBlock(pt.Module):
    def __init__(self, channels: int, bias: bool = True) -> None:
        super().__init__()
        self.conv1 = pt.SubmanifoldConv(channels, channels, bias=bias)
        self.bn1 = nn.BatchNorm1d(channels, **NORM)
        self.conv2 = pt.SubmanifoldConv(channels, channels, bias=bias)
        self.bn2 = nn.BatchNorm1d(channels, **NORM)

    def forward(self, x: pt.SparseTensor) -> pt.SparseTensor:
        hidden = x.with_features(self.bn1(self.conv1(x).features).relu())
        return x.with_features((self.bn2(self.conv2(hidden).features) + x.features).relu())


class VoxelBackbone(pt.Module):
    """Leads from voxels to a bird's-eye view, [batches, out_channels, *plane]. `bias` is that of
    the residual blocks' convolutions."""

    def __init__(
        self,
        in_channels: int,
        extent: Sequence[int],
        *,
        residual: bool,
        bias: bool = True,
        last_padding: PerAxis = 0,
    ) -> None:
        super().__init__()

        def blocks(channels: int, count: int = 2) -> list[pt.Module]:
            if residual:
                return [ResidualBlock(channels, bias) for _ in range(2)]
            convs = [pt.SubmanifoldConv(channels, channels, bias=False) for _ in range(count)]
            return list(map(sparse_unit, convs))

        widest = 128 if residual else 64
        self.conv_input = sparse_unit(pt.SubmanifoldConv(in_channels, 16, bias=False))
        self.conv1 = pt.Sequential(*blocks(16, 1))
        self.conv2 = pt.Sequential(downsample(16, 32, 3, 2, 1), *blocks(32))
        self.conv3 = pt.Sequential(downsample(32, 64, 3, 2, 1), *blocks(64))
        self.conv4 = pt.Sequential(downsample(64, widest, 3, 2, (0, 1, 1)), *blocks(widest))
        self.conv_out = downsample(widest, 128, (3, 1, 1), (2, 1, 1), last_padding)

        cells = list(extent)
        for window in (conv._window for conv in self.modules() if isinstance(conv, pt.StridedConv)):
            axes = zip(cells, window.size, window.stride, window.padding, strict=True)
            cells = [(n + 2 * padding - size) // stride + 1 for n, size, stride, padding in axes]
            if min(cells) < 1:
                raise ValueError(
                    f"a grid of {tuple(extent)} cells along z, y and x is too small for the "
                    "backbone; use a larger range or smaller voxels"
                )
        self.out_channels = 128 * cells[0]

    def forward(self, x: pt.SparseTensor) -> Tensor:
        for stage in self.children():
            x = stage(x)
        return x.dense().flatten(1, 2)


class PlaneBackbone(nn.Module):
    """Stages of 3x3 convolutions, whose results are resampled and joined. An upsampling stride
    below 1 shrinks the plane, and one more than there are stages applies after the join."""

    def __init__(
        self,
        in_channels: int,
        layers: Sequence[int] = (5, 5),
        strides: Sequence[int] = (1, 2),
        channels: Sequence[int] = (128, 256),
        upsample_strides: Sequence[float] = (1, 2),
        upsample_channels: Sequence[int] = (256, 256),
        *,
        transposes_stride_one: bool = True,
    ) -> None:
        super().__init__()

        def resample(inputs: int, outputs: int, stride: float) -> nn.Sequential:
            grows = stride > 1 or (stride == 1 and transposes_stride_one)
            kind, size = (nn.ConvTranspose2d, stride) if grows else (nn.Conv2d, 1 / stride)
            conv = kind(inputs, outputs, round(size), round(size), bias=False)
            return nn.Sequential(*dense_unit(conv, **NORM))

        self.blocks, self.deblocks = nn.ModuleList(), nn.ModuleList()
        for count, stride, width in zip(layers, strides, channels, strict=True):
            convs = [nn.Conv2d(in_channels, width, 3, stride, 1, bias=False)]
            convs += [nn.Conv2d(width, width, 3, 1, 1, bias=False) for _ in range(count)]
            units = [module for conv in convs for module in dense_unit(conv, **NORM)]
            # OpenPCDet pads in a module of its own, which shifts the numbers of the others.
            self.blocks.append(nn.Sequential(nn.Identity(), *units))
            in_channels = width
        self.deblocks.extend(map(resample, channels, upsample_channels, upsample_strides))
        self.out_channels = sum(upsample_channels[: len(layers)] or channels)
        if len(upsample_strides) > len(layers):
            self.deblocks.append(
                resample(self.out_channels, self.out_channels, upsample_strides[-1])
            )

    def forward(self, x: Tensor) -> Tensor:
        planes = []
        for level, block in enumerate(self.blocks):
            x = block(x)
            planes.append(self.deblocks[level](x) if self.deblocks else x)
        if len({plane.shape[2:] for plane in planes}) > 1:
            raise ValueError(
                f"the 2D stages give planes of {[tuple(plane.shape[2:]) for plane in planes]} "
                "cells, which cannot be joined; the strides must match, and divide the grid"
            )
        x = torch.cat(planes, 1) if len(planes) > 1 else planes[0]
        return self.deblocks[-1](x) if len(self.deblocks) > len(self.blocks) else x
