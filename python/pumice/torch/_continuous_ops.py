"""Continuous convolution. Only the filters and the features get gradients."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from pumice._engine.dispatch import uncompiled
from pumice.ops import _continuous
from pumice.torch._calls import Rule, autocast, call, with_gradients


@uncompiled
def continuous_conv(
    filters: Tensor,
    out_positions: Tensor,
    extents: Tensor | float,
    offset: Tensor | Sequence[float] | None,
    inp_positions: Tensor,
    inp_features: Tensor,
    inp_importance: Tensor | None,
    neighbors_index: Tensor,
    neighbors_importance: Tensor | None,
    neighbors_row_splits: Tensor,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """As `pumice.ops.continuous_conv`."""
    filters, features = autocast(filters, inp_features)
    edges = neighbors_index, neighbors_importance, neighbors_row_splits
    given = filters, out_positions, extents, offset, inp_positions, features, inp_importance, *edges
    options = align_corners, coordinate_mapping, normalize, interpolation
    tail = *options, max_temp_mem_MB, allow_tf32
    rules = [
        (filters, _rule(_continuous.continuous_conv_backprop_filter, *tail)),
        (features, _rule(_continuous.continuous_conv_backprop_features, *tail)),
    ]
    (sums,) = call(_continuous.continuous_conv, *given, *tail)
    return with_gradients(sums, rules, *given)


@uncompiled
def continuous_conv_transpose(
    filters: Tensor,
    out_positions: Tensor,
    out_importance: Tensor | None,
    extents: Tensor | float,
    offset: Tensor | Sequence[float] | None,
    inp_positions: Tensor,
    inp_features: Tensor,
    inp_neighbors_index: Tensor | None,
    inp_neighbors_importance_sum: Tensor | None,
    inp_neighbors_row_splits: Tensor | None,
    neighbors_index: Tensor,
    neighbors_importance: Tensor | None,
    neighbors_row_splits: Tensor,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """As `pumice.ops.continuous_conv_transpose`."""
    filters, features = autocast(filters, inp_features)
    points = filters, out_positions, out_importance, extents, offset, inp_positions, features
    edges = neighbors_index, neighbors_importance, neighbors_row_splits
    lists = inp_neighbors_importance_sum, inp_neighbors_row_splits, *edges
    options = align_corners, coordinate_mapping, normalize, interpolation
    tail = *options, max_temp_mem_MB, allow_tf32
    rules = [
        (filters, _rule(_continuous.continuous_conv_transpose_backprop_filter, *tail)),
        (features, _rule(_continuous.continuous_conv_transpose_backprop_features, *tail)),
    ]
    op = _continuous.continuous_conv_transpose
    (sums,) = call(op, *points, inp_neighbors_index, *lists, *tail)
    return with_gradients(sums, rules, *points, *lists)


def _rule(backprop: Callable[..., Any], *options: Any) -> Rule:
    return lambda gradient, *saved: call(backprop, *saved, gradient, *options)[0]
