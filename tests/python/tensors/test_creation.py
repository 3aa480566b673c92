import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensor_samples import DTYPES, assert_same, each_dtype, on, random_values, shapes, views

import pumice


@each_dtype
def test_constant_tensors(device, dtype):
    for shape in [(), 0, 5, (3, 0), (33, 35)]:
        assert pumice.empty(shape, dtype, device=device).shape == np.empty(shape).shape
        assert_same(pumice.zeros(shape, dtype, device=device), np.zeros(shape, dtype))
        assert_same(pumice.ones(shape, dtype, device=device), np.ones(shape, dtype))
        assert_same(pumice.full(shape, 7.5, dtype, device=device), np.full(shape, 7.5, dtype))
    like = pumice.empty((2, 3), dtype, device=device)
    assert pumice.zeros_like(like).device == device
    assert_same(pumice.zeros_like(like), np.zeros((2, 3), dtype))
    assert_same(pumice.ones_like(like, "i2"), np.ones((2, 3), "i2"))
    assert_same(pumice.full_like(like, [0, 1, 2]), np.full((2, 3), [0, 1, 2], dtype))
    for rows, columns, k in [(3, 3, 0), (2, 5, 1), (5, 2, -2), (3, 3, 3), (3, 3, -9), (0, 4, 1)]:
        assert_same(
            pumice.eye(rows, columns, k, dtype, device=device), np.eye(rows, columns, k, dtype)
        )
    assert_same(pumice.arange(3, 90, 4, dtype, device=device), np.arange(3, 90, 4).astype(dtype))


@pytest.mark.parametrize("value", [True, -3, 2**63, -0.0, 2.5, np.float32(2), [1, 2]], ids=repr)
def test_full_takes_its_dtype_from_the_value(device, value):
    result = pumice.full((3, 2), value, device=device)
    assert_same(result, np.full((3, 2), value))
    assert result.numpy().tobytes() == np.full((3, 2), value).tobytes()


@pytest.mark.parametrize(
    ("value", "dtype"), [(256, "u1"), (-1, "u8"), (2.0**63, "i8"), (np.nan, "i4")]
)
def test_a_value_that_does_not_fit_is_refused(device, value, dtype):
    with pytest.raises(ValueError, match="outside the range of"):
        pumice.full(2, value, dtype, device=device)


@given(ends=st.tuples(*[st.integers(-50, 50)] * 2), step=st.integers(-9, 9).filter(bool))
def test_ranges(device, ends, step):
    assert_same(pumice.arange(*ends, step, device=device), np.arange(*ends, step))
    assert_same(pumice.arange(*ends, step / 8, device=device), np.arange(*ends, step / 8))
    for dtype in ["f8", "f4", "i4"]:
        expected = np.linspace(*ends, abs(step) - 1, dtype=dtype)
        assert_same(pumice.linspace(*ends, abs(step) - 1, dtype=dtype, device=device), expected)


def test_ranges_at_the_limits(device):
    assert pumice.arange(np.int32(3), device=device).tolist() == [0, 1, 2]
    for arguments in [(2**63 - 2, 2**63), (2**64 - 3, 2**64 - 1), (-(2**63), 2**63 - 1, 2**62)]:
        assert pumice.arange(*arguments, device=device).tolist() == list(range(*arguments))
    for arguments in [(0, 5, 0), (0, np.inf), (0, np.nan), (0, 2**62), (-1, 2**64 - 1, 2**62)]:
        with pytest.raises(ValueError, match="arange"):
            pumice.arange(*arguments, device=device)
    with pytest.raises(ValueError, match="expected 0 or more"):
        pumice.linspace(0, 1, -1, device=device)


def check_triangles(x, a, k):
    above = np.arange(a.shape[-1]) - np.arange(a.shape[-2])[:, None]
    zero, one = np.zeros((), a.dtype), np.ones((), a.dtype)
    assert_same(pumice.triu(x, k), np.where(above >= k, a, zero))
    assert_same(pumice.tril(x, k), np.where(above <= k, a, zero))
    upper, lower = pumice.triul(x, k)
    assert_same(upper, np.where(above >= k, a, zero))
    assert_same(lower, np.where(above == k, one, np.where(above < k, a, zero)))


@given(
    data=st.data(), shape=shapes(min_dims=2), dtype=st.sampled_from(DTYPES), k=st.integers(-18, 18)
)
def test_triangles_of_any_view(device, data, shape, dtype, k):
    a, x = data.draw(views(shape, dtype, device))
    check_triangles(x, a, k)


@each_dtype
def test_triangles_of_batches_and_empty_matrices(device, dtype):
    for shape in [(1, 1), (0, 3), (3, 0), (0, 2, 2), (2, 301, 203), (20_001, 3, 3)]:
        a = random_values(shape, dtype)
        for k in [0, -2] if a.size > 1 else [0, 1, -(2**63), 2**63 - 1]:
            check_triangles(on(device, a), a, k)


def test_triangles_of_fewer_than_two_axes(device):
    assert_same(pumice.triu(pumice.arange(1, 4, device=device)), np.triu(np.arange(1, 4)))
    with pytest.raises(ValueError, match="expected 2 axes or more"):
        pumice.tril(pumice.ones((), device=device))
