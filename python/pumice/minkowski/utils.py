"""Quantizing and batching a data set's clouds, and initializing kernels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pumice._engine.aliases import refuse
from pumice._engine.cells import Distinct, find_distinct
from pumice._engine.cells import ravel_hash as ravel_hash_vec
from pumice.minkowski._rows import to_int32

__all__ = [
    "SparseCollation",
    "batch_sparse_collate",
    "batched_coordinates",
    "fnv_hash_vec",
    "kaiming_normal_",
    "ravel_hash_vec",
    "sparse_collate",
    "sparse_quantize",
    "unique_coordinate_map",
]

__getattr__ = refuse(__name__, ["summary"], "print the model instead")


def _as_tensor(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else torch.from_numpy(np.array(array))


def sparse_quantize(
    coordinates: Any,
    features: Any = None,
    labels: Any = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: Any = "cpu",
) -> Any:
    """Keeps the first point of each `floor(coordinates / quantization_size)`.

    Returns those cells; their features and labels, if given; and if asked the kept rows and each
    point's cell. A cell whose points disagree gets `ignore_label`. As in MinkowskiEngine, the cells
    and the maps are arrays only if the coordinates are arrays and there are labels."""
    points = _as_tensor(coordinates)
    if points.ndim != 2 or any(x is not None and len(x) != len(points) for x in (features, labels)):
        raise ValueError(
            f"sparse_quantize: got coordinates of shape {list(points.shape)}; expected "
            "[points, dimension], and a row of features and a label for each point"
        )
    if quantization_size is not None:
        size = quantization_size
        if np.ndim(size) > 0:
            size = torch.as_tensor(size) if coordinates is points else np.asarray(size)
            size = size.to(points.device) if isinstance(size, Tensor) else size
        points = _as_tensor(coordinates / size) if np.any(np.asarray(size != 1)) else points
    cells = to_int32(points).to(device)
    rows, inverse = find_distinct(cells)
    if return_maps_only and labels is None:
        return (rows, inverse) if return_inverse else rows
    results: list[Any] = [cells[rows]]
    if features is not None:
        is_tensor = isinstance(features, Tensor)
        results.append(features[rows.to(features.device) if is_tensor else rows.cpu().numpy()])
    if labels is not None:
        every = _as_tensor(labels).to(rows.device)
        merged = every[rows]
        merged[inverse[merged[inverse] != every]] = ignore_label
        results.append(merged)
    results += [rows] * return_index + [inverse] * return_inverse
    if labels is not None and not isinstance(coordinates, Tensor):
        results = [x.cpu().numpy() if isinstance(x, Tensor) else x for x in results]
    return results[0] if len(results) == 1 else tuple(results)


def unique_coordinate_map(coordinates: Tensor, tensor_stride: Any = 1) -> Distinct:
    """The first row of each distinct coordinate, and each row's position among those."""
    return find_distinct(to_int32(coordinates))


def fnv_hash_vec(arr: NDArray[Any]) -> NDArray[np.uint64]:
    """The 64-bit FNV-1 hash of each row, taking a column where that takes a byte."""
    hashes = np.full(len(arr), 0xCBF29CE484222325, np.uint64)
    for column in arr.astype(np.int64).astype(np.uint64).T:
        hashes = hashes * np.uint64(0x100000001B3) ^ column
    return hashes


def batched_coordinates(
    coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Any = None
) -> Tensor:
    """Joins the clouds, each after a column with its number. Integers are rounded down."""
    clouds = [_as_tensor(cloud).to(device or "cpu") for cloud in coords]
    shapes = {tuple(cloud.shape[1:]) for cloud in clouds}
    if len(shapes) != 1 or clouds[0].ndim != 2:
        raise ValueError(
            f"got coordinates of the shapes {[list(cloud.shape) for cloud in clouds]}; expected at "
            "least one [points, dimension], all with one dimension"
        )
    parts = [cloud.to(dtype) if dtype.is_floating_point else to_int32(cloud) for cloud in clouds]
    numbered = [nn.functional.pad(part, (1, 0), value=batch) for batch, part in enumerate(parts)]
    return torch.cat(numbered).to(dtype)


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Any = None,
) -> tuple[Any, ...]:
    """`batched_coordinates`, with the features joined, and any labels too."""
    lengths = [[len(cloud) for cloud in each] for each in (coords, feats)]
    if lengths[0] != lengths[1]:
        raise ValueError(f"got clouds of {lengths[0]} coordinates, but {lengths[1]} features")
    if device is None and len(coords) > 0 and isinstance(coords[0], Tensor):
        device = coords[0].device
    joined = batched_coordinates(coords, dtype, device), torch.cat([*map(_as_tensor, feats)])
    if labels is None:
        return joined
    are_arrays = isinstance(labels[0], Tensor | np.ndarray)
    return *joined, torch.cat([*map(_as_tensor, labels)]) if are_arrays else list(labels)


def batch_sparse_collate(
    data: Sequence[Sequence[Any]], dtype: torch.dtype = torch.int32, device: Any = None
) -> tuple[Any, ...]:
    """`sparse_collate` for a list of `(coordinates, features)`, perhaps with labels."""
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """A DataLoader's `collate_fn`. It leaves out the clouds that would pass `limit_numpoints`."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Any = None
    ) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        totals = np.cumsum([len(item[0]) for item in list_data])
        if 0 < self.limit_numpoints < totals[-1]:
            count = int((totals <= self.limit_numpoints).sum())
            problem = f"{count} of {len(totals)} clouds fit in {self.limit_numpoints} points"
            if count == 0:
                raise ValueError(f"SparseCollation: {problem}")
            warnings.warn(f"SparseCollation: only {problem}", stacklevel=2)
            list_data = list_data[:count]
        return batch_sparse_collate(list_data, self.dtype, self.device)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu"
) -> Tensor:
    """For a kernel [taps, in, out]. As in MinkowskiEngine, a matrix counts as [out, in]."""
    # The reversed shape only tells PyTorch the fans. A seed fills the elements in their own order.
    with torch.no_grad():
        shape = tensor.shape[::-1] if tensor.ndim == 3 else tensor.shape
        values = nn.init.kaiming_normal_(tensor.new_empty(shape), a, mode, nonlinearity)
        return tensor.copy_(values.view(tensor.shape))
