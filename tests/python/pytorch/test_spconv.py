"""The drop-in, against spconv itself and against dense convolution."""

import copy
import pickle
import subprocess
import sys

import dense_spconv
import numpy as np
import pytest
import torch
from dense_spconv import random_voxels
from spconv_networks import second_backbone, spunet
from torch import nn
from torch.testing import assert_close

import pumice.spconv.pytorch as spconv
from pumice.spconv import constants
from pumice.spconv.utils import Point2VoxelCPU3d

NETWORKS = [(second_backbone, (41, 16, 16)), (spunet, (12, 16, 12))]


def random_tensor(device="cpu", extent=(6, 7, 8), count=80):
    indices = random_voxels(extent, count).to(device)
    return spconv.SparseConvTensor(torch.randn(count, 4, device=device), indices, extent, 2)


def convert(x, module):
    parts = x.features.detach().cpu(), x.indices.cpu(), x.spatial_shape, x.batch_size
    return module.SparseConvTensor(*parts)


def assert_same_tensor(actual, expected):
    assert list(actual.spatial_shape) == list(expected.spatial_shape)
    assert sorted(actual.indices.tolist()) == sorted(expected.indices.tolist())
    assert_close(actual.dense().cpu(), expected.dense(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("build", "extent"), NETWORKS)
def test_networks_match_spconv(real_spconv, torch_device, build, extent):
    theirs, ours = build(real_spconv), build(spconv).to(torch_device)
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    x = random_tensor(torch_device, extent, 900)
    with torch.no_grad():
        assert_same_tensor(ours(x), theirs(convert(x, real_spconv)))


@pytest.mark.parametrize(("build", "extent"), NETWORKS)
def test_gradients_match_dense_convolution(torch_device, build, extent):
    ours, dense = build(spconv).to(torch_device, torch.float64), build(dense_spconv).double()
    dense.load_state_dict(ours.state_dict())
    x = random_tensor(torch_device, extent, 400)
    x = x.replace_feature(x.features.double())
    results = []
    for model, given in [(ours, x), (dense, convert(x, dense_spconv))]:
        y = model(given.replace_feature(given.features.requires_grad_())).dense()
        gradients = torch.autograd.grad(y.sin().sum(), [given.features, *model.parameters()])
        results.append([y, *gradients])
    assert_close(*results, check_device=False)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("SubMConv1d", (4, 5, 5)),
        ("SubMConv2d", (4, 5, (1, 3), 2, 7, (1, 2))),
        ("SubMConv3d", (4, 6, 1)),
        ("SubMConv4d", (4, 5, 3)),
        ("SparseConv1d", (4, 5, 4, 3, 2)),
        ("SparseConv2d", (4, 5, 3, 1, 0, 2)),
        ("SparseConv3d", (4, 6, 1)),
        ("SparseConv3d", (4, 6, 1, 2)),
        ("SparseConv3d", (4, 5, np.array([3, 1, 2]), (2, 1, 2), [0, 0, 1])),
        ("SparseConvTranspose2d", (4, 5, 3, 2, 1)),
        ("SparseConvTranspose3d", (4, 5, 2, 2)),
        ("SparseMaxPool2d", (2,)),
        ("SparseMaxPool3d", (3, 2, 1)),
    ],
)
def test_layers_match_spconv(real_spconv, torch_device, name, arguments):
    theirs, ours = (getattr(module, name)(*arguments) for module in (real_spconv, spconv))
    ours.load_state_dict(theirs.state_dict())
    x = random_tensor(torch_device, (9, 7, 8, 6)[: ours.ndim], 3**ours.ndim + 6)
    # spconv's maximum is never below 0.
    x = x.replace_feature(x.features.abs())
    with torch.no_grad():
        assert_same_tensor(ours.to(torch_device)(x), theirs(convert(x, real_spconv)))


def test_has_every_public_name(real_spconv):
    def is_public(name):
        return getattr(getattr(real_spconv, name), "__module__", "").startswith("spconv")

    names = set(filter(is_public, dir(real_spconv)))
    assert len(names) > 35
    assert names <= set(dir(spconv))


