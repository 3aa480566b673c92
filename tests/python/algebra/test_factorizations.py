"""cholesky, qr and eigh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import assert_close, normal
from numpy.testing import assert_allclose, assert_array_equal

import pumice
from pumice import linalg

# Sizes on both sides of each back end's choice between its solvers.
SQUARES = [(1, 1), (2, 2), (131, 3, 3), (2, 5, 4, 4), (7, 7), (3, 20, 20), (2, 33, 33), (130, 130)]
SQUARES += [(20, 64, 64), (0, 0), (0, 3, 3), (2, 0, 0)]
RECTANGLES = [(5, 2), (2, 5), (3, 1), (1, 3), (4, 40, 3), (2, 300, 7), (7, 700), (90, 70), (70, 90)]
RECTANGLES += [(3, 0), (2, 0, 3)]

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])


def definite(shape, dtype):
    a = normal(shape, "float64")
    return (a @ a.mT + shape[-1] * np.eye(shape[-1])).astype(dtype)


def with_spectra(spectra, dtype):
    """Symmetric matrices with these eigenvalues, in random bases."""
    bases = np.linalg.qr(normal((*spectra.shape, spectra.shape[-1]), "float64")).Q
    a = bases * spectra[..., None, :] @ bases.mT
    return (a / 2 + a.mT / 2).astype(dtype)


def lower_only(a):
    return np.where(np.tri(a.shape[-1], dtype=bool), a, np.nan)


def orthogonality_error(basis):
    basis = basis.astype(float)
    return np.abs(basis.mT @ basis - np.eye(basis.shape[-1])).max(initial=0)


def check_eigh(a, device, roundings=200):
    tensor = pumice.asarray(lower_only(a), device=device)
    values, vectors = (x.numpy() for x in linalg.eigh(tensor))
    assert (values.shape, vectors.shape) == (a.shape[:-1], a.shape)
    assert values.dtype == vectors.dtype == a.dtype
    assert (values[..., 1:] >= values[..., :-1]).all()
    tolerance = roundings * np.finfo(a.dtype).eps
    assert orthogonality_error(vectors) <= tolerance
    if a.size == 0:
        return
    assert (np.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2) > 0).all()
    # Each matrix is judged by its own norm.
    expected = np.linalg.eigvalsh(a.astype(float))
    norm = np.maximum(abs(expected).max(-1, keepdims=True), np.finfo(a.dtype).tiny)
    for found in (values, linalg.eigvalsh(tensor).numpy()):
        assert_allclose(found / norm, expected / norm, rtol=0, atol=tolerance)
    residuals = a / norm[..., None] @ vectors - vectors * (values / norm)[..., None, :]
    assert abs(residuals).max() <= tolerance


def check_qr(a, device, mode):
    q, r = (x.numpy() for x in linalg.qr(pumice.asarray(a, device=device), mode=mode))
    assert orthogonality_error(q) <= 200 * np.finfo(a.dtype).eps
    assert_array_equal(np.tril(r, -1), 0)
    # The errors are relative to a column's length, which R holds.
    assert_close(q @ r, a, a.dtype, scale=abs(r).max(initial=0))
    return q, r


@pytest.mark.parametrize("shape", SQUARES)
def test_cholesky(device, dtype, shape):
    a = definite(shape, dtype)
    tensor = pumice.asarray(lower_only(a), device=device)
    lower = linalg.cholesky(tensor).numpy()
    assert_close(lower, np.linalg.cholesky(a), dtype)
    assert_array_equal(np.triu(lower, 1), 0)
    assert_array_equal(linalg.cholesky(tensor.mT, upper=True).numpy(), lower.mT)


@pytest.mark.parametrize("size", [3, 20, 130])
@pytest.mark.parametrize("bad", [-1, 0, np.nan, np.inf])
def test_cholesky_names_the_first_matrix_without_a_factor(device, dtype, size, bad):
    for place in [(0, 0), (-1, -1)] + [(-1, 1)] * (not np.isfinite(bad)):
        a = definite((2, 2, size, size), dtype)
        a[(1, slice(None), *place)] = bad
        with pytest.raises(linalg.LinAlgError, match=r"at \[1, 0\] is not positive definite"):
            linalg.cholesky(pumice.asarray(a, device=device))


@pytest.mark.parametrize("shape", SQUARES + RECTANGLES)
def test_qr(device, dtype, shape):
    a = normal(shape, dtype)
    for mode in ("reduced", "complete"):
        q, r = check_qr(a, device, mode)
        expected = np.linalg.qr(a, mode)
        assert (q.shape, r.shape) == (expected.Q.shape, expected.R.shape)
        assert_array_equal(np.sign(np.linalg.diagonal(r)), np.sign(np.linalg.diagonal(expected.R)))


def test_qr_of_many_points(device, dtype):
    points = normal((200_000, 3), dtype) * np.array([30, 10, 1], dtype) + 1000
    check_qr(points, device, "reduced")


@pytest.mark.parametrize("size", [3, 20, 130])
def test_a_nan_stays_in_its_own_matrix(device, dtype, size):
    a = definite((4, size, size), dtype)
    a[0, 0, 0] = a[1, -1, 1] = np.nan
    a[2, 1, 0] = -np.inf
    tensor = pumice.asarray(a, device=device)
    for result in (*linalg.eigh(tensor), linalg.eigvalsh(tensor)):
        assert np.isnan(result[:3].numpy()).all()
        assert np.isfinite(result[3].numpy()).all()
    is_finite = np.isfinite(linalg.qr(tensor).R.numpy()).all((1, 2))
    assert is_finite.tolist() == [False, False, False, True]


@pytest.mark.parametrize("shape", SQUARES)
def test_eigh(device, dtype, shape):
    a = normal(shape, dtype)
    check_eigh(a + a.mT, device)


@settings(max_examples=40)
@given(data=st.data())
def test_degenerate_matrices(device, dtype, data):
    m, n = (data.draw(st.sampled_from([1, 2, 3, 4, 7, 14, 40])) for _ in range(2))
    rank = data.draw(st.integers(0, min(m, n, 4)))
    rng = np.random.default_rng(data.draw(st.integers(0, 100)))
    a = rng.integers(-1, 2, (m, rank)) @ rng.integers(-1, 2, (rank, n))
    # Columns of very different lengths, whose squares would overflow or underflow.
    a = a * data.draw(st.sampled_from([1, 1e-5])) ** rng.integers(0, 3, n)
    scale = float(np.finfo(dtype).max) ** data.draw(st.sampled_from([0, 0.7, -0.55]))
    check_qr((a * scale).astype(dtype), device, "complete")
    shift = data.draw(st.sampled_from([0, 1, -1])) * np.eye(n)
    check_eigh(((a.T @ a + shift) * scale).astype(dtype), device)


def test_eigh_of_hard_covariances(device, dtype):
    limits = np.finfo(dtype)
    gaps = [0, *np.geomspace(float(limits.eps) ** 2, 1, 60)]
    spectra = np.array(
        [[[g, 1, 1], [g, g, 1], [0, g, 1], [1 - g, 1, 1 + g], [-1, g, 1]] * 8 for g in gaps]
    )
    for scale in (1, 0, float(limits.max) / 4, float(limits.tiny), float(limits.tiny) / 1000):
        check_eigh(with_spectra(spectra * scale, dtype), device, roundings=10)


def test_eigh_keeps_the_digits_of_a_flat_covariance(device, dtype):
    """On level ground, the least variance is far below the rounding error of the others."""
    points = normal((200, 30, 3), "float64") * [1, 1, np.finfo(dtype).eps ** 0.75]
    a = (points.mT @ points).astype(dtype).astype(float)
    # The least eigenvalue is the Schur complement, to far better than rounding error.
    expected = a[:, 2, 2] - (a[:, 2:, :2] @ np.linalg.solve(a[:, :2, :2], a[:, :2, 2:]))[:, 0, 0]
    for order in ([0, 1, 2], [2, 0, 1], [0, 2, 1]):
        tensor = pumice.asarray(a[:, order][:, :, order], dtype, device=device)
        values, vectors = (x.numpy() for x in linalg.eigh(tensor))
        assert_allclose(values[:, 0], expected, rtol=10 * np.finfo(dtype).eps)
        assert_allclose(vectors[:, order.index(2), 0], 1, rtol=10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_eigh_of_a_diagonal_is_exact(device, dtype, size):
    diagonal = np.array([7, -3, 0.1, 7, 0], dtype)[:size]
    values, vectors = linalg.eigh(pumice.asarray(np.diag(diagonal), device=device))
    assert_array_equal(values.numpy(), np.sort(diagonal))
    assert_array_equal(vectors.numpy() * values.numpy() @ vectors.numpy().T, np.diag(diagonal))


def test_eigh_of_a_matrix_does_not_depend_on_its_batch(device, dtype, set_threads):
    a = definite((1500, 3, 3), dtype)
    a[::3] *= np.array([[1, -0.0, 0], [-0.0, 1, 1], [0, 1, 1]], dtype)  # These converge at once.
    tensor = pumice.asarray(a, device=device)
    whole = linalg.eigh(tensor)
    set_threads(1)
    for part in (slice(None, None, 3), slice(None, None, -1), 1499):
        for found, expected in zip(linalg.eigh(tensor[part]), whole, strict=True):
            assert found.numpy().tobytes() == expected[part].numpy().tobytes()


@pytest.mark.parametrize("shape", [(5, 3, 3), (5, 20, 20), (100, 100)])
def test_views_are_left_unchanged_and_results_repeat(device, dtype, shape):
    a = definite(shape, dtype)
    dense = pumice.asarray(a, device=device).copy()
    strided = pumice.asarray(a.repeat(2, -1)[..., ::-1, :].copy(), device=device)[..., ::-1, ::2]
    runs = [[linalg.cholesky(x), *linalg.qr(x), *linalg.eigh(x)] for x in (dense, dense, strided)]
    for results in zip(*runs, strict=True):
        assert len({result.numpy().tobytes() for result in results}) == 1
    assert_array_equal(dense.numpy(), a)


def test_integers_and_errors(device, dtype):
    a = np.array([[5, 1, 0], [1, 4, 2], [0, 2, 6]])
    integers = pumice.asarray(a, dtype.replace("float", "int"), device=device)
    assert_close(linalg.cholesky(integers), np.linalg.cholesky(a), "float64")
    assert_close(linalg.eigh(integers).eigenvalues, np.linalg.eigvalsh(a), "float64")
    assert_close(linalg.qr(integers).R, np.linalg.qr(a).R, "float64")
    for op in (linalg.cholesky, linalg.eigh, linalg.eigvalsh, linalg.slogdet, linalg.qr):
        with pytest.raises(linalg.LinAlgError, match="needs two axes"):
            op(integers[0])
        with pytest.raises(TypeError, match="cast to float32"):
            op(integers.astype("float16"))
        if op is not linalg.qr:
            with pytest.raises(linalg.LinAlgError, match="must be square"):
                op(integers[:2])
    with pytest.raises(ValueError, match="got mode 'raw'"):
        linalg.qr(integers, mode="raw")
