"""Reading other projects' checkpoints, and the faults that `pumice import` finds early."""

import collections
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import pumice.spconv.pytorch as spconv
import pumice.torch as pt
from pumice.models._checkpoint import load_tensors, read_checkpoint
from pumice.models._import import main

STATE = collections.OrderedDict({"a.weight": torch.arange(6.0).reshape(2, 3)})


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(
    "saved",
    [
        STATE,
        {"model_state": STATE, "epoch": 3, "version": "pcdet+0.6"},
        {"state_dict": {"module.a.weight": STATE["a.weight"]}, "best": np.float64(0.7)},
        {"state_dict": STATE, "scores": np.ones(3, np.float32), "config": {"stride": (2, 2)}},
    ],
)
def test_the_state_dict_is_found(tmp_path, saved, is_zip):
    torch.save(saved, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    checkpoint = read_checkpoint(tmp_path / "a.pth")
    torch.testing.assert_close(checkpoint.tensors, dict(STATE))
    assert checkpoint.config == saved.get("config")


def test_a_saved_optimizer_and_its_bound_method_are_skipped(tmp_path):
    optimizer = torch.optim.AdamW([weight := nn.Parameter(torch.ones(2))])
    weight.sum().backward()
    optimizer.step()
    torch.save({"state_dict": STATE, "scheduler": {"f": optimizer.zero_grad}}, tmp_path / "a.pth")
    torch.testing.assert_close(read_checkpoint(tmp_path / "a.pth").tensors, dict(STATE))


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_checkpoint_runs_no_code(tmp_path, is_zip):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "marker",)

    saved = {"state_dict": STATE, "extra": Touches()}
    torch.save(saved, tmp_path / "a.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ValueError, match="refers to pathlib.*could run code"):
        read_checkpoint(tmp_path / "a.pth")
    assert not (tmp_path / "marker").exists()


def test_a_pytorch_that_could_run_code_is_refused(tmp_path, monkeypatch):
    torch.save(STATE, tmp_path / "a.pth")
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1"))
    with pytest.raises(ValueError, match="install PyTorch 2.6 or later"):
        read_checkpoint(tmp_path / "a.pth")


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "a.pth"
    for saved in [[1], {}, {"epoch": 1}, {"state_dict": 3}]:
        torch.save(saved, path)
        with pytest.raises(ValueError, match="holds no state dict"):
            read_checkpoint(path)
    for content in [b"", b"model: 3\n", path.read_bytes()[:-30]]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is not a checkpoint"):
            read_checkpoint(path)


def test_tensors_that_do_not_fit_are_named():
    network = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    state = {name: x + 1 for name, x in network.state_dict().items()}
    del state["1.num_batches_tracked"], state["0.bias"]
    state |= {"extra": torch.ones(1), "step": torch.ones(1), "1.bias": torch.ones(4)}
    state["1.weight"][0] = torch.nan
    with pytest.raises(ValueError) as error:
        load_tensors(network, state, ignored=["step"])
    assert str(error.value) == (
        "the checkpoint does not fit the network: 1 tensor is missing (0.bias); 1 tensor is left "
        "over (extra); 1 tensor is of the wrong shape (1.bias is [4], not [3]); 1 tensor is not "
        "finite (1.weight)"
    )
    assert network[1].running_mean.tolist() == [0, 0, 0]


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3, 4), (1, 2, 3, 4, 0), (1, 2, 3, 0, 4)])
def test_spconvs_weights_give_spconvs_results(size, axes):
    indices = torch.randint(0, 5, (60, 4), dtype=torch.int32).unique(dim=0)
    features = torch.randn(len(indices), 4)
    theirs = spconv.SubMConv3d(4, 6, size, bias=False)
    weight = theirs.weight.detach()
    stored = weight.permute(axes)
    network = pt.Sequential(pt.SubmanifoldConv(4, 6, size, bias=False))
    load_tensors(network, {"0.weight": weight.reshape(stored.shape) if size == 1 else stored})
    torch.testing.assert_close(
        network(pt.SparseTensor(features, indices)).features,
        theirs(spconv.SparseConvTensor(features, indices, [5] * 3, 5)).features,
    )


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("a.pth", 2, "required: -o/--output; see 'pumice import --help'"),
        ("a.py -o m", 2, "'a.py' is a config; expected a checkpoint after it"),
        ("a.py a.py a.pth -o m", 2, "got 3 files"),
        ("a.py absent.pth -o m", 1, "'absent.pth': No such file"),
        ("a.pth a.pth -o m", 1, "expected OpenPCDet's .yaml or Pointcept's .py"),
        ("a.py a.pth -o a.pth", 1, "the output would overwrite 'a.pth'"),
        ("a.py a.pth -o absent/m", 1, "cannot write 'absent/m'"),
    ],
)
def test_a_fault_is_one_line(tmp_path, monkeypatch, capsys, words, status, message):
    monkeypatch.chdir(tmp_path)
    torch.save(STATE, "a.pth")
    Path("a.py").touch()
    assert main(words.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("pumice: error: ") and message in line
