"""The fused batch norm against PyTorch's own modules, run in float64 on the CPU."""

import copy

import pytest
import torch
from torch import nn

import pumice.spconv.pytorch as spconv
import pumice.torch as pt

TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 2e-5, torch.float64: 1e-12}


def line_of_voxels(rows):
    return nn.functional.pad(torch.arange(rows, dtype=torch.int32)[:, None], (1, 2))


def sparse(features):
    return pt.SparseTensor(features, line_of_voxels(len(features)))


def random_norm(channels, **options):
    norm = nn.BatchNorm1d(channels, **options)
    for value in norm.state_dict().values():
        if value.is_floating_point():
            value.uniform_(0.5, 2)
    return norm


def is_fused(features):
    return type(features.grad_fn).__name__ == "RunBackward"


def fused(x, norm, relu=False):
    return pt.Sequential(norm, *[nn.ReLU()] * relu)(x)


def assert_close(actual, expected, tolerance):
    actual, expected = actual.detach().cpu().double(), expected.detach().double()
    assert (actual - expected).norm() <= tolerance * expected.norm()


def compare(norm, features, device, *, adds=False, relu=False):
    """The output, every gradient and the running statistics."""
    dtype = features.dtype
    gradient = torch.randn_like(features)
    ours = [features.to(device, copy=True).requires_grad_()]
    theirs = [features.to(torch.float64, copy=True).requires_grad_()]
    exact, norm = copy.deepcopy(norm).double(), copy.deepcopy(norm).to(device)

    out = fused(sparse(ours[0]), pt.Residual(norm) if adds else norm, relu).features
    assert is_fused(out) and out.dtype == dtype
    expected = exact(theirs[0]) + (theirs[0] if adds else 0)
    assert_close(out, expected.relu() if relu else expected, TOLERANCES[dtype])
    out.backward(gradient.to(device))
    # A sum that rounds to either side of zero may have either gradient.
    expected.backward(gradient.double() * (out.cpu() > 0 if relu else 1))
    pairs = zip([*ours, *norm.parameters()], [*theirs, *exact.parameters()], strict=True)
    for actual, wanted in pairs:
        assert_close(actual.grad, wanted.grad, TOLERANCES[dtype])
    for actual, wanted in zip(norm.buffers(), exact.buffers(), strict=True):
        assert_close(actual, wanted, TOLERANCES[actual.dtype] if actual.ndim else 0)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shape", [(5, 1), (70, 19), (3001, 96), (130, 300), (70_001, 8), (9, 1100)]
)
def test_shapes_and_dtypes(torch_device, dtype, shape):
    norm = random_norm(shape[1]).to(torch.promote_types(dtype, torch.float32))
    compare(norm, (3 * torch.randn(shape) + 2).to(dtype), torch_device, adds=True, relu=True)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("options", [{}, {"affine": False}, {"track_running_stats": False}])
def test_modes(torch_device, each_allocator, options, training, adds, relu):
    norm = random_norm(12, momentum=0.3, eps=0.01, **options).train(training)
    compare(norm, torch.randn(200, 12), torch_device, adds=adds, relu=relu)


@pytest.mark.parametrize("training", [False, True])
def test_a_half_precision_model(torch_device, training):
    compare(random_norm(16).half().train(training), torch.randn(500, 16).half(), torch_device)


def test_any_layout(torch_device):
    wide = torch.randn(40, 300, device=torch_device)
    for features in (wide.T, wide[:, 3:43], wide[::2, ::5]):
        norm = random_norm(features.shape[1]).to(torch_device)
        norm.weight = nn.Parameter(norm.weight.detach().repeat(2)[::2])
        assert_close(fused(sparse(features), norm).features, norm(features).cpu(), 1e-5)


def test_the_variance_survives_a_large_mean_and_an_outlier(torch_device):
    features = torch.randn(50_000, 4)
    features[:, 0] += 1e4
    features[[0, 25_000, -1], [1, 2, 3]] = 1e6
    norm = nn.BatchNorm1d(4, momentum=1.0).to(torch_device)
    fused(sparse(features.to(torch_device)), norm)
    torch.testing.assert_close(
        norm.running_var.cpu(), features.double().var(0).float(), rtol=1e-4, atol=0
    )


def test_nan_stays_in_its_channel(torch_device):
    features = torch.randn(100, 3, device=torch_device)
    features[7, 1] = torch.nan
    out = fused(sparse(features), nn.BatchNorm1d(3).to(torch_device), relu=True).features
    assert out.isnan().all(0).tolist() == out.isnan().any(0).tolist() == [False, True, False]


def test_repeats_bit_for_bit(torch_device):
    x = sparse(torch.randn(30_000, 32, device=torch_device, requires_grad=True))
    norm = random_norm(32).to(torch_device)

    def run():
        out = fused(x, norm, relu=True).features
        return out, *torch.autograd.grad(out.square().sum(), (x.features, *norm.parameters()))

    first = run()
    for _ in range(5):
        assert all(map(torch.equal, first, run()))


def test_containers_fuse_a_norm_and_its_relu(torch_device):
    features = torch.randn(50, 6, device=torch_device)
    modules = [random_norm(6), nn.ReLU(), random_norm(6), nn.Tanh(), random_norm(6), nn.ReLU(True)]
    expected = nn.Sequential(*modules).to(torch_device)(features).cpu()
    indices = line_of_voxels(50).to(torch_device)
    for out in (
        pt.Sequential(*modules)(sparse(features)),
        spconv.SparseSequential(*modules)(spconv.SparseConvTensor(features, indices, [50] * 3, 1)),
    ):
        assert is_fused(out.features)
        assert_close(out.features, expected, 1e-5)


def test_hooks_and_other_modules_still_run(torch_device):
    class Doubled(nn.BatchNorm1d):
        def forward(self, input):
            return 2 * super().forward(input)

    x = sparse(torch.randn(50, 6, device=torch_device))
    hooked_norm, hooked_relu = nn.BatchNorm1d(6), nn.ReLU()
    hooked_norm.register_forward_hook(lambda _module, _input, out: out + 1)
    hooked_relu.register_forward_pre_hook(lambda _module, input: -input[0])
    for modules in (
        [hooked_norm, nn.ReLU()],
        [nn.BatchNorm1d(6), hooked_relu],
        [Doubled(6), nn.ReLU()],
        [nn.BatchNorm1d(6, momentum=None), nn.ReLU()],
    ):
        expected = nn.Sequential(*modules).to(torch_device)(x.features).cpu()
        assert_close(pt.Sequential(*modules)(x).features, expected, 1e-5)


def test_bad_input(torch_device):
    norm = nn.BatchNorm1d(3).to(torch_device)
    with pytest.raises(ValueError, match=r"the weight has the shape \[3\]; expected \[4\]"):
        fused(sparse(torch.randn(5, 4, device=torch_device)), norm)
    with pytest.raises(ValueError, match="more than 1 value"):
        fused(sparse(torch.randn(1, 3, device=torch_device)), norm)
    with pytest.raises(TypeError, match="got int64 features"):
        fused(sparse(torch.ones(5, 3, dtype=torch.int64, device=torch_device)), norm)
    assert norm.running_mean.tolist() == [0, 0, 0]
