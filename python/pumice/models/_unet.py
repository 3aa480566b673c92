"""The residual U-Net that SpUNet and MinkUNet share. Its tensors have SpUNet's names."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from torch import nn

import pumice.torch as pt
from pumice.models._network import Network
from pumice.torch import SparseTensor

Norm: TypeAlias = Callable[[int], nn.Module]


def conv_layer(conv: pt.SubmanifoldConv | pt.StridedConv | pt.InverseConv, norm: Norm) -> nn.Module:
    return pt.Sequential(conv, norm(conv.out_channels), nn.ReLU())


class ResidualBlock(pt.Module):
    """Two convolutions of size 3, or a bottleneck's three, whose result is four times as wide."""

    def __init__(self, in_channels: int, channels: int, norm: Norm, is_bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = channels * (4 if is_bottleneck else 1)
        self.conv1 = pt.SubmanifoldConv(
            in_channels, channels, 1 if is_bottleneck else 3, bias=False
        )
        self.bn1 = norm(channels)
        self.conv2 = pt.SubmanifoldConv(channels, channels, 3, bias=False)
        self.bn2 = norm(channels)
        self.conv3 = self.bn3 = None
        if is_bottleneck:
            self.conv3 = pt.SubmanifoldConv(channels, self.out_channels, 1, bias=False)
            self.bn3 = norm(self.out_channels)
        self.proj: nn.Module = nn.Identity()
        if in_channels != self.out_channels:
            conv = pt.SubmanifoldConv(in_channels, self.out_channels, 1, bias=False)
            self.proj = pt.Sequential(conv, norm(self.out_channels))

    def forward(self, x: SparseTensor) -> SparseTensor:
        y = self.conv2(x.with_features(self.bn1(self.conv1(x).features).relu()))
        features = self.bn2(y.features)
        if self.conv3 is not None and self.bn3 is not None:
            features = self.bn3(self.conv3(x.with_features(features.relu())).features)
        return x.with_features((features + self.proj(x).features).relu())


class UNet(Network):
    """Gives `out_channels` values for each voxel of its input: logits, or with `num_classes` 0, the
    last stage's features. `channels` and `layers` list the encoder's stages, then the decoder's."""

    # Whether a stage's strided convolution gives the stage's width, or leaves that to a block.
    _widens_on_the_way_down: bool
    # They differ only at the end of a bounded grid, where spconv's rule drops an odd last cell.
    _rule: Literal["reached", "cells"] = "cells"

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        base_channels: int,
        channels: Sequence[int],
        layers: Sequence[int],
        norm: Norm,
        is_bottleneck: bool = False,
    ) -> None:
        super().__init__()
        if len(channels) != len(layers) or len(layers) % 2 or min(layers, default=0) < 1:
            raise ValueError(
                f"got the channels {list(channels)} and the layers {list(layers)}; expected one of "
                "each, both positive, for every stage of the encoder and then of the decoder"
            )

        def blocks(width: int, stage: int) -> tuple[nn.Module, int]:
            made = OrderedDict[str, nn.Module]()
            for index in range(layers[stage]):
                block = ResidualBlock(width, channels[stage], norm, is_bottleneck)
                made[f"block{index}"], width = block, block.out_channels
            return pt.Sequential(made), width

        width, skips = base_channels, []
        self.conv_input = conv_layer(pt.SubmanifoldConv(in_channels, width, 5, bias=False), norm)
        # All four lists start at the finest grid.
        self.down, self.enc, self.up, self.dec = (nn.ModuleList() for _ in range(4))
        for stage in range(len(layers) // 2):
            skips.append(width)
            coarse = channels[stage] if self._widens_on_the_way_down else width
            down = pt.StridedConv(width, coarse, 2, 2, rule=self._rule, bias=False)
            self.down.append(conv_layer(down, norm))
            encoder, width = blocks(coarse, stage)
            self.enc.append(encoder)
        for stage in range(len(layers) // 2, len(layers)):
            self.up.insert(
                0, conv_layer(pt.InverseConv(width, channels[stage], 2, bias=False), norm)
            )
            decoder, width = blocks(channels[stage] + skips.pop(), stage)
            self.dec.insert(0, decoder)
        self.final = pt.SubmanifoldConv(width, num_classes, 1) if num_classes > 0 else None
        self.out_channels = num_classes if num_classes > 0 else width

    def forward(self, x: SparseTensor) -> SparseTensor:
        x, skips = self.conv_input(x), []
        for down, encoder in zip(self.down, self.enc, strict=True):
            skips.append(x)
            x = encoder(down(x))
        for up, decoder in reversed(list(zip(self.up, self.dec, strict=True))):
            x = decoder(pt.cat([up(x), skips.pop()]))
        return x if self.final is None else self.final(x)
