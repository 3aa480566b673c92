"""The Array API's linear algebra, on matrices in the last two axes, with a batch in any others.

In a factorisation or a solver, float32 stays float32, bool and integers give float64, and 16-bit
floats are a TypeError. As in NumPy, a wrong shape or a singular matrix there raises `LinAlgError`,
which is a ValueError.
"""

import math
import operator
from collections.abc import Callable
from typing import Literal, NamedTuple, ParamSpec, TypeVar, overload

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from pumice._arrays import asarray
from pumice._core import Tensor, algebra
from pumice._matmul import (
    matmul,
    matrix_transpose,
    tensor_near,
    tensordot,
    tensors_together,
    vecdot,
)
from pumice._types import Axes, TensorLike

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "lu_ipiv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_MATRIX_NORMS: dict[float | str, algebra.MatrixNorm] = {
    "fro": algebra.MatrixNorm.frobenius,
    "nuc": algebra.MatrixNorm.nuclear,
    1: algebra.MatrixNorm.max_column_sum,
    -1: algebra.MatrixNorm.min_column_sum,
    2: algebra.MatrixNorm.max_singular_value,
    -2: algebra.MatrixNorm.min_singular_value,
    math.inf: algebra.MatrixNorm.max_row_sum,
    -math.inf: algebra.MatrixNorm.min_row_sum,
}


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _call(
    op: Callable[_Arguments, _Result], *arguments: _Arguments.args, **named: _Arguments.kwargs
) -> _Result:
    try:
        return op(*arguments, **named)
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


def slogdet(a: TensorLike, /) -> SlogdetResult:
    """The sign of each determinant, and the logarithm of its magnitude, which cannot overflow."""
    return SlogdetResult(*_call(algebra.slogdet, asarray(a)))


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


def _tolerance(rtol: TensorLike | None, a: Tensor) -> Tensor | float | None:
    return rtol if rtol is None or isinstance(rtol, int | float) else tensor_near(rtol, a.device)


def pinv(a: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero.

    `rtol` broadcasts with the batch. By default it is the dtype's epsilon times the longer side.
    """
    a = asarray(a)
    return _call(algebra.pinv, a, _tolerance(rtol, a))


def matrix_rank(a: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """The number of singular values above `rtol` times the largest. `rtol` is as in `pinv`."""
    a = asarray(a)
    return _call(algebra.matrix_rank, a, _tolerance(rtol, a))


def cholesky(a: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `l` with `a = l @ l.mT`, from the lower triangle of `a`.

    With `upper`, it is `l.mT`, from the upper one. `a` must be positive definite.
    """
    return _call(algebra.cholesky, asarray(a), bool(upper))


def qr(a: TensorLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """`(Q, R)` with orthonormal columns in `Q`, which is square if complete, and `R` triangular."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: got mode {mode!r}; expected 'reduced' or 'complete'")
    return QRResult(*_call(algebra.qr, asarray(a), mode == "complete"))


def eigh(a: TensorLike, /) -> EighResult:
    """The eigenvalues, ascending, and the eigenvectors, in columns, of symmetric matrices.

    In each vector, the first element of greatest magnitude is positive. Only the lower triangle is
    read, and a NaN or an infinity there makes NaN of that matrix's results.
    """
    return EighResult(*_call(algebra.eigh, asarray(a)))


def eigvalsh(a: TensorLike, /) -> Tensor:
    """The eigenvalues that `eigh` finds."""
    return _call(algebra.eigvalsh, asarray(a))


def matrix_power(a: TensorLike, n: int, /) -> Tensor:
    """Each matrix to an integer power. A negative one is a power of `inv(a)`."""
    return _call(algebra.matrix_power, asarray(a), operator.index(n))


def diagonal(a: TensorLike, /, *, offset: int = 0) -> Tensor:
    """A view of each matrix's diagonal. A positive `offset` is above the main one."""
    return algebra.diagonal(asarray(a), offset)


def trace(a: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of each diagonal: with the dtypes of `sum`, or else after a cast to `dtype`."""
    return algebra.trace(asarray(a), offset, dtype)


def outer(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Each element of one vector times each of another."""
    left, right = tensors_together(a, b)
    return algebra.outer(left, right)


def cross(a: TensorLike, b: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `axis` of each. The other axes broadcast."""
    left, right = tensors_together(a, b)
    return algebra.cross(left, right, axis)


def vector_norm(
    a: TensorLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(a) ** ord) ** (1 / ord)` over the given axes, or all of them.

    An infinite `ord` gives the greatest or least magnitude, and 0 counts what is not zero.
    """
    return algebra.vector_norm(asarray(a), axis, bool(keepdims), ord)


def matrix_norm(
    a: TensorLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Tensor:
    """The Frobenius or nuclear norm of each matrix, or the one that a vector norm induces.

    An `ord` of 1 is the greatest sum of a column's magnitudes, infinity that of a row's, and 2 the
    greatest singular value. Their negatives give the least.
    """
    norm = _MATRIX_NORMS.get("fro" if ord is None else ord)
    if norm is None:
        raise ValueError(f"matrix_norm: got ord {ord!r}; expected one of {list(_MATRIX_NORMS)}")
    return _call(algebra.matrix_norm, asarray(a), norm, bool(keepdims))


def __dir__() -> list[str]:
    return __all__
