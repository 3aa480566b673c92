"""The parts of linalg that factor nothing."""

import numpy as np
import pytest
from matrices import assert_close, normal, regular
from numpy.testing import assert_allclose, assert_array_equal

import pumice
from pumice import linalg

DTYPES = ["float32", "float64", "float16", "int8", "int64", "uint16"]


def small_integers(shape, dtype, seed=0):
    """Their products and sums are exact, or wrap around."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def check_exact(name, device, *arrays, **options):
    found = getattr(linalg, name)(*(pumice.asarray(a, device=device) for a in arrays), **options)
    assert_array_equal(found.numpy(), getattr(np.linalg, name)(*arrays, **options), strict=True)


@pytest.mark.parametrize("shape", [(3, 3), (2, 4, 6), (5, 1), (0, 3), (0, 2, 2)])
def test_diagonal_trace_and_transpose(device, shape):
    for dtype in ("float32", "int8", "bool"):
        a = small_integers(shape, dtype)
        check_exact("matrix_transpose", device, a)
        for offset in (0, 1, -2, 6, -1000):
            check_exact("diagonal", device, a, offset=offset)
            check_exact("trace", device, a, offset=offset)
        check_exact("trace", device, a, dtype="int16")


def test_diagonal_is_a_view(device):
    a = pumice.zeros((2, 3), "int32", device=device)
    linalg.diagonal(a[::-1], offset=1)[...] = 7
    assert a.tolist() == [[0, 0, 7], [0, 7, 0]]
    assert linalg.diagonal(a, offset=-(2**63)).shape == (0,)


@pytest.mark.parametrize("dtype", [*DTYPES, "bool"])
def test_vecdot_and_outer(device, dtype):
    for first, second, axis in [
        *[((70, length), (70, length), -1) for length in (0, 1, 2, 3, 4, 5, 600)],
        ((3,), (3,), 0),
        ((4, 1, 9), (5, 9), -1),
        ((4, 9), (9,), -1),
        ((2, 9, 4), (9, 1), -2),
        ((9, 4), (9,), 0),
        ((9, 4), (9, 2, 4), 0),
        ((0, 3), (3,), -1),
        ((2, 1, 1, 1, 1, 1, 1, 3), (2, 3), -1),
    ]:
        a, b = small_integers(first, dtype), small_integers(second, dtype, 1)
        check_exact("vecdot", device, a, b, axis=axis)
    check_exact("outer", device, small_integers(4, dtype), small_integers(3, "int8", 1))
    check_exact("outer", device, small_integers(0, dtype), small_integers(3, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_cross(device, dtype):
    for first, second, axis in [
        ((3,), (3,), -1),
        ((50, 3), (50, 3), 1),
        ((4, 1, 3), (5, 3), -1),
        ((2, 3, 4), (3, 1), -2),
        ((3, 4), (3,), 0),
        ((0, 3), (3,), -1),
    ]:
        a, b = small_integers(first, dtype), small_integers(second, dtype, 1)
        check_exact("cross", device, a, b, axis=axis)
    check_exact("cross", device, small_integers(3, dtype) * 30, small_integers(3, "int8", 1) * 40)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_tensordot(device, dtype):
    for first, second, axes in [
        ((3, 4, 5), (4, 5, 2), 2),
        ((3, 4), (4,), 1),
        ((3,), (2, 2), 0),
        ((), (), 0),
        ((3, 4, 5), (4, 2, 3), ([0, -2], [2, 0])),
        ((3, 4), (3, 5), (0, 0)),
        ((3, 4), (2,), ((), ())),
        ((3, 0), (0, 2), 1),
        ((0, 3), (3, 2), 1),
    ]:
        a, b = small_integers(first, dtype), small_integers(second, "int8", 1)
        check_exact("tensordot", device, a, b, axes=axes)


@pytest.mark.parametrize("shape", [(3, 3), (2, 20, 20), (0, 0), (0, 2, 2)])
def test_matrix_power(device, shape):
    integers = small_integers(shape, "int32")
    for n in (0, 1, 2, 5, 16, 2**63 - 1):
        found = linalg.matrix_power(pumice.asarray(integers, device=device), n)
        assert_array_equal(found.numpy(), np.linalg.matrix_power(integers, n), strict=True)
    a = regular(shape, "float64")
    tensor = pumice.asarray(a, device=device).copy()
    for n in (-3, -1, 3):
        assert_close(linalg.matrix_power(tensor, n), np.linalg.matrix_power(a, n), "float64")
    linalg.matrix_power(tensor, 1)[...] = 0
    assert_array_equal(tensor.numpy(), a)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("order", [2, 1, 0, -1, 3, 0.5, np.inf, -np.inf])
def test_vector_norm(device, dtype, order):
    a = (normal((4, 200, 3), "float64") * 30).astype(dtype)
    tensor = pumice.asarray(a, device=device)
    for axis in (None, -1, 0, (2, 1), (0, 2), ()):
        for keepdims, view in ((False, ...), (True, slice(None, None, -2))):
            options = {"axis": axis, "keepdims": keepdims, "ord": order}
            with np.errstate(divide="ignore"):
                expected = np.linalg.vector_norm(a[view], **options)
            assert_close(linalg.vector_norm(tensor[view], **options), expected, expected.dtype)


@pytest.mark.parametrize("order", ["fro", "nuc", None, 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norm(device, order):
    for a in (normal((2, 5, 3), "float32"), small_integers((4, 7), "int8"), np.ones((0, 2, 2))):
        for keepdims in (False, True):
            found = linalg.matrix_norm(
                pumice.asarray(a, device=device), keepdims=keepdims, ord=order
            )
            expected = np.linalg.matrix_norm(a, keepdims=keepdims, ord=order)
            assert_close(found, expected, expected.dtype)


def test_norms_of_odd_values(device):
    halves = pumice.full((2, 2), 300, "float16", device=device)  # Whose squares are past float16.
    for norm in (linalg.vector_norm(halves), linalg.matrix_norm(halves, ord=2)):
        assert (norm.item(), norm.dtype) == (600, "float16")
    odd = pumice.asarray(np.float32([[1, np.nan], [1, -np.inf]]), device=device)
    empty = pumice.zeros((2, 0), "float32", device=device)
    for order in (1, 2, 3, np.inf):
        assert_allclose(linalg.vector_norm(odd, axis=1, ord=order).numpy(), [np.nan, np.inf])
        assert linalg.vector_norm(empty, axis=1, ord=order).tolist() == [0, 0]
    for order in ("fro", "nuc", 1, 2, np.inf):
        assert linalg.matrix_norm(empty, ord=order).item() == 0
    assert linalg.vector_norm(odd[0, 0] * -3).item() == 3


def test_errors(device):
    a = pumice.ones((2, 3), "float32", device=device)
    for message, call in {
        "needs two axes": lambda: linalg.matrix_transpose(a[0]),
        "trace: got shape": lambda: linalg.trace(a[0]),
        "each must have one axis": lambda: linalg.outer(a, a[0]),
        "must have one length": lambda: linalg.vecdot(a, a[:, :1]),
        "other axes must broadcast": lambda: linalg.cross(a, np.ones((4, 3))),
        "must have 3": lambda: linalg.cross(a, a, axis=0),
        "these must match": lambda: linalg.tensordot(a, a, axes=1),
        "expected 0 to 2": lambda: linalg.tensordot(a, a, axes=-1),
        "tensordot: .* twice": lambda: linalg.tensordot(a, a, axes=([0, -2], [0, 1])),
        "a list for each": lambda: linalg.tensordot(a, a, axes=[0]),
        "must be square": lambda: linalg.matrix_power(a, 2),
        "is singular": lambda: linalg.matrix_power(a[:, :2], -2),
        "vector_norm: .* twice": lambda: linalg.vector_norm(a, axis=(1, -1)),
        "ord of NaN": lambda: linalg.vector_norm(a, ord=np.nan),
        "at least one element": lambda: linalg.vector_norm(a[:0], ord=-np.inf),
        "got ord 3": lambda: linalg.matrix_norm(a, ord=3),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(IndexError, match="vecdot"):
        linalg.vecdot(a, a[0], axis=-2)
    with pytest.raises(TypeError, match="got bool"):
        linalg.cross(a > 0, a > 0)
    with pytest.raises(TypeError, match="integer"):
        linalg.matrix_power(a, 0.5)
