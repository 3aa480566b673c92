"""The voxelizer for PyTorch's tensors."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pumice._core import torch_engine
from pumice._engine.dispatch import uncompiled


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

    @uncompiled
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
        pc = pc.detach()
        positions = pc[:, : self.ndim].to(torch.promote_types(pc.dtype, torch.float32))
        voxels, indices, counts, point_voxels = torch_engine.list_points(
            positions,
            pc,
            self.vsize[::-1],
            self.coors_range[: self.ndim][::-1],
            self.grid_size[::-1],
            list(range(self.ndim))[::-1],
            self.max_num_voxels,
            self.max_num_points_per_voxel,
        )
        if empty_mean:
            is_used = torch.arange(voxels.shape[1], device=pc.device) < counts[:, None]
            means = voxels.sum(1, keepdim=True) / counts[:, None, None]
            voxels = torch.where(is_used[..., None], voxels, means)
        return voxels, indices[:, 1:].contiguous(), counts, point_voxels.long()


def gather_features_by_pc_voxel_id(
    seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0
) -> Tensor:
    """Each point's voxel's row, or `invalid_value` for a point without a voxel."""
    invalid = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, invalid])[pc_voxel_id.to(seg_res_features.device)]
