"""The modules."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pumice._engine import deferred, layers
from pumice._engine.deferred import Pending
from pumice._engine.dispatch import uncompiled, weight_and_bias
from pumice._engine.sites import Sites
from pumice.torchsparse import _conventions
from pumice.torchsparse._voxels import Voxels
from pumice.torchsparse.nn import functional
from pumice.torchsparse.nn.functional._conv import convolve, make_geometry, positional_in_1_4
from pumice.torchsparse.nn.utils import fapply
from pumice.torchsparse.tensor import SparseTensor, _assemble
from pumice.torchsparse.utils.tensor_cache import TensorCache

__all__ = [
    "BatchNorm",
    "Conv3d",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GroupNorm",
    "InstanceNorm",
    "LeakyReLU",
    "ReLU",
    "SiLU",
    "SparseCrop",
]


class Conv3d(deferred.DeferredLayer):
    """`kernel` is [taps, in, out], with the taps in the order of `get_kernel_offsets`. With every
    stride 1, the outputs are the input's voxels. A transposed layer restores those of the earlier
    convolution of its size and stride, unless it is generative."""

    @positional_in_1_4(5, "dilation", "bias", "transposed")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        bias: bool = False,
        transposed: bool = False,
        generative: bool = False,
        config: Any = None,
    ) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"got {in_channels} and {out_channels} channels; expected at least 1")
        geometry = make_geometry(kernel_size, stride, padding, dilation, transposed, generative)
        _, self.kernel_size, self.stride, centre, *_ = geometry.centred
        axes = zip(self.kernel_size, self.stride, centre, geometry.padding, strict=True)
        self.padding = tuple(
            half if size % 2 and step == 1 else own for size, step, half, own in axes
        )
        self._geometry, self._config = geometry._replace(padding=self.padding), config
        self.in_channels, self.out_channels, self.dilation = in_channels, out_channels, dilation
        self.transposed, self.generative = transposed, generative
        self.kernel_volume = math.prod(self.kernel_size)
        is_matrix = self.kernel_volume == 1 if _conventions.is_1_4 else geometry.is_pointwise
        taps = () if is_matrix else (self.kernel_volume,)
        self.kernel = nn.Parameter(torch.empty(*taps, in_channels, out_channels))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        channels = self.out_channels if self.transposed else self.in_channels
        bound = 1 / math.sqrt(channels * self.kernel_volume)
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        flags = [f", {name}=True" for name in ("transposed", "generative") if getattr(self, name)]
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, bias={self.bias is not None}{''.join(flags)}"
        )

    @uncompiled
    def forward(self, input: SparseTensor) -> SparseTensor:
        kernel, bias = weight_and_bias(self, "kernel")
        return convolve(input, kernel, bias, self._geometry, self._config)

    @staticmethod
    def _make_input(features: Tensor, sites: Sites) -> SparseTensor:
        spatial_range = (1, *sites.extent) if sites.extent else None
        return _assemble(features, Voxels(sites, (1, 1, 1), spatial_range), TensorCache())


class BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        held = getattr(input, "_held", None)
        out = deferred.normalize(held, self) if type(held) is Pending else None
        return input._with(out) if out else fapply(input, super().forward)


class InstanceNorm(nn.InstanceNorm1d):
    """As in TorchSparse, PyTorch's module gets the features as they are, and so standardizes each
    row. `GroupNorm(channels, channels)` standardizes each channel of each batch."""

    def forward(self, input: Any) -> Any:
        return fapply(input, super().forward)


class GroupNorm(nn.GroupNorm):
    """Over each batch's voxels."""

    @uncompiled
    def forward(self, input: Any) -> Any:
        return fapply(input, self._normalize, input._find_sites())

    def _normalize(self, feats: Tensor, sites: Sites) -> Tensor:
        if feats.shape[1] != self.num_channels:
            raise ValueError(
                f"GroupNorm: got {feats.shape[1]} channels; expected {self.num_channels}"
            )
        out = layers.instance_norm(feats, sites, self.num_groups, self.eps)
        out = out if self.weight is None else out * self.weight
        return (out if self.bias is None else out + self.bias).to(feats.dtype)


class ReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        return functional.relu(input, self.inplace)


class LeakyReLU(nn.LeakyReLU):
    def forward(self, input: Any) -> Any:
        return fapply(input, super().forward)


class SiLU(nn.SiLU):
    def forward(self, input: Any) -> Any:
        return fapply(input, super().forward)


class GlobalAvgPool(nn.Module):
    def forward(self, input: SparseTensor) -> Tensor:
        return functional.global_avg_pool(input)


class GlobalMaxPool(nn.Module):
    def forward(self, input: SparseTensor) -> Tensor:
        return functional.global_max_pool(input)


class SparseCrop(nn.Module):
    def __init__(
        self, coords_min: Sequence[int] | None = None, coords_max: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.coords_min, self.coords_max = coords_min, coords_max

    def forward(self, input: SparseTensor) -> SparseTensor:
        return functional.spcrop(input, self.coords_min, self.coords_max)
