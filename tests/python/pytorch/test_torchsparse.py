import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from by_formula import (
    as_set,
    assert_same_with_gradients,
    convolve,
    links,
    moved,
    random_cells,
    random_features,
    standardize_batches,
)

import pumice.torchsparse as ts
from pumice.torchsparse import _conventions
from pumice.torchsparse import nn as spnn
from pumice.torchsparse.nn import functional as F
from pumice.torchsparse.utils import tensor_cache
from pumice.torchsparse.utils.collate import sparse_collate_fn
from pumice.torchsparse.utils.quantize import sparse_quantize


@pytest.fixture(params=["2.1", "1.4"])
def is_old(request, monkeypatch):
    monkeypatch.setattr(_conventions, "is_1_4", request.param == "1.4")
    return request.param == "1.4"


def make_tensor(device, spatial_range=None, channels=3):
    cells = random_cells(device, rows=120, low=0, high=8)
    coords = cells.roll(-1, 1) if _conventions.is_1_4 else cells
    return ts.SparseTensor(random_features(cells, channels), coords, 1, spatial_range)


def cells_of(x):
    """Batch first, and in the tensor's own stride."""
    return x.C.roll(1, 1) // x.C.new_tensor((1, *x.s)) if _conventions.is_1_4 else x.C


def taps(sizes, paddings):
    """x is fastest if they are odd in number, and otherwise z."""
    spans = [range(-low, size - low) for size, low in zip(sizes, paddings, strict=True)]
    if np.prod(sizes) % 2 == 0:
        return list(itertools.product(*spans))
    return [offset[::-1] for offset in itertools.product(*spans[::-1])]


def make_conv(device, size, stride=1, **options):
    return spnn.Conv3d(3, 3, size, stride, bias=True, **options).to(device).double()


def check_conv(conv, x, y, linked):
    expected = convolve(linked, x.F, conv.kernel, conv.bias)
    assert_same_with_gradients(y.F, expected, [x.F, *conv.parameters()])


def check_down_and_up(x, size, stride, offsets, outputs, **options):
    down = make_conv(x.F.device, size, stride, **options)
    up = make_conv(x.F.device, size, stride, transposed=True, **options)
    y = down(x)
    assert as_set(cells_of(y)) == outputs and y.s == (stride,) * 3
    linked = links(cells_of(x), cells_of(y), offsets, stride)
    check_conv(down, x, y, linked)
    y.F = y.F.detach().requires_grad_()
    z = up(y)
    assert z.C is x.C and z.s == (1, 1, 1) and z.spatial_range == x.spatial_range
    check_conv(up, y, z, linked.mT)


