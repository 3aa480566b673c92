"""The fusion and the export of networks that are written for MinkowskiEngine or TorchSparse."""

import copy
import threading
from contextlib import contextmanager

import front_ends
import numpy as np
import pytest
import torch
from by_formula import random_cells
from torch import nn
from torch.utils.checkpoint import checkpoint

import pumice
import pumice.minkowski as ME
import pumice.torchsparse as ts
from command import succeed
from pumice._engine import deferred
from pumice.torch import ExportError
from pumice.torchsparse import _conventions

PARTS = {"minkowski": front_ends.MinkowskiParts, "torchsparse": front_ends.TorchSparseParts}


@contextmanager
def one_by_one():
    """With such a hook, every module runs by itself, and the norms are PyTorch's."""
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        yield


class Net(nn.Module):
    def __init__(self, forward, **modules):
        super().__init__()
        self._forward = forward
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        return self._forward(self, x)


@pytest.fixture(params=PARTS)
def parts(request):
    return PARTS[request.param]


def make_input(parts, device, channels=4, dtype=torch.float64, rows=300):
    cells = random_cells(device, rows=rows, low=0, high=20)
    kind = ME.SparseTensor if parts is front_ends.MinkowskiParts else ts.SparseTensor
    return kind(torch.randn(len(cells), channels, dtype=dtype).to(device), cells)


def unit(parts, size=3, inputs=4, outputs=4, **options):
    return nn.Sequential(*parts.unit(size, inputs, outputs, **options))


def small_unet(parts):
    def forward(net, x):
        skip = net.stem(x)
        return net.head(net.merge(parts.cat([net.up(net.down(skip)), skip])).F)

    stages = {
        "stem": unit(parts, 3, 4, 6),
        "down": nn.Sequential(unit(parts, 2, 6, 6), *(parts.block(6, 6) for _ in range(5))),
        "up": unit(parts, 2, 6, 4, is_up=True),
        "merge": parts.block(10, 8),
    }
    return Net(forward, **stages, head=nn.Linear(8, 3))


