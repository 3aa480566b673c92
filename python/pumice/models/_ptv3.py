"""Point Transformer V3 (Wu et al., CVPR 2024)."""

from collections.abc import Sequence
from typing import Any

from pumice._engine.transformer import Order
from pumice.models._point_transformer import PointTransformer, list_stages
from pumice.models._transformer_blocks import batch_norm, conv_stem


class PTv3(PointTransformer):
    """Pointcept's `PT-v3m1`, with its arguments and their defaults. `options` are `stride`,
    `mlp_ratio`, `qkv_bias`, `qk_scale`, `proj_drop`, `drop_path`, `pre_norm` and `shuffle_orders`.
    The orders are shuffled only in training."""

    _continues_curves = True
    _convolves_skip = True

    def __init__(
        self,
        in_channels: int = 6,
        *,
        order: Order | Sequence[Order] = ("z", "z-trans"),
        enc_depths: Sequence[int] = (2, 2, 2, 6, 2),
        enc_channels: Sequence[int] = (32, 64, 128, 256, 512),
        enc_num_head: Sequence[int] = (2, 4, 8, 16, 32),
        enc_patch_size: Sequence[int] = (48,) * 5,
        dec_depths: Sequence[int] = (2,) * 4,
        dec_channels: Sequence[int] = (64, 64, 128, 256),
        dec_num_head: Sequence[int] = (4, 4, 8, 16),
        dec_patch_size: Sequence[int] = (48,) * 4,
        enc_mode: bool = False,
        **options: Any,
    ) -> None:
        encoder = list_stages("enc", enc_depths, enc_channels, enc_num_head, enc_patch_size)
        lists = dec_depths, dec_channels, dec_num_head, dec_patch_size
        decoder = None if enc_mode else list_stages("dec", *lists)
        stem = conv_stem(in_channels, enc_channels[0])
        super().__init__(stem, encoder, decoder, batch_norm, order, **options)
