"""Continuous convolution against Open3D's, which runs in a process of its own."""

import os
import subprocess
import sys

import numpy as np
import pytest

from test_continuous_conv import NAMES, RULES, random_case
from test_neighbor_lists import PASSES, call


def peer_case(name, seed):
    """Open3D's gradients read the inverted list and its sums, so here they are the true ones."""
    case = random_case(name, seed, np.float32)
    index, importance = case["neighbors_index"].astype(np.int32), case["neighbors_importance"]
    owners = np.repeat(np.arange(45, dtype=np.int32), np.diff(case["neighbors_row_splits"]))
    case["neighbors_index"] = index
    case["inp_neighbors_index"] = owners[np.argsort(index, kind="stable")]
    if importance is not None:
        case["inp_neighbors_importance_sum"] = np.bincount(index, importance, 37).astype(np.float32)
    return case


def store_results(path):
    import open3d_peer
    import torch

    try:
        ops = open3d_peer.load_ops()
    except OSError as error:
        print(error.__cause__ or error)
        sys.exit(open3d_peer.UNAVAILABLE)
    stored = {}
    for name in NAMES:
        for seed in range(len(RULES)):
            case = {
                key: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
                for key, value in peer_case(name, seed).items()
            }
            case |= {key: torch.empty(0) for key, value in case.items() if value is None}
            leaves = [case[key].requires_grad_() for key in ("filters", "inp_features")]
            op = getattr(ops, name)
            out = op(*(case[a.name] for a in op.default._schema.arguments if a.name in case))
            gradients = torch.autograd.grad(out, leaves, case["out_features_gradient"])
            for suffix, result in zip(PASSES, [out, *gradients], strict=True):
                stored[f"{name}{suffix} {seed}"] = result.detach().numpy()
    np.savez(path, **stored)


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    pytest.importorskip("torch")
    path = tmp_path_factory.mktemp("open3d") / "results.npz"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, __file__, path]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode == 77:
        pytest.skip(f"Open3D does not load: {done.stdout}")
    assert done.returncode == 0, done.stderr
    return dict(np.load(path))


@pytest.mark.parametrize("suffix", PASSES)
@pytest.mark.parametrize("name", NAMES)
def test_every_rule_matches(peer, device, name, suffix):
    for seed in range(len(RULES)):
        expected = peer[f"{name}{suffix} {seed}"]
        actual = call(name + suffix, peer_case(name, seed), device).numpy()
        assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected), seed


if __name__ == "__main__":
    store_results(sys.argv[1])
