"""The convolution layers. Each has a `kernel` [z, y, x, in, out], a `bias` and an `offset`."""

from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from pumice.open3d.ml.torch import ops
from pumice.open3d.ml.torch._point_layers import (
    FixedRadiusSearch,
    RadiusSearch,
    Rows,
    values_and_splits,
)
from pumice.open3d.ml.torch.classes import RaggedTensor
from pumice.torch.ops import Neighbors, fixed_radius_search

Initializer: TypeAlias = Callable[[Tensor], Any]
Function: TypeAlias = Callable[[Tensor], Tensor]

_small_uniform = partial(nn.init.uniform_, a=-0.05, b=0.05)


class _Convolution(nn.Module):
    offset: Tensor

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: Function | None,
        use_bias: bool,
        normalize: bool,
        offset: Tensor | None,
        allow_tf32: bool,
    ) -> None:
        super().__init__()
        if not isinstance(kernel_size, Sized) or len(kernel_size) != 3:
            raise ValueError(f"kernel_size is {kernel_size}; expected three sizes")
        self.in_channels = in_channels
        self.filters = filters
        self.kernel_size = kernel_size
        self.activation = activation
        self.use_bias = use_bias
        self.normalize = normalize
        self.allow_tf32 = allow_tf32
        self.register_buffer("offset", torch.zeros(3) if offset is None else offset)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.filters}, kernel_size={list(self.kernel_size)}"

    def _add_parameters(
        self, kernel_initializer: Initializer, bias_initializer: Initializer
    ) -> None:
        self.kernel_initializer = kernel_initializer
        self.bias_initializer = bias_initializer
        self.kernel = nn.Parameter(torch.empty(*self.kernel_size, self.in_channels, self.filters))
        kernel_initializer(self.kernel)
        if self.use_bias:
            self.bias = nn.Parameter(torch.empty(self.filters))
            bias_initializer(self.bias)

    def _finish(self, sums: Tensor) -> Tensor:
        if self.use_bias:
            sums = sums + self.bias.to(sums.dtype)
        return sums if self.activation is None else self.activation(sums)


