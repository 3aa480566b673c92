"""Reductions. On one device, each gives the same bits on every run and at any thread count."""

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._core.elementwise import isclose
from pumice._types import Axes, TensorLike


def sum(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Bool and signed integers give int64, and unsigned ones uint64."""
    return tensor_ops.sum(asarray(a), axis, keepdims)


def prod(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Has the dtypes of `sum`."""
    return tensor_ops.prod(asarray(a), axis, keepdims)


def mean(a: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Bool and integers give float64."""
    return tensor_ops.mean(asarray(a), axis, keepdims)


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


def argmin(a: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first least element."""
    return tensor_ops.argmin(asarray(a), axis, keepdims)


def argmax(a: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first greatest element."""
    return tensor_ops.argmax(asarray(a), axis, keepdims)


def cumsum(a: TensorLike, /, axis: int | None = None) -> Tensor:
    """Running sums, with the dtypes of `sum`. With no axis, over the flattened tensor."""
    return tensor_ops.cumsum(asarray(a), axis)


def allclose(
    a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere."""
    return bool(all(isclose(a, b, rtol, atol, equal_nan)))
