"""The parts of PTv3, Sonata and LitePT. Their tensors have Pointcept's names, which is why some
layers stand alone in a Sequential."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor, nn

import pumice.torch as pt
from pumice._engine.transformer import Order
from pumice.torch import SparseTensor

Norm: TypeAlias = Callable[[int], nn.Module]


@dataclass(frozen=True)
class Stage:
    """The blocks on one grid of an encoder or a decoder."""

    depth: int
    channels: int
    heads: int
    patch_size: int
    has_conv: bool = True
    has_attention: bool = True
    rotary_base: float | None = None


@dataclass(frozen=True)
class BlockOptions:
    """What all blocks of a network share."""

    mlp_ratio: float = 4
    qkv_bias: bool = True
    qk_scale: float | None = None
    proj_drop: float = 0
    pre_norm: bool = True
    layer_scale: float | None = None


def batch_norm(channels: int) -> nn.Module:
    return nn.BatchNorm1d(channels, eps=1e-3, momentum=0.01)


def conv_stem(in_channels: int, channels: int) -> nn.Module:
    conv = pt.SubmanifoldConv(in_channels, channels, 5, bias=False)
    return pt.Sequential(OrderedDict(conv=conv, norm=batch_norm(channels), act=nn.GELU()))


class Curves:
    """One grid's orders. Each is found when a block first needs it, and is then shared."""

    def __init__(
        self, orders: Sequence[Order], finer: SparseTensor | None = None, levels: int = 0
    ) -> None:
        self._orders, self._finer, self._levels = orders, finer, levels
        self._found: dict[Order, Tensor] = {}

    def find(self, block: int, x: SparseTensor) -> Tensor:
        order = self._orders[block % len(self._orders)]
        if order not in self._found:
            self._found[order] = pt.ops.serialize(x, order, finer=self._finer, levels=self._levels)
        return self._found[order]


class PositionEncoding(pt.Sequential):
    """A convolution, a linear layer and a layer norm."""

    @staticmethod
    def make(channels: int) -> "PositionEncoding":
        conv = pt.SubmanifoldConv(channels, channels, 3)
        return PositionEncoding(conv, nn.Linear(channels, channels), nn.LayerNorm(channels))

    @torch.no_grad()
    def fold(self) -> None:
        """Makes the linear layer part of the convolution, which costs the same as before."""
        conv, linear = self[0], self[1]
        assert isinstance(conv, pt.SubmanifoldConv) and isinstance(linear, nn.Linear)
        conv.weight = nn.Parameter(conv.weight @ linear.weight.T)
        conv.bias = nn.Parameter(linear(conv.bias))
        self[1] = nn.Identity()


class LayerScale(nn.Module):
    def __init__(self, channels: int, initial: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full([channels], float(initial)))

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gamma


class Block(nn.Module):
    """A residual position encoding, or else a norm. Then, if the stage has attention, that and a
    perceptron, each residual too."""

    def __init__(
        self, stage: Stage, options: BlockOptions, index: int, drop_path: float, conv_name: str
    ) -> None:
        super().__init__()
        channels = stage.channels
        self._stage, self._options, self._index, self._drop_path = stage, options, index, drop_path
        self._conv_name = conv_name
        if stage.has_conv:
            self.add_module(conv_name, PositionEncoding.make(channels))
        else:
            self.norm0 = nn.Sequential(nn.LayerNorm(channels))
        if not stage.has_attention:
            return
        self.norm1, self.norm2 = (nn.Sequential(nn.LayerNorm(channels)) for _ in range(2))
        self.attn = pt.PatchAttention(
            channels,
            stage.heads,
            stage.patch_size,
            qkv_bias=options.qkv_bias,
            scale=options.qk_scale or None,
            rotary_base=stage.rotary_base,
        )
        hidden = int(channels * options.mlp_ratio)
        perceptron = OrderedDict[str, nn.Module](
            fc1=nn.Linear(channels, hidden),
            act=nn.GELU(),
            drop=nn.Dropout(options.proj_drop),
            fc2=nn.Linear(hidden, channels),
        )
        self.mlp = nn.Sequential(nn.Sequential(perceptron))
        initial = options.layer_scale
        self.ls1, self.ls2 = (
            nn.Identity() if initial is None else nn.Sequential(LayerScale(channels, initial))
            for _ in range(2)
        )

    def forward(
        self, x: SparseTensor, curves: Curves, conv_input: SparseTensor | None = None
    ) -> SparseTensor:
        if self._stage.has_conv:
            x = x + self.get_submodule(self._conv_name)(conv_input or x)
        else:
            x = x.with_features(self.norm0(x.features))
        if not self._stage.has_attention:
            return x
        order = curves.find(self._index, x)
        features = self._add_branch(
            x.features,
            lambda y: self.attn(x.with_features(y), order).features,
            self.norm1,
            self.ls1,
        )
        return x.with_features(self._add_branch(features, self.mlp, self.norm2, self.ls2))

    def _add_branch(
        self, x: Tensor, branch: Callable[[Tensor], Tensor], norm: nn.Module, scale: nn.Module
    ) -> Tensor:
        is_norm_first = self._options.pre_norm
        change = branch(norm(x) if is_norm_first else x)
        change = scale(nn.functional.dropout(change, self._options.proj_drop, self.training))
        if self.training and self._drop_path > 0:
            # Each voxel skips the branch on its own, as in Pointcept.
            change = change * nn.functional.dropout(change.new_ones(len(x), 1), self._drop_path)
        total: Tensor = x + change
        return total if is_norm_first else norm(total)


def pooling(in_channels: int, channels: int, stride: int, norm: Norm) -> nn.Module:
    parts = OrderedDict[str, nn.Module](
        proj=nn.Linear(in_channels, channels),
        pool=pt.GridPool(stride),
        norm=nn.Sequential(norm(channels)),
        act=nn.GELU(),
    )
    return pt.Sequential(parts)


class Unpooling(nn.Module):
    def __init__(self, in_channels: int, skip_channels: int, channels: int, norm: Norm) -> None:
        super().__init__()
        self.proj, self.proj_skip = (
            pt.Sequential(nn.Linear(count, channels), norm(channels), nn.GELU())
            for count in (in_channels, skip_channels)
        )
        self.unpool = pt.Unpool()

    def forward(self, x: SparseTensor, skip: SparseTensor) -> tuple[SparseTensor, SparseTensor]:
        """The sum, and the skip's part of it."""
        skip = self.proj_skip(skip)
        return skip + self.unpool(self.proj(x)), skip
