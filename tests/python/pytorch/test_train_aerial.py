"""The training example. Run as a script, this file is one rank of the test of gradients."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import distributed, nn

import make_scene
import pumice
import train_aerial
from command import ROOT

EXAMPLE = ROOT / "examples/train_aerial.py"


def write_tile(path, codes=(2, 5, 6)):
    """Every tenth point of the demo's scene, at survey coordinates."""
    points, classes = make_scene.scene()
    x, y, z = (points[::10] + np.array([770_500, 6_277_500, 40])).round(2).T
    classification = np.array(codes, np.uint8)[classes[::10]]
    pumice.write_cloud(path, {"x": x, "y": y, "z": z, "classification": classification})
    return path


@pytest.fixture
def tile(tmp_path):
    return write_tile(tmp_path / "tile.LAZ")


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    words = [*launcher, *meeting, "--local-addr", "127.0.0.1", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def gradients(tile, seeds, wrap=lambda network: network):
    torch.manual_seed(0)
    network = train_aerial.make_network().eval()
    tiles = [train_aerial.read_tile(tile, torch.device("cpu"))]
    samples = [train_aerial.draw_sample(tiles, [seed]) for seed in seeds]
    wrapped = wrap(network)
    train_aerial.loss_of(wrapped, samples).backward()
    return {name: parameter.grad for name, parameter in network.named_parameters()}


def test_two_ranks_give_the_gradients_of_the_joint_batch(tile, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    torchrun(__file__, tile, tmp_path)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    for name, joint in gradients(tile, [0, 1]).items():
        assert torch.equal(first[name], second[name]), name
        assert (first[name] - joint).norm() < 1e-4 * joint.norm(), name


def test_training_from_one_seed_ends_with_the_same_bits(tile, torch_device):
    tiles = [train_aerial.read_tile(tile, torch_device)]
    first, second, other = (
        train_aerial.train(tiles, steps=2, batch=2, seed=seed).state_dict() for seed in (1, 1, 2)
    )
    for name, values in first.items():
        assert values.isfinite().all(), name
        assert values.cpu().numpy().tobytes() == second[name].cpu().numpy().tobytes(), name
    assert not all(torch.equal(values, other[name]) for name, values in first.items())


def test_training_lowers_the_loss(tile, torch_device):
    tiles = [train_aerial.read_tile(tile, torch_device)]
    samples = [train_aerial.draw_sample(tiles, [7])]
    before = train_aerial.loss_of(train_aerial.make_network().to(torch_device), samples)
    after = train_aerial.loss_of(train_aerial.train(tiles, steps=25, batch=1, seed=0), samples)
    assert after < 0.7 * before


def test_the_example_runs_under_torchrun(tile, tmp_path):
    output = tmp_path / "net.safetensors"
    log = torchrun(EXAMPLE, tmp_path, "-o", output, "--steps", 3, "--batch", 1, "--device", "cpu")
    assert log.count("step 3 of 3") == log.count("wrote") == 1
    model = pumice.load(output)
    assert model.class_names == ["ground", "vegetation", "building"]
    assert np.isfinite(model(pumice.read_cloud(tile))).all()


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda path: None, "is not a folder with LAS or LAZ files"),
        (lambda path: path.write_bytes(b"LASF"), "tile.las"),
        (lambda path: write_tile(path, codes=(1, 1, 1)), "no point is classified"),
    ],
)
def test_a_useless_folder_is_refused(tmp_path, monkeypatch, prepare, message):
    prepare(tmp_path / "tile.las")
    words = [EXAMPLE, tmp_path, "-o", tmp_path / "net.safetensors", "--device", "cpu"]
    monkeypatch.setattr(sys, "argv", list(map(str, words)))
    with pytest.raises(SystemExit, match=message):
        train_aerial.main()


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    own_rank = distributed.get_rank()
    found = gradients(sys.argv[1], [own_rank], nn.parallel.DistributedDataParallel)
    torch.save(found, f"{sys.argv[2]}/{own_rank}.pt")
    distributed.destroy_process_group()
