"""The drop-in against Open3D itself, which runs in another process."""

import os
import subprocess
import sys

import open3d_cases
import pytest
import torch
from torch.testing import assert_close

import pumice.open3d.ml.torch as ml3d
from pumice.open3d import _standin


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """PUMICE_TEST_OPEN3D_ML may name results that were stored on another machine."""
    stored = os.environ.get("PUMICE_TEST_OPEN3D_ML")
    if not stored:
        stored = tmp_path_factory.mktemp("open3d") / "results.pt"
        command = [sys.executable, open3d_cases.__file__, stored]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == open3d_cases.UNAVAILABLE:
            pytest.skip(f"Open3D does not load: {done.stdout}")
        assert done.returncode == 0, done.stderr
    return torch.load(stored)


@pytest.mark.parametrize("name", open3d_cases.CASES)
def test_results_gradients_and_state(peer, torch_device, name):
    assert_close(open3d_cases.run(name, ml3d, torch_device), peer[name], rtol=1e-4, atol=1e-5)


def test_the_searches_of_the_core(peer):
    assert_close(open3d_cases.core_searches(_standin.modules("")["open3d.core"]), peer["core"])


def test_arguments_have_the_same_names_order_and_defaults(peer):
    ours = open3d_cases.signatures(ml3d)
    assert set(ml3d.ops.__all__) < set(peer["signatures"])
    for name, expected in peer["signatures"].items():
        # Ours may leave out a last argument, or take more.
        for (argument, default), ours_one in zip(expected, ours[name], strict=False):
            assert ours_one[0] == argument and default in ("", ours_one[1]), name
        assert len(ours[name]) >= len(expected), name
