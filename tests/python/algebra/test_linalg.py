import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import assert_close, normal, regular
from numpy.testing import assert_array_equal

import pumice
from pumice import linalg

# Sizes on both sides of each back end's choice between its solvers.
SQUARES = [(1, 1), (3, 3), (2, 5, 4, 4), (9, 9), (3, 20, 20), (2, 33, 33), (130, 130), (40, 30, 30)]
RECTANGLES = [(5, 2), (2, 5), (3, 1), (4, 40, 3), (2, 300, 7), (7, 300), (90, 70), (70, 90)]
EMPTIES = [(0, 0), (0, 3, 3), (2, 0, 0)]


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


def check_lu(a, device):
    p, lower, upper = (x.numpy() for x in linalg.lu(pumice.asarray(a, device=device)))
    m, n = a.shape[-2:]
    assert (lower.shape[-2:], upper.shape[-2:]) == ((m, min(m, n)), (min(m, n), n))
    assert np.isin(p, [0, 1]).all()
    assert_array_equal(p @ p.mT, np.broadcast_to(np.eye(m), p.shape))
    assert_array_equal(np.triu(lower), np.broadcast_to(np.eye(m, min(m, n)), lower.shape))
    assert_array_equal(np.tril(upper, -1), 0)
    assert np.abs(lower).max(initial=0) <= 1 + 1e-6
    assert_close(p @ lower @ upper, a, a.dtype)


def check_svd(a, device, full):
    u, s, vh = (x.numpy() for x in linalg.svd(pumice.asarray(a, device=device), full))
    expected = np.linalg.svd(a.astype(float), full)
    assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
    assert_close(s, expected.S, a.dtype)
    assert (np.diff(s) <= 0).all()
    for basis in (u.astype(float), vh.mT.astype(float)):
        gram = (basis.mT @ basis).astype(a.dtype)
        assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), a.dtype)
    k = s.shape[-1]
    assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, a.dtype, s.max(initial=0))


@pytest.mark.parametrize("shape", [*SQUARES, *RECTANGLES, *EMPTIES, (3, 0), (0, 3)])
def test_lu(device, dtype, shape):
    check_lu(normal(shape, dtype), device)


@pytest.mark.parametrize("shape", SQUARES + EMPTIES)
def test_det_inv_and_solve(device, dtype, shape):
    a = regular(shape, dtype) / np.array(4 * max(shape[-1], 1) ** 0.5, dtype)
    tensor = pumice.asarray(a, device=device)
    assert_close(linalg.det(tensor), np.linalg.det(a), dtype)
    assert_close(linalg.inv(tensor), np.linalg.inv(a), dtype)
    for sides in (shape[-1:], (*shape[:-1], 1), (shape[-1], 35), (2, 1, 1, shape[-1], 2)):
        b = normal(sides, dtype, 1)
        assert_close(linalg.solve(tensor, b), np.linalg.solve(a, b), dtype)


@pytest.mark.parametrize("shape", SQUARES + EMPTIES)
def test_slogdet(device, dtype, shape):
    # The determinants themselves overflow and underflow.
    for scale in np.finfo(dtype).max ** np.array([0.7, 0, -0.7], dtype):
        a = regular(shape, dtype) * scale
        found, expected = linalg.slogdet(pumice.asarray(a, device=device)), np.linalg.slogdet(a)
        assert_close(found.sign, expected.sign, dtype, scale=0)
        assert_close(found.logabsdet, expected.logabsdet, dtype)


def test_slogdet_of_singular_and_nan_matrices(device):
    a = np.float32([[[1, 2], [2, 4]], [[1, np.nan], [3, 4]], [[0, 1], [1, 0]]])
    sign, logabsdet = linalg.slogdet(pumice.asarray(a, device=device))
    assert_array_equal(sign.numpy(), [0, np.nan, -1])
    assert_array_equal(logabsdet.numpy(), [-np.inf, np.nan, 0])


