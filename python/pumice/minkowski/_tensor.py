"""Sparse tensors and tensor fields."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pumice._engine import cells as cell_ops
from pumice._engine import layers
from pumice._engine.cells import Distinct
from pumice._engine.deferred import Held
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, make_sites
from pumice.minkowski._features import (
    Features,
    Operation,
    check_features,
    check_same_manager,
    check_same_rows,
)
from pumice.minkowski._manager import CoordinateManager, default_manager
from pumice.minkowski._options import SparseTensorQuantizationMode as Mode
from pumice.minkowski._rows import CoordinateMapKey, Field, Grid, complete, list_corners

if TYPE_CHECKING:
    from typing_extensions import Self

_POOLINGS = {Mode.UNWEIGHTED_AVERAGE: "average", Mode.UNWEIGHTED_SUM: "sum", Mode.MAX_POOL: "max"}


class SparseTensor(Features):
    """Features at integer coordinates [rows, 1 + dimension], batch first, or on the voxels of a
    key. Rows with one coordinate are merged as `quantization_mode` says, in order of appearance."""

    _rows: Grid
    # How the rows that it was given were merged, if any were.
    _merge: Distinct | None = None

    @uncompiled
    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Any = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.RANDOM_SUBSAMPLE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        self.quantization_mode = Mode(quantization_mode)
        features, coordinates, self._manager = _check_arguments(
            features, coordinates, coordinate_map_key, coordinate_manager, device
        )
        if coordinates is None:
            self._rows = self._manager._grid(coordinate_map_key)
        else:
            stride = self._manager._to_stride(tensor_stride)
            self._rows, self._merge = self._manager._insert(coordinates, stride)
            features = _quantize(features, self._merge, self.quantization_mode)
        self._held = self._check_rows(features)
        if requires_grad is not None:
            features.requires_grad_(requires_grad)

    coordinate_map_key = Features.coordinate_key

    @property
    def unique_index(self) -> Tensor:
        return complete(self._merge, self._rows).rows

    @property
    def inverse_mapping(self) -> Tensor:
        return complete(self._merge, self._rows).inverse

    @uncompiled
    def dense(
        self,
        shape: Sequence[int] | None = None,
        min_coordinate: Any = None,
        contract_stride: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """[batch, channels, *size], the least coordinate, and the tensor stride. The grid starts at
        `min_coordinate`, and by default at 0."""
        cells, least = self._shifted(
            0 if min_coordinate is None else min_coordinate, contract_stride
        )
        if min_coordinate is None and len(cells) > 0:
            least = self.C[:, 1:].amin(0, keepdim=True)
            if (least < 0).any():
                raise ValueError(f"dense: the least coordinate is {least[0].tolist()}; give it")
        if shape is None and len(cells) == 0:
            raise ValueError("dense: the tensor is empty, so it needs a shape")
        size = (cells.amax(0) + 1).tolist() if shape is None else [shape[0], *shape[2:]]
        dense = layers.to_dense(self.F, make_sites(cells, size[1:]), size[0], True)
        return dense, least, torch.tensor(self.tensor_stride, dtype=torch.int32)

    def sparse(
        self,
        min_coords: Tensor | None = None,
        max_coords: Tensor | None = None,
        contract_coords: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A tensor in PyTorch's COO layout, its first coordinate, and the tensor stride."""
        stride = torch.tensor(self.tensor_stride, dtype=torch.int32)
        start = self.C[:, 1:].amin(0) if min_coords is None else min_coords
        cells, least = self._shifted(start, contract_coords)
        unit = stride.to(least.device) if contract_coords else 1
        size = (cells.amax(0) + 1).tolist()
        if max_coords is not None:
            size[1:] = ((max_coords.to(least.device) - least) // unit + 1)[0].tolist()
        shape = *size, self.F.shape[1]
        sparse = torch.sparse_coo_tensor(cells.T, self.F, shape, check_invariants=True)
        return sparse, least // unit, stride

    @uncompiled
    def features_at_coordinates(self, query_coordinates: Tensor) -> Tensor:
        """Interpolates linearly. Cells without a voxel count as zero."""
        return layers.gather_rows(self.F, *self._rows.find_corners(query_coordinates))

    def interpolate(self, X: "TensorField") -> "TensorField":
        return X._with(self.features_at_coordinates(X.C))

    @uncompiled
    def slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """Gives each point that `X` was made of the features of its voxel."""
        check_same_manager([self, X])
        if isinstance(X, TensorField):
            if X._rows.merges.get(self._rows.name, ()) is None:
                return X._with(self.F.clone())
            return X._with(_take_rows(self.F, X._rows.find_rows(self._rows)))
        check_same_rows([self, X])
        rows, manager = X.inverse_mapping, self._manager
        features = self.F.clone() if X._merge is None else _take_rows(self.F, rows)
        return TensorField(features, self.C[rows], coordinate_manager=manager)

    def cat_slice(self, X: "TensorField | SparseTensor") -> "TensorField":
        """`slice`, followed by the channels of `X`."""
        sliced = self.slice(X)
        own = X.slice(X) if isinstance(X, SparseTensor) else X
        return sliced._with(torch.cat([sliced.F, own.F], 1))

    def _with(self, features: Held) -> "Self":
        tensor = object.__new__(SparseTensor)
        tensor._held, tensor._rows, tensor._manager = features, self._rows, self._manager
        return tensor  # type: ignore[return-value]

    def _shifted(self, start: Any, contracts: bool) -> tuple[Tensor, Tensor]:
        """The coordinates from `start` on, and that as [1, dimension]."""
        least = torch.as_tensor(start).to(self.C).reshape(1, -1).expand(1, self.D)
        shifted = self.C - torch.nn.functional.pad(least, (1, 0))
        return cell_ops.to_cells(shifted, self._rows.stride) if contracts else shifted, least

    @uncompiled
    def _combine(self, other: Any, operation: Operation) -> "Self":
        if not isinstance(other, SparseTensor) or other._rows is self._rows:
            return super()._combine(other, operation)
        if operation is operator.sub:
            other, operation = other._with(-other.F), operator.add
        if operation is operator.add:
            return unite([self, other])  # type: ignore[return-value]
        check_same_manager([self, other])
        key = CoordinateMapKey(1 + self.D)
        own, others = self._manager.union_map([self.coordinate_key, other.coordinate_key], key)
        grid = self._manager._grid(key)
        # Where the other has no voxel, the features stay as they are.
        features = layers.scatter_rows(self.F, own[1, :, None], grid.sites.rows)
        features = features.index_copy(0, others[1], operation(features[others[1]], other.F))
        return assemble(features, grid, self._manager)  # type: ignore[return-value]

    def _find_sites(self) -> Sites:
        return self._rows.sites


class TensorField(Features):
    """Features at points [rows, 1 + dimension], batch first, whose coordinates may be floats."""

    _rows: Field

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Any = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: Mode = Mode.UNWEIGHTED_AVERAGE,
        allocator_type: Any = None,
        minkowski_algorithm: Any = None,
        requires_grad: bool | None = None,
        device: Any = None,
    ) -> None:
        self.quantization_mode = Mode(quantization_mode)
        features, coordinates, self._manager = _check_arguments(
            features, coordinates, coordinate_field_map_key, coordinate_manager, device
        )
        if coordinates is not None:
            coordinate_field_map_key = self._manager.insert_field(coordinates, tensor_stride)
        self._rows = self._manager._field(coordinate_field_map_key)
        self._held = self._check_rows(features)
        if requires_grad is not None:
            features.requires_grad_(requires_grad)

    coordinate_field_map_key = Features.coordinate_key

    @uncompiled
    def sparse(
        self,
        tensor_stride: Any = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: Mode | None = None,
    ) -> SparseTensor:
        """Merges the points of each voxel. With a key, the voxels are that key's."""
        mode = self.quantization_mode if quantization_mode is None else Mode(quantization_mode)
        manager, field = self._manager, self._rows
        if coordinate_map_key is None:
            grid = manager._voxelize(field, manager._to_stride(tensor_stride))
        else:
            grid = manager._grid(coordinate_map_key)
        if grid.name in field.merges:
            return assemble(_quantize(self.F, field.merges[grid.name], mode), grid, manager)
        rows, count = field.find_rows(grid), grid.sites.rows
        if mode is not Mode.RANDOM_SUBSAMPLE:
            return assemble(_pool(self.F, rows, count, mode), grid, manager)
        # A voxel without a point gets a number past the last, which gathers nothing.
        points = torch.arange(len(rows), device=rows.device)
        first = rows.new_full((1 + count,), len(rows)).scatter_reduce(0, rows + 1, points, "amin")
        return assemble(layers.gather_rows(self.F, first[1:, None]), grid, manager)

    @uncompiled
    def splat(self) -> SparseTensor:
        """Shares each point's features among the corners of its cell, by linear weights."""
        stride = (1,) * self.D
        grid, _ = self._manager._insert_cells(list_corners(self.C, stride).flatten(0, 1), stride)
        rows, weights = grid.find_corners(self.C)
        features = layers.scatter_rows(self.F, rows, grid.sites.rows, weights)
        return assemble(features, grid, self._manager)

    @uncompiled
    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """Each point's row among that key's voxels, or -1."""
        return self._rows.find_rows(self._manager._grid(sparse_tensor_map_key))

    def _with(self, features: Held) -> "Self":
        field = object.__new__(type(self))
        vars(field).update(vars(self), _held=features)
        return field

    def _find_sites(self) -> Sites:
        if self._rows.sites.coordinates.may_repeat:
            raise ValueError(
                "export: several of the TensorField's points lie in one voxel; a file's input is "
                "voxels, so give one point for each"
            )
        return self._rows.sites