def count_fused(y):
    seen, waiting = set(), [y.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
    return sum(node.name() == "RunBackward" for node in seen)


def assert_as_one_by_one(net, x, tolerance=1e-9):
    """Returns how many programs ran."""
    plain = copy.deepcopy(net)
    y, programs = net(x), []
    with one_by_one():
        expected = plain(x)
    for out in (y, expected):
        programs.append(count_fused(out))
        out.square().sum().backward()
    gradients = [[p.grad for p in each.parameters()] for each in (net, plain)]
    ours, theirs = (y, gradients[0], net.state_dict()), (expected, gradients[1], plain.state_dict())
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    return programs[0]


@pytest.mark.parametrize("training", [True, False])
def test_a_unet_runs_as_a_few_programs(torch_device, each_allocator, parts, training):
    net = small_unet(parts).to(torch_device).double().train(training)
    assert assert_as_one_by_one(net, make_input(parts, torch_device)) == 2


def test_autocast_and_repeatability(torch_device, parts):
    net, x = small_unet(parts).to(torch_device), make_input(parts, torch_device, 4, torch.float32)
    exact = net(x)
    with torch.autocast(torch_device.type, torch.bfloat16):
        first, second = net(x), net(x)
    assert first.dtype == torch.bfloat16 and torch.equal(first, second) and count_fused(first) == 2
    assert (first - exact).norm() < 0.1 * exact.norm()
    first.float().square().sum().backward()
    assert all(p.grad.dtype == torch.float32 and p.grad.isfinite().all() for p in net.parameters())


def changes_an_alias(net, x):
    y = net.a[1](net.a[0](x))
    net.a[2](y)
    return (y + net.b(y)).F


def reads_between_layers(net, x):
    y = net.a[0](x)
    z = net.b[0](y)
    with torch.no_grad():
        largest = z.F.abs().max()
    return (z + y).F / largest


def drops_a_branch(net, x):
    y = net.a(x)
    net.b(y)
    return y.F


def stops_gradients(net, x):
    y = net.a(x)
    with torch.no_grad():
        z = net.b(y)
    return (y + z).F


def repeats_a_module(net, x):
    return net.b(net.a(net.a(x))).F


def joins_earlier_results(net, x):
    y = net.a(x)
    assert y.F.isfinite().all()
    z = net.b(y)
    return (z + x + y + z).F


def uses_a_checkpoint(net, x):
    return checkpoint(net.b, net.a(x), use_reentrant=False).F


@pytest.mark.parametrize(
    "forward",
    [
        *(changes_an_alias, reads_between_layers, drops_a_branch),
        *(stops_gradients, repeats_a_module, joins_earlier_results, uses_a_checkpoint),
    ],
)
def test_waiting_changes_no_result(torch_device, parts, forward):
    net = Net(forward, a=unit(parts), b=unit(parts)).to(torch_device).double()
    assert_as_one_by_one(net, make_input(parts, torch_device))


def test_a_checkpoint_is_seen_on_an_older_pytorch(torch_device, parts, monkeypatch):
    monkeypatch.setattr("pumice._engine.deferred._top_hooks", None)
    net = Net(uses_a_checkpoint, a=unit(parts), b=unit(parts)).to(torch_device).double()
    assert_as_one_by_one(net, make_input(parts, torch_device))


def test_everything_has_run_when_the_model_returns(torch_device, parts):
    net, x = unit(parts).to(torch_device).double(), make_input(parts, torch_device)
    norm = next(module for module in net.modules() if isinstance(module, nn.BatchNorm1d))
    net(x)
    assert norm.num_batches_tracked == 1
    first, expected = net(x), net(x).F
    nn.init.zeros_(net[0].kernel)
    assert torch.equal(first.F, expected)


def test_separate_inputs_have_separate_backward_passes(torch_device, parts):
    net = Net(lambda net, pair: [net.a(x) for x in pair], a=unit(parts)).to(torch_device).double()
    for y in net([make_input(parts, torch_device) for _ in range(2)]):
        y.F.sum().backward()
    assert net.a[0].kernel.grad.isfinite().all()


def test_two_heads_on_one_input_have_separate_backward_passes(torch_device, parts):
    net = Net(lambda net, x: [net.a(x), net.b(x)], a=unit(parts), b=unit(parts))
    first, second = net.to(torch_device).double()(make_input(parts, torch_device))
    first.F.square().sum().backward()
    assert net.a[0].kernel.grad.any() and net.b[0].kernel.grad is None
    second.F.square().sum().backward()
    assert net.b[0].kernel.grad.any()


def test_what_cannot_wait_is_an_error(torch_device, parts):
    x = make_input(parts, torch_device)
    features = x.F

    def overwrites_the_input(net, x):
        y = net.a(x)
        features.zero_()
        return y

    with pytest.raises(RuntimeError, match="changed in place after a sparse layer got them"):
        Net(overwrites_the_input, a=unit(parts)).to(torch_device).double()(x)
    net = unit(parts).to(torch_device).double()
    with pytest.raises(RuntimeError, match="differentiated only once"):
        torch.autograd.grad(net(x).F.sum(), net[0].kernel, create_graph=True)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_interrupted_model_leaves_nothing_waiting(torch_device, parts, error):
    def fails(net, x):
        net.a(x)
        raise error

    x, other = make_input(parts, torch_device), unit(parts).to(torch_device).double()
    with pytest.raises(error):
        Net(fails, a=unit(parts)).to(torch_device).double()(x)
    for _ in range(2):
        y = other(x)
        assert deferred._thread.stretch is None and deferred._thread.owner is None
    assert count_fused(y.F) == 1 and y.F.grad_fn.name() == "RunBackward"


def test_features_that_are_read_on_another_stream(torch_device, parts):
    if torch_device.type != "cuda":
        pytest.skip("only CUDA has streams")
    stream = torch.cuda.Stream(torch_device)

    def forward(net, x):
        y = net.a(x)
        stream.wait_stream(torch.cuda.current_stream(torch_device))
        with torch.cuda.stream(stream):
            z = net.b(y).F + y.F
        stream.synchronize()
        return z

    net = Net(forward, a=unit(parts), b=unit(parts)).to(torch_device).double().eval()
    x = make_input(parts, torch_device)
    with torch.no_grad():
        torch.testing.assert_close(net(x), (net.b(net.a(x)) + net.a(x)).F)


def test_threads_and_inference_mode(torch_device, parts):
    net, found = small_unet(parts).to(torch_device).double().eval(), {}
    inputs = [make_input(parts, torch_device) for _ in range(3)]

    def run(number):
        with torch.inference_mode():
            found[number] = net(inputs[number])

    threads = [threading.Thread(target=run, args=(number,)) for number in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert all(torch.equal(found[number], net(x)) for number, x in enumerate(inputs))


def test_a_compiled_block_inside_a_waiting_network(torch_device, parts):
    net = Net(lambda net, x: net.b(net.a[0](x)).F, a=unit(parts), b=unit(parts)[1:])
    net, x = net.to(torch_device).double(), make_input(parts, torch_device)
    expected = net(x)
    net.b.compile(backend="eager")
    torch.testing.assert_close(net(x), expected)


def test_a_sequence_of_blocks_is_fused_when_called_alone(torch_device, parts):
    net = small_unet(parts).to(torch_device).double()
    assert count_fused(net.down[:3](make_input(parts, torch_device, 6)).F) == 1
    assert count_fused(net.down(make_input(parts, torch_device, 6)).F) == 1


def test_other_modules_get_no_hooks():
    net = nn.Sequential(nn.Sequential(nn.Linear(2, 2)))
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in net.modules())


def test_the_three_front_ends_agree(torch_device):
    cells = random_cells(torch_device, rows=150, low=0, high=24)
    contenders = dict(front_ends.make_contenders(cells, str(torch_device))).values()
    first, *others = (contender.infer().float() for contender in contenders)
    assert all((other - first).norm() < 2e-2 * first.norm() for other in others)


def calibrated(net, x):
    for _ in range(20):
        net.train()(x)
    return net.eval()


@pytest.mark.parametrize("front_end", ["minkowski", "2.1", "1.4"])
def test_an_exported_unet_gives_its_answer_from_points(tmp_path, monkeypatch, front_end):
    monkeypatch.setattr(_conventions, "is_1_4", front_end == "1.4")
    parts, library = (
        (PARTS["minkowski"], ME) if front_end == "minkowski" else (PARTS["torchsparse"], ts)
    )
    recipe = pumice.Recipe(0.1, ["offset", "intensity"])

    def voxelized(points):
        voxels = recipe.voxelize(points)
        cells, features, rows = (
            torch.tensor(x.numpy()) for x in (voxels.coordinates, voxels.features, voxels.rows)
        )
        return library.SparseTensor(
            features, cells.roll(-1, 1) if front_end == "1.4" else cells
        ), rows

    example, cloud = (
        np.random.default_rng(n).uniform(-1, 1, (2000, 4)).astype("f4") for n in (1, 2)
    )
    net = calibrated(small_unet(parts), voxelized(example)[0])
    for name, given in [("made", voxelized(example)[0]), ("points", None)]:
        library.export(net, given, tmp_path / f"{name}.safetensors", recipe=recipe, points=example)
    assert (tmp_path / "made.safetensors").read_bytes() == (
        tmp_path / "points.safetensors"
    ).read_bytes()
    np.save(tmp_path / "cloud.npy", cloud)
    succeed(
        "run", tmp_path / "made.safetensors", tmp_path / "cloud.npy", "-o", tmp_path / "out.npy"
    )
    x, rows = voxelized(cloud)
    scores = np.load(tmp_path / "out.npy")
    np.testing.assert_allclose(scores, net(x).detach()[rows], atol=1e-4)


def test_every_kind_of_minkowski_layer_exports(tmp_path, torch_device):
    cross = ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, dimension=3)

    def forward(net, x):
        x = net.se(net.norm(net.depthwise(net.cross(x))))
        coarse = net.down(x) + net.shortcut(x) + net.pool(x)
        grown = net.grow(net.even(coarse))
        kept = ME.MinkowskiPruning()(grown, grown.F[:, 0] > 0)
        return net.smooth(net.unpool(coarse)), kept + x, net.total(kept)

    net = Net(
        forward,
        cross=ME.MinkowskiConvolution(4, 4, kernel_generator=cross, bias=True, dimension=3),
        depthwise=ME.MinkowskiChannelwiseConvolution(4, [3, 1, 5], bias=True, dimension=3),
        norm=ME.MinkowskiInstanceNorm(4),
        se=ME.modules.senet_block.SELayer(4, 2),
        down=ME.MinkowskiConvolution(4, 4, 3, 2, dimension=3),
        shortcut=ME.MinkowskiConvolution(4, 4, 1, 2, dimension=3),
        pool=ME.MinkowskiMaxPooling(2, 2, dimension=3),
        even=ME.MinkowskiConvolution(4, 4, [2, 4, 3], dimension=3),
        grow=ME.MinkowskiGenerativeConvolutionTranspose(4, 4, 2, 2, dimension=3),
        unpool=ME.MinkowskiPoolingTranspose(2, 2, dimension=3),
        smooth=ME.MinkowskiAvgPooling(3, dimension=3),
        total=ME.MinkowskiGlobalSumPooling(),
    ).to(torch_device)
    example, x = (make_input(PARTS["minkowski"], torch_device, 4, torch.float32) for _ in range(2))
    ME.export(net, example, tmp_path / "net.safetensors")
    model = pumice.load(tmp_path / "net.safetensors", str(torch_device), "float32")
    found = model.run_voxels(x.C.cpu().numpy(), x.F.cpu().numpy())
    for name, y in enumerate(net(x)):
        np.testing.assert_allclose(found[str(name)].values.numpy(), y.F.detach().cpu(), atol=1e-3)


