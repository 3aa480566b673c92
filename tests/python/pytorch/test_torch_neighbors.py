"""The neighbour-list ops with autograd, against their formulas in PyTorch."""

import pytest
import torch
from torch.testing import assert_close

import pumice.torch as pt

pytestmark = pytest.mark.usefixtures("each_allocator")

INPUTS, OUTPUTS, TAPS, EDGES = 12, 9, 5, 50


@pytest.fixture
def edges(torch_device):
    """The inputs, taps and row splits; each edge's output; its importance."""
    outputs = torch.randint(OUTPUTS, (EDGES,)).sort().values
    parts = [
        torch.randint(INPUTS, (EDGES,), dtype=torch.int32),
        torch.randint(TAPS, (EDGES,), dtype=torch.uint8),
        torch.searchsorted(outputs, torch.arange(OUTPUTS + 1)),
        outputs,
        torch.rand(EDGES, dtype=torch.float64) + 0.5,
    ]
    return [part.to(torch_device) for part in parts]


def totals(values, rows, count):
    return values.new_zeros(count, *values.shape[1:]).index_add(0, rows, values)


@pytest.mark.parametrize("kind", [pt.NeighborConv, pt.NeighborConvTranspose])
def test_layers_and_gradients(torch_device, edges, kind):
    inputs, taps, splits, outputs, importance = edges
    layer = kind(3, 4, TAPS, normalize=True).to(torch_device, torch.float64)
    x = torch.randn(INPUTS, 3, dtype=torch.float64, device=torch_device, requires_grad=True)
    if kind is pt.NeighborConv:
        options = {"inp_importance": x.detach()[:, 0]}
        factors = x.detach()[inputs, 0] / totals(importance, outputs, OUTPUTS)[outputs]
    else:
        sums, scale = totals(importance, inputs, INPUTS), importance[:OUTPUTS]
        options = {"out_importance": scale, "inp_neighbors_importance_sum": sums}
        factors = scale[outputs] / sums[inputs]
    products = torch.einsum(
        "e,ei,eio->eo", importance * factors, x[inputs], layer.weight[taps.long()]
    )
    expected = totals(products, outputs, OUTPUTS) + layer.bias
    actual = layer(x, inputs, taps, splits, neighbors_importance=importance, **options)
    assert_close(actual, expected)
    wanted = [x, *layer.parameters()]
    assert_close(*(torch.autograd.grad(y.sin().sum(), wanted) for y in (actual, expected)))


def test_autocast_compile_and_a_bad_list(torch_device, edges):
    layer = pt.NeighborConv(3, 4, TAPS).to(torch_device)
    x = torch.randn(INPUTS, 3, device=torch_device)
    expected = layer(x, *edges[:3])
    assert_close(torch.compile(layer, backend="eager")(x, *edges[:3]), expected)
    with torch.autocast(torch_device.type, torch.bfloat16):
        y = layer(x, *edges[:3])
    assert_close(y, expected.bfloat16(), atol=0.03, rtol=0.03)
    assert torch.autograd.grad(y.sum(), layer.weight)[0].dtype == torch.float32
    with pytest.raises(IndexError):
        layer(x[:2], *edges[:3])


def test_search_and_inversion(torch_device):
    points = torch.rand(40, 3, device=torch_device)
    found = pt.ops.fixed_radius_search(points, points[:25], 0.4, metric="L1")
    inverted = pt.ops.invert_neighbors_list(40, found.neighbors_index, found.neighbors_row_splits)
    near = torch.cdist(points[:25], points, p=1) <= 0.4
    for edges, expected in [(found, near), (inverted, near.T)]:
        rows = torch.repeat_interleave(edges.neighbors_row_splits.diff())
        pairs = torch.stack([rows, edges.neighbors_index], 1)
        assert sorted(pairs.tolist()) == expected.nonzero().tolist()
