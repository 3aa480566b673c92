"""Functions that pick out, limit or order elements."""

from typing import Any, Literal

import numpy as np

from pumice._arrays import as_index, asarray
from pumice._core import Tensor, elementwise, tensor_ops
from pumice._matmul import tensor_near
from pumice._types import TensorLike


def take(a: TensorLike, /, indices: TensorLike, axis: int | None = None) -> Tensor:
    """The slices of `a` at integer positions along `axis`, or its elements if that is None."""
    a, axis = _along(a, axis)
    return tensor_ops.take(a, asarray(as_index(indices)), axis)


def take_along_axis(a: TensorLike, /, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """Picks from each line along `axis` at that line's own positions, such as `argsort` gives."""
    a, axis = _along(a, axis)
    return tensor_ops.take_along_axis(a, asarray(as_index(indices)), axis)


def nonzero(a: TensorLike, /) -> tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero, one tensor for each axis."""
    return tuple(tensor_ops.nonzero(asarray(a)))


def where(condition: TensorLike, a: TensorLike, b: TensorLike, /) -> Tensor:
    """`a` where the condition is true, else `b`."""
    return elementwise._where(condition, a, b)


def clip(
    a: TensorLike,
    /,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`minimum(maximum(a, min), max)`. A bound of None is no bound."""
    a = asarray(a)
    if max is None:
        return elementwise.maximum(a, a if min is None or _is_below(min, a) else min, out)
    return elementwise._clip(a, a if min is None else min, max, out)


def sort(
    a: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """Puts NaN last in either direction, and is stable whatever `stable` says."""
    return tensor_ops.sort(*_along(a, axis), bool(descending))


def argsort(
    a: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The positions along `axis` that `sort` takes its elements from."""
    return tensor_ops.argsort(*_along(a, axis), bool(descending))


def searchsorted(
    a: TensorLike,
    values: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each value would go in the ascending vector `a`, or in `a[sorter]`."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: got side {side!r}; expected 'left' or 'right'")
    a = tensor_near(a, values.device if isinstance(values, Tensor) else "cpu")
    if sorter is not None:
        order = asarray(as_index(sorter))
        if order.shape != a.shape:
            raise ValueError(
                f"searchsorted: got a sorter of shape {list(order.shape)}; expected {list(a.shape)}"
            )
        a = take_along_axis(a, order)
    return tensor_ops.searchsorted(a, values, side == "right")


def unique(
    a: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements, or slices along `axis`, sorted. All NaNs count as one value.

    If any flag is set, returns a tuple that also has, in this order: where each value first occurs,
    which value each element is, and how often each occurs.
    """
    wanted = (True, return_index, return_inverse, return_counts)
    if not any(wanted[1:]):
        return tensor_ops.unique(asarray(a), axis, True)
    parts = tensor_ops.unique_all(asarray(a), axis, True)
    return tuple(part for part, keep in zip(parts, wanted, strict=True) if keep)


def _is_below(bound: TensorLike, a: Tensor) -> bool:
    return type(bound) is int and a.dtype.kind in "iu" and bound < np.iinfo(a.dtype).min


def _along(x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    a = asarray(x)
    return (a.reshape(a.size), 0) if axis is None else (a, axis)
