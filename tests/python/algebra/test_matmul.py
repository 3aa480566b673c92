import multiprocessing

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pumice

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", ml_dtypes.bfloat16, "float32", "float64"]
# (rows, depth, columns): tiny, thin, ragged tiles, vectors, and a depth that is cut into slices.
SIZES = [(2, 3, 2), (5, 7, 6), (130, 37, 70), (1, 90, 80), (90, 80, 1), (3, 1100, 3), (20, 700, 33)]


def small_integers(rng, shape, dtype):
    return rng.integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_and_wrap(device, dtype):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    for m, k, n in SIZES:
        a = rng.integers(limits.min, limits.max, (m, k), dtype, endpoint=True)
        b = rng.integers(limits.min, limits.max, (k, n), dtype, endpoint=True)
        assert_array_equal((pumice.asarray(a, device=device) @ b).numpy(), a @ b, strict=True)


def test_bool_is_any_of_and(device):
    rng = np.random.default_rng(1)
    for m, k, n in SIZES:
        a, b = rng.random((m, k)) < k**-0.5, rng.random((k, n)) < k**-0.5
        assert_array_equal((pumice.asarray(a, device=device) @ b).numpy(), a @ b, strict=True)
    ones = pumice.asarray(np.ones(256, bool), device=device)
    assert (ones @ ones).numpy()


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_within_rounding_error(device, dtype):
    rng = np.random.default_rng(2)
    summed_in = np.float64 if dtype == "float64" else np.float32
    for m, k, n in SIZES:
        a, b = rng.normal(size=(2, m, k)).astype(dtype), rng.normal(size=(k, n)).astype(dtype)
        out = pumice.asarray(np.full((2, m, n), np.nan, dtype), device=device)
        assert pumice.matmul(pumice.asarray(a, device=device), b, out) is out
        assert_allclose(
            out.numpy().astype(float),
            a.astype(float) @ b.astype(float),
            rtol=float(ml_dtypes.finfo(dtype).eps),
            atol=4 * k * np.finfo(summed_in).eps,
        )


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("size", [1, 128])
def test_4097_squared(device, dtype, size):
    a = pumice.asarray(4097 * np.eye(size, dtype=dtype), device=device)
    assert (a @ a).numpy()[0, 0] == np.dtype(dtype).type(16785409)
    assert (a @ np.eye(size, dtype=dtype)).numpy()[0, 0] == 4097


def test_tf32_keeps_ten_bits(device):
    a = np.random.default_rng(3).normal(size=(128, 128)).astype("float32")
    result = pumice.matmul(pumice.asarray(a, device=device), a, allow_tf32=True)
    assert_allclose(result.numpy(), a @ a, atol=0.05)


def test_a_long_sum_keeps_counting(device):
    ones = pumice.ones((1 << 24) + 4096, "float32", device=device)
    assert (ones @ ones).numpy() == (1 << 24) + 4096


@pytest.mark.parametrize(
    "dtypes", [("int8", "uint8"), ("int32", "float32"), ("bool", "float16"), ("int64", "uint64")]
)
def test_promotes_as_numpy_does(device, dtypes):
    a, b = np.arange(6).reshape(2, 3).astype(dtypes[0]), np.arange(3).astype(dtypes[1])
    assert_array_equal((pumice.asarray(a, device=device) @ b).numpy(), a @ b, strict=True)


