"""Layers that run as one op, against the same modules called one by one."""

import copy
import random
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import pumice.spconv.pytorch as spconv
import pumice.torch as pt


def voxels(device, channels=4, dtype=torch.float64, rows=60):
    cells = torch.randperm(6**3)[:rows]
    indices = torch.stack([0 * cells, cells // 36, cells // 6 % 6, cells % 6], 1)
    features = torch.randn(rows, channels, dtype=dtype, device=device, requires_grad=True)
    return pt.SparseTensor(features, indices)


def unit(conv, relu=True):
    return [conv, nn.BatchNorm1d(conv.out_channels), *[nn.ReLU()] * relu]


def block(inputs, outputs):
    body = unit(pt.SubmanifoldConv(inputs, outputs))
    body += unit(pt.SubmanifoldConv(outputs, outputs, bias=False), relu=False)
    shortcut = pt.Sequential(*unit(pt.SubmanifoldConv(inputs, outputs, 1), relu=False))
    return [pt.Residual(pt.Sequential(*body), None if inputs == outputs else shortcut), nn.ReLU()]


def u_net(width=8):
    down, up = pt.StridedConv(width, width, 2, 2), pt.InverseConv(width, width, 2)
    return pt.Sequential(*block(4, width), *unit(down), *block(width, width), *unit(up))


def one_by_one(model):
    """A hook on each module keeps any from being fused."""
    model = copy.deepcopy(model)
    for module in model.modules():
        module.register_forward_hook(lambda *_: None)
    return model


def count_programs(tensor):
    seen, pending = set(), [tensor.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return sum(type(node).__name__ == "RunBackward" for node in seen)


def outcome(model, x, run=None):
    """The output, every gradient and the running statistics."""
    out = (run or model)(x).features
    inputs = [value for value in (x.features, *model.parameters()) if value.requires_grad]
    weights = torch.linspace(-1, 2, out.numel(), device=out.device).reshape(out.shape).sin()
    gradients = torch.autograd.grad((out * weights).sum(), inputs) if inputs else ()
    return [out, *gradients, *model.buffers()]


def random_modules(chance, depth):
    """They keep four channels, and their voxels."""
    modules = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(
            ["unit", "unit", "norm", "other"] + ["residual", "nested"] * (depth > 0)
        )
        if kind == "unit":
            size, groups = chance.choice([1, 3]), chance.choice([1, 1, 2, 4])
            conv = pt.SubmanifoldConv(4, 4, size, groups=groups, bias=chance.random() < 0.5)
            modules += unit(conv, relu=False)
        elif kind == "norm":
            modules.append(nn.BatchNorm1d(4, affine=chance.random() < 0.7))
        elif kind == "other":
            modules.append(chance.choice([nn.Tanh(), pt.SubmanifoldConv(4, 4), pt.Sequential()]))
        elif kind == "nested":
            modules.append(pt.Sequential(*random_modules(chance, depth - 1)))
        else:
            parts = chance.randint(1, 2)
            branches = [pt.Sequential(*random_modules(chance, depth - 1)) for _ in range(parts)]
            modules.append(pt.Residual(*branches))
        modules += [nn.ReLU()] * (chance.random() < 0.4)
    return modules


@pytest.mark.parametrize("seed", range(60))
def test_random_networks(torch_device, each_allocator, seed):
    chance = random.Random(seed)
    model = pt.Sequential(*random_modules(chance, 2)).double().to(torch_device)
    x = voxels(torch_device)
    for module in model.modules():
        module.training = chance.random() < 0.8
    for value in (x.features, *model.parameters()):
        value.data += 0.2 * torch.randn_like(value)
        value.requires_grad_(chance.random() < (0.9 if seed % 2 else 0.3))
    plain = one_by_one(model)
    torch.testing.assert_close(outcome(model, x), outcome(plain, x), rtol=1e-8, atol=1e-8)
    with torch.no_grad():
        torch.testing.assert_close(model(x).features, plain(x).features)


def test_a_u_net_is_one_op(torch_device, each_allocator):
    model, x = u_net().double().to(torch_device), voxels(torch_device)
    plain = one_by_one(model)
    actual, expected = outcome(model, x), outcome(plain, x)
    assert (count_programs(actual[0]), count_programs(expected[0])) == (1, 7)
    torch.testing.assert_close(actual, expected)
    assert torch.equal(model(x).indices, x.indices)


def test_large_outputs_are_made_again_rather_than_kept(torch_device):
    rows, width = 70_000, 16
    indices = nn.functional.pad(torch.arange(rows)[:, None], (1, 2))
    x = pt.SparseTensor(torch.randn(rows, width).double().to(torch_device), indices)
    model = pt.Sequential(*block(width, width)).double().to(torch_device)
    plain, kept = one_by_one(model), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: kept.append(tensor.nbytes) or tensor.detach(), lambda tensor: tensor
    ):
        copy.deepcopy(model)(x)
    # The input, two sums and the output.
    assert sum(kept) // x.features.nbytes == 4
    torch.testing.assert_close(outcome(model, x), outcome(plain, x))


def test_large_blocks_are_freed_as_the_backward_pass_goes(torch_device, each_allocator):
    rows, width = 70_000, 16
    indices = nn.functional.pad(torch.arange(rows)[:, None], (1, 2))
    x = pt.SparseTensor(torch.randn(rows, width).double().to(torch_device), indices)
    model = pt.Sequential(*unit(pt.SubmanifoldConv(width, width, 1)) * 3).double().to(torch_device)
    freed = []

    def note(tensor):
        if tensor.dtype != torch.uint8:
            return tensor.detach()
        weakref.finalize(tensor, freed.append, len(numbers))
        numbers.append(len(numbers))
        return tensor

    numbers = []
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        out = model(x).features
    out.sum().backward()
    assert freed == [2, 1, 0]


def test_a_long_run_is_split(torch_device):
    model = pt.Sequential(u_net(4), pt.Sequential(u_net(4), u_net(4), u_net(4)))
    model, x = model.double().to(torch_device), voxels(torch_device)
    plain = one_by_one(model)
    actual = outcome(model, x)
    assert count_programs(actual[0]) == 3
    torch.testing.assert_close(actual, outcome(plain, x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [4, 32])
def test_autocast(torch_device, dtype, width):
    model, x = u_net(width).to(torch_device), voxels(torch_device, dtype=torch.float32, rows=200)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            # Far from a ReLU's kink, where a rounding would change a gradient outright.
            nn.init.constant_(module.bias, 6)
    plain = one_by_one(model)
    with torch.autocast(torch_device.type, dtype):
        actual, expected = outcome(model, x), outcome(plain, x)
    assert count_programs(actual[0]) > 0
    assert [value.dtype for value in actual] == [value.dtype for value in expected]
    tolerance = 10 * torch.finfo(dtype).eps
    for ours, theirs in zip(actual, expected, strict=True):
        if ours.ndim > 1:
            assert (ours - theirs).float().norm() <= tolerance * theirs.float().norm()


@pytest.mark.parametrize("training", [False, True])
def test_second_derivatives_with_a_shared_layer(torch_device, training):
    shared = unit(pt.SubmanifoldConv(4, 4))
    model = pt.Sequential(*shared, *block(4, 4), *shared).double().to(torch_device).train(training)
    x = voxels(torch_device)

    def second_derivatives(model):
        inputs = [x.features, *model.parameters()]
        first = torch.autograd.grad(model(x).features.square().sum(), inputs, create_graph=True)
        second = torch.autograd.grad(sum(value.square().sum() for value in first), inputs)
        return [*first, *second, *model.buffers()]

    plain = one_by_one(model)
    torch.testing.assert_close(
        second_derivatives(model), second_derivatives(plain), rtol=1e-6, atol=1e-6
    )


def test_checkpoints_offloading_and_a_retained_graph(torch_device, each_allocator):
    model, x = u_net().double().to(torch_device).eval(), voxels(torch_device)
    expected = outcome(model, x)

    def offloaded(x):
        with torch.autograd.graph.save_on_cpu():
            return model(x)

    def used_before(x):
        out = model(x)
        torch.autograd.grad(out.features.sum(), x.features, retain_graph=True)
        return out

    for run in (offloaded, used_before, lambda x: checkpoint(model, x, use_reentrant=False)):
        assert all(map(torch.equal, outcome(model, x, run), expected))


def test_backward_frees_what_was_saved(torch_device):
    blocks = []

    def note(tensor):
        if tensor.dtype == torch.uint8:
            blocks.append(weakref.ref(tensor))
            return tensor
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        out = u_net().double().to(torch_device)(voxels(torch_device)).features
    assert len(blocks) == 1 and blocks[0]() is not None
    out.sum().backward()
    assert all(block() is None for block in blocks)
    with pytest.raises(RuntimeError, match="a second time"):
        out.sum().backward()


def test_a_change_in_place_is_noticed(torch_device):
    model = u_net().double().to(torch_device)
    out = model(voxels(torch_device)).features
    with torch.no_grad():
        model[2].weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_residual_on_other_voxels_adds_on_the_union(torch_device):
    model = pt.Residual(pt.Sequential(*unit(pt.TransposedConv(4, 4, 3), relu=False)))
    model, x = model.double().to(torch_device), voxels(torch_device)
    expected = one_by_one(model).body(x) + x
    torch.testing.assert_close(model(x).features, expected.features)


def test_sums_and_multiples_of_sequentials(torch_device):
    model, x = u_net(4).double().to(torch_device), voxels(torch_device)
    expected = model(model(x)).features
    for twice in (model + model, model * 2, 2 * model):
        torch.testing.assert_close(twice(x).features, expected)


def test_a_count_of_batches_that_is_a_float(torch_device):
    model, x = u_net().type(torch.float64).to(torch_device), voxels(torch_device)
    plain = one_by_one(model)
    torch.testing.assert_close(outcome(model, x), outcome(plain, x))


def test_export_sees_each_layer(torch_device, tmp_path):
    # Exporting runs the file, and raises unless it agrees with PyTorch.
    model, x = u_net().to(torch_device), voxels(torch_device, dtype=torch.float32)
    pt.export(model, x, tmp_path / "net.safetensors")
    assert (tmp_path / "net.safetensors").read_bytes().count(b"running_mean") == 7


def test_a_norm_after_a_layer_without_outputs(torch_device, each_allocator):
    # No window of this stride holds a voxel with odd coordinates.
    indices = torch.tensor([[0, 1, 1, 1], [0, 3, 1, 5], [0, 5, 5, 3]])
    x = pt.SparseTensor(torch.randn(3, 4, device=torch_device, requires_grad=True), indices)
    model = pt.Sequential(*unit(pt.StridedConv(4, 8, 1, 2))).to(torch_device)
    out, *gradients = outcome(model, x)[:6]
    assert out.shape == (0, 8) and not any(gradient.any() for gradient in gradients)
    assert model[1].running_var.tolist() == [1] * 8


def spconv_modules(chance, level=0):
    """They keep four channels, and their voxels."""
    modules = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(["same", "same", "point", "other"] + ["down", "nested"] * (level < 2))
        if kind == "same":
            key = chance.choice([None, f"same {level} {chance.randint(0, 1)}"])
            modules.append(spconv.SubMConv3d(4, 4, 3, bias=chance.random() < 0.5, indice_key=key))
        elif kind == "point":
            modules.append(spconv.SparseConv3d(4, 4, 1))
        elif kind == "other":
            modules.append(nn.Tanh())
        elif kind == "nested":
            modules.append(spconv.SparseSequential(*spconv_modules(chance, level + 1)))
        else:
            key = f"down {chance.random()}"
            modules.append(spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key=key))
            modules += spconv_modules(chance, level + 1)
            modules.append(spconv.SparseInverseConv3d(4, 4, 3, key))
        modules += [chance.choice([nn.BatchNorm1d, spconv.SparseBatchNorm])(4)] * chance.randint(
            0, 1
        )
        modules += [chance.choice([nn.ReLU, spconv.SparseReLU])()] * chance.randint(0, 1)
    return modules


def spconv_voxels(device):
    x = voxels(device)
    return spconv.SparseConvTensor(x.features, x.indices, [6] * 3, 1)


@pytest.mark.parametrize("seed", range(30))
def test_random_spconv_networks(torch_device, seed):
    model = spconv.SparseSequential(*spconv_modules(random.Random(seed)))
    model, x = model.double().to(torch_device), spconv_voxels(torch_device)
    plain = one_by_one(model)
    torch.testing.assert_close(outcome(model, x), outcome(plain, x), rtol=1e-8, atol=1e-8)
    actual, expected = model(x), plain(x)
    assert torch.equal(actual.indices, expected.indices) and not x.indice_dict
    assert list(actual.indice_dict) == list(expected.indice_dict)
    for key, data in actual.indice_dict.items():
        other = expected.indice_dict[key]
        assert torch.equal(data.indices, other.indices)
        assert torch.equal(data.out_indices, other.out_indices)
        assert (data.spatial_shape, data.out_spatial_shape, data.ksize) == (
            (other.spatial_shape, other.out_spatial_shape, other.ksize)
        )


def test_an_spconv_encoder_is_one_op(torch_device):
    convs = spconv.SubMConv3d(4, 8, 3), spconv.SparseConv3d(8, 8, 2, 2), spconv.SubMConv3d(8, 8, 1)
    model = spconv.SparseSequential(*(spconv.SparseSequential(*unit(conv)) for conv in convs))
    assert (
        count_programs(model.double().to(torch_device)(spconv_voxels(torch_device)).features) == 1
    )
