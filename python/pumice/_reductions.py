"""Reductions. On one device, each gives the same bits on every run and at any thread count."""

from numpy.typing import DTypeLike

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._core.elementwise import isclose
from pumice._matmul import tensor_near
from pumice._numpy_versions import normalize_axis_index
from pumice._types import Axes, TensorLike


def sum(
    a: TensorLike, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """Unless given a `dtype`, bool and signed integers give int64, and unsigned ones uint64."""
    return asarray(tensor_ops.sum(asarray(a, dtype), axis, keepdims), dtype)


def prod(
    a: TensorLike, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """Has the dtypes of `sum`."""
    return asarray(tensor_ops.prod(asarray(a, dtype), axis, keepdims), dtype)


def mean(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Bool and integers give float64."""
    return tensor_ops.mean(asarray(a), axis, keepdims)


def var(
    a: TensorLike, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance. It divides by the count less `correction`, and is NaN unless that is over 0."""
    return tensor_ops.var(asarray(a), axis, keepdims, correction)


def std(
    a: TensorLike, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`."""
    return tensor_ops.std(asarray(a), axis, keepdims, correction)


def min(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins. An empty axis is an error."""
    return tensor_ops.min(asarray(a), axis, keepdims)


def max(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins. An empty axis is an error."""
    return tensor_ops.max(asarray(a), axis, keepdims)


def any(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is not zero."""
    return tensor_ops.any(asarray(a), axis, keepdims)


def all(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is zero."""
    return tensor_ops.all(asarray(a), axis, keepdims)


def count_nonzero(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return tensor_ops.count_nonzero(asarray(a), axis, keepdims)


def argmin(a: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first least element."""
    return tensor_ops.argmin(asarray(a), axis, keepdims)


def argmax(a: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first greatest element."""
    return tensor_ops.argmax(asarray(a), axis, keepdims)


def cumsum(a: TensorLike, /, axis: int | None = None) -> Tensor:
    """Running sums, with the dtypes of `sum`. With no axis, over the flattened tensor."""
    return tensor_ops.cumsum(asarray(a), axis)


def cumulative_sum(
    a: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums, from 0 if `include_initial`. A tensor with several axes needs `axis`."""
    return asarray(tensor_ops.cumulative_sum(asarray(a, dtype), axis, include_initial), dtype)


def cumulative_prod(
    a: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products, from 1 if `include_initial`. A tensor with several axes needs `axis`."""
    return asarray(tensor_ops.cumulative_prod(asarray(a, dtype), axis, include_initial), dtype)


def diff(
    a: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over, once the given ends are joined on."""
    a = asarray(a)
    if prepend is not None or append is not None:
        parts = [tensor_near(x, a.device) for x in (prepend, a, append) if x is not None]
        end = list(a.shape)
        end[normalize_axis_index(axis, a.ndim, "diff")] = 1
        parts = [part if part.ndim else tensor_ops.broadcast_to(part, end) for part in parts]
        a = tensor_ops.concatenate(parts, axis)
    return tensor_ops.diff(a, n, axis)


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere."""
    return bool(all(isclose(a, b, rtol, atol, equal_nan)))
