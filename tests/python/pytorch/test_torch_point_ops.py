"""Searches, pooling, interpolation and continuous convolution with autograd."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

from pumice.torch import ops

pytestmark = pytest.mark.usefixtures("each_allocator")


@pytest.fixture
def rand(torch_device):
    return lambda *shape: torch.rand(shape, dtype=torch.float64).to(torch_device)


def assert_same_with_gradients(actual, expected, x):
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (actual, expected)))


@pytest.mark.parametrize("reduction", ["sum", "mean", "amax"])
def test_segments_and_scattering(torch_device, rand, reduction):
    segment, scatter = {
        "sum": (ops.segment_sum, ops.scatter_add),
        "mean": (ops.segment_mean, ops.scatter_mean),
        "amax": (lambda *x: ops.segment_max(*x).values, lambda *x: ops.scatter_max(*x).values),
    }[reduction]

    def expected(index):
        # The last row takes what is dropped.
        rows = (index % 5)[:, None, None].expand_as(x)
        return x.new_zeros(5, 2, 3).scatter_reduce(0, rows, x, reduction, include_self=False)[:4]

    x = (rand(9, 2, 3) - 0.7).requires_grad_()
    splits = torch.tensor([0, 4, 4, 5, 9], device=torch_device)
    index = torch.tensor([3, 0, -1, 3, 1, 0, 3, -1, 0], device=torch_device)
    assert_same_with_gradients(
        segment(x, splits), expected(torch.repeat_interleave(splits.diff())), x
    )
    assert_same_with_gradients(scatter(x, index, 4), expected(index), x)


def test_row_splits_may_be_a_list_or_on_the_cpu(torch_device, rand):
    x, splits = rand(7, 2).requires_grad_(), torch.tensor([0, 5, 5, 7])
    for op in (ops.segment_sum, ops.segment_mean, partial(ops.ragged_to_dense, out_col_size=3)):
        for given in (splits, splits.tolist()):
            assert_same_with_gradients(op(x, given), op(x, splits.to(torch_device)), x)


@pytest.mark.parametrize("width", [0, 3])
def test_ragged_to_dense(torch_device, rand, width):
    x, splits = rand(7, 2).requires_grad_(), torch.tensor([0, 5, 5, 7], device=torch_device)
    expected = torch.nn.utils.rnn.pad_sequence(x.split([5, 0, 2]), True, -1)[:, :width]
    assert_same_with_gradients(ops.ragged_to_dense(x, splits, width, -1), expected, x)


def test_gradients_of_pooling_and_interpolation(torch_device, rand):
    positions, weights, coords = rand(12, 3), rand(2, 4, 3), 2 * rand(1, 3, 5)
    index = torch.randint(3, (2, 4, 3), device=torch_device)
    for function, x in [
        (lambda x: ops.voxel_pooling(positions, x, 0.5, feature_fn="max")[1], rand(12, 2)),
        (lambda x: ops.three_interpolate(x, index, weights), rand(2, 2, 3)),
        (lambda x: ops.trilinear_devoxelize(coords, x).values, rand(1, 2, 3, 3, 3)),
    ]:
        assert gradcheck(function, x.requires_grad_(), fast_mode=True)


def test_gradients_of_continuous_convolutions(rand):
    points, importance = rand(10, 3), rand(10)
    index, splits, _ = ops.knn_search(points, points, 4)
    edges = index, rand(40), splits

    def forward(filters, x):
        return ops.continuous_conv(filters, points, 1.5, None, points, x, importance, *edges)

    def transposed(filters, x):
        given = filters, points, importance, 1.5, None, points, x, None, importance, None
        return ops.continuous_conv_transpose(*given, *edges, normalize=True)

    wanted = rand(2, 2, 2, 2, 3).requires_grad_(), rand(10, 2).requires_grad_()
    assert gradcheck(forward, wanted, fast_mode=True)
    assert gradcheck(transposed, wanted, fast_mode=True)

    # A result may change in place, but what its gradients need may not.
    y = forward(*wanted).relu_()
    torch.autograd.grad(y.sum(), wanted, retain_graph=True)
    points += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(y.sum(), wanted)


def test_searches(rand):
    points, queries, radii = rand(40, 3), rand(9, 3), rand(9)
    distances = torch.cdist(queries, points, p=1)
    found = ops.knn_search(points, queries, 4, metric="L1", return_distances=True)
    nearest = distances.topk(4, largest=False)
    assert_close(found.neighbors_distance, nearest.values.flatten())
    assert found.neighbors_index.tolist() == nearest.indices.flatten().tolist()

    index, splits, _ = ops.radius_search(points, queries, radii, metric="L1")
    pairs = torch.stack([torch.repeat_interleave(splits.diff()), index], 1)
    assert sorted(pairs.tolist()) == (distances <= radii[:, None]).nonzero().tolist()
