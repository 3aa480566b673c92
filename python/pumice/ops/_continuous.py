"""Convolution between points at any positions, with the arguments and formulas of Open3D-ML's ops.

The lists and importances are those of `sparse_conv`, but an edge has no tap of its own. It reads
`filters`, which is [z, y, x, in, out], at the place that its two positions give it.
"""

from operator import index
from typing import Literal, TypeAlias

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice._core import continuous as _core
from pumice._core.neighbors import Gathering, Neighbors
from pumice.ops._arguments import Array, member, optional
from pumice.ops._lists import scattering

CoordinateMapping: TypeAlias = Literal[
    "ball_to_cube_radial", "ball_to_cube_volume_preserving", "identity"
]
Interpolation: TypeAlias = Literal["linear", "linear_border", "nearest_neighbor"]


def continuous_conv(
    filters: Array,
    out_positions: Array,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """Each output's weighted sum of its inputs times the filter at their places around it.

    `extents` is the side of the filter's box, or the diameter of its ball: a number, one for each
    axis, or [outputs, 1 or 3]. `offset` shifts each place, in taps along x, y and z, unless
    `align_corners` puts the outer taps on the boundary. `normalize` divides an output by the sum of
    its edges' importance, unless that is 0. `max_temp_mem_MB` bounds the gathered features.
    """
    return _core.conv(
        asarray(filters),
        asarray(inp_features),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        Gathering(optional(inp_importance), bool(normalize)),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def continuous_conv_backprop_filter(
    filters: Array,
    out_positions: Array,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """The gradient of `continuous_conv` for its filters."""
    return _core.filter_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        Gathering(optional(inp_importance), bool(normalize)),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def continuous_conv_backprop_features(
    filters: Array,
    out_positions: Array,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_importance: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """The gradient of `continuous_conv` for its features."""
    return _core.feature_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        Gathering(optional(inp_importance), bool(normalize)),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def continuous_conv_transpose(
    filters: Array,
    out_positions: Array,
    out_importance: Array | None,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_neighbors_index: Array | None,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """Like `continuous_conv`, with the filter centred on each input, and extents for each input.

    The importances and `normalize` are those of `sparse_conv_transpose`. `inp_neighbors_index` is
    not read.
    """
    return _core.conv(
        asarray(filters),
        asarray(inp_features),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def continuous_conv_transpose_backprop_filter(
    filters: Array,
    out_positions: Array,
    out_importance: Array | None,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """The gradient of `continuous_conv_transpose` for its filters."""
    return _core.filter_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def continuous_conv_transpose_backprop_features(
    filters: Array,
    out_positions: Array,
    out_importance: Array | None,
    extents: Array,
    offset: Array | None,
    inp_positions: Array,
    inp_features: Array,
    inp_neighbors_importance_sum: Array | None,
    inp_neighbors_row_splits: Array | None,
    neighbors_index: Array,
    neighbors_importance: Array | None,
    neighbors_row_splits: Array,
    out_features_gradient: Array,
    align_corners: bool = False,
    coordinate_mapping: CoordinateMapping = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: Interpolation = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """The gradient of `continuous_conv_transpose` for its features."""
    return _core.feature_gradient(
        asarray(filters),
        asarray(inp_features),
        asarray(out_features_gradient),
        _edges(neighbors_index, neighbors_row_splits, neighbors_importance),
        _placement(
            out_positions,
            inp_positions,
            extents,
            offset,
            coordinate_mapping,
            interpolation,
            align_corners,
        ),
        scattering(
            out_importance, normalize, inp_neighbors_importance_sum, inp_neighbors_row_splits
        ),
        _core.Options(index(max_temp_mem_MB), bool(allow_tf32)),
    )


def _edges(inputs: Array, splits: Array, importance: Array | None) -> Neighbors:
    return Neighbors(asarray(inputs), optional(None), asarray(splits), optional(importance))


def _placement(
    outputs: Array,
    inputs: Array,
    extents: Array,
    offset: Array | None,
    mapping: CoordinateMapping,
    interpolation: Interpolation,
    align_corners: bool,
) -> _core.Placement:
    return _core.Placement(
        asarray(outputs),
        asarray(inputs),
        asarray(extents),
        optional(offset),
        member(_core.CoordinateMapping, "coordinate_mapping", mapping),
        member(_core.Interpolation, "interpolation", interpolation),
        bool(align_corners),
    )
