"""Sonata (Wu et al., CVPR 2025): PTv3 with layer norms throughout, and a linear stem."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

import pumice.torch as pt
from pumice._engine.transformer import Order
from pumice.models._point_transformer import PointTransformer, list_stages


class Sonata(PointTransformer):
    """Pointcept's `PT-v3m2`, with the arguments and the defaults of Sonata's own package. `options`
    are PTv3's, and `layer_scale`. The mask token of pretraining is kept, and is not used."""

    def __init__(
        self,
        in_channels: int = 6,
        *,
        order: Order | Sequence[Order] = ("z", "z-trans"),
        enc_depths: Sequence[int] = (3, 3, 3, 12, 3),
        enc_channels: Sequence[int] = (48, 96, 192, 384, 512),
        enc_num_head: Sequence[int] = (3, 6, 12, 24, 32),
        enc_patch_size: Sequence[int] = (1024,) * 5,
        dec_depths: Sequence[int] = (3,) * 4,
        dec_channels: Sequence[int] = (96, 96, 192, 384),
        dec_num_head: Sequence[int] = (6, 6, 12, 32),
        dec_patch_size: Sequence[int] = (1024,) * 4,
        enc_mode: bool = False,
        mask_token: bool = False,
        freeze_encoder: bool = False,
        **options: Any,
    ) -> None:
        encoder = list_stages("enc", enc_depths, enc_channels, enc_num_head, enc_patch_size)
        lists = dec_depths, dec_channels, dec_num_head, dec_patch_size
        decoder = None if enc_mode else list_stages("dec", *lists)
        channels = enc_channels[0]
        stem = OrderedDict[str, nn.Module](
            linear=nn.Linear(in_channels, channels), norm=nn.LayerNorm(channels), act=nn.GELU()
        )
        super().__init__(pt.Sequential(stem), encoder, decoder, nn.LayerNorm, order, **options)
        if mask_token:
            self.embedding.register_buffer("mask_token", torch.zeros(1, channels))
        for part in self.embedding, self.enc:
            part.requires_grad_(not freeze_encoder)
