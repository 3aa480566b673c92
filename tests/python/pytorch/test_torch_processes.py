"""Layers and voxelizers in other processes, on other GPUs, and after a failure."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import pumice
import pumice.torch as pt
from pumice.spconv.pytorch.utils import PointToVoxel
from pumice.spconv.utils import Point2VoxelCPU3d

VOXELIZER = [0.1, 0.1, 0.1], [0, 0, 0, 1, 1, 1], 4, 2000, 3


def voxels(device="cpu"):
    points = torch.rand(3000, 4, device=device)
    return pt.voxelize(points[:, :3], points, 0.05)[0]


def network():
    return pt.Sequential(pt.StridedConv(4, 16, 2, 2), pt.InverseConv(16, 2, 2))


def run_pickled(objects):
    """Takes bytes and gives arrays, since PyTorch's shared tensors need their sender alive."""
    voxelizer, array_voxelizer, points, model, x = pickle.loads(objects)
    results = *voxelizer(points), *array_voxelizer.point_to_voxel(points.numpy())
    return [result.numpy() for result in [*results, model(x).features]]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pickled_voxelizers_and_layers_run_in_a_child(method):
    voxelizers = PointToVoxel(*VOXELIZER), Point2VoxelCPU3d(*VOXELIZER)
    model = network().requires_grad_(False)
    objects = pickle.dumps((*voxelizers, torch.rand(3000, 4), model, voxels()))
    expected = run_pickled(objects)
    # As in a DataLoader's worker: PyTorch's own threads hang in a forked child.
    with multiprocessing.get_context(method).Pool(1, torch.set_num_threads, [1]) as pool:
        np.testing.assert_equal(pool.apply_async(run_pickled, [objects]).get(120), expected)


def test_a_second_cloud_leaves_the_first_result_unchanged(torch_device):
    voxelizer = Point2VoxelCPU3d(*VOXELIZER)

    def on_arrays(points):
        return [result.numpy() for result in voxelizer.point_to_voxel(points.cpu().numpy())]

    def as_the_runner_does(points):
        x, rows = pt.voxelize(points[:, :3], points, 0.1)
        return x.features, x.indices, rows

    for voxelize in [PointToVoxel(*VOXELIZER, torch_device), on_arrays, as_the_runner_does]:
        points = torch.rand(500, 4, device=torch_device)
        first = voxelize(points)
        before = copy.deepcopy(first)
        voxelize(points.uniform_())
        assert_close(first, before, rtol=0, atol=0)


@pytest.mark.usefixtures("each_allocator")
def test_a_small_call_works_after_a_failed_allocation(torch_device):
    model, x = network().to(torch_device), voxels(torch_device)
    expected = model(x).features
    with pytest.raises((MemoryError, RuntimeError), match="memory"):
        pt.SparseTensor(x.features, x.indices, [2**16] * 3).dense()
    assert torch.equal(model(pt.SparseTensor(x.features, x.indices)).features, expected)


def test_operands_on_two_devices_are_both_named(torch_device):
    if torch_device.type == "cpu":
        pytest.skip("it takes a second device")
    with pytest.raises(ValueError, match=f"(?=.*cpu)(?=.*{torch_device})"):
        network()(voxels(torch_device))


def test_a_gpu_that_is_not_the_current_one(torch_device):
    if torch_device.type != "cuda" or torch.cuda.device_count() < 2:
        pytest.skip("it takes two GPUs")

    def run():
        torch.manual_seed(0)
        model, x = network().to(torch_device), voxels(torch_device)
        y = model(x).features
        y.square().sum().backward()
        shared = pumice.from_dlpack(y.detach())
        return y, model[0].weight.grad, torch.from_dlpack(pumice.sort(shared.T @ shared + 1))

    with torch.cuda.device(torch_device):
        expected = run()
    other = (torch_device.index + 1) % torch.cuda.device_count()
    with torch.cuda.device(other):
        actual = run()
        assert torch.cuda.current_device() == other
    assert {tensor.device for tensor in actual} == {torch_device}
    assert_close(actual, expected, rtol=0, atol=0)
