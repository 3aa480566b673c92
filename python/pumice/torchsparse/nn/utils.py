"""Helpers for writing layers."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pumice.torchsparse.tensor import SparseTensor
from pumice.torchsparse.utils import make_ntuple

__all__ = ["fapply", "get_kernel_offsets"]


def fapply(
    input: SparseTensor, fn: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> SparseTensor:
    """`fn` of the features, on the same voxels."""
    if not isinstance(input, SparseTensor):
        raise TypeError(f"got a {type(input).__name__}; expected a SparseTensor")
    return input._with(fn(input.feats, *args, **kwargs))


def get_kernel_offsets(
    size: Any, stride: Any = 1, dilation: Any = 1, device: Any = "cpu"
) -> Tensor:
    """int32 [taps, 3]. If the taps are odd in number x is fastest, and otherwise z."""
    sizes, strides, dilations = (make_ntuple(each, 3) for each in (size, stride, dilation))
    spans = [
        [(tap - (count - 1) // 2) * step * gap for tap in range(count)]
        for count, step, gap in zip(sizes, strides, dilations, strict=True)
    ]
    order = slice(None, None, -1 if math.prod(sizes) % 2 else 1)
    offsets = [offset[order] for offset in itertools.product(*spans[order])]
    return torch.tensor(offsets, dtype=torch.int32, device=device)
