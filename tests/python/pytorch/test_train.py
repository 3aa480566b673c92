"""`pumice train`. Run as a script, this file is one rank of the test of gradients."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed, nn

import make_scene
import pumice
from command import SMALL_MODEL, report
from pumice._training import main, scenes, trainer
from pumice._training.batches import on_device
from pumice._training.classes import parse_classes
from pumice._training.dice import Dice
from pumice._training.network import make_network
from pumice._training.samples import group_of

SMALL = ["--batch", "1500"]


def write_tile(path, codes=(2, 5, 6)):
    """Every tenth point of the demo's scene, at survey coordinates."""
    points, classes = make_scene.scene()
    x, y, z = (points[::10] + np.array([770_500, 6_277_500, 40])).round(2).T
    classification = np.array(codes, np.uint8)[classes[::10]]
    pumice.write_cloud(path, {"x": x, "y": y, "z": z, "classification": classification})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiles").mkdir()
    write_tile("tiles/tile.LAS")


@pytest.fixture
def train(capsys):
    def run(*words):
        assert main(["tiles", "-o", "net", *SMALL, "--json", *map(str, words)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_it_learns_a_users_own_classes(train, torch_device):
    write_tile("tiles/tile.LAS", codes=(2, 14, 20))
    found = train("--steps", 60, "--hold-out", 0.3, "--device", torch_device)
    assert found["class_codes"] == [[2], [14], [20]]
    held_out = found["held_out"]["tiles"]
    assert held_out["scored_points"] == pytest.approx(0.3 * found["points"], rel=0.02)
    assert held_out["iou"][0] > 0.8
    assert report("evaluate", "net", "tiles", "--device", "cpu")["accuracy"] > 0.85
    report("run", "net", "tiles/tile.LAS", "-o", "out.las", "--device", "cpu")
    assert set(pumice.read_cloud("out.las")["classification"]) == {2, 14, 20}


def test_a_seed_gives_the_same_file_with_any_number_of_workers(train, torch_device):
    files = []
    for seed, workers in (1, 0), (1, 2), (2, 0):
        options = "--seed", seed, "--workers", workers, "--device", torch_device
        train("--steps", 1, "--scenes", 0.5, *options)
        files.append(Path("net").read_bytes())
    assert files[0] == files[1] != files[2]


def test_tuning_starts_from_the_model_and_never_ends_worse(train, torch_device):
    found = train("--from", "aerial", "--steps", 2, "--hold-out", 0.3, "--device", torch_device)
    assert found["classes"] == ["ground", "vegetation", "building"]
    assert found["held_out"]["tiles"]["mean_iou"] >= found["before"]["tiles"]["mean_iou"] > 0.9


def test_without_held_out_tiles_the_last_model_is_kept(train):
    found = train("--from", "aerial", "--steps", 2, "--hold-out", 0, "--scenes", 0.5)
    assert found["best_step"] == 2


def test_ctrl_c_leaves_the_best_model():
    words = [sys.executable, "-m", "pumice", "train", "tiles", "-o", "net", "--steps", "100000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, *SMALL, "--from", "aerial", "--json"], **pipes) as process:
        assert any(line.startswith("before the first step") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        found = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, found["interrupted"]) == (130, True)
    assert report("evaluate", "net", "tiles", "--device", "cpu")["accuracy"] > 0.9


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    meeting = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    words = [*launcher, *meeting, "--local-addr", "127.0.0.1", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return result


def gradients(seeds, wrap=lambda network: network):
    torch.manual_seed(0)
    network, device = make_network(3).eval(), torch.device("cpu")
    parts = [on_device(group_of([scenes.generate(Dice(seed), 800)]), device) for seed in seeds]
    targets = torch.from_numpy(parse_classes(["a=2", "b=5", "c=6"]).targets())
    wrapped = wrap(network)
    trainer.loss_of(wrapped, parts, targets, (0.4, 0.4, 0.2), 800 * len(seeds)).backward()
    return {name: parameter.grad for name, parameter in network.named_parameters()}


def test_two_ranks_give_the_gradients_of_the_joint_batch(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    monkeypatch.setattr(trainer, "_HAS_AMX", False)
    torchrun(__file__)
    first, second = (torch.load(f"{rank}.pt") for rank in range(2))
    for name, joint in gradients([0, 1]).items():
        assert torch.equal(first[name], second[name]), name
        assert (first[name] - joint).norm() < 1e-4 * joint.norm(), name


def test_it_runs_under_torchrun():
    result = torchrun(
        "-m", "pumice", "train", "tiles", "-o", "net", "--steps", 2, *SMALL, "--device", "cpu"
    )
    assert result.stderr.count("step 2 of 2") == result.stdout.count("Wrote net") == 1
    assert np.isfinite(pumice.load("net")(pumice.read_cloud("tiles/tile.LAS"))).all()


@pytest.mark.parametrize(
    ("prepare", "words", "message"),
    [
        (Path.unlink, "", "holds no point-cloud file"),
        (lambda path: path.write_bytes(b"LASF"), "", "tile.LAS"),
        (lambda path: write_tile(path, codes=(1, 1, 1)), "", "every point has the class 1"),
        (None, "--classes ground=2 water=9", "no point has the class water=9"),
        (None, "--classes ground=2 road=2", "the code 2 is given twice"),
        (None, "--truth kind", "'kind'"),
        (None, "--steps 0", "got '0'; expected a whole number"),
        (None, "--device sycl:0", "expected cpu, cuda or cuda:N"),
        (None, f"--from {SMALL_MODEL}", "is not the one that this command trains"),
        (None, "-o tiles/tile.LAS", "would overwrite the cloud"),
    ],
)
def test_bad_input_is_refused(capsys, prepare, words, message):
    if prepare:
        prepare(Path("tiles/tile.LAS"))
    assert main(["tiles", "-o", "net", *words.split()]) in (1, 2)
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not Path("net").exists()


if __name__ == "__main__":
    trainer._HAS_AMX = False
    distributed.init_process_group("gloo")
    own_rank = distributed.get_rank()
    torch.save(gradients([own_rank], nn.parallel.DistributedDataParallel), f"{own_rank}.pt")
    distributed.destroy_process_group()
