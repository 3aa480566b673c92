"""Linear algebra on matrices in the last two axes, with a batch of them in any others.

float32 stays float32, bool and integers give float64, and 16-bit floats are a TypeError. As in
NumPy, a wrong shape or a singular matrix raises `LinAlgError`, which is a ValueError.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, overload

from numpy.linalg import LinAlgError

from pumice._arrays import asarray
from pumice._core import Tensor, algebra
from pumice._matmul import tensors_together
from pumice._types import TensorLike

__all__ = ["LinAlgError", "det", "inv", "lstsq", "lu", "lu_ipiv", "solve", "svd", "svdvals"]


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _call[*Arguments, Result](op: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    try:
        return op(*arguments)
    except ValueError as error:
        raise LinAlgError(*error.args) from None


def lu(a: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
    """`(p, l, u)` with `a = p @ l @ u`, by partial pivoting. `a` need not be square or regular."""
    return _call(algebra.lu, asarray(a))


def lu_ipiv(a: TensorLike) -> tuple[Tensor, Tensor]:
    """`(ipiv, lu)` as LAPACK has them: step `j` swaps row `j` with row `ipiv[j] - 1`."""
    return _call(algebra.lu_ipiv, asarray(a))


def det(a: TensorLike) -> Tensor:
    """The determinant of each matrix."""
    return _call(algebra.det, asarray(a))


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The `x` with `a @ x = b`. `b` is a vector if it has one axis; else the batches broadcast."""
    matrices, sides = tensors_together(a, b)
    return _call(algebra.solve, matrices, sides)


def inv(a: TensorLike) -> Tensor:
    """The inverse of each matrix."""
    return _call(algebra.inv, asarray(a))


@overload
def svd(
    a: TensorLike, full_matrices: bool = True, compute_uv: Literal[True] = True
) -> SVDResult: ...
@overload
def svd(a: TensorLike, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
def svd(a: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Tensor:
    """`(U, S, Vh)` with `S` descending. For a tall `a`, pass `full_matrices=False`."""
    if not compute_uv:
        return svdvals(a)
    return SVDResult(*_call(algebra.svd, asarray(a), bool(full_matrices)))


def svdvals(a: TensorLike) -> Tensor:
    """The singular values of each matrix, in descending order."""
    return _call(algebra.svdvals, asarray(a))


def lstsq(
    a: TensorLike, b: TensorLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`(x, residuals, rank, s)`, where `x` is the shortest that minimises `|a @ x - b|`.

    Singular values up to `rcond` times the largest count as zero.
    """
    matrices, sides = tensors_together(a, b)
    return _call(algebra.lstsq, matrices, sides, rcond)


def __dir__() -> list[str]:
    return __all__
