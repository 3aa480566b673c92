"""Modules for convolution over explicit neighbour lists."""

import math

import torch
from torch import Tensor, nn

from pumice.torch import ops


class _NeighborConv(nn.Module):
    """`weight` is [taps, in_channels, out_channels]."""

    # Set this on a layer to let a GPU round the factors of its float32 products to 10 bits.
    allow_tf32 = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        taps: int,
        *,
        normalize: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.normalize = normalize
        self.weight = nn.Parameter(torch.empty(taps, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.weight.shape[:2]))
        for parameter in self.parameters(recurse=False):
            nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        taps, in_channels, out_channels = self.weight.shape
        return f"{in_channels}, {out_channels}, taps={taps}, normalize={self.normalize}"

    def _add_bias(self, sums: Tensor) -> Tensor:
        return sums if self.bias is None else sums + self.bias.to(sums.dtype)


class NeighborConv(_NeighborConv):
    """`ops.sparse_conv` with its filters and a bias."""

    def forward(
        self,
        inp_features: Tensor,
        neighbors_index: Tensor,
        neighbors_kernel_index: Tensor,
        neighbors_row_splits: Tensor,
        *,
        neighbors_importance: Tensor | None = None,
        inp_importance: Tensor | None = None,
    ) -> Tensor:
        edges = neighbors_index, neighbors_kernel_index, neighbors_importance, neighbors_row_splits
        sums = ops.sparse_conv(
            self.weight,
            inp_features,
            inp_importance,
            *edges,
            self.normalize,
            allow_tf32=self.allow_tf32,
        )
        return self._add_bias(sums)


class NeighborConvTranspose(_NeighborConv):
    """`ops.sparse_conv_transpose` with its filters and a bias. To normalise, it needs one of the
    two `inp_neighbors_` arguments."""

    def forward(
        self,
        inp_features: Tensor,
        neighbors_index: Tensor,
        neighbors_kernel_index: Tensor,
        neighbors_row_splits: Tensor,
        *,
        neighbors_importance: Tensor | None = None,
        out_importance: Tensor | None = None,
        inp_neighbors_importance_sum: Tensor | None = None,
        inp_neighbors_row_splits: Tensor | None = None,
    ) -> Tensor:
        edges = neighbors_index, neighbors_kernel_index, neighbors_importance, neighbors_row_splits
        inputs = inp_features, None, inp_neighbors_importance_sum, inp_neighbors_row_splits
        sums = ops.sparse_conv_transpose(
            self.weight, out_importance, *inputs, *edges, self.normalize, allow_tf32=self.allow_tf32
        )
        return self._add_bias(sums)
