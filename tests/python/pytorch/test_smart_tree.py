"""Smart-Tree's published checkpoint on a real pine, in spconv, the drop-in and the runner."""

import numpy as np
import pytest
import torch
from spconv_networks import smart_tree

import pumice
import pumice.spconv.pytorch as spconv
import pumice.torch as pt

BLOCK, MARGIN, VOXEL = 4.0, 0.4, 0.01
CELLS = round((BLOCK + 2 * MARGIN) / VOXEL)


@pytest.fixture(scope="module")
def weights(test_data):
    path = test_data / "models" / "smart_tree_noble-elevator-58_weights.pt"
    return torch.load(path, map_location="cpu", weights_only=True)


@pytest.fixture(scope="module")
def pine(test_data):
    """A batch of blocks with a margin, of a tree that is centred and stands on y = 0."""
    scan = pumice.read_cloud(test_data / "scans" / "tree_pine.laz")
    points = np.stack([scan["x"], scan["z"], -np.asarray(scan["y"])], 1)
    low, high = points.min(0), points.max(0)
    points = torch.tensor(points - [*np.where([True, False, True], (low + high) / 2, low)]).float()
    features, indices = [], []
    for batch, block in enumerate((points / BLOCK).floor().unique(dim=0)):
        box = torch.cat([block * BLOCK - MARGIN, (block + 1) * BLOCK + MARGIN]).tolist()
        voxels, cells, _ = spconv.utils.PointToVoxel([VOXEL] * 3, box, 3, len(points), 1)(points)
        features.append(voxels[:, 0])
        indices.append(torch.nn.functional.pad(cells, (1, 0), value=batch))
    return torch.cat(features), torch.cat(indices), [CELLS] * 3, len(indices)


def run(module, weights, features, indices, *grid):
    model = smart_tree(module).to(features.device).eval()
    model.load_state_dict(weights)
    with torch.no_grad():
        outputs = model(module.SparseConvTensor(features, indices, *grid))
    return {name: values.cpu().numpy() for name, values in outputs.items()}


@pytest.fixture(scope="module")
def drop_in_outputs(weights, pine):
    return run(spconv, weights, *pine)


@pytest.fixture(scope="module")
def exported(weights, pine, tmp_path_factory):
    model, path = smart_tree(spconv), tmp_path_factory.mktemp("tree") / "model.safetensors"
    model.load_state_dict(weights)
    features, indices, *grid = pine
    pt.export(model, spconv.SparseConvTensor(features[:2000], indices[:2000], *grid), path)
    return path


def assert_agree(actual, expected):
    assert list(actual) == ["radius", "direction", "class"]
    for name, values in actual.items():
        assert np.linalg.norm(values - expected[name]) < 1e-4 * np.linalg.norm(expected[name]), name


def test_spconv_agrees_with_both(real_spconv, weights, pine, drop_in_outputs, exported):
    expected = run(real_spconv, weights, *pine)
    assert_agree(drop_in_outputs, expected)
    assert_agree(run_file(exported, "cpu", pine), expected)


def test_the_drop_in_on_each_device(torch_device, weights, pine, drop_in_outputs):
    features, indices, *grid = pine
    outputs = run(spconv, weights, features.to(torch_device), indices.to(torch_device), *grid)
    assert_agree(outputs, drop_in_outputs)
    # The weights mean something: the typical radius, in metres, is that of a branch or trunk.
    assert 0.001 < np.exp(np.median(outputs["radius"])) < 0.2


def run_file(path, device, pine):
    features, indices, extent, _ = pine
    outputs = pumice.load(path, device).run_voxels(indices.numpy(), features.numpy(), extent=extent)
    return {name: output.values.numpy() for name, output in outputs.items()}


def test_the_exported_file_on_each_device(device, exported, pine, drop_in_outputs):
    assert_agree(run_file(exported, device, pine), drop_in_outputs)
