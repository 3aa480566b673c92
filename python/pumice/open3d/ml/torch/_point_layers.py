"""The layers without parameters: searches and voxel pooling."""

from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from pumice.open3d.ml.torch import ops
from pumice.open3d.ml.torch.classes import RaggedTensor
from pumice.torch._point_ops import Pooled
from pumice.torch.ops import Neighbors

Rows: TypeAlias = Tensor | RaggedTensor


def values_and_splits(rows: Rows, row_splits: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
    return (rows.values, rows.row_splits) if isinstance(rows, RaggedTensor) else (rows, row_splits)


class _Search(nn.Module):
    def __init__(
        self, metric: str, ignore_query_point: bool, return_distances: bool, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.metric = metric
        self.ignore_query_point = ignore_query_point
        self.return_distances = return_distances
        self.index_dtype = ops._index_dtype(dtype)

    def _arguments(
        self,
        points: Rows,
        queries: Rows,
        points_row_splits: Tensor | None,
        queries_row_splits: Tensor | None,
    ) -> dict[str, Any]:
        """Those that the three ops share."""
        arguments: dict[str, Any] = {
            "index_dtype": self.index_dtype,
            "metric": self.metric,
            "ignore_query_point": self.ignore_query_point,
            "return_distances": self.return_distances,
        }
        clouds = {
            "points": values_and_splits(points, points_row_splits),
            "queries": values_and_splits(queries, queries_row_splits),
        }
        is_batched = any(splits is not None for _, splits in clouds.values())
        for name, (values, splits) in clouds.items():
            if is_batched and splits is None:
                splits = torch.tensor([0, len(values)])
            arguments |= {name: values, f"{name}_row_splits": splits}
        return arguments


class FixedRadiusSearch(_Search):
    """`ops.fixed_radius_search`. It needs no hash table, so those arguments change nothing."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        max_hash_table_size: int = 2**25,
        index_dtype: torch.dtype = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.max_hash_table_size = max_hash_table_size

    def forward(
        self,
        points: Rows,
        queries: Rows,
        radius: float,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
        hash_table_size_factor: float = 1 / 64,
        hash_table: ops.HashTable | None = None,
    ) -> Neighbors:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        arguments |= dict.fromkeys(ops.HashTable._fields)
        return ops.fixed_radius_search(radius=radius, **arguments)


class RadiusSearch(_Search):
    """`ops.radius_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        normalize_distances: bool = False,
        index_dtype: torch.dtype = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)
        self.normalize_distances = normalize_distances

    def forward(
        self,
        points: Rows,
        queries: Rows,
        radii: Tensor,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> Neighbors:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        return ops.radius_search(
            radii=radii, normalize_distances=self.normalize_distances, **arguments
        )


class KNNSearch(_Search):
    """`ops.knn_search`."""

    def __init__(
        self,
        metric: str = "L2",
        ignore_query_point: bool = False,
        return_distances: bool = False,
        index_dtype: torch.dtype = torch.int32,
        **kwargs: Any,
    ) -> None:
        super().__init__(metric, ignore_query_point, return_distances, index_dtype)

    def forward(
        self,
        points: Rows,
        queries: Rows,
        k: int,
        points_row_splits: Tensor | None = None,
        queries_row_splits: Tensor | None = None,
    ) -> Neighbors:
        arguments = self._arguments(points, queries, points_row_splits, queries_row_splits)
        return ops.knn_search(k=k, **arguments)


class VoxelPooling(nn.Module):
    """`ops.voxel_pooling`."""

    def __init__(self, position_fn: str = "center", feature_fn: str = "max", **kwargs: Any) -> None:
        super().__init__()
        self.position_fn = position_fn
        self.feature_fn = feature_fn

    def forward(self, positions: Tensor, features: Tensor, voxel_size: float) -> Pooled:
        return ops.voxel_pooling(positions, features, voxel_size, self.position_fn, self.feature_fn)
