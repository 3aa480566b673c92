"""Attention within patches of serialized voxels."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor

from pumice._engine.autograd import run_layer
from pumice._engine.graph import Layer
from pumice._engine.layers import autocast_dtype
from pumice._engine.sites import Sites


@functools.lru_cache(256)
def _layer(heads: int, patch_size: int, scale: float | None) -> Layer:
    attributes: dict[str, Any] = {"heads": heads, "patch_size": patch_size}
    attributes |= {} if scale is None else {"scale": scale}
    return Layer("patch_attention", attributes, inputs=("voxels", "points"), output_count=2)


def patch_attention(
    qkv: Tensor, sites: Sites, order: Tensor, heads: int, patch_size: int, scale: float | None
) -> Tensor:
    """Trusts `order`, which is int32. If it is no permutation, some rows are left unset."""
    if (dtype := autocast_dtype(qkv)) is not None and qkv.dtype != dtype:
        qkv = qkv.to(dtype)
    sizes = operator.index(heads), operator.index(patch_size)
    layer = _layer(*sizes, None if scale is None else float(scale))
    return run_layer(qkv, layer, (sites, None), (order,))[0][0]


def check_order(order: Tensor, sites: Sites) -> None:
    """Waits for the device."""
    with torch._C.DisableTorchFunction():  # To `export`, the check is no part of the model.
        if order.dtype != torch.int32 or order.shape != (sites.rows,):
            raise ValueError(
                f"patch_attention: the order is {order.dtype} {list(order.shape)}; expected "
                f"torch.int32 [{sites.rows}]"
            )
        rows = torch.arange(sites.rows, dtype=torch.int32, device=order.device)
        if not torch.equal(order.sort().values, rows):
            raise ValueError("patch_attention: the order must list each row exactly once")
        if (sites.copy_indices()[:, 0].to(order.device)[order].diff() < 0).any():
            raise ValueError("patch_attention: the order must list the batches in turn")