@pytest.mark.parametrize("size", [(3, 3, 3), (3, 1, 5), (2, 2, 2), (4, 3, 1), (1, 1, 1)])
def test_submanifold_convolution(torch_device, is_old, size):
    x, conv = make_tensor(torch_device), make_conv(torch_device, size)
    is_centred = is_old or np.prod(size) % 2
    offsets = taps(size, [(count - 1) // 2 if is_centred else 0 for count in size])
    y = conv(x)
    assert y.C is x.C
    check_conv(conv, x, y, links(cells_of(x), cells_of(x), offsets))


@pytest.mark.parametrize("has_range", [False, True])
@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1), (3, 0), (4, 1), (1, 0)])
def test_strided_convolution_is_the_dense_one(torch_device, size, padding, has_range):
    x = make_tensor(torch_device, (2, 8, 8, 8) if has_range else None)
    assert x.C[:, 1:].amax(0).tolist() == [7, 7, 7]
    occupied = ts.utils.to_dense(torch.ones_like(x.F[:, :1]), x.C, (2, 8, 8, 8)).movedim(-1, 1)
    reached = torch.conv3d(occupied, occupied.new_ones(1, 1, *[size] * 3), None, 2, padding)
    offsets, outputs = taps([size] * 3, [padding] * 3), as_set(reached[:, 0].nonzero())
    check_down_and_up(x, size, 2, offsets, outputs, padding=padding)
    if has_range:
        y = make_conv(torch_device, size, 2, padding=padding)(x)
        assert y.dense().shape == (*y.spatial_range, 3) == (2, *reached.shape[2:], 3)


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 3), (3, 2)])
def test_centred_strided_convolution(torch_device, is_old, size, stride):
    """That of 1.4, and of 2.1 in its hashmap mode."""
    x, offsets = make_tensor(torch_device), taps([size] * 3, [(size - 1) // 2] * 3)
    cells = cells_of(x).tolist()
    outputs = {(batch, *(c // stride for c in rest)) for batch, *rest in cells}
    if is_old and size != stride:
        reached = {moved(cell, offset) for cell in cells for offset in offsets}
        kept = [cell for cell in reached if all(c >= 0 and c % 2 == 0 for c in cell[1:])]
        outputs = {(batch, *(c // 2 for c in rest)) for batch, *rest in kept}
    config = F.conv_config.get_default_conv_config().copy()
    config.kmap_mode, config.downsample_mode = "hashmap", "minkowski"
    check_down_and_up(x, size, stride, offsets, outputs, config=config)
    mode = {} if is_old else {"downsample_mode": "minkowski"}
    coarse = ts.SparseTensor(None, F.spdownsample(x.C, stride, size, **mode), stride)
    assert as_set(cells_of(coarse)) == outputs


def test_windows_that_tile_the_grid_lose_no_voxel(torch_device):
    coords = torch.tensor([[0, -3, 0, 0], [0, 4, 4, 4]], dtype=torch.int32, device=torch_device)
    y = make_conv(torch_device, 2, 2)(ts.SparseTensor(random_features(coords), coords))
    assert y.C.tolist() == [[0, -2, 0, 0], [0, 2, 2, 2]]


@pytest.mark.parametrize("size", [2, 3])
def test_generative_convolution(torch_device, size):
    x = make_tensor(torch_device, (2, 8, 8, 8))
    x.s = 2
    conv = make_conv(torch_device, size, 2, transposed=True, generative=True)
    y, offsets = conv(x), taps([size] * 3, [(size - 1) // 2] * 3)
    reached = {moved(cell, offset, 2) for cell in x.C.tolist() for offset in offsets}
    assert as_set(y.C) == {cell for cell in reached if min(cell) >= 0 and max(cell) < 18 - size}
    check_conv(conv, x, y, links(x.C * x.C.new_tensor([1, 2, 2, 2]), y.C, offsets))


def test_dilation_is_ignored_with_a_warning(torch_device):
    x, plain = make_tensor(torch_device), make_conv(torch_device, 3)
    with pytest.warns(UserWarning, match="ignores a convolution's dilation"):
        assert torch.equal(F.conv3d(x, plain.kernel, 3, plain.bias, dilation=2).F, plain(x).F)


def test_tensors_that_are_changed_or_rebuilt(torch_device, is_old):
    x, conv = make_tensor(torch_device), make_conv(torch_device, 3)
    coarse = make_conv(torch_device, 2, 2)(conv(x))
    up = make_conv(torch_device, 2, 2, transposed=True)
    rebuilt = ts.SparseTensor(coarse.F, coarse.C, coarse.s)
    with pytest.raises(ValueError, match="needs the earlier one's caches"):
        up(rebuilt)
    rebuilt = ts.SparseTensor(coarse.F, coarse.C, coarse.s)
    rebuilt.cmaps, rebuilt.kmaps = coarse.cmaps, coarse.kmaps
    assert torch.equal(up(rebuilt).F, up(coarse).F)
    assert rebuilt._find_sites() is coarse._find_sites()
    known = coarse.cmaps[coarse.s]
    assert (known if is_old else known[0]) is coarse.C
    for tensor in (x, coarse):
        tensor.C[:, 1] *= 2
        fresh = ts.SparseTensor(tensor.F, tensor.C.clone(), tensor.s)
        assert torch.equal(conv(tensor).F, conv(fresh).F)
    coarse.detach()
    assert torch.equal(up(pickle.loads(pickle.dumps(coarse))).F, up(coarse).F)


def test_norms_pools_crops_and_sums(torch_device, is_old):
    x = make_tensor(torch_device, channels=6)
    cells = cells_of(x)
    norm = spnn.GroupNorm(2, 6).to(torch_device).double()
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    expected = standardize_batches(x.F, cells[:, 0], 2, 1e-5) * norm.weight + norm.bias
    assert_same_with_gradients(norm(x).F, expected, [x.F, *norm.parameters()])
    for pool, reduce in [(spnn.GlobalAvgPool(), torch.mean), (spnn.GlobalMaxPool(), torch.amax)]:
        expected = torch.stack([reduce(x.F[cells[:, 0] == batch], 0) for batch in (0, 1)])
        assert_same_with_gradients(pool(x), expected, [x.F])
    part = spnn.SparseCrop((2, 0, 0), (8, 8, 5))(x)
    inside = (cells[:, 1] >= 2) & (cells[:, 3] < 5)
    assert torch.equal(part.C, x.C[inside]) and torch.equal(part.F, x.F[inside])
    total = ts.generative_add(part, x)
    placed = links(cells, cells_of(total), [(0, 0, 0)])[0]
    assert_same_with_gradients(total.F, placed @ (x.F * (1 + inside[:, None])), [x.F])


def test_layers_on_the_features_alone(torch_device, is_old):
    x = make_tensor(torch_device)

    def standardized(axis):
        centred = x.F - x.F.mean(axis, keepdim=True)
        return centred / (centred.square().mean(axis, keepdim=True) + 1e-5).sqrt()

    for layer, formula in [
        (spnn.ReLU(), lambda: x.F.clamp(min=0)),
        (spnn.LeakyReLU(0.3), lambda: x.F.maximum(0.3 * x.F)),
        (lambda x: F.leaky_relu(x, inplace=False), lambda: x.F.maximum(0.1 * x.F)),
        (spnn.SiLU(), lambda: x.F * x.F.sigmoid()),
        (lambda x: F.silu(x, inplace=False), lambda: x.F * x.F.sigmoid()),
        (spnn.BatchNorm(3).to(x.F), lambda: standardized(0)),
        (spnn.InstanceNorm(len(x.F)), lambda: standardized(1)),
        (lambda x: ts.cat([x, x + x]), lambda: torch.cat([x.F, 2 * x.F], 1)),
    ]:
        y = layer(x)
        assert y.C is x.C and y.kmaps is x.kmaps
        assert_same_with_gradients(y.F, formula(), [x.F])


def test_point_tensors_and_moves(torch_device):
    x = make_tensor("cpu")
    points = ts.PointTensor(x.F, x.C.float())
    total = points + points
    assert torch.equal(total.F, 2 * points.F) and total.idx_query is points.idx_query
    for tensor in (x, total):
        assert tensor.to(torch_device).detach() is tensor and not tensor.F.requires_grad
        assert tensor.F.device == tensor.C.device == torch_device
    conv = make_conv(torch_device, 3)
    expected = conv(x).F.cpu()
    torch.testing.assert_close(conv.cpu()(x.cpu()).F, expected)


def test_global_settings(torch_device):
    x, conv = make_tensor(torch_device), make_conv(torch_device, 4)
    config = F.get_default_conv_config().copy()
    config.kmap_mode = "hashmap"
    F.set_global_conv_config(config)
    tensor_cache.set_tensor_cache_mode(tensor_cache.TensorCacheMode.GLOBAL_TENSOR_CACHE)
    try:
        check_conv(conv, x, conv(x), links(x.C, x.C, taps([4] * 3, [1] * 3)))
        assert make_tensor(torch_device).kmaps is make_tensor(torch_device).kmaps
    finally:
        F.clear_global_conv_config()
        tensor_cache.set_tensor_cache_mode(tensor_cache.TensorCacheMode.SEPARATE_TENSOR_CACHE)
        tensor_cache.clear_global_tensor_cache()
    assert F.get_kmap_mode() == "hashmap_on_the_fly"
    with pytest.raises(ValueError, match="kmap_mode is 'grid'"):
        F.set_kmap_mode("grid")


def test_points_and_voxels(torch_device, is_old):
    """What SPVCNN does, on voxels of side 2."""
    positions = (torch.rand(200, 3, dtype=torch.float64) * 10 - 5).to(torch_device)
    batches = torch.randint(2, (200, 1)).to(torch_device)
    features, columns = random_features(positions), [(positions // 2 * 2), batches]
    cells = torch.cat(columns if is_old else columns[::-1], 1).int()
    hashes = F.sphash(cells)
    voxel_hashes = hashes.unique()[5:]
    rows = F.sphashquery(hashes, voxel_hashes)
    members = (hashes == voxel_hashes[:, None]).double()
    assert len(voxel_hashes) == len(cells.unique(dim=0)) - 5
    counts = F.spcount(rows.int(), len(voxel_hashes))
    assert torch.equal(counts, members.sum(1).int())
    means = members / counts[:, None]
    assert_same_with_gradients(F.spvoxelize(features, rows, counts), means @ features, [features])

    offsets = spnn.utils.get_kernel_offsets(2, 2, device=torch_device)
    corners = F.sphashquery(F.sphash(cells, offsets), voxel_hashes)
    weights = F.calc_ti_weights(positions, corners if is_old else corners.T, scale=2)
    values = random_features(counts)
    found = F.spdevoxelize(values, corners.T, weights.T if is_old else weights)
    first = members.argmax(1)
    tents = (1 - (positions[:, None] - columns[0][first]).abs() / 2).clamp(min=0).prod(2)
    tents *= batches == batches[first].T
    assert_same_with_gradients(
        found, tents / (tents.sum(1, keepdim=True) + 1e-8) @ values, [values]
    )


def test_hashes_and_the_table(torch_device):
    coords = torch.tensor([[1, -2, 3, 0], [2, -2, 3, 0], [1, -2, 3, 1]]).int().to(torch_device)
    for row, found in zip(coords.tolist(), F.sphash(coords).tolist(), strict=True):
        value = 14695981039346656037
        for word in row:
            value = (value ^ word % 2**32) * 1099511628211 % 2**64
        assert found == (value >> 60) ^ value % 2**60
    state = coords.new_zeros(6, dtype=torch.int64), coords.new_zeros(6)
    ts.backend.GPUHashTable(*state).insert_coords(coords)
    sizes, strides = coords.new_tensor([2, 1, 1]), coords.new_tensor([1, 1, 1])
    found = ts.backend.GPUHashTable(*state).lookup_coords(coords, sizes, strides, 2)
    assert found.tolist() == [[1, 2], [2, 0], [3, 0]]


def test_an_index_out_of_range_names_no_row(torch_device):
    values = torch.ones(3, 2, device=torch_device)
    index = torch.tensor([[-1, 3], [2**40, 1], [-7, 0]], device=torch_device)
    assert F.spdevoxelize(values, index, values)[:, 0].tolist() == [0, 1, 1]
    assert F.spvoxelize(values, index[:, 1], values[:2, 0])[:, 0].tolist() == [1, 1]
    assert F.spvoxelize(values[:0], index[:0, 1], values[:2, 0]).tolist() == [[0, 0], [0, 0]]
    assert F.sphashquery(index, index[:0, 0]).eq(-1).all()
    with pytest.raises(ValueError, match="the weights"):
        F.spdevoxelize(values, index, values[:2])


def test_data_loading(is_old):
    points = np.array([[0.9, 0, 0], [-0.1, 0, 0], [0.6, 0.2, 0.1]])
    cells, index, inverse = sparse_quantize(points, 0.5, return_index=True, return_inverse=True)
    assert cells.tolist() == [[-1, 0, 0], [1, 0, 0]]
    assert (index.tolist(), inverse.tolist()) == ([1, 0], [1, 0, 1])
    sample = {"x": ts.SparseTensor(points[index], cells), "more": {"n": inverse}, "name": "a"}
    batch = sparse_collate_fn([sample, sample])
    assert cells_of(batch["x"]).tolist() == [[b, x, 0, 0] for b in (0, 1) for x in (-1, 1)]
    assert batch["more"]["n"].shape == (2, 3) and batch["name"] == ["a", "a"]


def test_arguments_of_each_version(is_old):
    conv = spnn.Conv3d(2, 4, 1, 2, 1, True) if is_old else spnn.Conv3d(2, 4, 1, 2, 0, 1, True)
    assert conv.bias.shape == (4,) and conv.kernel.shape == ((2, 4) if is_old else (1, 2, 4))
    with pytest.raises(AttributeError, match="does not have ToBEVReduction"):
        _ = spnn.ToBEVReduction
    with pytest.raises(ValueError, match=r"expected \[rows, 4\]"):
        conv(ts.SparseTensor(torch.ones(2, 2), torch.ones(2, 3).int()))


def test_install():
    program = """if True:
        import pumice.torchsparse
        pumice.torchsparse.install("1.4")
        import torchsparse, torchsparse.nn as spnn, torchsparse.nn.functional as F
        from torchsparse.nn.utils import fapply, get_kernel_offsets
        from torchsparse.tensor import PointTensor, SparseTensor
        from torchsparse.utils.collate import sparse_collate_fn
        assert torchsparse.__version__ == "1.4.0" and spnn.Conv3d(1, 1, 3, 1, 1, 0, 1).transposed
        try:
            pumice.torchsparse.install("2.1")
        except RuntimeError:
            raise SystemExit(0)
        raise SystemExit(1)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
