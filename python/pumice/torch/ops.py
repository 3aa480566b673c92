"""Ops without modules: attention, and `pumice.ops` on PyTorch's tensors, with gradients."""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pumice import ops
from pumice._engine import attention
from pumice._engine.autograd import run_layer
from pumice._engine.dispatch import uncompiled
from pumice._engine.layers import points_layer
from pumice._masks import refuse_masked
from pumice.ops import _lists, _search
from pumice.torch._boxes import rotated_iou, rotated_nms
from pumice.torch._calls import autocast, call
from pumice.torch._continuous_ops import continuous_conv, continuous_conv_transpose
from pumice.torch._point_ops import (
    ragged_to_dense,
    scatter_add,
    scatter_max,
    scatter_mean,
    segment_max,
    segment_mean,
    segment_sum,
    three_interpolate,
    trilinear_devoxelize,
    voxel_pooling,
)
from pumice.torch._tensor import SparseTensor
from pumice.torch._transformer_ops import is_serialized, rotary, serialize

__all__ = [
    "continuous_conv",
    "continuous_conv_transpose",
    "fixed_radius_search",
    "invert_neighbors_list",
    "knn_search",
    "patch_attention",
    "radius_search",
    "ragged_to_dense",
    "rotary",
    "rotated_iou",
    "rotated_nms",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "segment_max",
    "segment_mean",
    "segment_sum",
    "serialize",
    "sparse_conv",
    "sparse_conv_transpose",
    "three_interpolate",
    "trilinear_devoxelize",
    "voxel_pooling",
]


class Neighbors(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_distance: Tensor


class NeighborsWithTaps(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_distance: Tensor
    neighbors_kernel_index: Tensor


class InvertedNeighbors(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_attributes: Tensor


@uncompiled
def sparse_conv(
    filters: Tensor,
    inp_features: Tensor,
    inp_importance: Tensor | None,
    neighbors_index: Tensor,
    neighbors_kernel_index: Tensor,
    neighbors_importance: Tensor | None,
    neighbors_row_splits: Tensor,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: _lists.Method = "fused",
) -> Tensor:
    """As `pumice.ops.sparse_conv`. The importances get no gradient."""
    edges = neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance
    options = normalize, max_temp_mem_MB, allow_tf32, method
    return _convolve("neighbor_conv", inp_features, filters, (*edges, inp_importance), *options)


@uncompiled
def sparse_conv_transpose(
    filters: Tensor,
    out_importance: Tensor | None,
    inp_features: Tensor,
    inp_neighbors_index: Tensor | None,
    inp_neighbors_importance_sum: Tensor | None,
    inp_neighbors_row_splits: Tensor | None,
    neighbors_index: Tensor,
    neighbors_kernel_index: Tensor,
    neighbors_importance: Tensor | None,
    neighbors_row_splits: Tensor,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: _lists.Method = "fused",
) -> Tensor:
    """As `pumice.ops.sparse_conv_transpose`. The importances get no gradient."""
    edges = neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance
    lists = *edges, out_importance, inp_neighbors_importance_sum, inp_neighbors_row_splits
    options = normalize, max_temp_mem_MB, allow_tf32, method
    return _convolve("neighbor_conv_transpose", inp_features, filters, lists, *options)


@uncompiled
def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: Tensor,
    inp_neighbors_row_splits: Tensor,
    inp_neighbors_attributes: Tensor | None = None,
) -> InvertedNeighbors:
    """As `pumice.ops.invert_neighbors_list`."""
    invert = partial(ops.invert_neighbors_list, num_points)
    edges = inp_neighbors_index, inp_neighbors_row_splits, inp_neighbors_attributes
    return InvertedNeighbors(*call(invert, *edges))


@uncompiled
def fixed_radius_search(
    points: Tensor,
    queries: Tensor,
    radius: float,
    points_row_splits: Tensor | None = None,
    queries_row_splits: Tensor | None = None,
    **options: Any,
) -> NeighborsWithTaps:
    """As `pumice.ops.fixed_radius_search`, with the same options."""
    given = points, queries, radius, points_row_splits, queries_row_splits
    return NeighborsWithTaps(*call(ops.fixed_radius_search, *given, **options))


@uncompiled
def radius_search(
    points: Tensor,
    queries: Tensor,
    radii: Tensor,
    points_row_splits: Tensor | None = None,
    queries_row_splits: Tensor | None = None,
    **options: Any,
) -> Neighbors:
    """As `pumice.ops.radius_search`, with the same options."""
    given = points, queries, radii, points_row_splits, queries_row_splits
    return Neighbors(*call(_search.radius_search, *given, **options)[:3])


@uncompiled
def knn_search(
    points: Tensor,
    queries: Tensor,
    k: int,
    points_row_splits: Tensor | None = None,
    queries_row_splits: Tensor | None = None,
    **options: Any,
) -> Neighbors:
    """As `pumice.ops.knn_search`, with the same options."""
    given = points, queries, operator.index(k), points_row_splits, queries_row_splits
    return Neighbors(*call(_search.knn_search, *given, **options)[:3])


@uncompiled
def patch_attention(
    qkv: SparseTensor, order: Tensor, heads: int, patch_size: int, scale: float | None = None
) -> SparseTensor:
    """Softmax attention within each `patch_size` successive rows of an order.

    The channels are [3, heads, size], with a size of up to 64, and the result's are [heads, size].
    `order` is int32 [voxels]: the row at each position, with the batches in turn. Unless
    `serialize` made it, checking it waits for the device. No patch spans two batches, and a batch's
    last patch is filled up with the keys just before it. `scale` is `size ** -0.5` by default.
    """
    sites = qkv._sites
    if not is_serialized(order, qkv):
        attention.check_order(order, sites)
    out = attention.patch_attention(qkv.features, sites, order, heads, patch_size, scale)
    return qkv.with_features(out)


def _convolve(
    op: str,
    features: Tensor,
    filters: Tensor,
    lists: tuple[Any, ...],
    normalize: bool,
    megabytes: int,
    allow_tf32: bool,
    method: _lists.Method,
) -> Tensor:
    filters, rest = _as_tensor(filters), [None if x is None else _as_tensor(x) for x in lists]
    filters, features = autocast(filters, features)
    flags = {"normalize": bool(normalize), "allow_tf32": bool(allow_tf32)}
    count = 2 + len(rest)
    layer = points_layer(
        op, count, method=method, max_temp_mem_MB=operator.index(megabytes), **flags
    )
    return run_layer(features, layer, (None,) * count, (filters, *rest))[0][0]


def _as_tensor(array: Any) -> Tensor:
    if torch.is_tensor(array):
        return array
    refuse_masked(array)
    return torch.from_numpy(np.array(array))


def __dir__() -> list[str]:
    return __all__