class ContinuousConv(_Convolution):
    """`ops.continuous_conv` over the points within half an extent of each output.

    `window_function` turns each neighbour's distance, as a share of the radius and squared for
    "L2", into its importance. `use_dense_layer_for_center` adds a linear layer of the inputs, which
    must then be the outputs too. `nns` holds the last search's result.
    """

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: Function | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = _small_uniform,
        bias_initializer: Initializer = nn.init.zeros_,
        align_corners: bool = True,
        coordinate_mapping: str = "ball_to_cube_radial",
        interpolation: str = "linear",
        normalize: bool = True,
        radius_search_ignore_query_points: bool = False,
        radius_search_metric: str = "L2",
        offset: Tensor | None = None,
        window_function: Function | None = None,
        use_dense_layer_for_center: bool = False,
        dense_kernel_initializer: Initializer = nn.init.xavier_uniform_,
        allow_tf32: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            in_channels, filters, kernel_size, activation, use_bias, normalize, offset, allow_tf32
        )
        self.align_corners = align_corners
        self.coordinate_mapping = coordinate_mapping
        self.interpolation = interpolation
        self.radius_search_ignore_query_points = radius_search_ignore_query_points
        self.radius_search_metric = radius_search_metric
        self.window_function = window_function
        self.use_dense_layer_for_center = use_dense_layer_for_center
        self.dense_kernel_initializer = dense_kernel_initializer
        has_window = window_function is not None
        search = radius_search_metric, radius_search_ignore_query_points, has_window
        self.fixed_radius_search = FixedRadiusSearch(*search)
        self.radius_search = RadiusSearch(*search, normalize_distances=has_window)
        # In this order, a seed gives the weights that it gives in Open3D.
        if use_dense_layer_for_center:
            self.dense = nn.Linear(in_channels, filters, bias=False)
            dense_kernel_initializer(self.dense.weight)
        self._add_parameters(kernel_initializer, bias_initializer)

    def forward(
        self,
        inp_features: Tensor,
        inp_positions: Tensor,
        out_positions: Tensor,
        extents: Tensor | float,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: ops.HashTable | None = None,
        user_neighbors_index: Tensor | None = None,
        user_neighbors_row_splits: Tensor | None = None,
        user_neighbors_importance: Tensor | None = None,
    ) -> Tensor:
        """`extents` is one number, or one for each output. The `user_` lists replace the search."""
        extents = torch.as_tensor(extents, dtype=inp_positions.dtype)
        if user_neighbors_index is None or user_neighbors_row_splits is None:
            edges = self._search(inp_positions, out_positions, extents)
        else:
            edges = user_neighbors_index, user_neighbors_importance, user_neighbors_row_splits
        sums = ops.continuous_conv(
            self.kernel,
            out_positions,
            extents.reshape(-1, 1) if extents.ndim < 2 else extents,
            self.offset,
            inp_positions,
            inp_features,
            inp_importance,
            *edges,
            self.align_corners,
            self.coordinate_mapping,
            self.normalize,
            self.interpolation,
            allow_tf32=self.allow_tf32,
        )
        if self.use_dense_layer_for_center:
            sums = sums + self.dense(inp_features)
        return self._finish(sums)

    def _search(
        self, inputs: Tensor, outputs: Tensor, extents: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """The neighbours' index, importance and row splits."""
        if extents.shape in ((), (1,)):
            radius = float(extents) / 2
            self.nns = self.fixed_radius_search(inputs, outputs, radius)
            unit = radius**2 if self.radius_search_metric == "L2" else radius
        elif extents.shape == (len(outputs),):
            self.nns = self.radius_search(inputs, outputs, extents.to(outputs.device) / 2)
            unit = 1
        else:
            raise ValueError(
                f"ContinuousConv: got extents of shape {list(extents.shape)}; expected a number "
                f"or [{len(outputs)}]"
            )
        index, splits, distances = self.nns
        window = self.window_function
        return index, None if window is None else window(distances / unit), splits


class _GridConvolution(_Convolution):
    """On a grid each neighbour has one tap, so these run as `sparse_conv`, which needs no
    interpolation."""

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: Function | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer = _small_uniform,
        bias_initializer: Initializer = nn.init.zeros_,
        normalize: bool = False,
        offset: Tensor | None = None,
        allow_tf32: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            in_channels, filters, kernel_size, activation, use_bias, normalize, offset, allow_tf32
        )
        if min(kernel_size) != max(kernel_size):
            raise ValueError(f"kernel_size is {kernel_size}; expected three equal sizes")
        if offset is None and kernel_size[0] % 2 == 0:
            self.offset -= 0.5
        self._add_parameters(kernel_initializer, bias_initializer)

    def _search(
        self, points: Rows, centres: Rows, voxel_size: Tensor | float
    ) -> tuple[Neighbors, Tensor]:
        """The points in the kernel round each centre, and their taps."""
        points, point_splits = values_and_splits(points)
        centres, centre_splits = values_and_splits(centres)
        if torch.as_tensor(voxel_size).numel() != 1 or not voxel_size > 0:
            raise ValueError(
                f"{type(self).__name__}: voxel_size is {voxel_size}; expected a positive number"
            )
        size, voxel_size = int(self.kernel_size[0]), float(voxel_size)
        index, splits, distances, taps = fixed_radius_search(
            points,
            centres - self.offset.to(centres.dtype) * voxel_size,
            0.51 * size * voxel_size,
            point_splits,
            centre_splits,
            metric="Linf",
            kernel_size=size,
            voxel_size=voxel_size,
        )
        return Neighbors(index, splits, distances), taps

    def _checked_features(self, *given: Rows) -> Tensor:
        """Takes the features, their positions and the outputs' positions."""
        name = type(self).__name__
        if len({isinstance(rows, RaggedTensor) for rows in given}) > 1:
            raise TypeError(
                f"{name}: got both tensors and ragged tensors; expected features and positions of "
                "one kind"
            )
        features, inputs, outputs = (values_and_splits(rows)[0] for rows in given)
        if inputs.shape[1:] != (3,) or outputs.shape[1:] != (3,):
            raise ValueError(
                f"{name}: got positions of shapes {list(inputs.shape)} and {list(outputs.shape)}; "
                "expected [points, 3]"
            )
        if features.shape != (len(inputs), self.in_channels):
            raise ValueError(
                f"{name}: got features of shape {list(features.shape)}; expected "
                f"[{len(inputs)}, {self.in_channels}], with a row for each input position"
            )
        return features

    def _output(self, sums: Tensor, positions: Rows) -> Rows:
        features = self._finish(sums)
        return positions._with_values(features) if isinstance(positions, RaggedTensor) else features


class SparseConv(_GridConvolution):
    """Convolution between two sets of points on one grid, as tensors or as ragged batches.

    `offset` moves the kernel, in voxels; by default it is 0, or -0.5 for an even size. `normalize`
    divides each output by its number of inputs. `nns` holds the last search's result.
    """

    def forward(
        self,
        inp_features: Rows,
        inp_positions: Rows,
        out_positions: Rows,
        voxel_size: Tensor | float,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: ops.HashTable | None = None,
    ) -> Rows:
        features = self._checked_features(inp_features, inp_positions, out_positions)
        self.nns, taps = self._search(inp_positions, out_positions, voxel_size)
        edges = self.nns.neighbors_index, taps, None, self.nns.neighbors_row_splits
        sums = ops.sparse_conv(
            self.kernel,
            features,
            inp_importance,
            *edges,
            self.normalize,
            allow_tf32=self.allow_tf32,
        )
        return self._output(sums, out_positions)


class SparseConvTranspose(_GridConvolution):
    """The transpose of `SparseConv`, whose kernel lies round each input. `normalize` divides each
    input by its number of outputs. `nns_inp` holds the last search's result."""

    def forward(
        self,
        inp_features: Rows,
        inp_positions: Rows,
        out_positions: Rows,
        voxel_size: Tensor | float,
        out_importance: Tensor | None = None,
        fixed_radius_search_hash_table: ops.HashTable | None = None,
    ) -> Rows:
        features = self._checked_features(inp_features, inp_positions, out_positions)
        self.nns_inp, taps = self._search(out_positions, inp_positions, voxel_size)
        outputs, input_splits, _ = self.nns_inp
        count = len(values_and_splits(out_positions)[0])
        index, splits, taps = ops.invert_neighbors_list(count, outputs, input_splits, taps)
        sums = ops.sparse_conv_transpose(
            self.kernel,
            out_importance,
            *(features, outputs, None, input_splits),
            *(index, taps, None, splits),
            self.normalize,
            allow_tf32=self.allow_tf32,
        )
        return self._output(sums, out_positions)
