"""The voxelizer for PyTorch's tensors."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class PointToVoxel:
    """Sorts points into the voxels of a box. The parameters are in x, y, z order, and the indices
    in z, y, x. On every device, voxels and their points keep the order in which they appear."""

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu",
    ) -> None:
        self.ndim = len(vsize_xyz)
        if len(coors_range_xyz) != 2 * self.ndim:
            raise ValueError(
                f"PointToVoxel: got {len(coors_range_xyz)} bounds for {self.ndim} axes; expected "
                "each lower one, then each upper one"
            )
        # In float32, as in spconv, so that a point on a face falls on the same side.
        size = np.array(vsize_xyz, np.float32)[::-1]
        low, high = np.array(coors_range_xyz, np.float32).reshape(2, -1)[:, ::-1]
        with np.errstate(all="ignore"):
            cells = np.floor(((high - low) / size).astype(np.float64) + 0.5)
        if not ((size > 0).all() and (cells >= 1).all() and (cells < 2**31).all()):
            raise ValueError(
                f"PointToVoxel: the range {list(coors_range_xyz)} in voxels of {list(vsize_xyz)} "
                "must have 1 to 2147483647 cells on each axis"
            )
        self.vsize: list[float] = size.tolist()
        self.coors_range: list[float] = [*low.tolist(), *high.tolist()]
        self.grid_size = [int(count) for count in cells]
        if math.prod(self.grid_size) >= 2**63:
            raise ValueError(f"PointToVoxel: the grid {self.grid_size} has 2^63 cells or more")
        self.grid_stride = [math.prod(self.grid_size[axis + 1 :]) for axis in range(self.ndim)]
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        self.device = torch.device(device)

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    @torch.no_grad()
    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The voxels' points [voxels, max points, features], their indices, their counts of points,
        and each point's voxel or -1. Unused places hold 0, or with `empty_mean` the mean."""
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features or pc.shape[1] < self.ndim:
            raise ValueError(
                f"PointToVoxel: got points of shape {list(pc.shape)}; expected "
                f"[N, {self.num_point_features}], starting with {self.ndim} coordinates"
            )
        points, cells = self._find_cells(pc)
        voxel, place, counts = _number_by_appearance(
            (cells * cells.new_tensor(self.grid_stride)).sum(1)
        )
        counts = counts[: self.max_num_voxels].clamp(max=self.max_num_points_per_voxel)
        has_voxel = voxel < len(counts)
        points, cells, voxel, place = (x[has_voxel] for x in (points, cells, voxel, place))

        point_voxels = voxel.new_full((len(pc),), -1)
        point_voxels[points] = voxel
        shape = len(counts), self.max_num_points_per_voxel, self.num_point_features
        voxels = pc.new_zeros(shape, dtype=torch.float32)
        fits = place < self.max_num_points_per_voxel
        voxels[voxel[fits], place[fits]] = pc[points[fits]].float()
        if empty_mean:
            is_used = torch.arange(shape[1], device=pc.device) < counts[:, None]
            means = voxels.sum(1, keepdim=True) / counts[:, None, None]
            voxels = torch.where(is_used[..., None], voxels, means)
        return voxels, cells[place == 0].int(), counts.int(), point_voxels

    def _find_cells(self, pc: Tensor) -> tuple[Tensor, Tensor]:
        """The points that are inside the box, and their cells."""
        positions = pc[:, : self.ndim].flip(1).to(torch.promote_types(pc.dtype, torch.float32))
        low = positions.new_tensor(self.coors_range[: self.ndim])
        cells = ((positions - low) / positions.new_tensor(self.vsize)).floor()
        is_inside = ((cells >= 0) & (cells < cells.new_tensor(self.grid_size))).all(1)
        points = is_inside.nonzero()[:, 0]
        return points, cells[points].long()


def _number_by_appearance(keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each key's group and its place in that group, and each group's size."""
    sorted_keys, order = keys.sort(stable=True)
    _, runs, sizes = torch.unique_consecutive(sorted_keys, return_inverse=True, return_counts=True)
    starts = sizes.cumsum(0) - sizes
    by_appearance = order[starts].argsort()
    groups, places = torch.empty_like(keys), torch.empty_like(keys)
    groups[order] = by_appearance.argsort()[runs]
    places[order] = torch.arange(len(keys), device=keys.device) - starts[runs]
    return groups, places, sizes[by_appearance]


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point's voxel's row, or `invalid_value` for a point without a voxel."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(seg_res_features.device)]
