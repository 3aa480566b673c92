"""The Array API's set functions. Their values are sorted, and each NaN is a value of its own."""

from typing import NamedTuple

from pumice._arrays import asarray
from pumice._core import Tensor, tensor_ops
from pumice._matmul import tensors_together
from pumice._types import TensorLike


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_values(a: TensorLike, /) -> Tensor:
    """The distinct elements."""
    return tensor_ops.unique(asarray(a), None, False)


def unique_all(a: TensorLike, /) -> UniqueAllResult:
    """The distinct elements, where each first occurs, which each element is, and their counts."""
    return UniqueAllResult(*tensor_ops.unique_all(asarray(a), None, False))


def unique_counts(a: TensorLike, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    found = unique_all(a)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(a: TensorLike, /) -> UniqueInverseResult:
    """The distinct elements, and which of them each element is."""
    found = unique_all(a)
    return UniqueInverseResult(found.values, found.inverse_indices)


def isin(a: TensorLike, values: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `a` equals one of `values`; or with `invert`, none of them."""
    found = tensor_ops.isin(*tensors_together(a, values))
    return ~found if invert else found
