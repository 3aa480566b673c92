import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensor_samples import (
    NUMPY_DTYPES,
    assert_same,
    each_dtype,
    edge_values,
    is_float,
    numpy_result,
    on,
    random_values,
    shapes,
    views,
)

import pumice

OVER_AXES = ["sum", "mean", "min", "max", "any", "all"]
ALONG_ONE_AXIS = ["argmin", "argmax", "cumsum"]


def check(name, x, a, axis, **options):
    """The elements are small whole numbers, so sums in float32 are exact in any order."""
    exact = a.astype("f4") if is_float(a.dtype) and a.itemsize == 2 else a
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = numpy_result(getattr(np, name), exact, axis, **options)
        except ValueError:
            with pytest.raises(ValueError, match=f"{name}: an axis of .* is empty"):
                getattr(pumice, name)(x, axis, **options)
            return
        if exact is not a and is_float(expected.dtype):
            expected = expected.astype(a.dtype)
    assert_same(getattr(x, name)(axis, **options), expected, ulps=name == "mean")


@settings(max_examples=200)
@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(NUMPY_DTYPES), keepdims=st.booleans())
def test_any_axes_of_any_view(device, data, shape, dtype, keepdims):
    a, x = data.draw(views(shape, dtype, device, high=5))
    order = data.draw(st.permutations(range(-len(shape), 0)))
    axes = data.draw(st.none() | st.integers(0, len(shape)).map(lambda n: tuple(order[:n])))
    for name in OVER_AXES:
        check(name, x, a, axes, keepdims=keepdims)
    axis = axes[0] if axes else None
    for name in ["argmin", "argmax"]:
        check(name, x, a, axis, keepdims=keepdims)
    check("cumsum", x, a, axis)


@each_dtype
def test_lines_that_take_several_passes(device, dtype):
    for shape in [(70_001,), (5003, 3), (67, 2100), (3, 1100, 20), (1001, 61), (2, 700, 96)]:
        a = random_values(shape, dtype)
        x = on(device, a)
        for axis in range(len(shape)):
            for name in ["sum", "mean", "min", "max", *ALONG_ONE_AXIS]:
                check(name, x, a, axis)


