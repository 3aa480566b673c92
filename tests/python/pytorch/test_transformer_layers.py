"""Serialization, grid pooling, unpooling and rotary encoding, live and in model files."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from segmentation_cases import LARGEST_CELLS, ORDERS, RESULTS, make_cells
from torch import nn

import pumice
import pumice.torch as pt


def sparse(cells, channels=1, device="cpu", dtype=torch.float32):
    features = torch.randn(len(cells), channels, dtype=dtype).to(device).requires_grad_()
    return pt.SparseTensor(features, torch.as_tensor(cells))


def random_cells(count=300, low=-5, high=9, dims=3):
    cells = torch.cat([torch.randint(0, 2, (count, 1)), torch.randint(low, high, (count, dims))], 1)
    cells = cells.unique(dim=0)
    return cells[torch.randperm(len(cells))]


def serialized(cells, order, device, **options):
    return pt.ops.serialize(sparse(cells, device=device), order, **options).cpu().numpy()


def assert_same_with_gradients(actual, expected, inputs, **tolerances):
    torch.testing.assert_close(actual, expected, **tolerances)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad(result, inputs, weights) for result in (actual, expected))
    torch.testing.assert_close(*gradients, **tolerances)


@pytest.mark.parametrize("largest", LARGEST_CELLS)
def test_the_orders_are_pointcepts(torch_device, largest):
    expected = np.load(RESULTS / "orders.npz")[str(largest)]
    for order, rows in zip(ORDERS, expected, strict=True):
        np.testing.assert_array_equal(serialized(make_cells(largest), order, torch_device), rows)


@settings(max_examples=30)
@given(cells=st.sets(st.tuples(st.integers(0, 3), *[st.integers(-(2**18), 2**18)] * 3), min_size=1))
def test_z_order_interleaves_the_axes(torch_device, cells):
    cells = np.array(list(cells))
    shifted = cells - np.minimum(cells.min(0), 0)
    keys = [(b, *zip(*(f"{value:020b}" for value in cell), strict=True)) for b, *cell in shifted]
    expected = sorted(range(len(keys)), key=keys.__getitem__)
    assert serialized(cells, "z", torch_device).tolist() == expected


@pytest.mark.parametrize("order", ORDERS[2:])
@pytest.mark.parametrize("low", [0, -3])
def test_a_hilbert_curve_steps_between_neighbours(torch_device, order, low):
    cells = np.array([(0, *cell) for cell in itertools.product(range(low, low + 8), repeat=3)])
    path = cells[serialized(cells, order, torch_device)]
    assert (abs(np.diff(path, axis=0)).sum(1) == 1).all()


@pytest.mark.parametrize("high", [14, 15, 16])
def test_a_pooled_grid_continues_the_finer_curve(torch_device, high):
    fine = sparse(random_cells(600, 0, high), device=torch_device)
    coarse = pt.GridPool(4)(fine)
    visited = fine.indices[pt.ops.serialize(fine, "hilbert")]
    visited[:, 1:] //= 4
    order = pt.ops.serialize(coarse, "hilbert", finer=fine, levels=2)
    assert torch.equal(coarse.indices[order], visited.unique_consecutive(dim=0))


def test_an_order_depends_on_the_cells_and_not_on_where_they_came_from(torch_device):
    x = sparse(random_cells(3000, -4, 20), device=torch_device)
    cells = x.indices[:, 1:]
    kept = pt.prune(x, ((cells >= 0) & (cells < 12)).all(1))
    for order in ORDERS:
        expected = serialized(kept.indices, order, torch_device)
        np.testing.assert_array_equal(pt.ops.serialize(kept, order).cpu(), expected)


@pytest.mark.parametrize("reduce", ["max", "mean", "sum"])
@pytest.mark.parametrize(("stride", "dims"), [(2, 3), ((3, 1, 4), 3), (2, 2)])
def test_grid_pooling_and_unpooling(torch_device, reduce, stride, dims):
    x = sparse(random_cells(dims=dims), 11, torch_device, torch.float64)
    parents = x.indices
    parents[:, 1:] //= torch.tensor(stride, dtype=torch.int32, device=torch_device)
    cells, rows = parents.unique(dim=0, return_inverse=True)
    reduced = x.features.new_zeros(len(cells), 11).scatter_reduce(
        0,
        rows[:, None].expand(-1, 11),
        x.features,
        reduce.replace("max", "amax"),
        include_self=False,
    )
    pooled = pt.GridPool(stride, reduce, dims=dims)(x)
    assert torch.equal(pooled.indices, cells)
    torch.testing.assert_close(pooled.features, reduced)
    unpooled = pt.Unpool()(pooled)
    assert torch.equal(unpooled.indices, x.indices)
    assert_same_with_gradients(unpooled.features, reduced[rows], x.features)


def test_unpooling_sums_over_windows_that_overlap(torch_device):
    x = sparse(random_cells(), 3, torch_device, torch.float64)
    pooled = pt.MaxPool(3, 2, 1)(x)
    pooled = pooled.with_features(pooled.features.detach().requires_grad_())
    centres = pooled.indices * torch.tensor([2, 2, 2, 2], device=torch_device)
    cells = x.indices * torch.tensor([2, 1, 1, 1], device=torch_device)
    covers = (cells[:, None] - centres).abs().amax(2) <= 1
    expected = covers.double() @ pooled.features
    assert_same_with_gradients(pt.Unpool()(pooled).features, expected, pooled.features)


def rotated(qkv, cells, heads, base):
    """With each pair as a complex number."""
    parts = qkv.double().reshape(len(qkv), 3, heads, cells.shape[1], 2, -1)
    half = parts.shape[-1]
    angles = cells[:, None, None, :, None] * base ** (-torch.arange(half).to(parts) / half)
    turned = torch.complex(*parts[:, :2].unbind(-2)) * torch.exp(1j * angles)
    return torch.cat([torch.stack([turned.real, turned.imag], -2), parts[:, 2:]], 1).flatten(1)


@pytest.mark.parametrize(("heads", "size", "dims"), [(1, 6, 3), (14, 18, 3), (3, 48, 3), (2, 8, 2)])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4), (torch.float16, 4e-3)]
)
def test_rotary_encoding(torch_device, heads, size, dims, dtype, tolerance):
    x = sparse(random_cells(40, -50, 100, dims), 3 * heads * size, torch_device, dtype)
    expected = rotated(x.features, x.indices[:, 1:], heads, 70).to(dtype)
    actual = pt.ops.rotary(x, heads, 70).features
    assert_same_with_gradients(actual, expected, x.features, atol=tolerance, rtol=tolerance)


def test_the_attention_module(torch_device):
    x = sparse(random_cells(), 12, torch_device)
    module = pt.PatchAttention(12, 2, 1024, rotary_base=50).to(torch_device)
    qkv = rotated(module.qkv(x.features), x.indices[:, 1:], 2, 50).float()
    same_batch = x.indices[:, :1] == x.indices[:, 0]
    parts = qkv.reshape(-1, 3, 2, 6).permute(1, 2, 0, 3)
    mixed = nn.functional.scaled_dot_product_attention(*parts, same_batch)
    expected = module.proj(mixed.transpose(0, 1).flatten(1))
    inputs = [x.features, *module.parameters()]
    assert_same_with_gradients(module(x).features, expected, inputs, atol=1e-4, rtol=1e-4)


class Pyramid(pt.Module):
    """Each pool is followed by what can be its epilogue, and unpooling fills a concatenation."""

    def __init__(self, reduce):
        super().__init__()
        self.down = pt.Sequential(pt.GridPool(2, reduce), nn.BatchNorm1d(12), nn.GELU())
        self.attend, self.up = pt.PatchAttention(12, 2, 16, rotary_base=100), pt.Unpool()
        self.down[1].running_mean.normal_()

    def forward(self, x):
        y = self.down(x)
        for order in ORDERS:
            y = self.attend(y, pt.ops.serialize(y, order, finer=x, levels=1)) + y
        y = self.attend(y, pt.ops.serialize(y, "hilbert"))
        return pt.cat([x, self.up(y), self.up(y) + x])


@pytest.mark.parametrize(("reduce", "high"), [("max", 15), ("mean", 9), ("sum", 5000)])
def test_a_model_file_gives_what_the_layers_give(tmp_path, device, reduce, high):
    model, x = Pyramid(reduce).eval(), sparse(random_cells(high=high), 12)
    pt.export(model, sparse(random_cells(), 12), tmp_path / "model.safetensors")
    file = pumice.load(tmp_path / "model.safetensors", device=device, dtype="float32")
    (output,) = file.run_voxels(x.indices.numpy(), x.features.detach().numpy()).values()
    np.testing.assert_allclose(output.values.numpy(), model(x).features.detach(), atol=1e-4)


def test_no_voxels(torch_device):
    x = sparse(torch.zeros(0, 4, dtype=torch.int32), 12, torch_device)
    out = Pyramid("max").to(torch_device).eval()(x).features
    out.sum().backward()
    assert out.shape == (0, 36) and x.features.grad.shape == (0, 12)


def test_bad_arguments_are_named():
    x, flat = sparse(random_cells(), 12), sparse(random_cells(dims=2), 12)
    vast = sparse([[0, 0, 0, 0], [0, 2**22, 0, 0]])
    repeats = torch.zeros(len(x.features), dtype=torch.int32)
    for call, message in [
        (lambda: pt.ops.serialize(x, "peano"), "the order is 'peano'; expected one of z, z-trans"),
        (lambda: pt.ops.serialize(flat), "got voxels with 2 axes; expected 3"),
        (lambda: pt.ops.serialize(x, levels=1), "without the `finer` grid"),
        (lambda: pt.ops.serialize(vast, "hilbert"), "need 69 bits; the limit is 64"),
        (lambda: pt.ops.rotary(x, 1), "needs heads of a multiple of 6 channels"),
        (lambda: pt.ops.rotary(flat, 1, 0), "the base is 0; expected at least 1"),
        (lambda: pt.GridPool(2, "median"), "`reduce` is 'median'"),
        (lambda: pt.Unpool()(x), "nothing to undo"),
        (lambda: pt.PatchAttention(12, 5), "the heads must divide the channels"),
        (lambda: pt.PatchAttention(12, 2)(x, repeats), "each row exactly once"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
