"""The drop-in against dense convolution and brute force, and what Open3D's CPU build lacks."""

import copy
import io
import operator

import open3d_cases
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import pumice.open3d.ml.torch as ml3d
from pumice.open3d._standin import core
from pumice.open3d.ml.torch.classes import RaggedTensor


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", [ml3d.layers.SparseConv, ml3d.layers.SparseConvTranspose])
def test_grid_layers_are_dense_convolutions(torch_device, kind, size):
    layer = kind(2, 3, [size] * 3).to(torch_device, torch.float64)
    inputs, outputs = ((torch.rand(6, 6, 6) < 0.4).nonzero().to(torch_device) for _ in range(2))
    x = torch.randn(len(inputs), 2, dtype=torch.float64).to(torch_device).requires_grad_()
    actual = layer(x, *(0.1 * cells.flip(1).double() for cells in (inputs, outputs)), 0.1)

    volume = x.new_zeros(6, 6, 6, 2).index_put(tuple(inputs.T), x).movedim(3, 0)
    before = (size - 1) // 2
    if kind is ml3d.layers.SparseConv:
        padded = functional.pad(volume, [before, size // 2] * 3)
        dense = functional.conv3d(padded, layer.kernel.permute(4, 3, 0, 1, 2), layer.bias)
    else:
        dense = functional.conv_transpose3d(volume, layer.kernel.permute(3, 4, 0, 1, 2), layer.bias)
        dense = dense[:, before:, before:, before:]
    expected = dense.movedim(0, 3)[tuple(outputs.T)]
    assert_close(actual, expected)
    wanted = [x, *layer.parameters()]
    assert_close(*(torch.autograd.grad(y.sin().sum(), wanted) for y in (actual, expected)))


def test_a_window_with_an_extent_for_each_output(torch_device):
    layer = ml3d.layers.ContinuousConv(2, 3, [1, 1, 1], window_function=lambda r: 1 - r)
    layer.to(torch_device)
    points, x, extents = (torch.rand(50, n).to(torch_device) for n in (3, 2, 1))
    extents += 0.2
    squared = (points[:, None] - points).square().sum(2)
    weights = (1 - squared / (extents / 2) ** 2).clamp(min=0)
    expected = weights / weights.sum(1, keepdim=True) @ x @ layer.kernel[0, 0, 0]
    assert_close(layer(x, points, points, extents[:, 0]), expected)

    rows, index = weights.nonzero().T
    lists = index.int(), torch.searchsorted(rows.cpu().contiguous(), torch.arange(51))
    assert_close(layer(x, points, points, 1, None, None, *lists, weights[rows, index]), expected)


def test_only_a_fixed_radius_includes_its_end(torch_device):
    points = open3d_cases.lattice().to(torch_device)
    centre = points[13:14]
    assert len(ml3d.layers.FixedRadiusSearch()(points, centre, 1).neighbors_index) == 7
    found = ml3d.layers.RadiusSearch()(points, centre, torch.ones(1).to(torch_device))
    assert found.neighbors_index.tolist() == [13]
    shares = ml3d.layers.RadiusSearch(return_distances=True, normalize_distances=True)
    found = shares(points, centre, torch.full([1], 2.0).to(torch_device))
    assert found.neighbors_distance.unique().tolist() == [0, 0.25, 0.5, 0.75]

    search = core.NearestNeighborSearch(core.Tensor(points))
    assert search.fixed_radius_search(core.Tensor(centre), 1)[0].numpy().tolist() == [13]
    assert search.hybrid_search(core.Tensor(centre), 1, 2)[0].numpy().tolist() == [[13, -1]]
    with pytest.raises(ValueError, match="the radius is 0;"):
        search.fixed_radius_search(core.Tensor(centre), 0)


def test_a_count_may_be_a_tensor_on_the_cpu(torch_device):
    index, splits = torch.tensor([1, 0, 1]).to(torch_device), torch.tensor([0, 1, 3])
    inverted = ml3d.ops.invert_neighbors_list(torch.tensor(2), index, splits, torch.empty(0))
    assert [x.tolist() for x in inverted] == [[1, 0, 1], [0, 1, 3], []]


@pytest.mark.parametrize("name", open3d_cases.CASES)
def test_results_repeat_and_agree_with_the_cpu(torch_device, name):
    devices = torch_device, torch_device, "cpu"
    first, second, on_cpu = (open3d_cases.run(name, ml3d, device) for device in devices)
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, on_cpu, rtol=1e-4, atol=1e-5)


def convolutions(device):
    layers = ml3d.layers
    kinds = layers.ContinuousConv, layers.SparseConv, layers.SparseConvTranspose
    return [kind(2, 3, [3, 3, 3]).to(device) for kind in kinds]


def test_saving_copying_compiling_and_autocast(torch_device):
    points = torch.randint(4, (30, 3)).float().to(torch_device)
    given = torch.rand(30, 2).to(torch_device), points, points, 1
    for layer in convolutions(torch_device):
        assert list(layer.state_dict()) == ["kernel", "bias", "offset"]
        expected = layer(*given)
        torch.save(layer, file := io.BytesIO())
        assert b"torch._convolutions" not in file.getvalue()
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        for other in (loaded, copy.deepcopy(layer), torch.compile(layer, backend="eager")):
            assert other(*given).equal(expected)
        with torch.autocast(torch_device.type, torch.bfloat16):
            y = layer(*given)
        assert_close(y, expected.bfloat16(), atol=0.01, rtol=0.03)
        assert torch.autograd.grad(y.sum(), layer.kernel)[0].dtype == torch.float32


@pytest.mark.parametrize(("inputs", "outputs"), [(0, 4), (4, 0), (0, 0)])
def test_empty_clouds(torch_device, inputs, outputs):
    given = [
        torch.rand(shape).to(torch_device) for shape in [(inputs, 2), (inputs, 3), (outputs, 3)]
    ]
    for layer in convolutions(torch_device):
        y = layer(*given, 0.5)
        assert y.equal(torch.zeros(outputs, 3).to(torch_device))
        assert not torch.autograd.grad(y.sum(), layer.kernel)[0].any()


def test_trilinear_devoxelizing(torch_device):
    coords = 3 * torch.rand(2, 3, 20).to(torch_device)
    grid = torch.rand(2, 5, 4, 4, 4).to(torch_device).requires_grad_()
    samples = (coords.flip(1).mT / 1.5 - 1)[:, None, None]
    expected = functional.grid_sample(grid, samples, align_corners=True)[:, :, 0, 0]
    values, indices, weights = ml3d.ops.trilinear_devoxelize_forward(4, True, coords, grid)
    assert_close(values, expected)
    gradient = ml3d.ops.trilinear_devoxelize_backward(values, indices, weights, 4)
    assert_close(gradient, torch.autograd.grad(expected, grid, values)[0].flatten(2))
    results = ml3d.ops.trilinear_devoxelize_forward(4, False, coords, grid)
    assert [x.shape for x in results] == [values.shape, (1,), (1,)]


def test_ragged_tensors(torch_device):
    values = torch.arange(1.0, 11).reshape(5, 2).to(torch_device)
    a = RaggedTensor.from_row_splits(values, [0, 2, 2, 5])
    assert (a.shape, a.dtype, a.row_splits.device) == ([3, None, 2], values.dtype, values.device)
    rows = list(values.split([2, 0, 3]))
    assert_close([a.to_list(), [a[i] for i in range(-3, 3)]], [rows, rows * 2])
    for name in ("add", "sub", "mul", "truediv", "floordiv"):
        for other, plain in [(3, 3), (values[0], values[0]), (a.clone(), values)]:
            expected = getattr(operator, name)(values, plain)
            assert_close(getattr(operator, name)(a, other).values, expected)
            changed = a.clone()
            assert getattr(operator, f"i{name}")(changed, other) is changed
            assert_close(changed.values, expected)
    a.requires_grad = True
    assert_close(torch.autograd.grad((a * a)[2].sum(), a.values)[0][2:], 2 * values[2:])
    assert not values.requires_grad
    assert RaggedTensor.from_row_splits(values, [0, 5], copy=False).values is values


def test_errors():
    points, make = torch.rand(4, 3), RaggedTensor.from_row_splits
    ragged, (continuous, sparse, transposed) = make(points, [0, 4]), convolutions("cpu")
    for splits in ([1, 4], [0, 3], [0, 3, 2, 4], [[0, 4]], [], torch.tensor([0.0, 4])):
        with pytest.raises(RuntimeError, match="row splits"):
            make(points, splits)
    with pytest.raises(ValueError, match="expected the same"):
        ragged + make(points, [0, 1, 4])
    with pytest.raises(IndexError, match="got row 1"):
        ragged[1]
    with pytest.raises(TypeError, match="both tensors and ragged"):
        sparse(points[:, :2], ragged, ragged, 1)
    for layer in (sparse, transposed):
        with pytest.raises(ValueError, match=r"features of shape \[9, 2\]; expected \[4, 2\]"):
            layer(torch.ones(9, 2), points, points, 1)
        with pytest.raises(ValueError, match=r"positions of shapes \[4, 3\] and \[4, 2\]"):
            layer(points[:, :2], points, points[:, :2], 1)
        for size in (0, torch.ones(3)):
            with pytest.raises(ValueError, match="voxel_size is .*; expected a positive number"):
                layer(points[:, :2], points, points, size)
    with pytest.raises(ValueError, match=r"extents of shape \[3\]"):
        continuous(points[:, :2], points, points, torch.ones(3))
    for size in (3, [3, 3], [3, 3, 1]):
        with pytest.raises(ValueError, match="expected three"):
            ml3d.layers.SparseConv(2, 3, size)
    with pytest.raises(ValueError, match="index_dtype is torch.int16"):
        ml3d.layers.KNNSearch(index_dtype=torch.int16)
    with pytest.raises(ValueError, match=r"\[batches, channels, 3, 3, 3\]"):
        ml3d.ops.trilinear_devoxelize_forward(3, True, points.T[None], torch.rand(1, 1, 2, 2, 2))
    with pytest.raises(AttributeError, match="open3d.ml.torch.ops.absent is not part"):
        ml3d.ops.absent()
