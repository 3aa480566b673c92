"""Models exported from PyTorch, run on other input by the runner of each device."""

import numpy as np
import pytest
import torch
from dense_spconv import random_voxels
from spconv_networks import second_backbone, spunet
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import pumice
import pumice.spconv.pytorch as spconv
import pumice.torch as pt


class Lambda(pt.Module):
    """Calls `function(x, *modules)`."""

    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def cloud(extent=(10, 9, 8), count=300):
    return pt.SparseTensor(torch.randn(count, 4), random_voxels(extent, count), extent)


def with_statistics(model):
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d | nn.LayerNorm):
            for values in [*module.parameters(), *module.buffers()]:
                values.data.copy_(torch.rand(values.shape) + 0.5)
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def run_file(path, device, x, dtype="float32"):
    extent = x.extent if isinstance(x, pt.SparseTensor) else x.spatial_shape
    model = pumice.load(path, device, dtype)
    return model.run_voxels(x.indices.numpy(), x.features.numpy(), extent=extent, batches=2)


def assert_same_output(output, expected, x):
    if not isinstance(expected, torch.Tensor):
        indices = x.indices if output.coordinates is None else output.coordinates.numpy()
        np.testing.assert_array_equal(indices, expected.indices)
        expected = expected.features
    np.testing.assert_allclose(output.values.numpy(), expected.detach(), rtol=1e-4, atol=2e-5)


def check_export(model, path, device, make_input=cloud):
    pt.export(with_statistics(model), make_input(), path)
    x = make_input()
    expected, outputs = model.eval()(x), run_file(path, device, x)
    expected = expected if isinstance(expected, dict) else {"output": expected}
    assert list(outputs) == list(expected)
    for name, output in outputs.items():
        assert_same_output(output, expected[name], x)


def in_place(f):
    g = f * 2
    g += f
    g.mul_(0.5).sigmoid_()
    return g


def every_row_op(x, conv, linear, *modules):
    f, row = 3 * conv(x).features, torch.linspace(-1, 2, 11)
    return {
        f"{i}{type(module).__name__}": module(f.clone()) for i, module in enumerate(modules)
    } | {
        "affine": (2 - f) * row / 4 + row - 1,
        "difference": torch.sub(f, f.tanh(), alpha=2) - -f,
        "gate": f * linear(f).sigmoid() + linear(f) * f * f.exp().clamp(max=2),
        "columns": torch.cat([f[:, 2:5], f[:, -1].unsqueeze(1), f.relu(), f], -1),
        "matmul": f.contiguous().float() @ linear.weight.T,
        "normalize": functional.normalize(f),
        "in_place": in_place(f),
        "input": x.features,
    }


def row_model():
    return Lambda(
        every_row_op,
        *(pt.SubmanifoldConv(4, 11), nn.Linear(11, 1), nn.BatchNorm1d(11), nn.LayerNorm(11)),
        *(nn.ReLU(True), nn.ReLU6(), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.GELU(), nn.GELU("tanh")),
        *(nn.SiLU(), nn.Mish(), nn.Softplus(), nn.Sigmoid(), nn.Tanh(), nn.Hardtanh(-0.5, 1)),
        *(nn.Hardsigmoid(), nn.Hardswish(), nn.Softmax(1), nn.LogSoftmax(-1), nn.Dropout()),
        nn.Sequential(nn.LayerNorm(11, elementwise_affine=False), nn.BatchNorm1d(11), nn.GELU()),
    )


def test_every_op_on_rows(path, device):
    check_export(row_model(), path, device)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-3), ("bfloat16", 4e-2)])
def test_ops_on_rows_in_16_bits(path, device, dtype, tolerance):
    model, x = row_model().eval(), cloud()
    pt.export(model, x, path)
    outputs = run_file(path, device, x, dtype)
    for name, expected in model(x).items():
        error = torch.tensor(outputs[name].values.numpy()) - expected
        assert error.norm() / expected.norm() < tolerance, name


