"""Patch attention against a padded, batched softmax in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pumice.torch as pt

TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def reference(qkv, order, counts, heads, patch_size, scale=None):
    parts = []
    for rows in order.long().split(counts):
        for start in range(0, len(rows), patch_size):
            queries = rows[start : start + patch_size]
            keys = rows[: start + patch_size][-patch_size:]
            q = qkv[queries].unflatten(1, (3, heads, -1))[:, 0]
            _, k, v = qkv[keys].unflatten(1, (3, heads, -1)).unbind(1)
            scores = torch.einsum("qhc,khc->hqk", q, k) * (scale or q.shape[-1] ** -0.5)
            parts.append(torch.einsum("hqk,khc->qhc", scores.softmax(-1), v).flatten(1))
    return torch.cat(parts)[order.argsort()]


def shuffled_voxels(counts):
    """Indices whose batches are mixed, and an order that lists those in turn."""
    batch = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    order = torch.randperm(len(batch))
    indices = torch.zeros(len(batch), 4, dtype=torch.int32)
    indices[order, 0], indices[:, 1] = batch.int(), torch.arange(len(batch))
    return indices, order.int()


def compare(device, dtype, counts, heads, size, patch_size, scale=None, spread=1.0):
    indices, order = shuffled_voxels(counts)
    values = (torch.randn(len(order), 3 * heads * size) * spread).to(dtype)
    upstream = torch.randn(len(order), heads * size).to(dtype)
    exact = values.double().requires_grad_()
    expected = reference(exact, order, counts, heads, patch_size, scale)
    expected.backward(upstream.double())

    results = []
    for _ in range(2):
        qkv = values.to(device, copy=True).requires_grad_()
        x = pt.SparseTensor(qkv, indices)
        out = pt.ops.patch_attention(x, order.to(device), heads, patch_size, scale).features
        out.backward(upstream.to(device))
        results.append((out.detach(), qkv.grad))
    for first, second, wanted in zip(*results, (expected.detach(), exact.grad), strict=True):
        assert first.dtype == dtype
        assert torch.equal(first, second)
        assert (first.cpu() - wanted).norm() <= TOLERANCES[dtype] * spread * wanted.norm()


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("size", [1, 7, 16, 18, 24, 32, 40, 64])
def test_each_head_size_matches_softmax_with_its_gradient(torch_device, dtype, size):
    compare(torch_device, dtype, [700, 0, 90, 300], 2, size, 300)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("size", [16, 18])
def test_sharp_scores_do_not_overflow(torch_device, dtype, size):
    compare(torch_device, dtype, [1100], 3, size, 1024, scale=0.4, spread=5.0)


@settings(max_examples=25)
@given(
    counts=st.lists(st.integers(0, 280), min_size=1, max_size=4).filter(sum),
    patch_size=st.integers(1, 300),
    dtype=st.sampled_from([torch.float32, torch.float16]),
)
def test_any_division_into_batches_and_patches(device, counts, patch_size, dtype):
    if device.startswith("sycl"):
        pytest.skip("PyTorch's tensors are on the CPU or CUDA")
    torch.manual_seed(0)
    compare(device, dtype, counts, 2, 16, patch_size)


def test_the_last_patch_borrows_the_keys_before_it(torch_device):
    qkv = torch.zeros(10, 3, device=torch_device)
    qkv[:, 2] = torch.arange(10)
    indices, _ = shuffled_voxels([10])
    order = torch.arange(10, dtype=torch.int32, device=torch_device)
    out = pt.ops.patch_attention(pt.SparseTensor(qkv, indices), order, 1, 4).features
    assert out[:, 0].tolist() == [1.5] * 4 + [5.5] * 4 + [7.5] * 2


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_a_nan_stays_in_its_patch_and_head(torch_device, dtype):
    indices, order = shuffled_voxels([256])
    qkv = torch.randn(256, 3, 2, 16, dtype=dtype)
    qkv[order[200], 1, 1, 3] = torch.nan
    x = pt.SparseTensor(qkv.flatten(1).to(torch_device), indices)
    out = pt.ops.patch_attention(x, order.to(torch_device), 2, 128).features.cpu()
    expected = torch.zeros(256, 32, dtype=torch.bool)
    expected[128:, 16:] = True
    assert torch.equal(out[order].isnan(), expected)


def test_no_voxels(torch_device):
    qkv = torch.zeros(0, 48, device=torch_device, requires_grad=True)
    x = pt.SparseTensor(qkv, torch.zeros(0, 4, dtype=torch.int32))
    order = torch.zeros(0, dtype=torch.int32, device=torch_device)
    out = pt.ops.patch_attention(x, order, 1, 8).features
    out.sum().backward()
    assert out.shape == (0, 16)
    assert qkv.grad.shape == (0, 48)


def test_a_serialized_order_is_checked_once_it_is_edited():
    x = pt.SparseTensor(torch.randn(10, 48), shuffled_voxels([10])[0])
    order = pt.ops.serialize(x)
    order[0] = order[1]
    with pytest.raises(ValueError, match="each row exactly once"):
        pt.ops.patch_attention(x, order, 1, 4)


def test_bad_arguments_are_named():
    indices, order = shuffled_voxels([5, 5])
    x = pt.SparseTensor(torch.randn(10, 48), indices)
    for arguments, message in [
        ((order.long(), 1, 4), "expected torch.int32"),
        ((order.clamp(max=8), 1, 4), "each row exactly once"),
        ((order.flip(0), 1, 4), "batches in turn"),
        ((order, 5, 4), "48 channels.*5 heads"),
        ((order, 1, 0), "patch_size"),
        ((order, 1, 4, -1.0), "scale"),
    ]:
        with pytest.raises(ValueError, match=message):
            pt.ops.patch_attention(x, *arguments)
    with pytest.raises(TypeError, match="float64"):
        pt.ops.patch_attention(x.to(torch.float64), order, 1, 4)
