import copy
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

import pumice.minkowski as ME
from pumice.minkowski.modules import resnet_block, senet_block

Mode = ME.SparseTensorQuantizationMode


def make_tensor(device, dims=3, stride=1, channels=3, **options):
    cells = random_cells(device, dims, low=-2 if dims == 4 else -4, high=2 if dims == 4 else 5)
    cells[:, 1:] *= stride
    return ME.SparseTensor(random_features(cells, channels), cells, stride, **options)


def box(sizes, steps):
    """The first axis is fastest. An even size starts at 0."""
    spans = [
        [(tap - size // 2 * (size % 2)) * step for tap in range(size)]
        for size, step in zip(sizes, steps, strict=True)
    ]
    return [offset[::-1] for offset in itertools.product(*spans[::-1])]


def floored(coordinates, strides):
    cells = coordinates.tolist()
    return {(b, *(c // s * s for c, s in zip(rest, strides, strict=True))) for b, *rest in cells}


def check_conv(conv, x, y, linked):
    expected = convolve(linked, x.F, conv.kernel, conv.bias)
    assert_same_with_gradients(y.F, expected, [x.F, *conv.parameters()])


GEOMETRIES = [
    ([3, 3, 3], [1, 1, 1], 1),
    ([3, 5, 1], [1, 1, 1], 2),
    ([2, 3, 4], [1, 1, 1], 1),
    ([2, 2, 2], [2, 2, 2], 1),
    ([3, 3, 3], [2, 2, 2], 1),
    ([1, 1, 1], [2, 2, 2], 1),
    ([1, 1, 1], [1, 1, 1], 1),
    ([4, 3], [3, 2], 2),
    ([3], [2], 1),
    ([3, 3, 3, 3], [1, 1, 1, 1], 1),
    ([2, 2, 2, 1], [2, 2, 2, 1], 1),
]


@pytest.mark.parametrize(("size", "stride", "dilation"), GEOMETRIES)
def test_convolution_and_its_transpose(torch_device, size, stride, dilation):
    dims = len(size)
    x = make_tensor(torch_device, dims, stride=2)
    down, up = (
        kind(3, 3, size, stride, dilation, bias=True, dimension=dims).to(torch_device).double()
        for kind in (ME.MinkowskiConvolution, ME.MinkowskiConvolutionTranspose)
    )
    y = down(x)
    assert y.tensor_stride == [2 * step for step in stride]
    assert as_set(y.C) == floored(x.C, y.tensor_stride)
    linked = links(x.C, y.C, box(size, [2 * dilation] * dims))
    check_conv(down, x, y, linked)
    z = up(y.detach().requires_grad_())
    assert z.coordinate_map_key == x.coordinate_map_key
    check_conv(up, y, z, linked.mT)


@pytest.mark.parametrize("size", [2, 3])
def test_layers_that_generate_voxels(torch_device, size):
    x = make_tensor(torch_device, stride=4)
    offsets = box([size] * 3, [2] * 3)
    reached = {moved(cell, offset) for cell in x.C.tolist() for offset in offsets}
    layers = [
        ME.MinkowskiConvolutionTranspose(3, 2, size, 2, dimension=3),
        ME.MinkowskiGenerativeConvolutionTranspose(3, 2, size, 2, dimension=3),
        ME.MinkowskiConvolutionTranspose(3, 2, size, 2, expand_coordinates=True, dimension=3),
    ]
    keys = set()
    for layer in layers:
        y = layer.to(torch_device).double()(x)
        assert as_set(y.C) == reached and y.tensor_stride == [2] * 3
        check_conv(layer, x, y, links(y.C, x.C, offsets).mT)
        keys.add(y.coordinate_map_key)
    assert len(keys) == 3


@pytest.mark.parametrize("size", [2, 3])
def test_expanding_convolution_has_every_output_that_reads_an_input(torch_device, size):
    x = make_tensor(torch_device)
    conv = ME.MinkowskiConvolution(3, 2, size, expand_coordinates=True, dimension=3)
    y, offsets = conv.to(torch_device).double()(x), box([size] * 3, [1] * 3)
    assert as_set(y.C) == {moved(c, [-step for step in o]) for c in x.C.tolist() for o in offsets}
    check_conv(conv, x, y, links(x.C, y.C, offsets))


def test_convolution_onto_given_voxels(torch_device):
    x = make_tensor(torch_device)
    other = make_tensor(torch_device, coordinate_manager=x.coordinate_manager)
    conv = ME.MinkowskiConvolution(3, 2, 3, dimension=3).to(torch_device).double()
    for given in (other, other.coordinate_map_key, other.C):
        y = conv(x, given)
        assert torch.equal(y.C, other.C)
        check_conv(conv, x, y, links(x.C, y.C, box([3] * 3, [1] * 3)))
    with pytest.raises(ValueError, match="different coordinate managers"):
        conv(x, make_tensor(torch_device))


CROSS = [(0, 0), (1, 0), (2, 0), (-2, 0), (-1, 0), (0, 1), (0, -1)]
CUSTOM = [(2, 1), (0, -1), (1, 1)]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("offsets", [CROSS, CUSTOM])
def test_crosses_and_custom_offsets(torch_device, offsets, stride):
    region = {"region_type": ME.RegionType.CUSTOM, "region_offsets": torch.tensor(offsets)}
    if offsets is CROSS:
        region = {"region_type": ME.RegionType.HYPER_CROSS}
    shape = {"kernel_generator": ME.KernelGenerator([5, 3], stride, **region, dimension=2)}
    x = make_tensor(torch_device, 2, stride=2)
    conv = ME.MinkowskiConvolution(3, 3, **shape, dimension=2).to(torch_device).double()
    assert conv.kernel.shape == (len(offsets), 3, 3)
    y, scaled = conv(x), [(2 * a, 2 * b) for a, b in offsets]
    linked = links(x.C, y.C, scaled)
    check_conv(conv, x, y, linked)
    pooled = ME.MinkowskiSumPooling(-1, **shape, dimension=2)(x)
    assert_same_with_gradients(pooled.F, linked.sum(0) @ x.F, [x.F])
    grow = ME.MinkowskiGenerativeConvolutionTranspose(3, 2, **shape, dimension=2)
    z = grow.to(torch_device).double()(y.detach().requires_grad_())
    assert as_set(z.C) == {moved(cell, offset) for cell in y.C.tolist() for offset in scaled}
    check_conv(grow, y, z, links(z.C, y.C, scaled).mT)


@pytest.mark.parametrize(("size", "stride"), [([3, 2, 3], 2), ([3, 3, 3], 1), ([1, 1, 1], 1)])
def test_channelwise_convolution(torch_device, size, stride):
    x = make_tensor(torch_device)
    conv = ME.MinkowskiChannelwiseConvolution(3, size, stride, bias=True, dimension=3)
    y = conv.to(torch_device).double()(x)
    assert conv.kernel.shape == (np.prod(size), 3) and conv.bias.shape == (1, 3)
    linked = links(x.C, y.C, box(size, [1] * 3))
    expected = convolve(linked, x.F, conv.kernel.diag_embed(), conv.bias)
    assert_same_with_gradients(y.F, expected, [x.F, *conv.parameters()])


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 3), (3, 2), (3, 1)])
def test_pools(torch_device, size, stride):
    x = make_tensor(torch_device)
    cell = list(itertools.product(range(size), repeat=3))
    offsets = cell if size == stride else box([size] * 3, [1] * 3)
    for name in ("Sum", "Avg", "Max"):
        y = getattr(ME, f"Minkowski{name}Pooling")(size, stride, dimension=3)(x)
        assert as_set(y.C) == floored(x.C, [stride] * 3)
        linked = links(x.C, y.C, offsets).sum(0)
        expected = linked @ x.F
        if name == "Avg":
            expected = expected / linked.sum(1, keepdim=True).clamp(min=1)
        elif name == "Max":
            expected = torch.where(linked[..., None] > 0, x.F, -torch.inf).amax(1)
            expected = torch.where(expected.isinf(), 0, expected)
        assert_same_with_gradients(y.F, expected, [x.F])
    z = ME.MinkowskiPoolingTranspose(size, stride, dimension=3)(y.detach().requires_grad_())
    assert z.coordinate_map_key == x.coordinate_map_key
    assert_same_with_gradients(z.F, linked.T @ y.F, [y.F])


@pytest.mark.parametrize("is_field", [False, True])
def test_global_pools_broadcasts_and_instance_norm(torch_device, is_field):
    x = make_tensor(torch_device)
    x = ME.TensorField(x.F, x.C * torch.tensor([1, 0.3, 0.3, 0.3]).to(x.device)) if is_field else x
    batches = x.C[:, 0].long()
    for name, reduce in [("Sum", torch.sum), ("Avg", torch.mean), ("Max", torch.amax)]:
        pooled = getattr(ME, f"MinkowskiGlobal{name}Pooling")()(x)
        assert pooled.C.tolist() == [[0, 0, 0, 0], [1, 0, 0, 0]] and pooled.tensor_stride == [0] * 3
        expected = torch.stack([reduce(x.F[batches == batch], 0) for batch in (0, 1)])
        assert_same_with_gradients(pooled.F, expected, [x.F])
    values = pooled.detach().requires_grad_().F
    assert_same_with_gradients(ME.MinkowskiBroadcast()(x, pooled).F, values[batches], [values])
    for name, join in [
        ("Addition", torch.add),
        ("Multiplication", torch.mul),
        ("Concatenation", lambda *parts: torch.cat(parts, 1)),
    ]:
        y = getattr(ME, f"MinkowskiBroadcast{name}")()(x, pooled)
        assert_same_with_gradients(y.F, join(x.F, values[batches]), [x.F, values])
    norm = ME.MinkowskiInstanceNorm(3).to(torch_device).double()
    for parameter in norm.parameters():
        assert torch.nn.init.normal_(parameter).shape == (1, 3)
    expected = standardize_batches(x.F, batches, 3, 1e-8) * norm.weight + norm.bias
    assert_same_with_gradients(norm(x).F, expected, [x.F, *norm.parameters()])


@pytest.mark.parametrize(
    ("mode", "reduce"),
    [
        (Mode.RANDOM_SUBSAMPLE, lambda rows: rows[0]),
        (Mode.UNWEIGHTED_AVERAGE, lambda rows: rows.mean(0)),
        (Mode.UNWEIGHTED_SUM, lambda rows: rows.sum(0)),
        (Mode.MAX_POOL, lambda rows: rows.amax(0)),
    ],
)
def test_quantization_and_slicing(torch_device, mode, reduce):
    points = torch.cat([torch.randint(2, (80, 1)), torch.rand(80, 2) * 6 - 3], 1).to(torch_device)
    cells, features = points.floor().int(), random_features(points)
    distinct = list(dict.fromkeys(map(tuple, cells.tolist())))
    rows = torch.tensor([distinct.index(tuple(cell)) for cell in cells.tolist()]).to(torch_device)
    field = ME.TensorField(features, points, quantization_mode=mode)
    first, made = field.sparse(), ME.SparseTensor(features, cells, quantization_mode=mode)
    other = ME.SparseTensor(first.F, first.C, coordinate_manager=field.coordinate_manager)
    again = field.sparse(coordinate_map_key=other.coordinate_map_key)
    for x, source in [(first, field), (made, made), (again, field)]:
        assert list(map(tuple, x.C.tolist())) == distinct
        expected = torch.stack([reduce(features[rows == row]) for row in range(len(distinct))])
        assert_same_with_gradients(x.slice(source).F, expected[rows], [features])
    assert torch.equal(made.inverse_mapping, rows) and torch.equal(cells[made.unique_index], made.C)
    coarse = ME.MinkowskiMaxPooling(2, 2, dimension=2)(first)
    holders = coarse.C[field.inverse_mapping(coarse.coordinate_map_key)]
    assert torch.equal(holders[:, 1:], cells[:, 1:] // 2 * 2)
    assert torch.equal(coarse.cat_slice(field).F, torch.cat([coarse.slice(field).F, features], 1))


def test_interpolation_and_splatting(torch_device):
    x = make_tensor(torch_device, stride=2)
    points = torch.cat([torch.randint(2, (50, 1)), torch.rand(50, 3) * 16 - 8], 1).double()
    points = points.to(torch_device)

    def tents(cells, stride):
        near = (1 - (points[:, None, 1:] - cells[:, 1:]).abs() / stride).clamp(min=0).prod(2)
        return near * (points[:, None, 0] == cells[:, 0])

    assert_same_with_gradients(x.features_at_coordinates(points), tents(x.C, 2) @ x.F, [x.F])
    _, (voxels, samples), weights = ME.MinkowskiInterpolation(True, True)(x, points)
    torch.testing.assert_close(weights, tents(x.C, 2)[samples, voxels])
    field = ME.TensorField(random_features(points), points)
    splat = field.splat()
    assert_same_with_gradients(splat.F, tents(splat.C, 1).T @ field.F, [field.F])
    torch.testing.assert_close(splat.interpolate(field).F, tents(splat.C, 1) @ splat.F)


def test_pruning_unions_and_arithmetic(torch_device):
    x = make_tensor(torch_device, dims=2)
    keep = x.F[:, 0] > 0
    kept = ME.MinkowskiPruning()(x, keep)
    assert torch.equal(kept.C, x.C[keep])
    assert_same_with_gradients(kept.F, x.F[keep], [x.F])
    y = make_tensor(torch_device, dims=2, stride=2, coordinate_manager=x.coordinate_manager)
    for combine, formula in [
        (ME.MinkowskiUnion(), lambda a, b, _: a + b),
        (lambda a, b: a - b, lambda a, b, _: a - b),
        (lambda a, b: a * b, lambda a, b, has_b: torch.where(has_b, a * b, a)),
    ]:
        z = combine(x, y)
        assert as_set(z.C) == as_set(x.C) | as_set(y.C) and z.tensor_stride == [1, 1]
        of_x, of_y = (links(each.C, z.C, [(0, 0)])[0] for each in (x, y))
        expected = formula(of_x @ x.F, of_y @ y.F, of_y.any(1, keepdim=True))
        assert_same_with_gradients(z.F, expected, [x.F, y.F])
    both = torch.stack([x.F, x.F * 3])
    torch.testing.assert_close(ME.var(x, x * 3).F, both.var(0, correction=0))
    torch.testing.assert_close(ME.mean([x, x * 3]).F, both.mean(0))
    with pytest.raises(ValueError, match="expected the same key"):
        ME.cat(x, y)


def test_dense_tensors_and_batches(torch_device):
    x = make_tensor(torch_device, dims=2, stride=2)
    with pytest.raises(ValueError, match="least coordinate is"):
        x.dense()
    dense, least, stride = x.dense((2, 3, 9, 10), torch.IntTensor([-8, -8]))
    assert (least.tolist(), stride.tolist()) == ([[-8, -8]], [2, 2])
    expected = x.F.new_zeros(2, 3, 9, 10)
    expected[x.C[:, 0], :, x.C[:, 1] // 2 + 4, x.C[:, 2] // 2 + 4] = x.F
    back = ME.to_sparse(dense)
    assert len(back) == len(x) and torch.equal(back.dense(dense.shape)[0], dense)
    assert torch.equal(ME.to_sparse_all(dense).dense()[0], dense)
    coo = x.sparse(torch.IntTensor([-8, -8]), torch.IntTensor([8, 10]))[0]
    assert torch.equal(coo.to_dense().movedim(-1, 1), dense)
    assert_same_with_gradients(dense, expected, [x.F])
    parts = zip(*x.decomposed_coordinates_and_features, strict=True)
    for batch, (coordinates, features) in enumerate(parts):
        assert torch.equal(coordinates, x.C[x.C[:, 0] == batch, 1:])
        assert torch.equal(features, x.features_at(batch))


def test_the_managers_maps(torch_device):
    x = make_tensor(torch_device)
    manager, key = x.coordinate_manager, x.coordinate_map_key
    coarse = manager.stride(key, 2)
    assert coarse == ME.CoordinateMapKey([2, 2, 2], "") and manager.stride(key, 2) == coarse
    cells = manager.get_coordinates(2)
    assert as_set(cells) == floored(x.C, [2] * 3) and manager.size(coarse) == len(cells)
    expected = links(x.C, cells, box([3] * 3, [1] * 3))
    found = torch.zeros_like(expected)
    for tap, (inputs, outputs) in manager.kernel_map(key, coarse, 2, 3).items():
        found[tap, outputs, inputs] = 1
    assert torch.equal(found, expected)
    fine_rows, coarse_rows = manager.stride_map(key, coarse)
    assert torch.equal(cells[coarse_rows, 1:], x.C[fine_rows, 1:] // 2 * 2)
    assert manager.number_of_unique_batch_indices() == 2
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        first, second = make_tensor(torch_device), make_tensor(torch_device)
        assert first.coordinate_manager is second.coordinate_manager
        assert first.coordinate_map_key != second.coordinate_map_key
    finally:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode(0))
        ME.clear_global_coordinate_manager()


def test_the_managers_maps_of_points(torch_device):
    points = torch.tensor([[1, 0.5], [0, -0.5], [1, 1.5], [0, 7]], device=torch_device)
    manager = ME.CoordinateManager(1)
    field = manager.insert_field(points, 1)
    assert torch.equal(manager.get_coordinate_field(field), points)
    key, (first, rows) = manager.field_to_sparse_insert_and_map(field, 2)
    assert manager.get_coordinates(key).tolist() == [[1, 0], [0, -2], [0, 6]]
    assert (first.tolist(), rows.tolist()) == ([0, 1, 3], [0, 1, 0, 2])
    assert manager.field_to_sparse_keys(field) == [key]
    assert torch.equal(manager.get_field_to_sparse_map(field, key)[1], rows)
    other, (_, rows) = manager.insert_and_map(points[[3, 3]].int())
    assert rows.tolist() == [0, 0] and not manager.exists_field_to_sparse(field, other)
    assert [part.tolist() for part in manager.field_to_sparse_map(field, other)] == [[0], [3]]
    assert [part.tolist() for part in manager.origin_field_map(field)[1]] == [[1, 3], [0, 2]]
    assert [part.tolist() for part in manager.origin_map(key)[1]] == [[1, 2], [0]]
    assert manager.get_coordinates(manager.origin()).tolist() == [[0, 0], [1, 0]]


def test_empty_tensors(torch_device):
    x = make_tensor(torch_device)
    none = ME.MinkowskiPruning()(x, x.F[:, 0] > 99)
    net = torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 4, 3, 2, dimension=3),
        ME.MinkowskiInstanceNorm(4),
        ME.MinkowskiGenerativeConvolutionTranspose(4, 2, 2, 2, dimension=3),
        ME.MinkowskiMaxPooling(2, 2, dimension=3),
    )
    y = net.to(torch_device).double()(none)
    assert y.shape == (0, 2) and [len(part) for part in y.decomposed_features] == [0, 0]
    assert y.features_at_coordinates(x.C.double()).count_nonzero() == 0
    assert ME.MinkowskiGlobalMaxPooling()(y).F.tolist() == [[0, 0], [0, 0]]
    y.F.sum().backward()
    assert x.F.grad.count_nonzero() == 0


def test_state_dicts_and_copies(torch_device):
    block = resnet_block.Bottleneck(8, 2, dimension=3)
    shapes = {name: tuple(value.shape) for name, value in block.state_dict().items()}
    kernels = [shapes[f"conv{number}.kernel"] for number in (1, 2, 3)]
    assert kernels == [(8, 2), (27, 2, 2), (2, 8)] and shapes["norm3.bn.running_var"] == (8,)
    net = torch.nn.Sequential(block, senet_block.SEBasicBlock(8, 8, reduction=2, D=3))
    net, x = net.to(torch_device).double().eval(), make_tensor(torch_device, channels=8)
    assert "1.se.fc.0.linear.weight" in net.state_dict()
    with torch.no_grad():
        y = net(x)
        for clone in (copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))):
            assert torch.equal(clone(net)(clone(x)).F, y.F) and torch.equal(clone(y).C, y.C)
    names = list(net.state_dict())
    net = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(net)
    assert list(net.state_dict()) == names and type(block.norm1.bn) is torch.nn.SyncBatchNorm


