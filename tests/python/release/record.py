"""Records the release that is built here, for later ones to be tested against.

Run it once for each release, with that release's package and command:

    PYTHONPATH=build/python .env/bin/python tests/python/release/record.py

Never record a release again to make a test pass: what fails would also fail for its users.
"""

import json
import pickle
import re
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS / "network")]

# ruff: noqa: E402
import numpy as np
import pinned_commands
import pinned_models
import pinned_networks
import pinned_objects
import pinned_signatures
import safetensors.torch
import torch
from model_files import Network, unpack
from recordings import RECORDINGS

import pumice
from command import succeed


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def record_commands(folder):
    outcomes = {}
    for command in pinned_commands.COMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            outcomes[command] = pinned_commands.outcome_of(command, Path(scratch))
    write_json(folder / "commands.json", outcomes)
    for name in re.findall(r"(?m)^  ([a-z]+)  ", succeed("--help").stdout):
        used = {word for line in outcomes if line.startswith(name) for word in line.split()}
        flags = set(re.findall(r"--[a-z-]+", succeed(name, "--help").stdout)) - {"--help"}
        assert flags <= used, f"add a command to pinned_commands.py with {name} {flags - used}"


def record_models(folder):
    for name, add_nodes in pinned_models.GRAPHS.items():
        net = Network()
        metadata = unpack(net.to_bytes(*add_nodes(net)))[0]["__metadata__"]
        dtype = getattr(torch, name.split("_")[0]) if "float16" in name else torch.float32
        tensors = {key: torch.from_numpy(x).to(dtype) for key, x in net.tensors.items()}
        path = folder / f"{name}.safetensors"
        path.write_bytes(safetensors.torch.save(tensors, metadata))
        np.savez_compressed(path.with_suffix(".npz"), **pinned_models.run(path, "cpu"))


def record_networks(folder):
    layouts = {}
    for name in pinned_networks.NETWORKS:
        network = pinned_networks.build(name)
        layouts[name] = pinned_networks.layout_of(network)
        torch.save(network, folder / f"{name}.pt")
        np.savez_compressed(folder / f"{name}.npz", **pinned_networks.run(network, "cpu"))
    write_json(folder / "networks.json", layouts)

    tensors = pinned_networks.coarse_tensors()
    torch.save(tensors, folder / "sparse_tensors.pth")
    results = pinned_networks.undo_pooling(*tensors, "cpu")
    np.savez_compressed(folder / "sparse_tensors.npz", **results)
    write_json(folder / "sparse_tensors.json", pinned_networks.drop_in_objects(tensors[1]))


def record_objects(folder):
    with tempfile.TemporaryDirectory() as scratch:
        objects = pinned_objects.make_objects(Path(scratch))
        (folder / "objects.pickle").write_bytes(pickle.dumps(objects))
        results = pinned_objects.use_objects(objects, Path(scratch))
    np.savez_compressed(folder / "objects.npz", **results)


if __name__ == "__main__":
    release = RECORDINGS / pumice.__version__
    release.mkdir(parents=True)
    write_json(release / "signatures.json", pinned_signatures.describe_all())
    for record in (record_models, record_networks, record_objects, record_commands):
        record(release)