@pytest.mark.parametrize("shape", [(2_200_001, 1), (300_001, 3), (5001, 70), (70_001, 32)], ids=str)
def test_a_lone_extreme_is_found_anywhere(device, shape):
    for row in [0, shape[0] // 3, shape[0] - 1]:
        x = pumice.zeros(shape, "f4", device=device)
        x[row, -1] = 1
        assert x.argmax(0).tolist() == [0] * (shape[1] - 1) + [row]
        assert (-x).argmin().item() == (row + 1) * shape[1] - 1
        assert x.sum(0).tolist() == x.max(0).tolist() == [0] * (shape[1] - 1) + [1]
        x[row:] = float("nan")
        assert x.argmin(0).tolist() == x.argmax(0).tolist() == [row] * shape[1]


@each_dtype
def test_edge_values(device, dtype):
    values = edge_values(dtype)
    pairs = np.stack(np.broadcast_arrays(values[:, None], values), -1).reshape(-1, 2)
    for a, axis in [(pairs, 1), (pairs.T.copy(), 0), (np.tile(pairs, 20), 1)]:
        for name in ["min", "max", "argmin", "argmax", "any", "all"]:
            check(name, on(device, a), a, axis)
    for name in ["sum", "prod", "cumsum"]:
        check(name, on(device, pairs), pairs, 1)


@each_dtype
def test_products(device, dtype):
    a = np.ones((3, 5000), dtype)
    a[:, ::700] = random_values((3, 8), dtype, high=3) + (dtype.kind != "b") * np.array(3, dtype)
    for axis in [0, 1]:
        check("prod", on(device, a), a, axis)
        check("prod", on(device, a[:0]), a[:0], axis)


def test_the_mean_of_large_integers_does_not_wrap(device):
    assert pumice.full(4, 2**62, device=device).mean().item() == 2.0**62


@pytest.mark.parametrize("shape", [(1 << 21,), (700_001, 3), (20_001, 100)], ids=str)
def test_rounding_errors_do_not_pile_up(device, shape):
    x = pumice.full(shape, 0.1, "f4", device=device)
    total = np.float64(np.float32(0.1)) * shape[0]
    np.testing.assert_allclose(x.sum(0).numpy(), total, rtol=1e-6)
    np.testing.assert_allclose(x.cumsum(0)[-1].numpy(), total, rtol=2e-5)


def test_bits_depend_on_neither_the_run_nor_the_threads(device, set_threads):
    x = on(device, np.random.default_rng(0).normal(size=(30_011, 37)).astype("f4"))
    results = set()
    for count in [1, 2, 3, 7]:
        set_threads(count)
        parts = [x.sum(), x.sum(0), x.sum(1), x.cumsum(), x.cumsum(0), pumice.exp(x)]
        results.add(b"".join(part.numpy().tobytes() for part in parts))
    assert len(results) == 1


def test_bad_axes_are_refused(device):
    x = pumice.ones((2, 3), device=device)
    for name in OVER_AXES + ALONG_ONE_AXIS:
        with pytest.raises(IndexError, match=f"{name}: axis -3 is out of range"):
            getattr(x, name)(-3)
    with pytest.raises(ValueError, match="names an axis twice"):
        x.sum((1, -1))


@given(data=st.data(), shape=shapes(), dtype=st.sampled_from(NUMPY_DTYPES), keepdims=st.booleans())
def test_spreads_and_counts(device, data, shape, dtype, keepdims):
    a, x = data.draw(views(shape, dtype, device, high=5))
    order = data.draw(st.permutations(range(-len(shape), 0)))
    axes = data.draw(st.none() | st.integers(0, len(shape)).map(lambda n: tuple(order[:n])))
    expected = np.count_nonzero(a, axes, keepdims=keepdims)
    assert_same(pumice.count_nonzero(x, axes, keepdims=keepdims), expected)
    options = {"correction": data.draw(st.sampled_from([0, 1, 1.5])), "keepdims": keepdims}
    for name in ["var", "std"]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exact = getattr(np, name)(a.astype(np.longdouble), axes, **options)
        # With too few elements the standard gives NaN, where NumPy may give infinity.
        expected = np.where(np.isinf(exact), np.nan, exact).astype(
            dtype if is_float(dtype) else "f8"
        )
        assert_same(getattr(pumice, name)(x, axes, **options), expected, ulps=16)


def test_the_variance_survives_a_large_mean_and_a_narrow_dtype(device):
    heights = np.random.default_rng(0).normal(5e6, 0.01, 10_000)
    assert pumice.var(on(device, heights)).item() == pytest.approx(heights.var(), rel=1e-9)
    assert pumice.std(on(device, np.array([-1000, 1000], "f2"))).item() == 1000


@given(data=st.data(), shape=shapes(min_dims=1), dtype=st.sampled_from(NUMPY_DTYPES))
def test_running_totals_and_differences(device, data, shape, dtype):
    a, x = data.draw(views(shape, dtype, device, high=2))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    options = {"axis": axis, "include_initial": data.draw(st.booleans())}
    for name in ["cumulative_sum", "cumulative_prod"]:
        assert_same(
            getattr(pumice, name)(x, **options), numpy_result(getattr(np, name), a, **options)
        )
    n = data.draw(st.integers(0, 4))
    assert_same(pumice.diff(x, n, axis), np.diff(a, n, axis))
    expected = np.diff(a, n + 1, axis, prepend=a, append=1)
    assert_same(pumice.diff(x, n + 1, axis, prepend=x, append=1), expected)


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_running_products_of_long_lines(device, dtype):
    for shape in [(300_001,), (5003, 3), (9, 2100), (2, 700, 96)]:
        a = np.random.default_rng(0).choice(np.array([-1, 1], dtype), shape)
        a.flat[:: a.size // 20] *= 2
        for axis in range(len(shape)):
            assert_same(pumice.cumulative_prod(on(device, a), axis=axis), np.cumprod(a, axis))


@pytest.mark.parametrize("name", ["sum", "prod", "cumulative_sum", "cumulative_prod"])
def test_a_dtype_applies_to_the_terms_and_the_result(device, name):
    a = np.array([100.5, 3.5, 90.5], "f4")
    for dtype in ["int8", "uint16", "float64", "bool"]:
        expected = getattr(np, name)(a.astype(dtype), dtype=dtype)
        assert_same(getattr(pumice, name)(on(device, a), dtype=dtype), expected)


def test_running_totals_and_differences_refuse_bad_arguments(device):
    x = pumice.ones((2, 3), device=device)
    with pytest.raises(ValueError, match=r"cumulative_sum: got shape \[2, 3\] and no axis"):
        pumice.cumulative_sum(x)
    with pytest.raises(ValueError, match="diff: got an order of -1"):
        pumice.diff(x, -1)
    assert pumice.diff(x, 2**62).shape == (2, 0)
