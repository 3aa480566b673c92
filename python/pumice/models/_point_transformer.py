"""The U-Net that PTv3, Sonata and LitePT share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

import pumice.torch as pt
from pumice._engine.transformer import Order, check_order
from pumice.models._network import Network
from pumice.models._transformer_blocks import (
    Block,
    BlockOptions,
    Curves,
    Norm,
    Stage,
    Unpooling,
    pooling,
)
from pumice.torch import SparseTensor


def list_stages(prefix: str, *columns: Sequence[Any]) -> list[Stage]:
    """Takes a list for each of Stage's fields, from the arguments whose names have this prefix."""
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"the `{prefix}_` lists have the lengths {lengths}; expected one entry for each stage"
        )
    return [Stage(*row) for row in zip(*columns, strict=True)]


class PointTransformer(Network):
    """Gives `out_channels` features for each voxel of its input. Without a decoder, those are the
    features of the voxel and of all its ancestors, the finest first."""

    _conv_name = "cpe"
    # Whether a pooled grid keeps the direction of the input's curves.
    _continues_curves = False
    # Whether the first convolution after unpooling reads the skip alone, without the sum.
    _convolves_skip = False

    def __init__(
        self,
        stem: nn.Module,
        encoder: list[Stage],
        decoder: list[Stage] | None,
        norm: Norm,
        order: Order | Sequence[Order],
        *,
        stride: Sequence[int] = (2, 2, 2, 2),
        drop_path: float = 0.3,
        shuffle_orders: bool = True,
        **block_options: Any,
    ) -> None:
        super().__init__()
        self._orders: list[Order] = [order] if isinstance(order, str) else list(order)
        self._strides, self._shuffles = list(stride), shuffle_orders
        self._check(encoder, decoder)
        options = BlockOptions(**block_options)
        self.embedding = nn.ModuleDict({"stem": stem})
        self.enc, self.dec = nn.ModuleDict(), nn.ModuleDict()
        for level, blocks in enumerate(self._make_blocks(encoder, options, drop_path, False)):
            if level > 0:
                widths = encoder[level - 1].channels, encoder[level].channels
                blocks = {"down": pooling(*widths, stride[level - 1], norm), **blocks}
            self.enc[f"enc{level}"] = nn.ModuleDict(blocks)
        stages = [*(decoder or []), encoder[-1]]
        for level, blocks in enumerate(self._make_blocks(decoder or [], options, drop_path, True)):
            inputs = stages[level + 1].channels, encoder[level].channels
            up = Unpooling(*inputs, stages[level].channels, norm)
            self.dec[f"dec{level}"] = nn.ModuleDict({"up": up, **blocks})
        self.out_channels = sum(stage.channels for stage in (decoder[:1] if decoder else encoder))

    def _check(self, encoder: list[Stage], decoder: list[Stage] | None) -> None:
        if not self._orders:
            raise ValueError("`order` is empty; expected one or more orders")
        for order in self._orders:
            check_order(order)
        counts = {len(self._strides), len(self._strides if decoder is None else decoder)}
        if counts != {len(encoder) - 1}:
            raise ValueError(
                f"got {len(encoder)} encoder stages; expected {len(encoder) - 1} entries in "
                "`stride`, and as many decoder stages"
            )
        if self._continues_curves and any(step.bit_count() != 1 for step in self._strides):
            raise ValueError(f"`stride` is {self._strides}; expected powers of two")

    def _make_blocks(
        self, stages: list[Stage], options: BlockOptions, drop_path: float, is_decoder: bool
    ) -> list[dict[str, nn.Module]]:
        """The rate of drop path grows evenly from the finest grid to the coarsest."""
        rates = iter(torch.linspace(0, drop_path, sum(stage.depth for stage in stages)).tolist())
        made: list[dict[str, nn.Module]] = []
        for stage in stages:
            own = sorted((next(rates) for _ in range(stage.depth)), reverse=is_decoder)
            blocks = (Block(stage, options, *pair, self._conv_name) for pair in enumerate(own))
            made.append({f"block{index}": block for index, block in enumerate(blocks)})
        return made

    def _curves(self, given: SparseTensor, level: int) -> Curves:
        orders = self._orders
        if self.training and self._shuffles:
            orders = [orders[index] for index in torch.randperm(len(orders))]
        if not self._continues_curves or level == 0:
            return Curves(orders)
        return Curves(orders, given, sum(step.bit_length() - 1 for step in self._strides[:level]))

    def _pyramid(self, x: SparseTensor) -> list[SparseTensor]:
        """The encoder's result on each grid, the finest first; or the decoder's result alone."""
        curves = [self._curves(x, level) for level in range(len(self.enc))]
        x = self.embedding["stem"](x)
        levels = []
        for level, stage in enumerate(self.enc.values()):
            for module in stage.children():
                x = module(x, curves[level]) if isinstance(module, Block) else module(x)
            levels.append(x)
        for level, stage in reversed(list(enumerate(self.dec.values()))):
            up, *blocks = stage.children()
            x, skip = up(levels.pop(), levels.pop())
            for block in blocks:
                is_special = self._convolves_skip and block is blocks[0]
                x = block(x, curves[level], skip if is_special else None)
            levels.append(x)
        return levels

    def forward(self, x: SparseTensor) -> SparseTensor:
        *finer, x = self._pyramid(x)
        for level in reversed(finer):
            x = pt.cat([level, pt.Unpool()(x)])
        return x
