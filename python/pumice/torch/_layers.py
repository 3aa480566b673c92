"""The modules."""

import math
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, nn

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice._engine.graph import Layer
from pumice._engine.sites import PerAxis, Sites, Window, per_axis
from pumice.torch._tensor import SparseTensor, assemble

__all__ = [
    "AveragePool",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "InverseConv",
    "MaxPool",
    "Module",
    "StridedConv",
    "SubmanifoldConv",
    "TransposedConv",
]

Rule: TypeAlias = Literal["reached", "cells"]


class Module(nn.Module):
    """Derive from this for a module that takes a whole SparseTensor inside a Sequential."""


def _sites_of(layer: nn.Module, x: object) -> Sites:
    if not isinstance(x, SparseTensor):
        raise TypeError(
            f"{type(layer).__name__}: got a {type(x).__name__}; expected a SparseTensor. A module "
            "inside a Sequential gets one only if it derives from pumice.torch.Module"
        )
    return x._sites


def _make_window(
    kind: Any,
    dims: int,
    size: PerAxis,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    rule: Rule = "reached",
) -> Window:
    if dims not in (1, 2, 3, 4):
        raise ValueError(f"dims is {dims}; expected 1 to 4")
    if rule not in ("reached", "cells"):
        raise ValueError(f"the rule is {rule!r}; expected 'reached' or 'cells'")
    window = Window(
        kind,
        per_axis("kernel_size", size, dims),
        per_axis("stride", stride, dims),
        per_axis("padding", padding, dims),
        per_axis("dilation", dilation, dims),
        rule == "cells",
    )
    if min(window.size + window.stride + window.dilation) < 1 or min(window.padding) < 0:
        raise ValueError(
            f"got {_describe(window)}; the padding must be at least 0, and the rest at least 1"
        )
    return window


def _describe(window: Window) -> str:
    parts = [f"kernel_size={window.size}"]
    for name, default in [("stride", 1), ("padding", 0), ("dilation", 1)]:
        if set(getattr(window, name)) != {default}:
            parts.append(f"{name}={getattr(window, name)}")
    return ", ".join([*parts, "rule='cells'"] if window.by_cells else parts)


