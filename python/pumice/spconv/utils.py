"""The voxelizers for data pipelines."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from pumice._masks import refuse_masked
from pumice.spconv._cumm.tensorview import Tensor
from pumice.spconv.cppconstants import CPU_ONLY_BUILD
from pumice.spconv.pytorch.utils import PointToVoxel

__all__ = [
    "CPU_ONLY_BUILD",
    "Point2VoxelCPU1d",
    "Point2VoxelCPU2d",
    "Point2VoxelCPU3d",
    "Point2VoxelCPU4d",
    "nullcontext",
]


class _Point2VoxelCPU:
    """As PointToVoxel, on cumm's tensors or NumPy's arrays. The results have `.numpy()`."""

    _dims: int

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        if len(vsize_xyz) != self._dims:
            raise ValueError(
                f"{type(self).__name__}: got {len(vsize_xyz)} voxel sizes; expected {self._dims}"
            )
        self._voxelizer = PointToVoxel(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )

    @property
    def grid_size(self) -> list[int]:
        return self._voxelizer.grid_size

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Tensor, ...]:
        return self._voxelize(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Any, clear_voxels: bool = True
    ) -> tuple[Tensor, ...]:
        return self._voxelize(points, empty_mean=True)

    def _voxelize(self, points: Any, empty_mean: bool) -> tuple[Tensor, ...]:
        array = points.copy() if isinstance(points, np.ndarray) else points.numpy()
        refuse_masked(array)
        results = self._voxelizer(torch.from_numpy(array), empty_mean=empty_mean)
        return tuple(Tensor(result.numpy()) for result in results)


class Point2VoxelCPU1d(_Point2VoxelCPU):
    _dims = 1


class Point2VoxelCPU2d(_Point2VoxelCPU):
    _dims = 2


class Point2VoxelCPU3d(_Point2VoxelCPU):
    _dims = 3


class Point2VoxelCPU4d(_Point2VoxelCPU):
    _dims = 4