def every_layer(x, depthwise, down, inverse, grow, score, shrink, wide, narrow, head, *pools):
    skip = depthwise(x)
    coarse = down(skip)
    grown = grow(coarse)
    pruned = pt.prune(grown, score(grown.features).squeeze(1) > 0.1)
    dense = pools[0](pruned).dense()
    return {
        "inverse": pt.cat([inverse(coarse), skip]),
        "onto": grow(coarse, onto=skip) + skip,
        "pruned": inverse(shrink(pruned)),
        "onto_pruned": grow(coarse, onto=pruned),
        "shrunk_onto": shrink(pruned, onto=coarse) + coarse,
        "union": depthwise(pruned + skip),
        "cells": wide(skip) + narrow(skip),
        "unpooled": inverse(pools[1](coarse.with_features(coarse.features.relu()))),
        "global": head(torch.cat([pools[2](pruned), pools[3](coarse)], 1)),
        "dense": dense.relu(),
        "channels_last": coarse.dense(channels_first=False),
        "from_dense": depthwise(pt.SparseTensor.from_dense(dense.relu())),
    }


@pytest.mark.parametrize("extent", [(40,), (12, 10), (10, 8, 8), (4, 6, 4, 4)])
def test_every_layer(path, device, extent):
    dims = {"dims": len(extent)}
    model = Lambda(
        every_layer,
        pt.SubmanifoldConv(4, 4, dilation=2, groups=4, **dims),
        pt.StridedConv(4, 6, 2, 2, groups=2, **dims),
        pt.InverseConv(6, 5, 2, **dims),
        pt.TransposedConv(6, 4, 2, 2, **dims),
        nn.Linear(4, 1, bias=False),
        pt.StridedConv(4, 6, 2, 2, **dims),
        pt.StridedConv(4, 3, 3, 2, 1, rule="cells", **dims),
        pt.StridedConv(4, 3, 1, 2, rule="cells", **dims),
        nn.Linear(10, 2),
        *(pt.MaxPool(3, 2, 1, **dims), pt.AveragePool(2, **dims)),
        *(pt.GlobalMaxPool(), pt.GlobalAveragePool()),
    )
    with torch.no_grad():
        model.parts[4].weight.mul_(8)
        model.parts[3].bias.zero_()
    check_export(model, path, device, lambda: cloud(extent, 50))
    nothing = run_file(path, device, cloud(extent, 0))
    assert nothing["union"].values.shape == (0, 4)
    assert not nothing["dense"].values.numpy().any()


@pytest.mark.parametrize("build", [second_backbone, spunet])
def test_spconv_models(path, device, build):
    def make_input():
        x = cloud((41, 16, 16))
        return spconv.SparseConvTensor(x.features, x.indices, x.extent, 2)

    check_export(build(spconv), path, device, make_input)


def test_points_in_another_order_of_axes(path, device):
    def two_heads(x, body, head):
        return body(x), head(body(x).features)

    body = pt.Sequential(
        pt.StridedConv(4, 5, (3, 2, 1), (2, 2, 1)), pt.InverseConv(5, 3, (3, 2, 1))
    )
    model, points = Lambda(two_heads, body, nn.Linear(3, 2)), torch.randn(2000, 4)
    x, rows = pt.voxelize(points[:, :3], points[:, 3:], 0.5, offsets=True)
    x = pt.SparseTensor(x.features, x.indices[:, [0, 3, 1, 2]])
    classes = ["ground", 'a "tree"', "roof"]
    pt.export(
        model, x, path, voxel_size=0.5, features=["offset", "ring"], axes="zxy", classes=classes
    )
    loaded = pumice.load(path, device)
    assert loaded.class_names == classes
    assert (loaded.required_fields, loaded.output_names) == (["ring"], ["0", "1"])
    first, second = model(x)
    expected = torch.cat([first.features, second], 1)[rows].detach()
    np.testing.assert_allclose(loaded(points.numpy()), expected, atol=1e-5)
    np.testing.assert_array_equal(loaded.classify(points.numpy()), expected[:, :3].argmax(1))
    second_output = loaded.outputs(points.numpy())["1"].values.numpy()
    np.testing.assert_allclose(second_output, expected[:, 3:], atol=1e-5)


def test_models_that_cannot_take_points_say_so(path):
    pt.export(pt.SubmanifoldConv(4, 2), cloud(), path)
    assert pumice.load(path).voxel_size is None
    with pytest.raises(ValueError, match="only voxelized input"):
        pumice.load(path)(np.zeros((1, 4)))
    pt.export(pt.MaxPool(2), cloud(), path, voxel_size=1, features=["offset", "constant"])
    with pytest.raises(ValueError, match="no value for each point"):
        pumice.load(path)(np.zeros((1, 4)))


