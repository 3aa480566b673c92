import importlib.util
import os

import numpy as np
import pytest
import reference

import pumice


@pytest.fixture(scope="module")
def minkunet():
    return reference.minkunet()


@pytest.fixture(scope="module")
def scan(test_data):
    return reference.read_kitti(test_data / "scans" / "kitti_000000.bin")


@pytest.fixture(scope="module")
def spconv_scores(minkunet, scan):
    """For each point. `python bench/reference.py SCAN -o FILE` stores them for other machines."""
    file = reference.ModelFile(minkunet)
    voxels = reference.voxelize(scan, file.voxel_size)
    if stored := os.environ.get("PUMICE_TEST_REFERENCE"):
        return np.load(stored)[voxels.point_rows]
    if importlib.util.find_spec("spconv") is None:
        pytest.skip("spconv is not installed, and PUMICE_TEST_REFERENCE is not set")
    return reference.run_spconv(file, voxels.indices, voxels.features)[voxels.point_rows]


def test_is_the_published_architecture_and_untrained(minkunet):
    model = pumice.load(minkunet)
    assert model.parameter_count == 21_723_315
    assert model.input_channels == ["offset_x", "offset_y", "offset_z", "intensity"]
    assert len(model.class_names) == 19
    assert not model.is_trained


def test_the_safetensors_package_reads_it(minkunet):
    tensors = pytest.importorskip("safetensors.numpy").load(minkunet)
    assert sum(t.size for name, t in tensors.items() if "running" not in name) == 21_723_315


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [("float32", 1e-4), ("tf32", 1e-2), ("float16", 1e-2), ("bfloat16", 5e-2)],
)
def test_whole_scan_matches_spconv(minkunet, scan, spconv_scores, device, dtype, tolerance):
    if dtype != "float32" and not device.startswith("cuda"):
        pytest.skip("only CUDA has kernels of its own for this type")
    model = pumice.load(minkunet, device, dtype)
    scores = model(scan)
    assert reference.relative_error(scores, spconv_scores) < tolerance
    assert 0.05 < scores.std() < 20
    if device.startswith("cuda"):
        assert all(model(scan).tobytes() == scores.tobytes() for _ in range(20))