class _Conv(Module):
    """`weight` is [*kernel_size, in_channels / groups, out_channels], as in a model file."""

    # Set this on a layer to let a GPU round the factors of its float32 products to 10 bits.
    allow_tf32 = False
    _is_pointwise = False

    def __init__(
        self, in_channels: int, out_channels: int, window: Window, groups: int, bias: bool
    ) -> None:
        super().__init__()
        is_positive = min(in_channels, out_channels, groups) > 0
        if not is_positive or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{type(self).__name__}: got {in_channels} and {out_channels} channels in {groups} "
                "groups; each must be positive, and the groups must divide both"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self._window = window
        self.weight = nn.Parameter(torch.empty(*window.size, in_channels // groups, out_channels))
        self.bias: nn.Parameter | None
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    @property
    def kernel_size(self) -> tuple[int, ...]:
        return self._window.size

    def reset_parameters(self) -> None:
        """As PyTorch's convolutions."""
        bound = 1 / math.sqrt(self.weight.numel() // self.out_channels)
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, {_describe(self._window)}"
        text += f", groups={self.groups}" if self.groups > 1 else ""
        return text + (", bias=False" if self.bias is None else "")

    def _convolve(self, x: SparseTensor, onto: SparseTensor | None) -> SparseTensor:
        sites, window = _sites_of(self, x), self._window
        target, reference = (None, None) if onto is None else (_sites_of(self, onto), "onto")
        layer, parameters = layers.describe_conv(self, window, self.allow_tf32, False, reference)
        features, sites = layers.convolve(x._features, layer, parameters, sites, target)
        return assemble(features, sites, x._batches)


class SubmanifoldConv(_Conv):
    """The outputs are the input's voxels. Tap t reads `out + (t - (size - 1) // 2) * dilation`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        *,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        dims: int = 3,
    ) -> None:
        window = _make_window("submanifold", dims, kernel_size, dilation=dilation)
        super().__init__(in_channels, out_channels, window, groups, bias)
        self._is_pointwise = math.prod(window.size) == 1

    @uncompiled
    def forward(self, x: SparseTensor) -> SparseTensor:
        sites = x._sites if type(x) is SparseTensor else _sites_of(self, x)
        window = None if self._is_pointwise else self._window
        layer, parameters = layers.describe_conv(self, window, self.allow_tf32, False, None)
        features, _ = layers.convolve(x._features, layer, parameters, sites, None)
        return assemble(features, sites, x._batches)


class StridedConv(_Conv):
    """Tap t reads `out * stride - padding + t * dilation`. With stride 1, a regular convolution.

    The outputs are every site that a tap links to an input (the rule "reached", as in spconv), each
    distinct `floor(in / stride)` ("cells", as in MinkowskiEngine), or the voxels of `onto`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        *,
        dilation: PerAxis = 1,
        rule: Rule = "reached",
        groups: int = 1,
        bias: bool = True,
        dims: int = 3,
    ) -> None:
        window = _make_window("strided", dims, kernel_size, stride, padding, dilation, rule)
        super().__init__(in_channels, out_channels, window, groups, bias)

    @uncompiled
    def forward(self, x: SparseTensor, onto: SparseTensor | None = None) -> SparseTensor:
        return self._convolve(x, onto)


class TransposedConv(_Conv):
    """Tap t writes `in * stride - padding + t * dilation`. The outputs are all such sites, which
    makes it generative, or the voxels of `onto`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        *,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        dims: int = 3,
    ) -> None:
        window = _make_window("transposed", dims, kernel_size, stride, padding, dilation)
        super().__init__(in_channels, out_channels, window, groups, bias)

    @uncompiled
    def forward(self, x: SparseTensor, onto: SparseTensor | None = None) -> SparseTensor:
        return self._convolve(x, onto)


class InverseConv(_Conv):
    """Undoes the geometry of the convolution or pool that made the input's voxels: the outputs are
    that layer's inputs, in their order. The kernel sizes must match."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        *,
        groups: int = 1,
        bias: bool = True,
        dims: int = 3,
    ) -> None:
        window = _make_window("strided", dims, kernel_size)
        super().__init__(in_channels, out_channels, window, groups, bias)

    @uncompiled
    def forward(self, x: SparseTensor) -> SparseTensor:
        sites = _sites_of(self, x)
        if (origin := sites.origin) is None:
            raise ValueError(
                "InverseConv: no convolution or pool made these voxels, so there is nothing to "
                "undo, or 32 layers have been undone already; use TransposedConv with `onto`"
            )
        layers.check_inverse(origin, self._window.size)
        layer, parameters = layers.describe_conv(
            self, origin.window, self.allow_tf32, False, "from"
        )
        result = layers.convolve(x._features, layer, parameters, sites, origin.inputs)
        return assemble(*result, x._batches)


class _Pool(Module):
    _op: str

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        *,
        dilation: PerAxis = 1,
        rule: Rule = "reached",
        dims: int = 3,
    ) -> None:
        super().__init__()
        stride = kernel_size if stride is None else stride
        self._window = _make_window("strided", dims, kernel_size, stride, padding, dilation, rule)

    def extra_repr(self) -> str:
        return _describe(self._window)

    @uncompiled
    def forward(self, x: SparseTensor) -> SparseTensor:
        sites, layer = _sites_of(self, x), layers.pool_layer(self._op, self._window)
        return assemble(*layers.apply(layer, x._features, sites), x._batches)


class MaxPool(_Pool):
    """The greatest of the voxels in a window, with StridedConv's geometry."""

    _op = "max_pool"


class AveragePool(_Pool):
    """The mean of the voxels in a window, with StridedConv's geometry. Empty cells do not count."""

    _op = "average_pool"


class _GlobalPool(Module):
    _layer: Layer

    @uncompiled
    def forward(self, x: SparseTensor) -> Tensor:
        sites = _sites_of(self, x)
        return layers.apply(self._layer, x._features, sites, x.batch_size)[0]


class GlobalMaxPool(_GlobalPool):
    """A plain tensor [batch_size, channels]. A batch without voxels gives 0."""

    _layer = layers.GLOBAL_MAX_POOL


class GlobalAveragePool(_GlobalPool):
    """A plain tensor [batch_size, channels]. A batch without voxels gives 0."""

    _layer = layers.GLOBAL_AVERAGE_POOL
