"""Each layer of pumice.torch and its gradients, against PyTorch's dense ops in float64."""

import os

import numpy as np
import pytest
import torch
from dense_spconv import gather, random_voxels, scatter
from torch.nn import functional
from torch.testing import assert_close

import pumice.torch as pt

pytestmark = pytest.mark.usefixtures("each_allocator")


def random_tensor(device, extent=(7, 6, 8), channels=4, count=60):
    indices = random_voxels(extent, count)
    features = torch.randn(len(indices), channels, dtype=torch.float64, device=device)
    return pt.SparseTensor(features.requires_grad_(), indices, extent, batch_size=2)


def as_dense(x):
    return scatter(x.features, x.indices, x.extent, x.batch_size)


def assert_same_function(actual, expected, inputs):
    assert_close(actual, expected)
    gradient = torch.randn_like(actual)
    results = [
        torch.autograd.grad(y, inputs, gradient, retain_graph=True) for y in (actual, expected)
    ]
    assert_close(*results)


def random_layer(kind, seed, device, **options):
    random = np.random.default_rng(seed)
    dims, groups = int(random.integers(1, 4)), int(random.choice([1, 1, 2, 4]))
    size, stride, dilation = random.integers(1, [[4], [4], [3]], (3, dims)).tolist()
    padding = [int(random.integers((k + 1) // 2)) for k in size]
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    if kind is pt.SubmanifoldConv:
        window = {"dilation": dilation}
    outputs = 4 * int(random.integers(1, 3))
    layer = kind(4, outputs, size, **window, groups=groups, dims=dims, **options)
    x = random_tensor(device, random.integers(6, 10, dims).tolist(), count=3 ** (dims + 1) - 3)
    return layer.to(device, torch.float64), x, window


def dense_conv(layer, dense, **window):
    weight = layer.weight.movedim((-1, -2), (0, 1))
    conv = getattr(functional, f"conv{dense.ndim - 2}d")
    return conv(dense, weight, layer.bias, groups=layer.groups, **window)


def dense_transposed_conv(layer, dense, **window):
    by_group = layer.weight.movedim((-2, -1), (0, 1)).unflatten(1, (layer.groups, -1))
    weight = by_group.transpose(0, 1).flatten(0, 1)
    conv = getattr(functional, f"conv_transpose{dense.ndim - 2}d")
    return conv(dense, weight, layer.bias, groups=layer.groups, **window)


def check_layer(layer, x, y, dense):
    assert_same_function(y.features, gather(dense, y.indices), [x.features, *layer.parameters()])


@pytest.mark.parametrize("seed", range(8))
def test_submanifold(torch_device, seed):
    layer, x, window = random_layer(pt.SubmanifoldConv, seed, torch_device)
    axes = reversed(list(zip(layer.kernel_size, window["dilation"], strict=True)))
    padding = [side * d for k, d in axes for side in ((k - 1) // 2, k // 2)]
    y = layer(x)
    assert torch.equal(y.indices, x.indices)
    check_layer(layer, x, y, dense_conv(layer, functional.pad(as_dense(x), padding), **window))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("kind", "reference"),
    [(pt.StridedConv, dense_conv), (pt.TransposedConv, dense_transposed_conv)],
)
def test_layers_that_make_voxels(torch_device, kind, reference, seed):
    layer, x, window = random_layer(kind, seed, torch_device, bias=False)
    y, dense = layer(x), reference(layer, as_dense(x), **window)
    assert_close(y.dense(), dense)
    check_layer(layer, x, y, dense)
    target = random_tensor(torch_device, y.extent, count=9)
    onto = layer(x, onto=target)
    assert torch.equal(onto.indices, target.indices)
    check_layer(layer, x, onto, dense)


@pytest.mark.parametrize("down", [pt.StridedConv(4, 4, 3, 2, 1), pt.MaxPool(3, 2, 1)])
def test_inverse(torch_device, down):
    x = random_tensor(torch_device)
    coarse = down.to(torch_device, torch.float64)(x)
    layer = pt.InverseConv(4, 6, 3, groups=2).to(torch_device, torch.float64)
    y = layer(coarse)
    assert torch.equal(y.indices, x.indices)
    dense = dense_transposed_conv(layer, as_dense(coarse), stride=2, padding=1, output_padding=1)
    check_layer(layer, x, y, dense)
    with pytest.raises(ValueError, match="nothing to undo"):
        layer(x)
    with pytest.raises(ValueError, match="sizes must match"):
        pt.InverseConv(4, 4, 2)(coarse)


def test_cells_rule_on_an_unbounded_grid(torch_device):
    indices = torch.tensor([[0, -1, 0, 0, 0], [0, 3, 0, 0, -3]])
    x = pt.SparseTensor(torch.ones(2, 1, device=torch_device), indices)
    y = pt.StridedConv(1, 1, 3, 2, 1, rule="cells", dims=4).to(torch_device)(x)
    assert y.indices.tolist() == [[0, -1, 0, 0, 0], [0, 1, 0, 0, -2]]
    assert y.extent is None


def test_pools(torch_device):
    x = random_tensor(torch_device, count=200)
    dense = as_dense(x)
    occupied = as_dense(x.with_features(torch.ones_like(x.features)))
    greatest = functional.max_pool3d(dense.masked_fill(occupied == 0, -torch.inf), 3, 2, 1)
    counts = functional.avg_pool3d(occupied, 3, 2, 1).clamp_min(1e-9)
    means = functional.avg_pool3d(dense, 3, 2, 1) / counts
    for layer, expected in [(pt.MaxPool(3, 2, 1), greatest), (pt.AveragePool(3, 2, 1), means)]:
        check_layer(layer, x, layer(x), expected)
    batches = [x.features[x.indices[:, 0] == batch] for batch in range(2)]
    for layer, reduce in [(pt.GlobalMaxPool(), torch.amax), (pt.GlobalAveragePool(), torch.mean)]:
        expected = torch.stack([reduce(rows, 0) for rows in batches])
        assert_same_function(layer(x), expected, [x.features])


def test_prune_add_and_cat(torch_device):
    x, other = random_tensor(torch_device), random_tensor(torch_device)
    keep = x.features[:, 0] > 0
    pruned = pt.prune(x, keep)
    assert torch.equal(pruned.indices, x.indices[keep])
    assert_same_function(pruned.features, x.features[keep], [x.features])
    expected = as_dense(x) + as_dense(other)
    assert_same_function(as_dense(x + other), expected, [x.features, other.features])
    rebuilt = pt.SparseTensor(other.features, x.indices, x.extent)
    assert_close((x + rebuilt).features, x.features + other.features)
    assert_close(pt.cat([x, rebuilt]).features, torch.cat([x.features, other.features], 1))
    with pytest.raises(ValueError, match="different voxels"):
        pt.cat([x, other])


@pytest.mark.parametrize("channels_first", [True, False])
def test_to_and_from_dense(torch_device, channels_first):
    x = random_tensor(torch_device)
    expected = as_dense(x) if channels_first else as_dense(x).movedim(1, -1)
    assert_same_function(x.dense(channels_first), expected, [x.features])
    back = pt.SparseTensor.from_dense(expected, channels_first)
    assert back.indices.tolist() == sorted(x.indices.tolist())
    assert_same_function(back.features, gather(as_dense(x), back.indices), [x.features])


def test_voxelize(torch_device):
    positions = torch.tensor([[0.25, 0], [-0.5, 0.5], [torch.nan, 0], [0.75, 0.5]]).to(torch_device)
    values = torch.tensor([[1.0], [5], [7], [3]], device=torch_device, requires_grad=True)
    x, rows = pt.voxelize(positions, values, 1, offsets=True)
    assert x.indices.tolist() == [[0, -1, 0], [0, 0, 0]]
    assert x.features.tolist() == [[0, 0, 5], [0, -0.25, 2]]
    assert rows.tolist() == [1, 0, -1, 1]
    x.features.sum().backward()
    assert values.grad.flatten().tolist() == [0.5, 1, 0, 0.5]


def test_finite_differences_to_second_order(torch_device):
    x = random_tensor(torch_device, (4, 4), channels=2, count=9)
    layer = pt.StridedConv(2, 3, 3, 2, 1, dims=2).to(torch_device, torch.float64)

    def run(features, weight, bias):
        state = {"weight": weight, "bias": bias}
        return torch.func.functional_call(layer, state, x.with_features(features)).features

    assert torch.autograd.gradcheck(run, (x.features, layer.weight, layer.bias))
    assert torch.autograd.gradgradcheck(run, (x.features, layer.weight, layer.bias))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: pt.MaxPool(3, 2, 1, dims=2)(x).features,
        lambda x: pt.AveragePool(3, 2, 1, dims=2)(x).features,
        lambda x: pt.GlobalMaxPool()(x),
        lambda x: pt.GlobalAveragePool()(x),
        lambda x: pt.prune(x, x.indices[:, 1] < 2).features,
        lambda x: (pt.prune(x, x.indices[:, 1] < 2) + pt.prune(x, x.indices[:, 2] > 0)).features,
        lambda x: x.dense(),
        lambda x: pt.SparseTensor.from_dense(x.dense()).features,
    ],
    ids=["max", "average", "global_max", "global_average", "prune", "add", "dense", "from_dense"],
)
def test_finite_differences_without_weights(torch_device, layer):
    x = random_tensor(torch_device, (4, 4), channels=2, count=9)
    assert torch.autograd.gradcheck(lambda features: layer(x.with_features(features)), x.features)


def test_no_rows_through_every_layer(torch_device):
    model = pt.Sequential(
        *(pt.SubmanifoldConv(4, 5), pt.StridedConv(5, 5, 2, 2), pt.InverseConv(5, 5, 2)),
        *(pt.SubmanifoldConv(5, 5, groups=5), pt.TransposedConv(5, 3, 2, 2), torch.nn.Linear(3, 2)),
        *(pt.MaxPool(2), pt.AveragePool(2), pt.SubmanifoldConv(2, 6, 1)),
    ).to(torch_device, torch.float64)
    y = model(random_tensor(torch_device, count=0))
    y = pt.prune(y, y.features[:, 0] > 0) + y
    assert y.features.shape == (0, 6)
    (y.dense().sum() + pt.GlobalMaxPool()(y).sum()).backward()
    assert all(not parameter.grad.any() for parameter in model.parameters())


def test_bad_input(torch_device):
    x = random_tensor(torch_device)
    layer = pt.SubmanifoldConv(4, 4).to(torch_device)
    with pytest.raises(TypeError, match=r"float64.*float32"):
        layer(x)
    with pytest.raises(TypeError, match="expected a SparseTensor"):
        layer(x.features)
    with pytest.raises(ValueError, match="2 axes got voxels with 3"):
        pt.SubmanifoldConv(4, 4, dims=2)(x)
    with pytest.raises(ValueError, match=r"expected \[60, channels\]"):
        x.with_features(x.features[1:])
    with pytest.raises(ValueError, match="outside the grid"):
        pt.SparseTensor(x.features, x.indices, (2, 2, 2))
    with pytest.raises(ValueError, match="at least 1"):
        pt.StridedConv(4, 4, 3, stride=0)
    with pytest.raises(ValueError, match="groups must divide"):
        pt.SubmanifoldConv(4, 6, groups=4)
    if torch_device.type == "cuda":
        with pytest.raises(ValueError, match=r"cuda:\d+.*cpu"):
            layer.to("cpu", torch.float64)(x)


def test_a_recurrence_holds_flat_memory():
    """Its first state is kept too, as a caller's input usually is."""

    def resident():
        with open("/proc/self/statm") as sizes:
            return int(sizes.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    first = state = pt.voxelize(torch.rand(10_000, 3) * 40, torch.rand(10_000, 4), 1.0)[0]
    conv, sizes = pt.StridedConv(4, 4, 3, 1, 1, rule="cells"), []
    with torch.no_grad():
        for _ in range(2):
            for _ in range(400):
                state = conv(state)
            sizes.append(resident())
    # Each step's map alone is a megabyte. The heap may wander by some tens.
    assert sizes[1] - sizes[0] < 80e6
    assert torch.equal(state.indices, first.indices)


def test_up_to_32_layers_can_be_undone():
    x = pt.voxelize(torch.rand(50, 3) * 6, torch.rand(50, 1), 1.0)[0]
    down, up = pt.StridedConv(1, 1, 3, 1, 1, rule="cells"), pt.InverseConv(1, 1, 3)
    y = x
    for layer in [down] * 40 + [up] * 32:
        y = layer(y)
    assert torch.equal(y.indices, x.indices)
    with pytest.raises(ValueError, match="32 layers have been undone"):
        up(y)
