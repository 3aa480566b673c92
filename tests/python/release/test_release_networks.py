"""PyTorch networks keep their released state dicts, attributes, outputs and gradients."""

import json

import pinned_networks
import pytest
import torch
from recordings import assert_as_recorded, assert_includes, entries_of, files_like


@pytest.mark.parametrize(("name", "released"), entries_of("networks.json"))
def test_state_dicts_and_attributes(name, released):
    assert_includes(pinned_networks.layout_of(pinned_networks.build(name)), released)


@pytest.mark.parametrize("path", files_like("*.pt"))
def test_outputs_and_gradients(path, torch_device):
    results = pinned_networks.run(pinned_networks.build(path.stem), torch_device)
    assert_as_recorded(results, path.with_suffix(".npz"))


@pytest.mark.parametrize("path", files_like("*.pt"))
def test_pickled_networks(path, torch_device):
    network, built = torch.load(path, weights_only=False), pinned_networks.build(path.stem)
    assert repr(network) == repr(built)
    # The drop-in's modules are pickled with a hook that runs here.
    network.load_state_dict(network.state_dict())
    assert_as_recorded(pinned_networks.run(network, torch_device), path.with_suffix(".npz"))


@pytest.mark.parametrize("path", files_like("sparse_tensors.pth"))
def test_pickled_sparse_tensors(path, torch_device):
    loaded = torch.load(path, torch_device, weights_only=False)
    assert_as_recorded(
        pinned_networks.undo_pooling(*loaded, torch_device), path.with_suffix(".npz")
    )
    attributes = json.loads(path.with_suffix(".json").read_text())
    for tensors in (loaded, pinned_networks.coarse_tensors()):
        assert_includes(pinned_networks.drop_in_objects(tensors[1]), attributes)
