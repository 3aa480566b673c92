"""Sizes, layouts and operands for which the CPU has loops of their own."""

import numpy as np
import pytest
from tensor_samples import assert_same, edge_values, numpy_result, on, random_values

import pumice

# Results from this size on are written past the cache.
STREAMED_BYTES = 12 << 20


@pytest.fixture
def device():
    return "cpu"


@pytest.fixture
def two_threads(set_threads):
    """More would raise the size from which results are streamed."""
    set_threads(2)


def assert_same_bits(tensor, expected):
    """Tells the two zeros apart, but not one NaN from another."""
    actual = tensor.numpy()
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


def streamed_matrix(dtype, columns=1237):
    rows = STREAMED_BYTES // columns // np.dtype(dtype).itemsize + 2
    return np.resize(random_values(100_003, dtype), (rows, columns))


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_large_results_with_rows_off_the_cache_lines(device, dtype):
    a = streamed_matrix(dtype)
    x = on(device, a)
    for op in [lambda t: t + t, lambda t: t + t[0], lambda t: t[:, :1] - t, lambda t: t * 3]:
        assert np.array_equal(op(x).numpy(), op(a))
    padded = pumice.zeros((len(a), a.shape[1] + 2), dtype, device=device)
    pumice.add(x, 1, out=padded[:, 1:-1])
    assert np.array_equal(padded.numpy(), np.pad(a + 1, [(0, 0), (1, 1)]))


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize(("dtype", "k"), [("uint8", -3000), ("float32", 0), ("float64", 70)])
def test_large_triangles(device, dtype, k):
    a = streamed_matrix(dtype)
    x = on(device, a)
    upper, lower = pumice.triul(x, k)
    assert np.array_equal(upper.numpy(), np.triu(a, k))
    assert np.array_equal(lower.numpy(), np.tril(a, k - 1) + np.eye(*a.shape, k, dtype))
    assert np.array_equal(pumice.tril(x, k).numpy(), np.tril(a, k))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_long_rows_and_interleaved_fields(device, dtype):
    a = random_values((3, 5, 1100), dtype)
    x = on(device, a)
    for key in [np.s_[:, :1], np.s_[:, :, :1], np.s_[:1, :, :1], np.s_[:, :1, :1], np.s_[::-1]]:
        assert_same(x[key] - x, a[key] - a)
    for step in [2, 3, 4]:
        assert_same(x[..., step - 1 :: step].copy(), a[..., step - 1 :: step])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "int64"])
def test_integers_divided_by_a_number(device, dtype):
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    a = random.integers(info.min, info.max, 3000, dtype, endpoint=True)
    for b in [1, 2, 3, 7, 49, 107, 255, info.max // 3, info.max - 1, info.max]:
        near = np.concatenate([a, a // b * b, a // b * b - 1, edge_values(np.dtype(dtype))])
        assert_same(on(device, near) // b, near // b)
        assert_same(on(device, near) % b, near % b)
    for places in range(10):
        assert_same(on(device, a) >> places, a >> places)


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 20), ("float64", 49)])
def test_floats_divided_near_whole_quotients(device, dtype, bits):
    random = np.random.default_rng(0)
    b = (random.normal(size=20_000) * 10 ** random.uniform(-42, 20, 20_000)).astype(dtype)
    # In rising order, so that most runs of them are small throughout.
    whole = np.round(2 ** np.linspace(-3, bits + 2, len(b))) * random.choice([-1, 1], len(b))
    exact = (b * whole).astype(dtype)
    for a in [exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf), exact + b / 3]:
        assert_same_bits(on(device, a) // on(device, b), numpy_result(np.floor_divide, a, b))
        assert_same_bits(on(device, a) % on(device, b), numpy_result(np.remainder, a, b))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_common_powers_agree_with_pow(device, dtype):
    a = edge_values(np.dtype(dtype))
    for exponent in [0.5, 3, -1]:
        expected = numpy_result(np.power, a, np.full_like(a, exponent))
        assert_same(on(device, a) ** exponent, expected, ulps=4)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "int64", "float64"])
def test_an_extreme_at_each_place_of_a_row(device, dtype):
    for length in [63, 64, 129, 300]:
        a = np.eye(length, dtype=dtype) + np.eye(length, k=70, dtype=dtype)
        assert_same(on(device, a).argmax(1), np.arange(length))
        assert_same(on(device, 1 - a).min(1), np.zeros(length, dtype))
        if "float" in dtype:
            np.fill_diagonal(a, np.nan)
            assert_same(on(device, a).argmin(1), np.arange(length))


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_points_small_matrices_and_vectors(device, dtype):
    shapes = [((9001, k), (k, n)) for k in (2, 3, 4) for n in (1, 2, 3, 4)]
    shapes += [((5001, k, k),) * 2 for k in (2, 3, 4)]
    shapes += [((STREAMED_BYTES // 12 + 5, 3), (3, 3)), ((70_001,),) * 2]
    for left, right in shapes:
        a, b = random_values(left, dtype, 1, high=9), random_values(right, dtype, 2, high=9)
        assert np.array_equal((on(device, a) @ on(device, b)).numpy(), a @ b)
        if b.ndim == 2:
            assert np.array_equal((on(device, a) @ on(device, b.T.copy()).T).numpy(), a @ b)