@pytest.mark.parametrize("shape", [(3, 3), (2, 4, 9, 4), (4, 9), (90, 70), (0, 3, 3), (2, 0, 3)])
def test_pinv_and_matrix_rank(device, dtype, shape):
    full_rank = normal(shape, dtype)
    repeated = np.concatenate([full_rank[..., :2], 2 * full_rank[..., :2]], -1)
    for a in (full_rank, repeated, 0 * full_rank):
        tensor = pumice.asarray(a, device=device)
        assert_close(linalg.pinv(tensor), np.linalg.pinv(a, rtol=None), dtype)
        rank = linalg.matrix_rank(tensor).numpy()
        assert (rank.shape, rank.dtype) == (shape[:-2], "int64")
        assert_array_equal(rank, np.linalg.matrix_rank(a) if a.size else 0)


def test_rtol_is_a_number_or_one_for_each_matrix(device):
    a = pumice.asarray(np.float32([np.diag([4, 2, 0.25])] * 3), device=device)
    assert linalg.matrix_rank(a, rtol=0.1).tolist() == [2, 2, 2]
    assert linalg.matrix_rank(a, rtol=[0, 0.5, 1]).tolist() == [3, 1, 0]
    inverses = np.float32([np.diag(x) for x in ([0.25, 0.5, 4], [0.25, 0, 0], [0, 0, 0])])
    assert_close(linalg.pinv(a, rtol=np.array([0, 0.6, 1.1])), inverses, "float32")
    for op in (linalg.pinv, linalg.matrix_rank):
        with pytest.raises(ValueError, match="must broadcast with the batch"):
            op(a, rtol=[0.1, 0.1])
        with pytest.raises(ValueError, match="must be 0 or more"):
            op(a, rtol=-1)


@pytest.mark.parametrize("shape", [*SQUARES, *RECTANGLES, *EMPTIES, (3, 0), (0, 3)])
def test_svd(device, dtype, shape):
    a = normal(shape, dtype)
    check_svd(a, device, full=True)
    check_svd(a, device, full=False)
    values = linalg.svd(pumice.asarray(a, device=device), compute_uv=False)
    assert_close(values, np.linalg.svdvals(a), dtype)


@settings(max_examples=60)
@given(data=st.data())
def test_degenerate_matrices(device, data):
    dtype = data.draw(st.sampled_from(["float32", "float64"]))
    m, n = (data.draw(st.sampled_from([1, 2, 3, 4, 7, 40])) for _ in range(2))
    m = data.draw(st.sampled_from([m, m, 300]))
    rank = data.draw(st.integers(0, min(m, n, 4)))
    rng = np.random.default_rng(data.draw(st.integers(0, 100)))
    a = rng.integers(-1, 2, (m, rank)) @ rng.integers(-1, 2, (rank, n))
    # Columns of very different lengths, whose squares would overflow or underflow.
    a = a * data.draw(st.sampled_from([1, 1e-5])) ** rng.integers(0, 3, n)
    a = (a * np.finfo(dtype).max ** data.draw(st.sampled_from([0, 0.7, -0.55]))).astype(dtype)
    check_svd(a, device, full=m < 300)
    check_lu(a, device)


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (4, 4), (500, 12), (90, 70), (0, 2), (3, 0)])
def test_lstsq(device, dtype, shape):
    full_rank = normal(shape, dtype)
    for a in (full_rank, np.hstack([full_rank, 2 * full_rank[:, :1]])):
        for sides in (shape[:1], (shape[0], 2)):
            b = normal(sides, dtype, 1)
            x, residuals, rank, s = linalg.lstsq(pumice.asarray(a, device=device), b)
            expected = np.linalg.lstsq(a, b)
            assert_close(x, expected[0], dtype, scale=10)
            assert_close(residuals, expected[1], dtype)
            assert rank.numpy() == expected[2]
            assert_close(s, expected[3], dtype)


