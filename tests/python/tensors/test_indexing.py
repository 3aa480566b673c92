import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensor_samples import (
    ONE_OF_EACH_SIZE,
    assert_same,
    broadcastable,
    each_dtype,
    edge_values,
    on,
    random_values,
    shapes,
    views,
)

import pumice


@st.composite
def keys(draw, shape):
    """A subscript that mixes every kind of index. NumPy may refuse it."""
    key, axis = [], 0
    rng = np.random.default_rng(draw(st.integers(0, 1 << 16)))
    picked = draw(shapes(max_dims=2))
    kinds = ["array", "slice", "integer", "mask", "new", "ellipsis"]
    for kind in draw(st.lists(st.sampled_from(kinds), max_size=len(shape) + 1)):
        size = shape[axis] if axis < len(shape) else 1
        if kind == "ellipsis":
            key.append(...)
            axis += draw(st.integers(0, 1))
        elif kind == "new":
            key.append(None)
        elif kind == "mask":
            covered = shape[axis : axis + draw(st.integers(0, 2))]
            key.append(np.asarray(rng.random(covered) < 0.6))
            axis += len(covered)
        else:
            bound = st.none() | st.integers(-size - 2, size + 2)
            steps = st.sampled_from([None, 2, -1, -3])
            choices = {
                "slice": st.builds(slice, bound, bound, steps),
                "integer": st.integers(-size, size - 1),
                "array": broadcastable(picked).map(lambda s, n=size: rng.integers(-n, n, s)),
            }
            key.append(draw(choices[kind]))
            axis += 1
    return tuple(key)


@settings(max_examples=400)
@given(
    data=st.data(), shape=shapes(min_dims=1, min_side=1), dtype=st.sampled_from(ONE_OF_EACH_SIZE)
)
def test_any_subscript_reads_and_writes_as_in_numpy(device, data, shape, dtype):
    a, x = data.draw(views(shape, dtype, device))
    key = data.draw(keys(shape))
    device_key = tuple(on(device, k) if isinstance(k, np.ndarray) else k for k in key)
    try:
        expected = np.asarray(a[key])
    except IndexError:
        with pytest.raises(IndexError):
            x[device_key]
        return
    if expected.ndim > 8 or expected.size == 0:
        return
    assert_same(x[device_key], expected)
    assert_same(x[key], expected)

    value, y = data.draw(views(data.draw(broadcastable(expected.shape)), dtype, device))
    targets = np.arange(a.size).reshape(shape)[key]
    for target, element in np.broadcast(targets, value):
        a[np.unravel_index(target, shape)] = element
    x[device_key] = y
    assert_same(x, a)
    a[key] = x[device_key] = 5
    assert_same(x, a)


@each_dtype
def test_many_rows_by_position_and_by_mask(device, dtype):
    a = random_values((30_000, 4), dtype)
    x = on(device, a)
    rows, mask = random_values(50_000, "i", 1, high=30_000), random_values(30_000, "?", 2)
    for key in [rows, mask, a > 0, (rows, 2), (mask, slice(3)), rows[:0], mask & False]:
        assert_same(x[key], a[key])
    assert_same(pumice.take(x, rows), np.take(a, rows))
    assert_same(pumice.take(x, [[3, 0]], axis=1), np.take(a, [[3, 0]], axis=1))
    values = random_values((50_000, 4), dtype, 3)
    a[rows], x[rows] = values, on(device, values)
    a[mask], x[mask] = a[::-1][mask], x[::-1][mask]
    assert_same(x, a)


@pytest.mark.parametrize("dtype", list("bhilBHIL"))
def test_indices_of_each_integer_dtype(device, dtype):
    x = pumice.arange(10, 14, device=device)
    assert x[on(device, np.array([3, 0, 3], dtype))].tolist() == [13, 10, 13]
    highest = np.iinfo(dtype).max
    with pytest.raises(IndexError, match=f"index {highest} is out of range"):
        x[on(device, np.array([0, highest], dtype))]


def test_a_value_or_an_index_may_overlap_the_target(device):
    a = np.array([3, 0, 1, 2])
    x = on(device, a)
    a[a.copy()], x[x] = a[::-1].copy(), x[::-1]
    assert_same(x, a)
    x[[0, 0, 1]] += 10
    a[[0, 0, 1]] += 10
    assert_same(x, a)


def test_python_sequences_and_empty_selections(device):
    a = np.arange(12).reshape(3, 4)
    x = on(device, a)
    for key in [[], [[0, 1]], [True, False, True], (range(2), (1, 3)), np.int8(1), True, False]:
        assert_same(x[key], a[key])
    assert_same(x[10**30 :, : -(10**30)], a[3:, :0])
    assert_same(x[:0][[]], a[:0][[]])
    x[[]] = 1
    x[0] = [[[9, 8, 7, 6]]]
    assert x.tolist() == [[9, 8, 7, 6], *a[1:].tolist()]
    for key in ["text", (..., ...), (0, 0, 0), ([0, 1], [0, 1, 2]), 10**30, [1.5]]:
        with pytest.raises(IndexError):
            x[key]
    with pytest.raises(IndexError, match="out of range"):
        x[:0][[0]]


@given(data=st.data(), shape=shapes(min_dims=1))
def test_nonzero_of_any_view(device, data, shape):
    a, x = data.draw(views(shape, "h", device, high=2))
    for found, expected in zip(pumice.nonzero(x), np.nonzero(a), strict=True):
        assert_same(found, expected)


@each_dtype
def test_nonzero_counts_nan_and_not_negative_zero(device, dtype):
    a = np.resize(edge_values(dtype), 20_001)
    assert_same(pumice.nonzero(on(device, a))[0], np.flatnonzero(a != 0))


def test_a_whole_mask_refuses_a_value_with_several_axes(device):
    mask, value = np.array([[True, False], [False, True]]), np.array([[5.0, 6.0]])
    for a in (np.zeros((2, 2)), pumice.zeros((2, 2), device=device)):
        with pytest.raises(TypeError):
            a[mask] = value
        a[mask[0]] = value
        assert a.tolist() == [[5, 6], [0, 0]]


def test_an_empty_axis_of_a_mask_matches_any_size(device):
    a = np.ones((2, 3), "f4")
    x = on(device, a)
    for mask in [np.zeros(shape, bool) for shape in [0, (2, 0), (0, 3)]]:
        x[mask] = 5
        assert_same(x[on(device, mask)], a[mask])
    assert_same(x, a)
    with pytest.raises(IndexError, match="got a mask of shape"):
        x[np.zeros((0, 2), bool)]
