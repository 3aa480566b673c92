"""The MinkowskiEngine drop-in's layers that have no geometry of their own, and its blocks."""

import copy
import operator

import pytest
import torch
from by_formula import assert_same_with_gradients, convolve, links, random_cells, random_features
from torch import nn
from torch.nn import functional

import pumice.minkowski as ME
from pumice.minkowski.modules import resnet_block, senet_block

CUBE = [(x, y, z) for z in (-1, 0, 1) for y in (-1, 0, 1) for x in (-1, 0, 1)]
WRAPPERS = [
    name.removeprefix("Minkowski")
    for name in ME.__all__
    if getattr(getattr(ME, name), "MODULE", None)
]


@pytest.fixture
def x(torch_device):
    cells = random_cells(torch_device, low=0, high=4)
    return ME.SparseTensor(random_features(cells, 4), cells)


def randomized(module, x):
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module.to(x.F)


def seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def test_each_nonlinearity_is_pytorchs(x):
    assert len(WRAPPERS) == 27
    given = {"Threshold": (0.1, 2), "Softmax": (1,), "Softmin": (1,), "LogSoftmax": (1,)}
    for name in WRAPPERS:
        ours, theirs = (
            kind(*given.get(name, ())).to(x.F)
            for kind in (getattr(ME, f"Minkowski{name}"), getattr(nn, name))
        )
        y = seeded(ours, x)
        assert y.coordinate_map_key == x.coordinate_map_key
        assert list(ours.state_dict()) == [f"module.{key}" for key in theirs.state_dict()]
        assert_same_with_gradients(y.F, seeded(theirs, x.F), [x.F])


def test_each_function_is_pytorchs(x):
    weight, labels = x.F.detach()[:2], x.C[:, 1].long()
    given = {
        "batch_norm": (None, None, None, None, True),
        "linear": (weight,),
        "prelu": (weight[0],),
        "threshold": (0.1, 2),
        **dict.fromkeys(["softmax", "softmin", "log_softmax"], (1,)),
        **dict.fromkeys(["cross_entropy", "nll_loss", "multi_margin_loss"], (labels,)),
        "multilabel_margin_loss": (labels[:, None].expand(-1, 4).contiguous(),),
        "kl_div": (x.F.detach().sigmoid(), None, None, "sum"),
    }
    names = [name for name in dir(ME.MinkowskiFunctional) if name.islower() and name[0] != "_"]
    names = [name for name in names if callable(getattr(functional, name, None))]
    assert len(names) == 46
    for name in names:
        is_loss = name.endswith("loss") or "entropy" in name or name == "kl_div"
        own = ME.MinkowskiSigmoid()(x) if is_loss else x
        own = own.detach().requires_grad_()
        arguments = given.get(name, (x.F.detach().cos().abs(),) if is_loss else ())
        y = seeded(getattr(ME.MinkowskiFunctional, name), own, *arguments)
        expected = seeded(getattr(functional, name), own.F, *arguments)
        assert_same_with_gradients(y if is_loss else y.F, expected, [own.F])


def standardized(values, epsilon=1e-5):
    return (values - values.mean(0)) / (values.var(0, correction=0) + epsilon).sqrt()


def test_layers_with_parameters(x):
    def stable(layer):
        out = torch.zeros_like(x.F)
        for rows in x.decomposition_permutations:
            out[rows] = standardized(x.F[rows], 1e-6)
        return out * layer.weight + layer.bias

    def batch_norm(layer):
        return standardized(x.F) * layer.bn.weight + layer.bn.bias

    for layer, formula in [
        (ME.MinkowskiLinear(4, 2), lambda m: x.F @ m.linear.weight.T + m.linear.bias),
        (ME.MinkowskiSinusoidal(4, 2), lambda m: (x.F @ m.kernel + m.bias).sin() * m.coef),
        (ME.MinkowskiBatchNorm(4), batch_norm),
        (ME.MinkowskiSyncBatchNorm(4), batch_norm),
        (ME.MinkowskiStableInstanceNorm(4), stable),
    ]:
        y = randomized(layer, x)(x)
        assert_same_with_gradients(y.F, formula(layer), [x.F, *layer.parameters()])


