"""Pointcept's sparse U-Net."""

from collections.abc import Sequence
from functools import partial

from torch import nn

from pumice.models._unet import UNet


class SpUNet(UNet):
    """Pointcept's `SpUNet-v1m1`, with its arguments and their defaults. `SpUNet-v1m2` has a
    `bn_eps` of 1e-5 and a `bn_momentum` of 0.1, and its recipe a margin of 1."""

    _widens_on_the_way_down = True
    _rule = "reached"

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        *,
        base_channels: int = 32,
        channels: Sequence[int] = (32, 64, 128, 256, 256, 128, 96, 96),
        layers: Sequence[int] = (2, 3, 4, 6, 2, 2, 2, 2),
        bn_eps: float = 1e-3,
        bn_momentum: float = 0.01,
    ) -> None:
        norm = partial(nn.BatchNorm1d, eps=bn_eps, momentum=bn_momentum)
        super().__init__(in_channels, num_classes, base_channels, channels, layers, norm)
