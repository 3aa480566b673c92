"""Functions that return a view of their argument's storage."""

from collections.abc import Sequence
from functools import reduce

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._matmul import tensors_together
from pumice._numpy_versions import normalize_axis_index, normalize_axis_tuple
from pumice._types import Axes, Sizes, TensorLike


def reshape(a: TensorLike, /, shape: Sizes, *, copy: bool | None = None) -> Tensor:
    """One size may be -1. Copies only if the strides cannot express the new shape.

    If `copy` is true it always copies. If it is false, having to is a ValueError.
    """
    a = asarray(a)
    result = tensor_ops.reshape(a.copy() if copy else a, shape)
    if copy is False and result._address != a._address:
        raise ValueError(
            f"reshape: got copy=False, but no view of {list(a.shape)} with strides "
            f"{list(a.strides)} has shape {list(result.shape)}"
        )
    return result


def broadcast_to(a: TensorLike, /, shape: Sizes) -> Tensor:
    """Read-only wherever it repeats elements."""
    return tensor_ops.broadcast_to(asarray(a), shape)


def broadcast_arrays(*tensors: TensorLike) -> tuple[Tensor, ...]:
    """Each tensor in the shape that they all broadcast to."""
    return tuple(tensor_ops.broadcast_arrays(tensors_together(*tensors)))


def broadcast_shapes(*shapes: Sizes) -> tuple[int, ...]:
    """The shape that all of these broadcast to."""
    return reduce(tensor_ops.broadcast_shapes, shapes, ())


def unstack(a: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slice at each position along `axis`."""
    return tuple(tensor_ops.unstack(asarray(a), axis))


def transpose(a: TensorLike, /, axes: Axes = None) -> Tensor:
    """Axis `i` of the result is axis `axes[i]` of `a`. By default they are reversed."""
    a = asarray(a)
    return tensor_ops.transpose(a, range(a.ndim)[::-1] if axes is None else axes)


def swapaxes(a: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    a = asarray(a)
    first, second = (normalize_axis_index(axis, a.ndim, "swapaxes") for axis in (axis1, axis2))
    axes = list(range(a.ndim))
    axes[first], axes[second] = second, first
    return transpose(a, axes)


def moveaxis(a: TensorLike, /, source: Sizes, destination: Sizes) -> Tensor:
    a = asarray(a)
    sources, places = (_axes("moveaxis", axes, a.ndim) for axes in (source, destination))
    if len(sources) != len(places):
        raise ValueError(f"moveaxis: got axes {source} and {destination}; expected as many of each")
    axes = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        axes.insert(place, axis)
    return transpose(a, axes)


def expand_dims(a: TensorLike, /, axis: Sizes) -> Tensor:
    """Inserts axes of size 1, at these places in the result."""
    a = asarray(a)
    ndim = a.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    added = _axes("expand_dims", axis, ndim)
    return a[tuple(None if i in added else slice(None) for i in range(ndim))]


def squeeze(a: TensorLike, /, axis: Axes = None) -> Tensor:
    """Drops the given axes of size 1, or all of them."""
    a = asarray(a)
    units = [i for i, size in enumerate(a.shape) if size == 1]
    dropped = units if axis is None else _axes("squeeze", axis, a.ndim)
    if not set(dropped) <= set(units):
        raise ValueError(f"squeeze: got axis {axis} of {list(a.shape)}; expected a size of 1")
    return reshape(a, [size for i, size in enumerate(a.shape) if i not in dropped])


def flip(a: TensorLike, /, axis: Axes = None) -> Tensor:
    """Reverses the elements along the given axes, or all of them."""
    a = asarray(a)
    flipped = range(a.ndim) if axis is None else _axes("flip", axis, a.ndim)
    return a[tuple(slice(None, None, -1 if i in flipped else 1) for i in range(a.ndim))]


def _axes(op: str, axes: Sizes, ndim: int) -> tuple[int, ...]:
    return normalize_axis_tuple(axes, ndim, op)
