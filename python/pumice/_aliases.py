"""The Array API's names for what NumPy's names or an operator already give."""

from math import e, inf, nan, pi

from numpy.typing import DTypeLike

from pumice._arrays import asarray
from pumice._core import Tensor, elementwise
from pumice._creation import concatenate, zeros_like
from pumice._types import TensorLike
from pumice._views import transpose

__all__ = [
    "acos", "acosh", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_invert",
    "bitwise_left_shift", "bitwise_right_shift", "concat", "conj", "e", "imag", "inf", "nan",
    "newaxis", "permute_dims", "pi", "positive", "real", "reciprocal",
]  # fmt: skip

newaxis = None

acos = elementwise.arccos
acosh = elementwise.arccosh
asin = elementwise.arcsin
asinh = elementwise.arcsinh
atan = elementwise.arctan
atan2 = elementwise.arctan2
atanh = elementwise.arctanh
bitwise_invert = elementwise.invert
bitwise_left_shift = elementwise.left_shift
bitwise_right_shift = elementwise.right_shift
concat = concatenate
permute_dims = transpose


def astype(
    a: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """Casts the elements. Without `copy`, returns the same memory if nothing must change."""
    return asarray(asarray(a), dtype, device=device, copy=True if copy else None)


def reciprocal(a: TensorLike, /, out: Tensor | None = None) -> Tensor:
    """`1 / a`, so integers give float64."""
    return elementwise.divide(1, a, out)


def positive(a: TensorLike, /) -> Tensor:
    """A copy of `a`."""
    return asarray(a, copy=True)


def conj(a: TensorLike, /) -> Tensor:
    """A copy of `a`, since every dtype is real."""
    return asarray(a, copy=True)


def real(a: TensorLike, /) -> Tensor:
    """`a` itself, since every dtype is real."""
    return asarray(a)


def imag(a: TensorLike, /) -> Tensor:
    """Zeros, since every dtype is real."""
    return zeros_like(a)
