"""pumice.ops against Open3D's own ops, on a real scan."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pumice
from pumice import ops
from test_neighbor_lists import call


@pytest.fixture(scope="module")
def peer(test_data, tmp_path_factory):
    """PUMICE_TEST_OPEN3D may name results that were stored on another machine."""
    stored = os.environ.get("PUMICE_TEST_OPEN3D")
    if not stored:
        stored = tmp_path_factory.mktemp("open3d") / "results.npz"
        script = Path(__file__).parents[2] / "bench/open3d_peer.py"
        command = [sys.executable, script, test_data / "scans/kitti_000000.bin", stored]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 77:
            pytest.skip(f"Open3D does not load: {done.stdout}")
        assert done.returncode == 0, done.stderr
    return dict(np.load(stored))


def sorted_edges(index, splits, *attributes):
    edges = np.stack([*attributes, index, np.repeat(np.arange(len(splits) - 1), np.diff(splits))])
    return edges[:, np.lexsort(edges)]


def test_search_finds_the_same_edges(peer, device):
    clouds = [pumice.asarray(peer[name], device=device) for name in ("points", "queries")]
    index, splits, _, _ = ops.fixed_radius_search(*clouds, 0.08)
    np.testing.assert_array_equal(
        sorted_edges(index.numpy(), splits.numpy()),
        sorted_edges(peer["neighbors_index"], peer["neighbors_row_splits"]),
    )


def test_inversion_has_the_same_edges(peer, device):
    names = "neighbors_index", "neighbors_row_splits", "neighbors_kernel_index"
    given = [pumice.asarray(peer[name], device=device) for name in names]
    inverted = ops.invert_neighbors_list(len(peer["points"]), *given)
    expected = peer["inp_neighbors_index"], peer["inp_neighbors_row_splits"], peer["inverse_taps"]
    np.testing.assert_array_equal(
        sorted_edges(*(tensor.numpy() for tensor in inverted)), sorted_edges(*expected)
    )


@pytest.mark.parametrize("method", ["fused", "im2col"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["sparse_conv", "sparse_conv_transpose"])
def test_convolutions_match(peer, device, name, weighted, normalize, method):
    case = {key: None if "importance" in key and not weighted else peer[key] for key in peer}
    case |= {"normalize": normalize, "method": method, "out_features_gradient": peer["gradient"]}
    expected = peer[f"{name} {weighted} {normalize}"]
    error = np.linalg.norm(call(name, case, device).numpy() - expected)
    assert error < 1e-5 * np.linalg.norm(expected)

    # The op is linear in each argument, so a gradient times its argument is the loss.
    terms = expected.astype(np.float64) * peer["gradient"]
    for suffix, key in [("_backprop_filter", "filters"), ("_backprop_features", "inp_features")]:
        gradient = call(name + suffix, case, device).numpy().astype(np.float64)
        assert abs(np.sum(gradient * peer[key]) - terms.sum()) < 1e-4 * np.linalg.norm(terms)