def test_utilities():
    points = np.array([[0.1, -0.2], [2.5, 0], [0.4, -0.1], [2.9, 0.3], [-1, 7]])
    labels = np.array([1, 2, 1, 3, 4], np.int32)
    found = ME.utils.sparse_quantize(points, points, labels, -1, True, True, quantization_size=0.5)
    expected = (
        [[0, -1], [5, 0], [-2, 14]],
        points[[0, 1, 4]],
        [1, -1, 4],
        [0, 1, 4],
        [0, 1, 0, 1, 2],
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, np.array(theirs), strict=False)
        assert isinstance(ours, np.ndarray)
    wide = torch.randint(-1, 1, (200, 6))
    assert as_set(ME.utils.sparse_quantize(wide)) == as_set(wide.unique(dim=0))
    coordinates, features, joined = ME.utils.SparseCollation()([(points, points, labels)] * 2)
    assert coordinates[[0, 5]].tolist() == [[0, 0, -1], [1, 0, -1]]
    assert (coordinates.dtype, features.shape, joined.shape) == (torch.int32, (10, 2), (10,))
    with pytest.warns(UserWarning, match="only 1 of 2 clouds"):
        assert len(ME.utils.SparseCollation(7)([(points, points, labels)] * 2)[0]) == 5
    assert ME.utils.ravel_hash_vec(np.array([[1, 5], [2, 3], [1, 3]])).tolist() == [2, 3, 0]
    # FNV-1 of the letter "a".
    assert ME.utils.fnv_hash_vec(np.array([[97]])).tolist() == [0xAF63BD4C8601B7BE]
    kernel = ME.utils.kaiming_normal_(torch.empty(27, 8, 64), mode="fan_out", nonlinearity="relu")
    assert float(kernel.var()) == pytest.approx(2 / (27 * 64), rel=0.05)
    matrix, rows, columns = torch.randn(4, 2), torch.tensor([0, 2, 2]), torch.tensor([3, 1, 0])
    product = ME.spmm(rows, columns, torch.tensor([2.0, 3, 4]), (3, 4), matrix)
    factors = torch.tensor([[0.0, 0, 0, 2], [0, 0, 0, 0], [4, 3, 0, 0]])
    torch.testing.assert_close(product, factors @ matrix)


