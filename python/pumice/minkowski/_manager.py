"""Coordinate managers, which hold lists of voxels and of points by key."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from pumice._engine import cells as cell_ops
from pumice._engine.cells import Distinct, batch_first
from pumice._engine.dispatch import uncompiled
from pumice._engine.sites import Sites, Window, make_sites, per_axis
from pumice.minkowski._kernel import KernelGenerator, list_offsets
from pumice.minkowski._options import MinkowskiAlgorithm, RegionType, SparseTensorOperationMode
from pumice.minkowski._rows import (
    CoordinateMapKey,
    Field,
    Grid,
    Name,
    Rows,
    Stride,
    complete,
    floor_cells,
    to_int32,
)

Kind = TypeVar("Kind", bound=Rows)


class CoordinateManager:
    """Holds every list of voxels that the layers make of a network's inputs, by key."""

    def __init__(
        self,
        D: int = 0,
        num_threads: int = -1,
        coordinate_map_type: Any = None,
        allocator_type: Any = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
    ) -> None:
        if D not in (1, 2, 3, 4):
            raise ValueError(f"got coordinates with {D} axes after the batch; expected 1 to 4")
        self.D = D
        self.minkowski_algorithm = minkowski_algorithm or MinkowskiAlgorithm.DEFAULT
        self._grids: dict[Name, Grid] = {}
        self._fields: dict[Name, Field] = {}

    @uncompiled
    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: Any = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, Distinct]:
        grid, merge = self._insert(coordinates, self._to_stride(tensor_stride), string_id)
        return grid.key, complete(merge, grid)

    def insert_field(
        self, coordinates: Tensor, tensor_stride: Any, string_id: str = ""
    ) -> CoordinateMapKey:
        self._check_shape(coordinates)
        name = _unused(self._fields, self._to_stride(tensor_stride), string_id)
        self._fields[name] = Field(name, coordinates)
        return self._fields[name].key

    @uncompiled
    def field_to_sparse_insert_and_map(
        self,
        field_map_key: CoordinateMapKey,
        sparse_tensor_stride: Any,
        sparse_tensor_string_id: str = "",
    ) -> tuple[CoordinateMapKey, Distinct]:
        field, stride = self._field(field_map_key), self._to_stride(sparse_tensor_stride)
        grid = self._voxelize(field, stride, sparse_tensor_string_id)
        return grid.key, complete(field.merges[grid.name], grid)

    def exists_field_to_sparse(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> bool:
        return sparse_map_key._name in self._field(field_map_key).merges

    def field_to_sparse_keys(self, field_map_key: CoordinateMapKey) -> list[CoordinateMapKey]:
        return [CoordinateMapKey(*name) for name in self._field(field_map_key).merges]

    def get_field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> Distinct:
        field, grid = self._field(field_map_key), self._grid(sparse_map_key)
        if grid.name not in field.merges:
            raise ValueError(f"'{sparse_map_key}' was not made of this field's points")
        return complete(field.merges[grid.name], grid)

    @uncompiled
    def field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The voxels' rows and the points' rows, for each point that lies in one of the voxels."""
        return _pairs(self._field(field_map_key).find_rows(self._grid(sparse_map_key)))

    @uncompiled
    def stride(
        self, coordinate_map_key: CoordinateMapKey, stride: Any, string_id: str = ""
    ) -> CoordinateMapKey:
        steps, ones = self._to_stride(stride), (1,) * self.D
        window = Window("strided", steps, steps, (0,) * self.D, ones, by_cells=True)
        return self._coarsen(self._grid(coordinate_map_key), window, string_id).key

    @uncompiled
    def origin(self) -> CoordinateMapKey:
        return self._origin().key

    origin_field = origin

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        rows: int = self._grid(coordinate_map_key).sites.rows
        return rows

    def get_coordinates(self, coords_key_or_tensor_strides: Any) -> Tensor:
        return self._grid(coords_key_or_tensor_strides).coordinates.clone()

    def get_coordinate_field(self, coords_key_or_tensor_strides: Any) -> Tensor:
        return self._field(coords_key_or_tensor_strides).coordinates.to(torch.float32, copy=True)

    @uncompiled
    def number_of_unique_batch_indices(self) -> int:
        every = [*self._grids.values(), *self._fields.values()]
        batches = [rows.sites.copy_indices()[:, 0] for rows in every if 0 not in rows.stride]
        return len(torch.unique(torch.cat(batches))) if batches else 0

    def get_unique_coordinate_map_key(self, tensor_stride: Any) -> CoordinateMapKey:
        return CoordinateMapKey(*_unused(self._grids, self._to_stride(tensor_stride), "unique"))

    @uncompiled
    def kernel_map(
        self,
        in_key: Any,
        out_key: Any,
        stride: Any = 1,
        kernel_size: Any = 3,
        dilation: Any = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each tap that links any rows, int32 [2, pairs]: the inputs, then the outputs."""
        kernel = KernelGenerator(
            kernel_size, stride, dilation, False, region_type, region_offset, dimension=self.D
        )
        step = -1 if is_transpose else 1
        fine, coarse = [self._grid(in_key), self._grid(out_key)][::step]
        if is_pool and kernel.kernel_size == kernel.kernel_stride:
            return {0: torch.stack(self.stride_map(fine.key, coarse.key)[::step]).int()}
        corners = cell_ops.to_cells(coarse.coordinates, fine.stride)
        offsets = corners.new_tensor([(0, *offset) for offset in list_offsets(kernel)])
        offsets *= batch_first(tuple(kernel.kernel_dilation), offsets)
        found = map(_pairs, fine.sites.find(corners + offsets[:, None]))
        return {tap: torch.stack(x[::step]).int() for tap, x in enumerate(found) if len(x[0])}

    get_kernel_map = kernel_map

    @uncompiled
    def origin_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """The batches' numbers, and the rows of each."""
        return self._split_batches(self._grid(key))

    @uncompiled
    def origin_field_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        return self._split_batches(self._field(key))

    @uncompiled
    def stride_map(
        self, in_key: CoordinateMapKey, stride_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The fine rows, and the coarse row that holds each."""
        coarse = self._grid(stride_key)
        cells = floor_cells(self._grid(in_key).coordinates, coarse.stride)
        return _pairs(coarse.sites.find(cells))[::-1]

    @uncompiled
    def union_map(
        self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey
    ) -> list[Tensor]:
        """Sets `out_key` to the union. For each input, [2, rows]: its rows, then the union's."""
        stride, parts = self._in_one_unit([self._grid(key) for key in in_keys])
        listed = [part.copy_indices() for part in parts]
        union = self._add(stride, "merge", make_sites(torch.unique(torch.cat(listed), dim=0), []))
        out_key.set_key(union.name)
        return [torch.stack(_pairs(union.sites.find(cells))[::-1]) for cells in listed]

    @uncompiled
    def interpolation_map_weight(
        self, key: CoordinateMapKey, samples: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each pair of a sample and a voxel at a corner of its cell: the voxel's row, the
        sample's row, and the weight."""
        rows, weights = self._grid(key).find_corners(samples)
        exists = rows >= 0
        return rows[exists], exists.nonzero()[:, 0].int(), weights[exists]

    def __repr__(self) -> str:
        sizes = [f"'{grid.key}': {grid.sites.rows}" for grid in self._grids.values()]
        return f"CoordinateManager({', '.join(sizes)})"

    def _to_stride(self, stride: Any) -> Stride:
        steps = per_axis("tensor_stride", stride, self.D)
        if min(steps) < 1:
            raise ValueError(f"got the stride {list(steps)}; expected at least 1")
        return steps

    def _check_shape(self, coordinates: Tensor) -> None:
        if coordinates.shape[1:] != (1 + self.D,):
            raise ValueError(
                f"got coordinates of shape {list(coordinates.shape)}; expected "
                f"[rows, {1 + self.D}], batch first"
            )

    def _grid(self, key_or_stride: Any) -> Grid:
        return self._look_up(self._grids, key_or_stride)

    def _field(self, key_or_stride: Any) -> Field:
        return self._look_up(self._fields, key_or_stride)

    def _look_up(self, known: dict[Name, Kind], wanted: Any) -> Kind:
        if isinstance(wanted, CoordinateMapKey):
            found = known.get(wanted._name or ((), ""))
        else:
            stride = per_axis("tensor_stride", wanted, self.D)
            found = next((rows for rows in known.values() if rows.stride == stride), None)
        if found is None:
            raise ValueError(f"this coordinate manager has no '{wanted}'")
        return found

    def _add(self, stride: Stride, text: str, sites: Sites) -> Grid:
        name = _unused(self._grids, stride, text)
        grid = self._grids[name] = Grid(name, sites)
        return grid

    def _insert(
        self, coordinates: Tensor, stride: Stride, text: str = ""
    ) -> tuple[Grid, Distinct | None]:
        self._check_shape(coordinates)
        return self._insert_cells(cell_ops.to_cells(to_int32(coordinates), stride), stride, text)

    def _insert_cells(
        self, cells: Tensor, stride: Stride, text: str = ""
    ) -> tuple[Grid, Distinct | None]:
        """The second is None if no cell repeats."""
        sites, merge = make_sites(cells, []), None
        if sites.coordinates.may_repeat:
            merge = cell_ops.number_distinct(sites.find(cells))
            sites = make_sites(cells[merge.rows], [])
        return self._add(stride, text, sites), merge

    def _voxelize(self, field: Field, stride: Stride, text: str = "") -> Grid:
        grid, field.merges[grid.name] = self._insert_cells(field.cells(stride), stride, text)
        return grid

    def _coarsen(self, grid: Grid, window: Window, text: str = "") -> Grid:
        """The cells that hold the grid's voxels, unless the key for those is taken already."""
        name = tuple(map(int.__mul__, grid.stride, window.stride)), text or grid.name[1]
        return self._grids.get(name) or self._add(*name, grid.sites.after(window))

    def _in_one_unit(self, grids: Sequence[Grid]) -> tuple[Stride, list[Sites]]:
        """The least stride, and each grid's voxels in that."""
        stride = tuple(map(min, zip(*(grid.stride for grid in grids), strict=True)))
        return stride, [
            grid.sites
            if grid.stride == stride
            else make_sites(cell_ops.to_cells(grid.coordinates, stride), [])
            for grid in grids
        ]

    def _list_sites(self) -> list[Sites]:
        return [rows.sites for rows in [*self._grids.values(), *self._fields.values()]]

    def _count_batches(self) -> int:
        return max((sites.coordinates.batch_limit for sites in self._list_sites()), default=0)

    def _origin(self) -> Grid:
        name, batches = ((0,) * self.D, ""), self._count_batches()
        if name not in self._grids or self._grids[name].sites.rows != batches:
            device = next((sites.coordinates.device for sites in self._list_sites()), "cpu")
            numbers = torch.arange(batches, dtype=torch.int32, device=device)
            cells = torch.nn.functional.pad(numbers[:, None], (0, self.D))
            self._grids[name] = Grid(name, make_sites(cells, []))
        return self._grids[name]

    def _split_batches(self, rows: Rows) -> tuple[Tensor, list[Tensor]]:
        parts = rows.split_batches(self._count_batches())
        return torch.arange(len(parts)), parts


def _unused(known: dict[Name, Any], stride: Stride, text: str) -> Name:
    name, number = (stride, text), len(known)
    while name in known:
        name, number = (stride, f"{text}-{number}"), number + 1
    return name


def _pairs(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that are not -1, and their positions."""
    positions = (rows >= 0).nonzero()[:, 0]
    return rows[positions].long(), positions


_operation_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_shared_manager: CoordinateManager | None = None


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    global _operation_mode
    _operation_mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    return _operation_mode


def global_coordinate_manager() -> CoordinateManager | None:
    return _shared_manager


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    global _shared_manager
    _shared_manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    set_global_coordinate_manager(None)


def default_manager(dimension: int) -> CoordinateManager:
    if _operation_mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    manager = _shared_manager or CoordinateManager(dimension)
    set_global_coordinate_manager(manager)
    return manager