@pytest.mark.parametrize(
    "shapes",
    [
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((0,), (0,)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
        ((0, 2, 3), (1, 3, 2)),
        ((2, 1, 2, 1, 3, 1, 2, 3), (3, 1, 2, 1, 2, 3, 2)),
        ((300, 1, 40), (40, 30)),
        ((70_000, 3, 3), (70_000, 3, 3)),
        ((40, 20, 30), (40, 30, 20)),
    ],
)
def test_shapes(device, shapes):
    rng = np.random.default_rng(4)
    a, b = (small_integers(rng, shape, "float32") for shape in shapes)
    assert_array_equal((a @ pumice.asarray(b, device=device)).numpy(), a @ b, strict=True)


def strided(data, values, device):
    """A tensor of `values` whose axes lie in any order, with any steps."""
    order = data.draw(st.permutations(range(values.ndim)))
    steps = [data.draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in order]
    spare = data.draw(st.integers(0, 1))
    shape = [(values.shape[axis] + spare) * abs(steps[axis]) for axis in order]
    base = pumice.transpose(pumice.zeros(shape, values.dtype, device=device), np.argsort(order))
    view = base[(*(slice(None, None, step) for step in steps), ...)]
    view = view[(*(slice(size) for size in values.shape), ...)]
    view[...] = values
    return view


@settings(max_examples=120)
@given(data=st.data(), dtype=st.sampled_from(["int32", "float16", "float32", "float64"]))
def test_any_strides_and_broadcasting(device, data, dtype):
    rng = np.random.default_rng(5)
    m, k, n = (data.draw(st.sampled_from([1, 3, 18, 33, 70])) for _ in range(3))
    batch = data.draw(st.lists(st.integers(1, 3), max_size=3))
    a_batch, b_batch = ([data.draw(st.sampled_from([1, size])) for size in batch] for _ in range(2))
    a = small_integers(rng, (*a_batch, m, k), dtype)
    b = small_integers(rng, data.draw(st.sampled_from([(*b_batch, k, n), (k, n), (k,)])), dtype)
    product = a.astype(int) @ b.astype(int)
    start = small_integers(rng, product.shape, dtype)
    left, right, out = (strided(data, x, device) for x in (a, b, start))

    pumice.addmm(out, left, right, beta=3, alpha=-2, out=out)
    assert_array_equal(out.numpy(), 3 * start - 2 * product)
    pumice.matmul(left, right, out)
    assert_array_equal(out.numpy(), product)


def test_repeated_rows_and_columns(device):
    row = np.arange(40, dtype="float32")
    tensor = pumice.broadcast_to(pumice.asarray(row, device=device), (2, 40, 40))
    dense = np.broadcast_to(row, (2, 40, 40))
    assert_array_equal((tensor @ tensor).numpy(), dense @ dense)


@pytest.mark.parametrize("size", [3, 50])
def test_out_may_overlap(device, size):
    a = small_integers(np.random.default_rng(6), (size, size), "float32")
    tensor = pumice.asarray(a, device=device).copy()
    same = tensor
    tensor @= tensor.T
    assert tensor is same
    assert_array_equal(tensor.numpy(), a @ a.T)
    for addend in (lambda x: x, lambda x: x.T, lambda x: x[0]):
        tensor = pumice.asarray(a, device=device).copy()
        assert_array_equal(
            pumice.addmm(addend(tensor), a, a, out=tensor).numpy(), addend(a) + a @ a
        )


@pytest.mark.parametrize("size", [3, 50])
def test_addmm(device, size):
    a = small_integers(np.random.default_rng(7), (size, size), "float32")
    tensor = pumice.asarray(a, device=device)
    result = pumice.addmm(a[0], tensor, a, beta=0.5, alpha=np.float32(0.25))
    assert_array_equal(result.numpy(), 0.5 * a[0] + 0.25 * (a @ a), strict=True)
    assert_array_equal(pumice.addmm(a * np.nan, tensor, a, beta=0).numpy(), a @ a)
    assert_array_equal(pumice.addmm(a, tensor[:, :0], a[:0], beta=2).numpy(), 2 * a)
    one = pumice.asarray([[1]], device=device)
    assert pumice.addmm(one, one, one, alpha=2**53 + 1, beta=0).numpy() == 2**53 + 1


def test_errors(device):
    a = pumice.ones((2, 5, 3), "int32", device=device)
    b = pumice.ones((3, 2), "int32", device=device)
    with pytest.raises(ValueError, match=r"cannot multiply \[2, 5, 3\] by \[2, 3\]; the inner"):
        a @ b.T
    with pytest.raises(ValueError, match="must broadcast"):
        a @ np.ones((3, 3, 2))
    with pytest.raises(ValueError, match="each needs an axis"):
        a @ 2
    with pytest.raises(ValueError, match=r"out is int32 \[2, 5, 3\], but the result is"):
        a @= b
    with pytest.raises(TypeError, match="out is float32"):
        pumice.matmul(a, b, pumice.zeros((2, 5, 2), "float32", device=device))
    with pytest.raises(TypeError, match="must be a Tensor"):
        pumice.matmul(a, b, np.zeros((2, 5, 2), "int32"))
    with pytest.raises(ValueError, match="read-only"):
        pumice.matmul(a, b, pumice.broadcast_to(b[0], (2, 5, 2)))
    with pytest.raises(ValueError, match=r"cannot add \[3, 2\]"):
        pumice.addmm(b, a, b)
    with pytest.raises(TypeError, match="float for alpha or beta"):
        pumice.addmm(b[0], a, b, alpha=0.5)
    with pytest.raises(TypeError, match="str for beta"):
        pumice.addmm(b[0], a, b, beta="1")
    if device != "cpu":
        with pytest.raises(ValueError, match="move one"):
            a @ b.to("cpu")
    assert_array_equal(a.numpy(), 1)


def trace_of_inverse_square():
    a = pumice.asarray(2 * np.eye(300))
    return float(np.trace(pumice.linalg.inv(a @ a).numpy()))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_blas_works_after_a_fork():
    assert trace_of_inverse_square() == 75
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(trace_of_inverse_square).get(timeout=60) == 75


@pytest.mark.large
def test_more_than_2_to_the_31_outputs(device):
    column = (np.arange(46341) % 11).astype("uint8")[:, None]
    product = pumice.asarray(column, device=device) @ column.T
    assert_array_equal(product[-1].numpy(), column[-1] * column[:, 0])
    assert_array_equal(product[:, 3].numpy(), 3 * column[:, 0])