def test_bad_input(torch_device):
    x, ones = make_tensor(torch_device), torch.ones(2, 1, device=torch_device)
    twice = torch.tensor([[0, 1, 1], [0, 1, 1]], dtype=torch.int32)
    conv = ME.MinkowskiConvolution(3, 2, 3, dimension=3).to(torch_device).double()
    up = ME.MinkowskiConvolutionTranspose(3, 2, 2, 2, dimension=3)
    for message, call in [
        ("expected multiples of it", lambda: ME.SparseTensor(ones, twice, 2)),
        ("does not merge", lambda: ME.SparseTensor(ones, twice, quantization_mode=Mode(3))),
        ("what int32 holds", lambda: ME.SparseTensor(ones, twice * torch.nan)),
        ("for 1 coordinates", lambda: ME.SparseTensor(ones, twice[:1])),
        ("expected 1 to 4", lambda: ME.SparseTensor(ones, twice.repeat(1, 2))),
        ("either coordinates", lambda: ME.SparseTensor(ones)),
        ("has no 'coordinate map key", lambda: conv(x, ME.CoordinateMapKey([7, 7, 7]))),
        ("not a multiple of", lambda: up(x)),
        ("got 5 channels; expected 3", lambda: conv(make_tensor(torch_device, channels=5))),
        ("with 3 axes", lambda: conv(make_tensor(torch_device, dims=2))),
        ("with 3 axes", lambda: conv(ME.MinkowskiGlobalAvgPooling()(x))),
        ("kernel_size is", lambda: ME.MinkowskiConvolution(3, 2, dimension=3)),
        ("the limit is 4096", lambda: ME.MinkowskiConvolution(3, 2, 99, dimension=4)),
        ("needs odd sizes", lambda: ME.KernelGenerator(2, region_type=1, dimension=3)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="got a Tensor; expected a SparseTensor"):
        conv(x.F)
    with pytest.raises(AttributeError, match="does not have MinkowskiConvolutionFunction"):
        _ = ME.MinkowskiConvolutionFunction


def test_install():
    program = """if True:
        import pumice.minkowski
        pumice.minkowski.install()
        import MinkowskiEngine as ME
        import MinkowskiEngine.MinkowskiFunctional as MEF
        import MinkowskiEngine.MinkowskiOps as me
        from MinkowskiEngine.MinkowskiPooling import MinkowskiAvgPooling
        from MinkowskiEngine.modules.resnet_block import BasicBlock
        from MinkowskiEngine.utils.quantization import sparse_quantize
        assert ME is pumice.minkowski and ME.__version__ == "0.5.4" and me.cat is ME.cat
        assert ME.MinkowskiAvgPooling is MinkowskiAvgPooling and MEF is ME.MinkowskiFunctional
    """
    subprocess.run([sys.executable, "-c", program], check=True)
