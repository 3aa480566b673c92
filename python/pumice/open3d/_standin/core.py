"""Enough of `open3d.core` to search for neighbours."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import pumice
from pumice.open3d._imports import fallback
from pumice.ops._search import NeighborIndex

if TYPE_CHECKING:
    from typing_extensions import Self

DTYPES = {name: np.dtype(name) for name in ("float32", "float64", "int32", "int64")}


def cuda_device_count() -> int:
    return sum(device.startswith("cuda") for device in pumice.devices())


class Tensor:
    """Carries arrays to and from a search."""

    def __init__(self, data: object, dtype: DTypeLike | None = None) -> None:
        self._array = pumice.asarray(data, dtype).copy()

    @classmethod
    def from_numpy(cls, array: object) -> "Self":
        """Shares the memory."""
        tensor = cls.__new__(cls)
        tensor._array = pumice.asarray(array)
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def numpy(self) -> NDArray[Any]:
        return self._array.numpy()

    def cpu(self) -> "Self":
        return self.from_numpy(self._array.to("cpu"))

    def cuda(self, device_id: int = 0) -> "Self":
        return self.from_numpy(self._array.to(f"cuda:{device_id}"))

    def __matmul__(self, other: "Self") -> "Self":
        return self.from_numpy(self._array @ other._array)

    def __getattr__(self, name: str) -> Any:
        return fallback("open3d.core.Tensor", "; use Pumice's own tensors")(name)


class NearestNeighborSearch:
    """One index serves every search, so the methods that would build them have nothing to do.
    Distances are squared, and a radius excludes its end."""

    def __init__(self, dataset_points: Tensor, index_dtype: DTypeLike = "int64") -> None:
        points = _array_of(dataset_points)
        self._index = NeighborIndex(points)
        self._count = points.shape[0]
        self._dtype = points.dtype
        self._index_dtype = index_dtype

    def knn_index(self) -> bool:
        return True

    def fixed_radius_index(self, radius: float | None = None) -> bool:
        return True

    multi_radius_index = knn_index
    hybrid_index = fixed_radius_index

    def knn_search(self, query_points: Tensor, knn: int) -> tuple[Tensor, ...]:
        """The indices and distances, with fewer than `knn` columns if there are fewer points."""
        index, distances, _ = self._index.knn(_array_of(query_points), min(knn, self._count))
        return _tensors(index.astype(self._index_dtype), distances)

    def hybrid_search(
        self, query_points: Tensor, radius: float, max_knn: int
    ) -> tuple[Tensor, ...]:
        """The indices padded with -1, the distances padded with 0, and the counts."""
        reach = float(self._just_under(_positive(radius)))
        index, distances, counts = self._index.knn(_array_of(query_points), max_knn, radius=reach)
        distances = pumice.where(index < 0, 0, distances)
        return _tensors(
            index.astype(self._index_dtype), distances, counts.astype(self._index_dtype)
        )

    def fixed_radius_search(
        self, query_points: Tensor, radius: float, sort: bool | None = None
    ) -> tuple[Tensor, ...]:
        """The indices, distances and row splits. Rows are sorted unless `sort` is False."""
        return self._within(query_points, _positive(radius), sort is None or sort)

    def multi_radius_search(self, query_points: Tensor, radii: Tensor) -> tuple[Tensor, ...]:
        return self._within(query_points, _array_of(radii), True)

    def _just_under(self, radii: float | pumice.Tensor) -> pumice.Tensor:
        """Pumice's searches include the radius itself."""
        return pumice.nextafter(pumice.asarray(radii, self._dtype), -np.inf)

    def _within(
        self, queries: Tensor, radii: float | pumice.Tensor, sort: bool
    ) -> tuple[Tensor, ...]:
        reach = self._just_under(radii)
        found = self._index.within(_array_of(queries), reach, return_distances=True, sort=sort)
        index = found.neighbors_index.astype(self._index_dtype)
        return _tensors(index, found.neighbors_distance, found.neighbors_row_splits)


def _array_of(tensor: Tensor) -> pumice.Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"got a {type(tensor).__name__}; expected an open3d.core.Tensor")
    return tensor._array


def _positive(radius: float) -> float:
    if not radius > 0:
        raise ValueError(f"NearestNeighborSearch: the radius is {radius}; expected a positive one")
    return radius


def _tensors(*arrays: pumice.Tensor) -> tuple[Tensor, ...]:
    return tuple(map(Tensor.from_numpy, arrays))
