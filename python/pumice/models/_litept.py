"""LitePT (Yue et al., 2025): convolutions on the fine grids, and attention on the coarse ones."""

from collections.abc import Sequence
from typing import Any

from pumice._engine.transformer import ORDERS, Order
from pumice.models._point_transformer import PointTransformer, list_stages
from pumice.models._transformer_blocks import batch_norm, conv_stem


class LitePT(PointTransformer):
    """Pointcept's `LitePT-v1`, with its arguments, whose defaults give LitePT-S. `options` are
    PTv3's."""

    _conv_name = "conv"

    def __init__(
        self,
        in_channels: int = 4,
        *,
        order: Order | Sequence[Order] = ORDERS,
        enc_depths: Sequence[int] = (2, 2, 2, 6, 2),
        enc_channels: Sequence[int] = (36, 72, 144, 252, 504),
        enc_num_head: Sequence[int] = (2, 4, 8, 14, 28),
        enc_patch_size: Sequence[int] = (1024,) * 5,
        enc_conv: Sequence[bool] = (True, True, True, False, False),
        enc_attn: Sequence[bool] = (False, False, False, True, True),
        enc_rope_freq: Sequence[float] = (100,) * 5,
        dec_depths: Sequence[int] = (0,) * 4,
        dec_channels: Sequence[int] = (72, 72, 144, 252),
        dec_num_head: Sequence[int] = (4, 4, 8, 14),
        dec_patch_size: Sequence[int] = (1024,) * 4,
        dec_conv: Sequence[bool] = (False,) * 4,
        dec_attn: Sequence[bool] = (False,) * 4,
        dec_rope_freq: Sequence[float] = (100,) * 4,
        enc_mode: bool = False,
        **options: Any,
    ) -> None:
        sizes = enc_depths, enc_channels, enc_num_head, enc_patch_size
        encoder = list_stages("enc", *sizes, enc_conv, enc_attn, enc_rope_freq)
        sizes = dec_depths, dec_channels, dec_num_head, dec_patch_size
        decoder = (
            None if enc_mode else list_stages("dec", *sizes, dec_conv, dec_attn, dec_rope_freq)
        )
        stem = conv_stem(in_channels, enc_channels[0])
        super().__init__(stem, encoder, decoder, batch_norm, order, **options)