def test_lstsq_takes_batches_and_rcond(device):
    a, b = normal((4, 9, 3), "float64"), normal((9,), "float64", 1)
    x, residuals, rank, _ = linalg.lstsq(pumice.asarray(a, device=device), b)
    assert_close(x, np.linalg.pinv(a) @ b, "float64")
    assert (residuals.shape, rank.numpy().tolist()) == ((4, 1), [3] * 4)
    x, _, rank, _ = linalg.lstsq(pumice.asarray(np.diag([2, 1e-3]), device=device), [2, 1], 0.01)
    assert (x.numpy().tolist(), rank.numpy()) == ([1, 0], 1)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
)
def test_integers_give_float64(device, dtype):
    a = np.array([[0, 2, 1], [3, 0, 0], [1, 1, 0]]).astype(dtype)
    tensor = pumice.asarray(a, device=device)
    for name in ("det", "inv", "svdvals"):
        assert_close(getattr(linalg, name)(tensor), getattr(np.linalg, name)(a), "float64")
    b = np.ones(3, "float32")
    assert_close(linalg.solve(tensor, b), np.linalg.solve(a, b), "float64")
    assert_close(linalg.lstsq(tensor, b)[0], np.linalg.solve(a, b), "float64")
    assert linalg.lu(tensor)[1].dtype == "float64"


def test_views_are_read_and_left_unchanged(device):
    a = normal((3, 12, 6), "float64")
    tensor = pumice.asarray(a, device=device).copy()
    assert_close(linalg.det(tensor[::-1, ::-2]), np.linalg.det(a[::-1, ::-2]), "float64")
    assert_close(linalg.svdvals(tensor[0].T), np.linalg.svdvals(a[0].T), "float64")
    linalg.solve(tensor[0, :6].T, tensor[1, :6].T)
    assert_array_equal(tensor.numpy(), a)


def test_singular_matrices(device, dtype):
    singular = pumice.asarray(np.arange(1, 17).reshape(4, 4), dtype, device=device)
    assert abs(linalg.det(singular).numpy()) < 1e-10
    for size in (4, 70):
        a = regular((2, 3, size, size), dtype) / np.array(4 * size**0.5, dtype)
        a[1, 1:, :, 2] = 0
        tensor = pumice.asarray(a, device=device)
        assert_array_equal(linalg.det(tensor).numpy() == 0, [[0, 0, 0], [0, 1, 1]])
        with pytest.raises(linalg.LinAlgError, match=r"inv: the matrix at \[1, 1\] is singular"):
            linalg.inv(tensor)
        with pytest.raises(ValueError, match="solve: the matrix is singular"):
            linalg.solve(tensor[1, 2], a[0])
    repeated = normal((4, 4), dtype)[[0, 1, 2, 1]]
    assert linalg.det(pumice.asarray(repeated, device=device)).numpy() == 0


def test_det_survives_a_product_that_overflows_on_the_way(device):
    diagonal = np.array([1e30, 1e30, 1e30, 1e-30, 1e-30, -2e-30], "float32")
    for order in (diagonal, diagonal[::-1]):
        assert_close(linalg.det(pumice.asarray(np.diag(order), device=device)), -2.0, "float32")
    assert linalg.det(pumice.asarray(np.diag(diagonal[:2]), device=device)).numpy() == np.inf


@pytest.mark.parametrize("size", [3, 40])
def test_nan(device, size):
    a = regular((size, size), "float32")
    a[1, 1] = np.nan
    tensor = pumice.asarray(a, device=device)
    assert np.isnan(linalg.det(tensor).numpy())
    assert np.isnan(linalg.inv(tensor).numpy()).any()
    assert np.isnan(linalg.solve(tensor, tensor[0]).numpy()).any()
    assert np.isnan(linalg.lu(tensor)[-1].numpy()).any()
    for op in (linalg.svd, linalg.svdvals, lambda x: linalg.lstsq(x, x)):
        with pytest.raises(linalg.LinAlgError, match="must be finite"):
            op(tensor)


@pytest.mark.parametrize("size", [3, 40, 150])
def test_a_nan_anywhere_reaches_its_own_determinant_alone(device, size):
    a = regular((6, size, size), "float64") / size
    expected = np.linalg.det(a)
    for matrix, place in enumerate([(0, 0), (0, -1), (-1, 0), (-1, -1), (2, 1)]):
        a[matrix][place] = np.nan
    found = linalg.det(pumice.asarray(a, device=device)).numpy()
    assert np.isnan(found[:-1]).all()
    np.testing.assert_allclose(found[-1], expected[-1], rtol=1e-9)