def test_a_model_that_makes_its_own_field_exports(tmp_path):
    def forward(net, data):
        field = ME.TensorField(data["features"], data["cells"])
        return net.unet(field.sparse()).slice(field).F

    parts, cells = PARTS["minkowski"], random_cells("cpu")
    net = Net(forward, unet=nn.Sequential(unit(parts, 2), unit(parts, 2, is_up=True)))
    data = {"features": torch.randn(len(cells), 4), "cells": cells}
    ME.export(net, data, tmp_path / "net.safetensors")
    with pytest.raises(ExportError, match="cannot export 'scatter_rows'"):
        ME.export(
            net, {name: x.repeat(2, 1) for name, x in data.items()}, tmp_path / "no.safetensors"
        )


@pytest.mark.parametrize("is_list_first", [False, True])
def test_parts_in_a_list_are_fused(torch_device, parts, is_list_first):
    modules = [("first", unit(parts)), ("rest", nn.ModuleList())]
    order = reversed(modules) if is_list_first else modules
    net = Net(lambda net, x: net.rest[1](net.rest[0](net.first(x))).F, **dict(order))
    net.rest.extend([unit(parts), unit(parts)])
    assert assert_as_one_by_one(net.to(torch_device).double(), make_input(parts, torch_device)) == 1