def test_pools_have_none_of_spconvs_defects(torch_device):
    features = torch.tensor([[-1.0, -4], [-3, -2]], device=torch_device, requires_grad=True)
    indices = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32, device=torch_device)
    x = spconv.SparseConvTensor(features, indices, [2], 1)
    assert spconv.SparseMaxPool1d(2)(x).features.tolist() == [[-1, -2]]
    assert spconv.SparseGlobalMaxPool()(x).tolist() == [[-1, -2]]
    assert spconv.SparseGlobalAvgPool()(x).tolist() == [[-2, -3]]
    spconv.SparseAvgPool1d(2)(x).features.sum().backward()
    assert features.grad.tolist() == [[0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.usefixtures("each_allocator")
@pytest.mark.filterwarnings("ignore:the indice_key 'key' is shared")
def test_a_map_is_never_stale(torch_device, mode):
    flat = spconv.SubMConv3d(4, 4, (1, 3, 3), indice_key="key").to(torch_device)
    cube = spconv.SubMConv3d(4, 4, 3, indice_key="key").to(torch_device)

    def check(x):
        alone = spconv.SparseConvTensor(x.features, x.indices.clone(), x.spatial_shape, 2)
        assert torch.equal(cube(x).features, cube(alone).features)

    with mode():
        x = flat(random_tensor(torch_device))
        check(x)
        other = random_tensor(torch_device)
        check(
            spconv.SparseConvTensor(
                x.features, other.indices, (6, 7, 8), 2, None, None, x.indice_dict
            )
        )
        x.indices[:, 1] = 5 - x.indices[:, 1]
        check(x)
        x.indices = other.indices
        check(x)
        x = spconv.SparseMaxPool3d(2)(x)
        check(x)
        x.indices[:, 1] = 2 - x.indices[:, 1]
        check(x)
        x.spatial_shape[0] = 1
        with pytest.raises(ValueError, match="outside the grid"):
            cube(x)


def test_indice_keys():
    x = random_tensor()
    down = spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key="down", record_voxel_count=True)
    up = spconv.SparseInverseConv3d(4, 4, 3, "down")
    coarse = down(x)
    data = coarse.find_indice_pair("down")
    assert data.indices is x.indices
    assert data.out_indices is coarse.indices
    assert down.state_dict()["max_num_voxels_during_training"].tolist() == [len(coarse.indices)]
    rebuilt = spconv.SparseConvTensor(
        coarse.features.detach(), coarse.indices.clone(), coarse.spatial_shape, 2
    )
    rebuilt.indice_dict = coarse.indice_dict
    for same in (rebuilt, pickle.loads(pickle.dumps(rebuilt)), copy.deepcopy(rebuilt)):
        assert torch.equal(up(same).features, up(coarse).features)
        assert torch.equal(up(same).indices, x.indices)
    rebuilt.indices = coarse.indices.flip(0)
    with pytest.raises(ValueError, match="made by the layer that it undoes"):
        up(rebuilt)
    with pytest.raises(ValueError, match="already in use"):
        down(coarse)
    with pytest.raises(ValueError, match="no earlier strided"):
        up(x)


def test_tensor_and_tables(torch_device):
    x, other = random_tensor(torch_device), random_tensor(torch_device)
    assert_close(spconv.functional.sparse_add(x, other, x).dense(), 2 * x.dense() + other.dense())
    assert_close(spconv.SparseConvTensor.from_dense(x.dense(False)).dense(), x.dense())
    branches = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    summed = spconv.SparseSequential(branches, spconv.AddTable(), spconv.ToDense())(x)
    assert_close(summed, x.dense() + x.dense().relu())
    assert spconv.JoinTable()([x, x + x]).features.shape == (80, 8)
    labels = x.replace_feature(torch.full((80, 1), 2**60 + 1, device=torch_device))
    assert labels.dense().unique().tolist() == [0, 2**60 + 1]
    with pytest.raises(ValueError, match="replace_feature"):
        x.features = other.features


def test_a_layer_without_outputs_feeds_later_ones(torch_device):
    indices = torch.tensor([[0, 4]], dtype=torch.int32, device=torch_device)
    x = spconv.SparseConvTensor(torch.ones(1, 2, device=torch_device), indices, [5], 1)
    model = spconv.SparseSequential(
        spconv.SparseConv1d(2, 3, 2, 2),
        nn.BatchNorm1d(3),
        nn.Linear(3, 5),
        spconv.SubMConv1d(5, 4, 3),
    )
    assert model.to(torch_device)(x).dense().tolist() == [[[0, 0]] * 4]


@pytest.mark.parametrize(("layout", "axis"), [("RSCK", -1), ("RSKC", -2)])
def test_older_checkpoints(monkeypatch, layout, axis):
    model = spconv.SparseSequential(spconv.SubMConv3d(4, 6, 3), spconv.SubMConv3d(6, 2, 1))
    state = model.state_dict()
    old = state | {"0.weight": state["0.weight"].movedim(0, axis)}
    old["1.weight"] = state["1.weight"].reshape(1, 1, 1, 6, 2)
    loaded = copy.deepcopy(model)
    loaded[0].reset_parameters()
    monkeypatch.setattr(constants, "SAVED_WEIGHT_LAYOUT", layout)
    loaded.load_state_dict(old)
    assert_close(loaded.state_dict(), state)


def test_compile_and_autocast(torch_device):
    model, x = spunet(spconv).to(torch_device).eval(), random_tensor(torch_device, (8, 8, 8))
    expected = model(x).features
    assert_close(torch.compile(model, backend="eager")(x).features, expected)
    with torch.autocast(torch_device.type, torch.bfloat16):
        assert_close(model(x).features, expected.bfloat16(), rtol=0.05, atol=0.05)


VOXELIZER = {
    "vsize_xyz": [0.3, 0.2, 0.7],
    "coors_range_xyz": [-3, -2, -1, 3, 2.1, 1.8],
    "num_point_features": 4,
    "max_num_voxels": 700,
    "max_num_points_per_voxel": 3,
}


def test_voxelizers_match_spconv(real_spconv, torch_device):
    from cumm import tensorview
    from spconv.pytorch.utils import PointToVoxel

    points = (torch.randn(6000, 4) * 15).round() / 10
    expected = PointToVoxel(**VOXELIZER).generate_voxel_with_id(points)
    assert len(expected[0]) == 700
    ours = spconv.utils.PointToVoxel(**VOXELIZER, device=torch_device)
    actual = ours.generate_voxel_with_id(points.to(torch_device))
    assert_close(actual, expected, rtol=0, atol=0, check_device=False)
    arrays = Point2VoxelCPU3d(**VOXELIZER).point_to_voxel(tensorview.from_numpy(points.numpy()))
    assert_close([torch.tensor(array.numpy()) for array in arrays], list(expected[:3]))


@pytest.mark.parametrize("dims", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64, torch.int32])
def test_voxelizer_matches_a_loop_over_the_points(dims, dtype, torch_device):
    size, low = np.float32([0.1, 0.7, 0.3, 1.1][:dims]), np.float32([-1, -2.1, 0, -1.1][:dims])
    cells = [20, 5, 4, 2][:dims]
    points = ((torch.randn(2000, 5, dtype=torch.float64) * 10).round() / 10).to(dtype)
    members = {}
    exact = points.to(torch.promote_types(dtype, torch.float32)).numpy()
    for row, cell in enumerate(np.floor((exact[:, :dims] - low) / size)):
        if ((cell >= 0) & (cell < cells)).all():
            members.setdefault(tuple(cell[::-1]), []).append(row)
    kept = dict(list(members.items())[: len(members) - 1])
    voxels, rows = torch.zeros(len(kept), 3, 5), torch.full([len(points)], -1)
    for voxel, own in enumerate(kept.values()):
        voxels[voxel, : len(own)], rows[own] = points[own[:3]], voxel
    counts = torch.tensor([min(len(own), 3) for own in kept.values()])
    expected = voxels, torch.tensor(list(kept)).int(), counts.int(), rows

    voxelizer = spconv.utils.PointToVoxel(size, [*low, *(low + size * cells)], 5, len(kept), 3)
    actual = voxelizer.generate_voxel_with_id(points.to(torch_device))
    assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def test_voxelizer_keeps_no_state(torch_device):
    voxelizer = pickle.loads(pickle.dumps(spconv.utils.PointToVoxel(**VOXELIZER)))
    points = torch.tensor([[0.1, 0.1, 0, 2], [torch.nan, 0, 0, 0], [0.1, 0.1, 0, 4], [9, 0, 0, 0]])
    voxels, indices, counts, rows = voxelizer.generate_voxel_with_id(
        points.to(torch_device), empty_mean=True
    )
    assert len(voxelizer(torch.empty(0, 4, device=torch_device))[0]) == 0
    assert len(voxelizer(torch.rand(50, 4, device=torch_device))[0]) > 1
    assert (voxels[0, :, 3].tolist(), indices.tolist()) == ([2, 4, 3], [[1, 10, 10]])
    gathered = spconv.utils.gather_features_by_pc_voxel_id(counts, rows, -7)
    assert gathered.tolist() == [2, -7, 2, -7]


