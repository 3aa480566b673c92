"""Users' own blocks inside a container, against the same modules called one by one."""

import pytest
import torch
from test_torch_fusion import count_programs, one_by_one, outcome, spconv_voxels, voxels
from torch import nn

import pumice.spconv.pytorch as spconv
import pumice.torch as pt

SEEN = []


def replace(x, features):
    return x.replace_feature(features) if "replace_feature" in x.__dir__() else None


def basic(self, x):
    identity = x
    out = self.conv1(x)
    out = replace(out, self.relu(self.norm1(out.features)))
    out = self.conv2(out)
    out = replace(out, self.norm2(out.features))
    if self.shortcut is not None:
        identity = self.shortcut(x)
    return replace(out, self.relu(out.features + identity.features))


def in_place(self, x):
    out = self.conv1(x)
    alias = out.features
    alias += self.conv2(x).features
    out.features.add_(x.features)
    self.relu(alias)
    return out


def shared_results(self, x):
    out = self.conv1(x)
    return out.replace_feature(out.features.relu() + out.features) + x


def by_mode(self, x):
    return self.conv1(x) if self.training else self.conv2(x)


def by_identity(self, x):
    return self.conv1(x) if self.conv1 is self.tied else self.conv2(x)


def by_property(self, x):
    return self.conv1(x) if self.counted else self.conv2(x)


def by_class(self, x):
    return self.conv1(x) if self.__class__.__name__ == "Block" else self.conv2(x)


def shares_a_norm(self, x):
    first, second = self.norm1(self.conv1(x).features), self.norm1(self.conv2(x).features)
    return x.replace_feature(first + second.relu())


def starts_with_a_relu(self, x):
    return self.conv1(x.replace_feature(x.features.relu())) + x


def changes_its_input(self, x):
    self.relu(x.features)
    return self.conv1(x)


def drops_a_result(self, x):
    self.norm1(x.features)
    return self.conv1(x)


def counts_its_calls(self, x):
    self.calls += 1
    return self.conv1(x)


def keeps_a_result(self, x):
    SEEN.append(self.conv1(x).features)
    return x.replace_feature(SEEN[-1])


def uses_another_op(self, x):
    out = self.conv1(x)
    return out.replace_feature(out.features.tanh())


def network(forward, device, shortcut=False):
    class Block(spconv.SparseModule):
        def __init__(self):
            super().__init__()
            self.conv1, self.conv2 = (spconv.SubMConv3d(4, 4, 3, indice_key=key) for key in "ab")
            self.norm1, self.norm2, self.relu = nn.BatchNorm1d(4), nn.BatchNorm1d(4), nn.ReLU(True)
            project = spconv.SubMConv3d(4, 4, 3, indice_key="shortcut"), nn.BatchNorm1d(4)
            self.shortcut = spconv.SparseSequential(*project) if shortcut else None
            self.calls, self.tied = 0, self.conv1

        @property
        def counted(self):
            self.calls += 1
            return True

    Block.forward = forward
    return spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), Block(), Block()).double().to(device)


def results(model, x):
    """Unused parameters have no gradient."""
    out = model(x)
    inputs = [x.features, *model.parameters()]
    gradients = torch.autograd.grad(out.features.sin().sum(), inputs, allow_unused=True)
    return out, [out.features, *gradients, *model.buffers()]


def compare(model, x):
    plain = one_by_one(model)
    (out, actual), (expected_out, expected) = results(model, x), results(plain, x)
    torch.testing.assert_close(actual, expected)
    assert list(out.indice_dict) == list(expected_out.indice_dict)
    assert model[1].calls == plain[1].calls
    return count_programs(out.features)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shortcut", [True, False])
@pytest.mark.parametrize("forward", [basic, in_place, shared_results, by_mode, by_identity])
def test_a_plain_block_joins_the_graph(torch_device, forward, shortcut, training):
    model = network(forward, torch_device, shortcut).train(training)
    assert compare(model, spconv_voxels(torch_device)) == 1


@pytest.mark.parametrize(
    "forward",
    [changes_its_input, drops_a_result, counts_its_calls, keeps_a_result, uses_another_op],
)
def test_any_other_block_is_called_once_as_usual(torch_device, forward):
    SEEN.clear()
    assert compare(network(forward, torch_device), spconv_voxels(torch_device)) == 3
    assert [type(kept) for kept in SEEN] == [torch.Tensor] * (4 if forward is keeps_a_result else 0)


@pytest.mark.parametrize("forward", [by_property, by_class, shares_a_norm])
def test_what_a_stand_in_could_get_wrong(torch_device, forward):
    assert compare(network(forward, torch_device), spconv_voxels(torch_device)) > 1


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("forward", [basic, starts_with_a_relu])
def test_second_derivatives(torch_device, forward, first):
    model = spconv.SparseSequential(*list(network(forward, torch_device))[first:])
    x = spconv_voxels(torch_device)

    def second_derivative(model):
        loss = model(x).features.square().sum()
        (slope,) = torch.autograd.grad(loss, x.features, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x.features)

    torch.testing.assert_close(second_derivative(one_by_one(model)), second_derivative(model))


def test_a_replaced_forward_runs(torch_device, monkeypatch):
    monkeypatch.setattr(spconv.SubMConv3d, "forward", lambda _self, x: x.minus(), raising=False)
    x = spconv_voxels(torch_device)
    model = spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3))
    assert torch.equal(model(x).features, -x.features)


def test_a_hook_inside_a_block_runs(torch_device):
    model, seen = network(basic, torch_device), []
    model[1].norm2.register_forward_hook(lambda _module, _input, out: seen.append(type(out)))
    model(spconv_voxels(torch_device))
    assert seen == [torch.Tensor]


def test_a_block_of_our_own_layers(torch_device):
    class Block(pt.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = pt.StridedConv(4, 4, 2, 2), pt.InverseConv(4, 4, 2)
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            coarse = self.down(x)
            return self.up(coarse.with_features(self.norm(coarse.features))) + x

    model, x = pt.Sequential(Block(), Block()).double().to(torch_device), voxels(torch_device)
    plain = one_by_one(model)
    actual = outcome(model, x)
    assert count_programs(actual[0]) == 1
    torch.testing.assert_close(actual, outcome(plain, x))