def assemble(features: Held, grid: Grid, manager: CoordinateManager) -> SparseTensor:
    tensor = object.__new__(SparseTensor)
    tensor._held, tensor._rows, tensor._manager = features, grid, manager
    return tensor


def unite(tensors: Sequence[SparseTensor]) -> SparseTensor:
    """The sum on the union of the voxels, which is sorted."""
    check_same_manager(tensors)
    manager = tensors[0]._manager
    stride, (sites, *others) = manager._in_one_unit([tensor._rows for tensor in tensors])
    total = tensors[0].F
    for tensor, own in zip(tensors[1:], others, strict=True):
        total, sites = layers.merge(total, sites, tensor.F, own)
    return assemble(total, manager._add(stride, "merge", sites), manager)


def _check_arguments(
    features: Tensor,
    coordinates: Tensor | None,
    key: CoordinateMapKey | None,
    manager: CoordinateManager | None,
    device: Any,
) -> tuple[Tensor, Tensor | None, CoordinateManager]:
    for name, given in (("features", features), ("coordinates", coordinates)):
        if not isinstance(given, Tensor) and (given is not None or name == "features"):
            raise TypeError(f"the {name} are a {type(given).__name__}; expected a torch.Tensor")
    features = features if device is None else features.to(device)
    if coordinates is None and key is not None and manager is not None:
        return features, None, manager
    if coordinates is None or key is not None:
        raise ValueError("expected either coordinates, or a key and its coordinate_manager")
    if coordinates.ndim != 2:
        raise ValueError(f"got coordinates of shape {list(coordinates.shape)}; expected 2 axes")
    check_features(features, len(coordinates))
    manager = manager or default_manager(coordinates.shape[1] - 1)
    return features, coordinates.to(features.device), manager


def _quantize(features: Tensor, merge: Distinct | None, mode: Mode) -> Tensor:
    if merge is None:
        return features
    if mode is Mode.RANDOM_SUBSAMPLE:
        return features[merge.rows]
    return _pool(features, merge.inverse, len(merge.rows), mode)


def _pool(features: Tensor, rows: Tensor, count: int, mode: Mode) -> Tensor:
    if mode not in _POOLINGS:
        raise ValueError(f"some coordinates repeat, and {mode.name} does not merge them")
    return layers.scatter_rows(features, rows[:, None], count, None, _POOLINGS[mode])


def _take_rows(features: Tensor, rows: Tensor) -> Tensor:
    """The row -1 is zeros."""
    if features.is_floating_point():
        return layers.gather_rows(features, rows[:, None])
    return torch.nn.functional.pad(features, (0, 0, 0, 1))[rows]