def test_install_serves_the_imports_of_real_code():
    script = """
import sys
sys.modules["cumm"] = None  # As if it were not installed.
import numpy as np, torch, pumice.spconv
pumice.spconv.install()
pumice.spconv.install()

import spconv
assert float(spconv.__version__[2:]) >= 2.2 and spconv.__version__ >= "2.0.0"
spconv.constants.SPCONV_USE_DIRECT_TABLE = False
import cumm.tensorview as tv
from spconv.utils import Point2VoxelCPU3d
from spconv.pytorch.conv import SparseConvolution
import spconv.pytorch as spconv
assert spconv is sys.modules["pumice.spconv.pytorch"]

points = tv.from_numpy(np.float32([[0.5, 1.5, 2.5]]))
voxels, indices, _ = Point2VoxelCPU3d([1] * 3, [0] * 3 + [4] * 3, 3, 9, 1).point_to_voxel(points)
indices = torch.nn.functional.pad(torch.from_numpy(indices.numpy()), (1, 0))
x = spconv.SparseConvTensor(torch.from_numpy(voxels.numpy()[:, 0]), indices, np.array([4] * 3), 1)
layer = spconv.SubMConv3d(3, 2, 3, algo=spconv.ConvAlgo.Native)
assert isinstance(layer, SparseConvolution) and spconv.modules.is_spconv_module(layer)
assert layer(x).dense()[0, :, 2, 1, 0].all()

seen = []
spconv.SparseModule._load_from_state_dict = lambda module, *arguments: seen.append(module)
layer.load_state_dict({})
assert seen == [layer]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.usefixtures("real_spconv")
def test_install_after_spconv_is_refused():
    import pumice.spconv

    with pytest.raises(RuntimeError, match="already imported"):
        pumice.spconv.install()