@pytest.mark.parametrize(
    ("kind", "planes", "options"),
    [
        (resnet_block.BasicBlock, 4, {"dimension": 3}),
        (resnet_block.Bottleneck, 1, {"dimension": 3}),
        (senet_block.SEBasicBlock, 4, {"D": 3, "reduction": 2}),
        (senet_block.SEBottleneck, 1, {"D": 3, "reduction": 2}),
    ],
)
def test_blocks(x, kind, planes, options):
    block, out = randomized(kind(4, planes, **options), x), x.F
    for number in range(1, 4 if kind.expansion == 4 else 3):
        kernel, norm = getattr(block, f"conv{number}").kernel, getattr(block, f"norm{number}").bn
        linked = links(x.C, x.C, CUBE if kernel.ndim == 3 else [(0, 0, 0)])
        out = convolve(linked, out.relu() if number > 1 else out, kernel)
        out = standardized(out) * norm.weight + norm.bias
    if hasattr(block, "se"):
        means = torch.stack([out[x.C[:, 0] == batch].mean(0) for batch in (0, 1)])
        gates = block.se.fc[2].linear(block.se.fc[0].linear(means).relu()).sigmoid()
        out = out * gates[x.C[:, 0]]
    assert_same_with_gradients(block(x).F, (out + x.F).relu(), [x.F, *block.parameters()], 1e-7)


def test_stacks(x):
    for name, join in [
        ("Cat", lambda both: torch.cat([*both], 1)),
        ("Sum", lambda both: both.sum(0)),
        ("Mean", lambda both: both.mean(0)),
        ("Var", lambda both: both.var(0, correction=0)),
    ]:
        stack = getattr(ME, f"MinkowskiStack{name}")(ME.MinkowskiTanh(), ME.MinkowskiSigmoid())
        expected = join(torch.stack([x.F.tanh(), x.F.sigmoid()]))
        assert_same_with_gradients(stack(x).F, expected, [x.F])


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_arithmetic_on_one_key(x, name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}")
    for operand in (lambda: ME.MinkowskiSigmoid()(x), lambda: x.F[0] + 9):
        for operation in (plain, in_place):
            other, y = operand(), x**2
            same = copy.copy(y)
            z = operation(y, other)
            assert (z.F is same.F) == (operation is in_place)
            other = operand()
            assert_same_with_gradients(z.F, plain(x.F**2, getattr(other, "F", other)), [x.F])


def test_conversions(x):
    dense = ME.MinkowskiToDenseTensor(torch.Size([2, 4, 4, 4, 4]))(x)
    assert torch.equal(dense.movedim(1, -1)[x.C.unbind(1)], ME.MinkowskiToFeature()(x))
    every = ME.MinkowskiToSparseTensor()(dense)
    assert torch.equal(every.C.cpu(), ME.dense_coordinates(dense.shape))
    back = ME.MinkowskiToSparseTensor(coordinates=every.C)(dense)
    assert_same_with_gradients(back.F, links(x.C, back.C, [(0, 0, 0)])[0] @ x.F, [x.F])
    assert len(back) == len(x)
    assert torch.equal(ME.MinkowskiToSparseTensor()(ME.TensorField(x.F, x.C)).C, x.C)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sums_over_many_rows_in_16_bits(torch_device, dtype):
    cells = random_cells(torch_device, rows=6000, low=0, high=40, batches=1)
    values = (torch.rand(len(cells), 3, device=torch_device) * 40).to(dtype)

    def run(features):
        x = ME.SparseTensor(features.requires_grad_(), cells)
        field = ME.TensorField(features, cells // 64)
        means = ME.MinkowskiBroadcast()(x, ME.MinkowskiGlobalAvgPooling()(x))
        norm = ME.MinkowskiInstanceNorm(3).to(features)
        for y in (norm(x), means, field.sparse().slice(field)):
            yield from (y.F, *torch.autograd.grad(y.F, features, values.to(y.dtype).sin() + 1))

    for ours, exact in zip(run(values.clone()), run(values.double()), strict=True):
        assert ours.dtype == dtype
        assert (ours - exact).norm() < 2 * torch.finfo(dtype).eps * exact.norm()
