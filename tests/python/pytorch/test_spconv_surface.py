"""What projects use of spconv besides its layers, and the uses that need a warning or a refusal."""

import importlib
import warnings

import pytest
import torch
from dense_spconv import random_voxels
from torch import nn
from torch.testing import assert_close

import pumice.spconv.pytorch as spconv
import pumice.torch as pt
from pumice.spconv.pytorch import constants, core, hash, spatial


def tensor(device="cpu", repeats=0):
    indices = random_voxels((8, 8, 8), 100)
    indices = torch.cat([indices, indices[:repeats]]).to(device)
    return spconv.SparseConvTensor(torch.randn(len(indices), 3, device=device), indices, [8] * 3, 2)


def test_a_tensor_has_all_of_spconvs_attributes(real_spconv):
    ours = tensor()
    theirs = real_spconv.SparseConvTensor(ours.features, ours.indices, [8] * 3, 2)
    assert [name for name in dir(theirs) if name[:2] != "__" and not hasattr(ours, name)] == []
    with ours._timer.namespace("layer"), ours._timer.record("layer"):
        assert ours._timer.get_all_pair_time() == {}


@pytest.mark.parametrize(
    "name", ["conv", "core", "hash", "identity", "modules", "pool", "spatial", "tables", "utils"]
)
def test_modules_have_spconvs_classes_and_functions(real_spconv, name):
    theirs = importlib.import_module(f"spconv.pytorch.{name}")
    ours = importlib.import_module(f"pumice.spconv.pytorch.{name}")
    own = {
        key for key, x in vars(theirs).items() if getattr(x, "__module__", "") == theirs.__name__
    }
    internal = {"main", "ThrustSortAllocator", "SpConvTensorMeta"}
    assert {key for key in own - internal if key[0] != "_" and not hasattr(ours, key)} == set()


def test_small_helpers(real_spconv):
    assert constants.PYTORCH_VERSION[:2] == [int(part) for part in torch.__version__.split(".")[:2]]
    x = tensor()
    assert_close(core.scatter_nd(x.indices, x.features, [2, 8, 8, 8, 3]), x.dense(False))
    for name, sets in [("conv", "DEFAULT_SPARSE_CONV_TYPES"), ("pool", "ALL_POOL_LAYERS")]:
        theirs, ours = (
            {kind.__name__ for kind in getattr(getattr(package, name), sets)}
            for package in (real_spconv, spconv)
        )
        assert theirs <= ours


def test_removing_duplicates(torch_device):
    x = tensor(torch_device, repeats=30)
    kept = spatial.RemoveDuplicate()(x)
    assert torch.equal(kept.indices, x.indices[:100])
    assert torch.equal(kept.features, x.features[:100])


def test_the_hash_table_against_a_dict(torch_device):
    table, expected = hash.HashTable(torch_device, torch.int64, torch.int32, 100), {}
    for action in ["insert", "insert_exist_keys"] * 3:
        keys, values = torch.randint(-30, 30, (20,)), torch.randint(1000, (20,), dtype=torch.int32)
        missing = getattr(table, action)(keys.to(torch_device), values.to(torch_device))
        if missing is not None:
            assert missing.tolist() == [key not in expected for key in keys.tolist()]
        for key, value in zip(keys.tolist(), values.tolist(), strict=True):
            if (key in expected) != (action == "insert"):
                expected[key] = value
        found, is_missing = table.query(torch.arange(-30, 30, device=torch_device))
        assert found.tolist() == [expected.get(key, 0) for key in range(-30, 30)]
        assert is_missing.tolist() == [key not in expected for key in range(-30, 30)]
    assert table.assign_arange_().item() == len(expected)
    keys, values, _ = table.items()
    assert (keys.tolist(), values.tolist()) == (sorted(expected), list(range(len(expected))))


@pytest.mark.parametrize("window", [(2, 2), (3, 2, 1)])
def test_an_inverse_layer_gives_each_repeat_its_result(torch_device, window):
    x = tensor(torch_device, repeats=30)
    down = spconv.SparseConv3d(3, 4, *window, bias=False, indice_key="level")
    up = spconv.SparseInverseConv3d(4, 2, window[0], "level", bias=False)
    model = spconv.SparseSequential(down, up).double().to(torch_device)
    features = x.features.double().requires_grad_()
    out = model(x.replace_feature(features)).features
    distinct = spatial.RemoveDuplicate()(x.replace_feature(features))
    expected = model(distinct).features[[*range(100), *range(30)]]
    assert_close(out, expected)
    inputs = [features, *model.parameters()]
    assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in (out, expected)))


@pytest.mark.parametrize("container", [spconv.SparseSequential, nn.Sequential])
def test_one_key_on_two_kernel_shapes_gets_a_warning(container):
    def run(*options):
        container(*(spconv.SubMConv3d(3, 3, indice_key="shared", **one) for one in options))(
            tensor()
        )

    for second in [{"kernel_size": (3, 1, 3)}, {"kernel_size": (1, 3, 3), "dilation": 2}]:
        with pytest.warns(UserWarning, match="'shared' is shared by layers of different"):
            run({"kernel_size": (1, 3, 3)}, second)
    with warnings.catch_warnings(action="error"):
        run({"kernel_size": 3}, {"kernel_size": 3, "padding": 1}, {"kernel_size": 1})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("with_gradients", [False, True])
def test_jit_trace_is_refused(with_gradients):
    x, conv = tensor(), spconv.SubMConv3d(3, 4, 3).requires_grad_(False)
    conv(x)
    for function in [
        lambda f: conv(x.replace_feature(f)).features,
        lambda f: pt.voxelize(f, f, 0.5)[0].features,
        lambda f: pt.ops.fixed_radius_search(f, f, 0.5).neighbors_index,
        lambda f: spconv.utils.PointToVoxel([1] * 3, [0] * 3 + [4] * 3, 3, 9, 9)(f)[0],
    ]:
        with torch.set_grad_enabled(with_gradients), pytest.raises(RuntimeError, match="jit.trace"):
            torch.jit.trace(function, x.features)


def test_compiling_a_sequential(torch_device):
    model = spconv.SparseSequential(spconv.SubMConv3d(3, 4, 3), nn.BatchNorm1d(4), nn.ReLU())
    model, x = model.to(torch_device), tensor(torch_device)
    assert_close(torch.compile(model, backend="aot_eager")(x).features, model(x).features)
