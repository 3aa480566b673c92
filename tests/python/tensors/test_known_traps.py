"""Inputs that other tensor libraries get wrong."""

import numpy as np
import pytest
from tensor_samples import assert_same, on, random_values

import pumice


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_integer_division_never_traps(device, dtype):
    lowest = np.iinfo(dtype).min
    a, b = on(device, np.array([7, lowest], dtype)), on(device, np.array([0, -1], dtype))
    assert (a // b).tolist() == pumice.trunc_divide(a, b).tolist() == [0, lowest]
    assert (a % b).tolist() == (a // 0).tolist() == [0, 0]


@pytest.mark.parametrize("index", [4, -5, 10**9])
def test_an_index_out_of_range_writes_nothing(device, index):
    x = pumice.arange(4, device=device)
    for key in [index, [0, index], on(device, [1, index, 2]), on(device, index)]:
        with pytest.raises(IndexError, match=f"index {index} is out of range for axis 0"):
            x[key]
        with pytest.raises(IndexError, match=f"index {index} is out of range for axis 0"):
            x[key] = 9
    assert (x + 1).tolist() == [1, 2, 3, 4]


def test_wrong_lengths_and_float_indices(device):
    x = pumice.arange(4, device=device)
    for key in [on(device, [True] * 3), on(device, [True] * 5), 1.0, on(device, [1.0])]:
        with pytest.raises(IndexError, match="expected"):
            x[key]
        with pytest.raises(IndexError, match="expected"):
            x[key] = 0
    for key in [x > 0, [0, 1, 2], slice(3)]:
        with pytest.raises(ValueError, match=r"shape \[2\]; expected one that broadcasts to \[3\]"):
            x[key] = [7, 8]
    assert x.tolist() == [0, 1, 2, 3]


def test_a_shape_whose_size_overflows(device):
    column = pumice.broadcast_to(pumice.ones((), device=device), (2**32, 1))
    for make in [pumice.empty, pumice.zeros, pumice.ones]:
        with pytest.raises(ValueError, match="too large"):
            make((2**32, 2**32), device=device)
    with pytest.raises(ValueError, match="too large"):
        column + column.T


def test_scalars_lose_no_precision(device):
    assert (on(device, [4500000.123]) - 4500000.123).tolist() == [0]
    large = pumice.full(2, 2**53 + 1, "int64", device=device)
    assert large.tolist() == abs(large).tolist() == abs(-large).tolist() == [2**53 + 1] * 2


def test_scalars_are_not_cast_to_a_type_that_loses_them(device):
    assert not on(device, np.uint8(44)) == 300  # noqa: SIM201
    assert not on(device, np.int32(2)) == 2.5  # noqa: SIM201
    assert (on(device, np.int32(10)) * 0.5).item() == 5


@pytest.mark.parametrize("position", [0, 1])
def test_nan_wins_on_either_side(device, position):
    x = pumice.ones(2, "float32", device=device)
    x[position] = float("nan")
    for result in [pumice.maximum(*x), pumice.minimum(*x), x.min(), x.max()]:
        assert np.isnan(result.item())
    assert x.argmax().item() == x.argmin().item() == position


def test_extremes_that_equal_the_identity(device):
    assert pumice.full(5, -np.inf, device=device).max().item() == -np.inf
    assert pumice.zeros(2, "uint8", device=device).argmax().item() == 0


def test_the_right_side_is_read_first(device):
    a = random_values((300, 300), "int32")
    x = on(device, a)
    x -= x[0]
    assert_same(x, a := a - a[0])
    x += x.T
    assert_same(x, a := a + a.T)
    x[1:] = x[:-1]
    assert_same(x, np.concatenate([a[:1], a[:-1]]))


def test_broadcast_and_read_only_views_cannot_be_written(device):
    frozen = np.zeros((2, 3))
    frozen.flags.writeable = False
    for x in [pumice.broadcast_to(pumice.zeros(3, device=device), (2, 3)), pumice.asarray(frozen)]:
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        for key in [0, [0], ...]:
            with pytest.raises(ValueError, match="read-only"):
                x[key] = 1
        assert not x.any()


def test_long_means_are_accurate(device):
    assert pumice.ones(2**26, "float32", device=device).mean().item() == 1
    points = np.random.default_rng(0).normal(1010, 5, (1_000_000, 3)).astype(np.float32)
    np.testing.assert_allclose(on(device, points).mean(0), points.mean(0, np.float64), rtol=1e-6)


def test_eight_axes_negative_steps_and_an_index_with_no_axes(device):
    a = random_values((2, 3) * 4, "int32")
    x = on(device, a)
    key = (slice(None, None, -1), slice(None, None, -2)) * 4
    assert_same(x[key].T + 1, a[key].T + 1)
    assert_same(x.sum((0, 2, 5, 7)), a.sum((0, 2, 5, 7)))
    assert_same(x[on(device, 1)], a[1])


def test_transposed_and_sliced_masks(device):
    a, mask = random_values((5, 7), "float32"), random_values((7, 10), "bool")
    x, strided = on(device, a), on(device, mask).T[::2]
    assert_same(x[strided], a[mask.T[::2]])
    x[strided] = a[mask.T[::2]] = 0
    assert_same(x, a)


@pytest.mark.large
def test_triangles_past_two_billion_elements(device):
    side = 46341
    upper = pumice.triu(pumice.ones((side, side), "uint8", device=device))
    assert upper[-1].tolist() == [0] * (side - 1) + [1]
    assert_same(upper.sum(1), np.arange(side, 0, -1, np.uint64))
    assert_same(pumice.tril(upper).sum(0), np.ones(side, np.uint64))


@pytest.mark.large
def test_ops_past_two_billion_elements(device):
    rows = 2**30 + 5
    x = pumice.zeros((rows, 2), "uint8", device=device)
    x[[-1], [1]] = 9
    assert x.argmax().item() == 2 * rows - 1
    assert [found.tolist() for found in pumice.nonzero(x)] == [[rows - 1], [1]]
    x += on(device, np.array([1, 2], np.uint8))
    assert x[[0, -1]].tolist() == [[1, 2], [1, 11]]
    assert x.sum().item() == 3 * rows + 9
    assert (x[::-1] * 2)[:2].tolist() == [[2, 22], [2, 4]]
    assert x[x > 2].tolist() == [11]