def test_errors(device):
    a = pumice.ones((2, 3), "float32", device=device)
    for op in (linalg.det, linalg.inv, lambda x: linalg.solve(x, [1, 2])):
        with pytest.raises(linalg.LinAlgError, match=r"got shape \[2, 3\], but .* must be square"):
            op(a)
    for op in (linalg.lu, linalg.det, linalg.inv, linalg.svd, lambda x: linalg.lstsq(x, x)):
        with pytest.raises(linalg.LinAlgError, match="needs two axes"):
            op(a[0])
        with pytest.raises(TypeError, match="cast to float32"):
            op(a[:, :2].astype("float16"))
    with pytest.raises(linalg.LinAlgError, match="same number of rows"):
        linalg.lstsq(a, [1, 2, 3])
    with pytest.raises(linalg.LinAlgError, match="must broadcast"):
        linalg.solve(pumice.ones((2, 3, 3), device=device), np.ones((4, 3, 1)))
    with pytest.raises(ValueError, match="rcond"):
        linalg.lstsq(a, [1, 2], np.nan)
    with pytest.raises(ValueError, match="the limit is 2147483647 rows"):
        linalg.svdvals(pumice.broadcast_to(a[0], (1 << 31, 3)))


def test_a_million_small_matrices(device):
    a = (
        np.random.default_rng(0).random((1_000_000, 3, 3), "float32")
        + 3 * np.eye(3, dtype="f")[::-1]
    )
    tensor = pumice.asarray(a, device=device)
    sample = slice(None, None, -997)
    assert_close(linalg.det(tensor)[sample], np.linalg.det(a[sample]), "float32")
    assert_close(linalg.inv(tensor)[sample], np.linalg.inv(a[sample]), "float32")
    u, s, vh = (x[sample].numpy() for x in linalg.svd(tensor))
    assert_close(u * s[:, None] @ vh, a[sample], "float32")


def test_a_million_points(device):
    points = normal((1_000_000, 3), "float32") * np.float32([30, 10, 1]) + np.float32([1010, 0, 0])
    check_svd(points, device, full=False)
    plane = points @ np.float32([0.5, -1, 2])
    x, _, rank, _ = linalg.lstsq(pumice.asarray(points, device=device), plane)
    assert_close(x, np.float32([0.5, -1, 2]), "float32")
    assert rank.numpy() == 3


@pytest.mark.parametrize("shape", [(50, 3, 3), (100, 100), (2000, 5)])
def test_results_repeat(device, shape):
    tensor = pumice.asarray(normal(shape, "float32"), device=device)
    runs = [
        [*linalg.svd(tensor, False), linalg.lu(tensor.mT)[2], tensor.mT @ tensor] for _ in "abc"
    ]
    for results in zip(*runs, strict=True):
        assert len({result.numpy().tobytes() for result in results}) == 1


@pytest.mark.parametrize("shape", [(3, 3), (2, 5, 3), (3, 5), (70, 70)])
def test_lu_ipiv_holds_the_factors_and_the_swaps(device, shape):
    a = np.random.default_rng(0).normal(size=shape).astype("float32")
    ipiv, lu = (x.numpy() for x in pumice.linalg.lu_ipiv(pumice.asarray(a, device=device)))
    assert ipiv.dtype == "int32"
    for index in np.ndindex(shape[:-2]):
        swapped, k = a[index].copy(), min(shape[-2:])
        for row, other in enumerate(ipiv[index] - 1):
            swapped[[row, other]] = swapped[[other, row]]
        lower = np.tril(lu[index], -1)[:, :k] + np.eye(shape[-2], k)
        assert np.abs(lower).max() == 1
        np.testing.assert_allclose(lower @ np.triu(lu[index])[:k], swapped, atol=1e-4)
