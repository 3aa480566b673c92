"""Small helpers. `collate`, `quantize` and `tensor_cache` are modules of their own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pumice._engine import layers
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import make_sites, per_axis

__all__ = ["make_divisible", "make_ntuple", "make_tensor", "to_dense"]


def make_ntuple(x: Any, ndim: int) -> tuple[int, ...]:
    return per_axis("a size", x.flatten().tolist() if isinstance(x, Tensor) and x.ndim else x, ndim)


def make_tensor(x: Sequence[Any], dtype: torch.dtype, device: Any) -> Tensor:
    return torch.tensor(x, dtype=dtype, device=device)


def make_divisible(x: int, divisor: int) -> int:
    return -(-x // divisor) * divisor


@uncompiled
def to_dense(feats: Tensor, coords: Tensor, spatial_range: Sequence[int]) -> Tensor:
    """[batch, x, y, z, channels], for coords with the batch first."""
    batches, *extent = map(int, spatial_range)
    return layers.to_dense(feats, make_sites(coords, extent), batches, False)
