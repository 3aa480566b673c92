"""The executor's backward pass on graphs that no container makes, against PyTorch's own ops."""

import pytest
import torch
from dense_spconv import random_voxels
from torch.testing import assert_close

import pumice.torch as pt
from pumice._engine import layers
from pumice._engine.autograd import run
from pumice._engine.graph import Layer, Program

pytestmark = pytest.mark.usefixtures("each_allocator")


@pytest.fixture
def x(torch_device):
    features = torch.randn(80, 4, device=torch_device, requires_grad=True)
    return pt.SparseTensor(features, random_voxels((6,) * 3, 80))


def assert_same_gradients(actual, expected, inputs):
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (actual, expected)))


def test_layers_on_voxels_that_depend_on_the_features(x, torch_device):
    conv, keep = pt.SubmanifoldConv(4, 4).to(torch_device), x.features[:, 0] > 0
    layer, parameters = layers.describe_conv(conv, conv._window, False, False, None)
    steps = (layers.PRUNE, (0, -1), None, 1), (layer, (1,), None, 1), (layer, (2,), None, 1)
    grids = [x._sites, None]
    (actual,) = run(Program(steps), (x.features, keep, *parameters, *parameters), (), grids)
    expected = conv(conv(pt.prune(x, keep)))
    assert torch.equal(grids[-1].copy_indices(), expected.indices)
    assert_same_gradients(actual, expected.features, [x.features, *parameters])


def test_sums_and_relus_that_follow_nothing(x):
    relu, add = layers.RELU, layers.ADD
    steps = (relu, (0,), None, 0), (add, (1, 1), None, 0), (add, (2, 0), None, 0)
    (actual,) = run(Program(steps), (x.features,), (), [None])
    assert_same_gradients(actual, 2 * x.features.relu() + x.features, [x.features])


@pytest.mark.parametrize("op", ["gelu", "softmax", "columns"])
def test_an_op_without_a_gradient_says_so(x, op):
    layer = Layer(op, {"start": 0, "stop": 2} if op == "columns" else {})
    out = layers.apply(layer, x.features, x._sites)[0]
    with pytest.raises(ValueError, match=f"{op}: .* gradient"):
        out.sum().backward()


def test_an_unknown_op_is_refused(x):
    with pytest.raises(ValueError, match="unknown op 'novelty'"):
        layers.apply(Layer("novelty"), x.features, x._sites)
