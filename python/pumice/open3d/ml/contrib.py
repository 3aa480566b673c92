"""`open3d.ml.contrib`: grid subsampling and overlaps of boxes, on NumPy's arrays."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pumice._arrays import asarray
from pumice._core import Tensor
from pumice.open3d._imports import fallback as _fallback
from pumice.ops import _boxes, _points

__all__ = [
    "iou_3d_cpu",
    "iou_3d_cuda",
    "iou_3d_sycl",
    "iou_bev_cpu",
    "iou_bev_cuda",
    "iou_bev_sycl",
    "subsample",
    "subsample_batch",
]

_Array: TypeAlias = NDArray[Any]


def subsample(
    points: _Array,
    features: _Array | None = None,
    classes: _Array | None = None,
    sampleDl: float = 0.1,
    verbose: int = 0,
) -> Any:
    """The mean point of each voxel of size `sampleDl`. With features or classes, a tuple that
    goes on with their means and the commonest class. Nothing is printed."""
    means, _, *rest = _arrays(
        _points.grid_subsample(points, sampleDl, features=features, classes=classes)
    )
    return (means, *rest) if rest else means


def subsample_batch(
    points: _Array,
    batches: _Array,
    features: _Array | None = None,
    classes: _Array | None = None,
    sampleDl: float = 0.1,
    method: str = "barycenters",
    max_p: int = 0,
    verbose: int = 0,
) -> tuple[_Array, ...]:
    """`subsample` on clouds whose lengths are `batches`, with the new lengths after the points.
    A positive `max_p` is the most points that each keeps."""
    if method != "barycenters":
        raise ValueError(f"subsample_batch: the method is {method!r}; expected 'barycenters'")
    found = _points.grid_subsample(
        points,
        sampleDl,
        np.append(0, np.cumsum(batches)),
        features=features,
        classes=classes,
        max_points=max_p if max_p > 0 else None,
    )
    means, splits, *rest = _arrays(found)
    return means, np.diff(splits).astype(np.int32), *rest


def _arrays(tensors: tuple[Tensor | None, ...]) -> list[_Array]:
    return [tensor.numpy() for tensor in tensors if tensor is not None]


def _on(device: str, op: Callable[..., Tensor]) -> Callable[[_Array, _Array], _Array]:
    def overlaps(boxes_a: _Array, boxes_b: _Array) -> _Array:
        return op(asarray(boxes_a, device=device), asarray(boxes_b, device=device)).numpy()

    overlaps.__name__ = overlaps.__qualname__ = f"{op.__name__}_{device.removesuffix(':0')}"
    overlaps.__doc__ = op.__doc__
    return overlaps


iou_3d_cpu = _on("cpu", _boxes.iou_3d)
iou_3d_cuda = _on("cuda:0", _boxes.iou_3d)
iou_3d_sycl = _on("sycl:0", _boxes.iou_3d)
iou_bev_cpu = _on("cpu", _boxes.iou_bev)
iou_bev_cuda = _on("cuda:0", _boxes.iou_bev)
iou_bev_sycl = _on("sycl:0", _boxes.iou_bev)

__getattr__ = _fallback("open3d.ml.contrib")