@pytest.mark.usefixtures("each_allocator")
def test_half_weights_from_any_device_and_an_untouched_model(path, torch_device):
    model = pt.Sequential(nn.ReLU(True), pt.SubmanifoldConv(4, 64), nn.BatchNorm1d(64))
    model, x = model.to(torch_device), cloud().to(torch_device)
    state = {name: values.clone() for name, values in model.state_dict().items()}
    pt.export(model, x, path, dtype=torch.float16)
    assert path.stat().st_size < 27 * 4 * 64 * 3
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert_close(model.state_dict(), state)
    assert x.features.min() < 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: x.features.sin(),
            r"'sin' in module '1' \(Lambda\): a model file has no such op",
        ),
        (lambda x: x.features - x.features.mean(0), "'mean' in module '1'"),
        (lambda x: x.features.softmax(0), "'softmax'.*along the channels"),
        (lambda x: x.features * x.features[0, 0].item(), "'getitem'"),
        (lambda x: x.features + x.indices, r"'add'.*constant of shape \[300, 4\]"),
        (lambda x: x.features * (x.features > 0), "only to prune"),
        (lambda x: functional.dropout(x.features), "still active"),
        (lambda x: pt.prune(x, x.indices[:, 1] > 2), "the mask must be"),
        (
            lambda x: pt.MaxPool(2)(pt.SparseTensor(x.features, x.indices * 2)),
            "voxels were changed",
        ),
        (lambda x: x.indices, "the output 'output'"),
        (lambda x: (x.features * 1e6).exp(), "differs from PyTorch's"),
    ],
)
def test_what_cannot_be_exported_is_named(path, function, message):
    path.write_text("earlier")
    with pytest.raises(pt.ExportError, match=message):
        pt.export(pt.Sequential(pt.SubmanifoldConv(4, 4), Lambda(function)), cloud(), path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("later", [[], [nn.ReLU()]])
def test_a_change_through_a_view_is_refused_though_the_example_hides_it(path, mode, later):
    def limit_two_channels(x):
        x.features[:, :2].clamp_(-1000, 1000)
        return x

    with mode(), pytest.raises(pt.ExportError, match="in place through a view"):
        pt.export(pt.Sequential(Lambda(limit_two_channels), *later), cloud(), path)


def test_bad_arguments(path):
    layer = pt.SubmanifoldConv(4, 2)
    with pytest.raises(ValueError, match="are 3 channels, but the example has 4"):
        pt.export(layer, cloud(), path, voxel_size=1, features=["color"])
    on_points = {"voxel_size": 1, "features": ["offset", "ring"]}
    with pytest.raises(ValueError, match="voxels are cubes"):
        pt.export(layer, cloud(), path, **on_points | {"voxel_size": [0.05, 0.05, 0.1]})
    with pytest.raises(ValueError, match="give `axes`"):
        x = spconv.SparseConvTensor(cloud().features, cloud().indices, [10, 9, 8], 2)
        pt.export(spconv.SubMConv3d(4, 2, 3), x, path, **on_points)
    with pytest.raises(pt.ExportError, match="3 class names"):
        pt.export(layer, cloud(), path, classes=["a", "b", "c"])
    with pytest.raises(ValueError, match="no voxels"):
        pt.export(layer, cloud(count=0), path)
    with pytest.raises(pt.ExportError, match=r"'group_norm' in module '0' \(GroupNorm\)"):
        pt.export(pt.Sequential(nn.GroupNorm(2, 4)), cloud(), path)
    assert not path.exists()


def test_intensities_that_the_file_would_scale_get_a_warning(path, recwarn):
    layer, points = pt.SubmanifoldConv(4, 2), torch.rand(50, 4)
    options = {"voxel_size": [0.05] * 3, "features": ["offset", "intensity"]}
    pt.export(layer, pt.voxelize(points[:, :3], points, 0.05)[0], path, **options)
    assert (pumice.load(path).voxel_size, len(recwarn)) == (0.05, 0)
    with pytest.warns(UserWarning, match="intensity reaches"):
        pt.export(layer, pt.voxelize(points[:, :3], points * 900, 0.05)[0], path, **options)


def test_outputs_off_the_inputs_voxels_from_points(path, device):
    def both(x, down, pool):
        return {"coarse": down(x), "pooled": pool(x)}

    model, points = Lambda(both, pt.StridedConv(1, 4, 2, 2), pt.GlobalMaxPool()), torch.rand(500, 4)
    x = pt.voxelize(points[:, :3], points[:, 3:], 0.1)[0]
    pt.export(model, x, path, voxel_size=0.1, features=["intensity"])
    outputs = pumice.load(path, device).outputs(points.numpy())
    for name, expected in model(x).items():
        assert_same_output(outputs[name], expected, x)
