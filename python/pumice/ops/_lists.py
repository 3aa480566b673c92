"""Convolution over explicit neighbour lists, with the arguments and formulas of Open3D-ML's ops.

Output o owns the edges from `neighbors_row_splits[o]` up to `[o + 1]`. Edge e reads the input
`neighbors_index[e]` through the tap `neighbors_kernel_index[e]`, scaled by
`neighbors_importance[e]`. `filters` is [..., in, out]. An importance that is None or empty is all
ones.
"""

from operator import index
from typing import Literal, NamedTuple, TypeAlias

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import neighbors as _core
from pumice.ops._arguments import Array, member, optional

Method: TypeAlias = Literal["fused", "im2col"]


def sparse_conv(
    filters: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """Each output's weighted sum of its inputs times their taps' filters.

    `normalize` divides an output by the sum of its edges' importance, unless that is 0. The
    "im2col" method gathers columns within `max_temp_mem_MB`; the fused one needs none.
    """
    return _core.conv(
        asarray(filters),
        asarray(inp_features),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        _core.Gathering(optional(inp_importance), bool(normalize)),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def sparse_conv_backprop_filter(
    filters: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """The gradient of `sparse_conv` for its filters."""
    return _core.filter_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        _core.Gathering(optional(inp_importance), bool(normalize)),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def sparse_conv_backprop_features(
    filters: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """The gradient of `sparse_conv` for its features."""
    return _core.feature_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        _core.Gathering(optional(inp_importance), bool(normalize)),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def sparse_conv_transpose(
    filters: Array,
    out_importance: Array | None,
    inp_features: Array,
    inp_neighbors_index: Array | None,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """Like `sparse_conv`, with an importance for each output, and normalised for each input.

    `normalize` divides an input by its importance sum, or without one by the length of its row in
    `inp_neighbors_row_splits`, unless that is 0. `inp_neighbors_index` is not read.
    """
    return _core.conv(
        asarray(filters),
        asarray(inp_features),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def sparse_conv_transpose_backprop_filter(
    filters: Array,
    out_importance: Array | None,
    inp_features: Array,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """The gradient of `sparse_conv_transpose` for its filters."""
    return _core.filter_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def sparse_conv_transpose_backprop_features(
    filters: Array,
    out_importance: Array | None,
    inp_features: Array,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
    *,
    method: Method = "fused",
) -> Tensor:
    """The gradient of `sparse_conv_transpose` for its features."""
    return _core.feature_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _options(method, max_temp_mem_MB, allow_tf32),
    )


def fill_column(
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    num_kernel_elements: int,
    begin: int,
    end: int,
    normalize: bool = False,
) -> Tensor:
    """The im2col matrix of `sparse_conv`, [end - begin, taps * channels], for these outputs.

    It goes to the current stream and does not wait. A bad edge is skipped, and raises at the next
    synchronisation or read.
    """
    return _core.columns(
        asarray(inp_features),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        index(num_kernel_elements),
        index(begin),
        index(end),
        _core.Gathering(optional(inp_importance), bool(normalize)),
    )


def fill_column_transpose(
    inp_features: Array,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_kernel_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    num_kernel_elements: int,
    begin: int,
    end: int,
    normalize: bool = False,
) -> Tensor:
    """Like `fill_column`, for `sparse_conv_transpose`."""
    return _core.columns(
        asarray(inp_features),
        _edges(neighbors_index, neighbors_kernel_index, neighbors_row_splits, neighbors_importance),
        index(num_kernel_elements),
        index(begin),
        index(end),
        scattering(None, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits),
    )


class _Inverted(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_attributes: Tensor


def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: Array,
    inp_neighbors_row_splits: Array,
    inp_neighbors_attributes: Array | None = None,
) -> _Inverted:
    """The same edges, owned by their `num_points` inputs. Each row keeps the given order."""
    lists = asarray(inp_neighbors_index), asarray(inp_neighbors_row_splits)
    return _Inverted(*_core.invert(index(num_points), *lists, optional(inp_neighbors_attributes)))


def _edges(inputs: Array, taps: Array, splits: Array, importance: Array | None) -> _core.Neighbors:
    return _core.Neighbors(asarray(inputs), asarray(taps), asarray(splits), optional(importance))


def scattering(
    importance: Array | None, normalize: bool, sums: Array | None, splits: Array | None
) -> _core.Scattering:
    return _core.Scattering(optional(importance), bool(normalize), optional(sums), optional(splits))


def _options(method: Method, megabytes: int, allow_tf32: bool) -> _core.Options:
    return _core.Options(member(_core.Method, "method", method), index(megabytes), bool(allow_tf32))
